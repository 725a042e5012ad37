"""The processes that train one scene together, through torch.distributed. A lone one is the trivial case."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from splat.backend import choose_device
from splat.backend.stream import outside_stream
from splat.errors import UserError

Value = TypeVar("Value")


def leave_ranks() -> None:
    """For a program that ends well. After a failure, NCCL would wait for ranks that wait for this one."""
    if dist.is_available() and dist.is_initialized():
        dist.destroy_process_group()


@dataclass(frozen=True)
class Ranks:
    """Every rank must make each collective call, in the same order. Tensors are on `device`."""

    device: torch.device
    index: int = 0
    count: int = 1
    on_machine: int = 1  # how many share this machine's memory
    joined: bool = False  # whether there is a process group, which may be of one

    @classmethod
    def join(cls, device_name: str) -> "Ranks":
        """Joins the processes that torchrun started, if it started this one, even as the only one."""
        device, environment = choose_device(device_name), os.environ
        # Job schedulers also set RANK for a lone process, which then has nowhere to meet.
        launched = int(environment.get("WORLD_SIZE", 1)) > 1 or "TORCHELASTIC_RUN_ID" in environment
        if not launched or "RANK" not in environment:
            return cls(device)
        on_machine = int(environment.get("LOCAL_WORLD_SIZE", 1))
        if device.type == "cuda":
            if ":" not in device_name:
                device = choose_device(f"cuda:{environment.get('LOCAL_RANK', 0)}")
            elif on_machine > 1:
                raise UserError(f"device={device_name} would put several ranks on one GPU; use device=cuda")
            torch.cuda.set_device(device)
        if not dist.is_initialized():
            on_gpu = device.type == "cuda"
            dist.init_process_group("nccl" if on_gpu else "gloo", device_id=device if on_gpu else None)
        return cls(device, dist.get_rank(), dist.get_world_size(), on_machine, joined=True)

    @property
    def leads(self) -> bool:
        """Whether this is the rank that speaks, and writes all but the other ranks' shards."""
        return self.index == 0

    def share(self, total: int, index: int | None = None) -> int:
        """How many of `total` things a rank gets when they are dealt out in turn; by default this rank."""
        return len(range(self.index if index is None else index, total, self.count))

    def seed(self, seed: int) -> int:
        """For random numbers that belong to a shard's splats."""
        return seed + (self.index << 64)

    def sum_(self, tensor: Tensor) -> Tensor:
        if self.joined:
            with self._together():
                dist.all_reduce(tensor)
        return tensor

    def gather(self, numbers: Tensor) -> list[list[int]]:
        """Each rank's integers, in one read from the device."""
        if not self.joined:
            return [numbers.tolist()]
        gathered = numbers.new_empty(self.count, len(numbers))
        with self._together():
            dist.all_gather(list(gathered), numbers.contiguous())
        return gathered.tolist()

    def each(self, number: int) -> list[int]:
        """Each rank's number."""
        if not self.joined:
            return [number]
        return [row[0] for row in self.gather(torch.tensor([int(number)], device=self.device))]

    def barrier(self) -> None:
        self.each(0)

    def any(self, condition: bool) -> bool:
        return any(self.each(condition))

    def from_leader(self, value: Value) -> Value:
        box = [value]
        if self.joined:
            with self._together():
                dist.broadcast_object_list(box, device=self.device)
        return box[0]

    def exchange(self, sent: Tensor, sends: Sequence[int], received: Tensor, receives: Sequence[int]) -> None:
        """All to all: `sends[r]` consecutive rows go to rank r, and `receives[r]` come from it."""
        if sent.shape[1]:
            with self._together():  # as bytes, because neither gloo nor NCCL knows 16-bit integers
                dist.all_to_all_single(
                    received.view(torch.uint8), sent.view(torch.uint8), [*receives], [*sends]
                )

    @contextmanager
    def _together(self) -> Iterator[None]:
        try:
            with outside_stream():
                yield
        except (torch.OutOfMemoryError, torch.AcceleratorError):
            raise
        except RuntimeError as error:
            reason = str(error).partition("\n")[0].rpartition("] ")[2].partition(". ")[0]
            raise UserError(
                f"rank {self.index} of {self.count} lost contact with another rank ({reason}); look for that "
                "rank's message, then go on from the last checkpoint with resume=RUN, on any number of ranks"
            ) from error
