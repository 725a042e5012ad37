"""Runs CPU kernels as a CUDA stream would: a launch returns at once, and Python goes on beside the kernel.

The queue and its threads are in kernels/cpu/team.cpp. Code within a stream needs no care, because torch's
calls wait for the queue. Torch is kept to one thread meanwhile, since its own would spin beside the team's.
"""

import ctypes
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from splat.backend import openmp
from splat.backend.packer import Packer

# The calls of a step that touch no element, and so need not wait. `new_empty` waits, which lets densification
# free each table before it copies the next.
_METADATA = {
    *(getattr(Tensor, name).__get__ for name in ("shape", "dtype", "device", "is_cpu")),
    *(Tensor.__len__, Tensor.numel, Tensor.is_contiguous, torch.empty),
    *(Tensor.view, Tensor.as_strided, Tensor.select, Tensor.narrow, Tensor.split_with_sizes, Tensor.unbind),
}
_METADATA_IF_CONTIGUOUS = {Tensor.contiguous, Tensor.flatten}
# Those that only read their first argument wait only for the launches that write it. All others wait for all.
_READS = {Tensor.tolist, Tensor.numpy, Tensor.to, Tensor.sum, torch.stack}


class Team:
    """The library of cpu/team.cpp."""

    def __init__(self, binary: Path) -> None:
        self.enqueue = ctypes.PyDLL(str(binary)).enqueue  # keeps the GIL
        self.finish = ctypes.CDLL(str(binary)).finish
        self.enqueue.restype, self.finish.restype = ctypes.c_int64, None
        self.finish.argtypes = [ctypes.c_int64]


class _Launch(NamedTuple):
    number: int
    outputs: list[Tensor | None]
    held: object  # all that it points to


class Stream(TorchFunctionMode):
    """Within it, this thread's launches are queued. Leaving it waits for them."""

    def __init__(self, team: Team) -> None:
        super().__init__()
        self._team = team
        self._queue: list[_Launch] = []
        self._packed: tuple[Mapping[str, Any], Sequence[str]] = {}, ()
        self.timer: Any = None  # or a pointer to a double, which gets the seconds of each launch from now on

    def __enter__(self) -> Self:
        self.threads = torch.get_num_threads()
        openmp.rest()
        torch.set_num_threads(1)
        current.stream = self
        return super().__enter__()

    def __exit__(self, *exception: Any) -> None:
        try:
            self._team.finish(sys.maxsize)  # even a launch that Ctrl-C kept from being noted
            self._queue.clear()
        finally:  # Ctrl-C is raised as the wait returns
            super().__exit__(*exception)
            current.stream = None
            torch.set_num_threads(self.threads)

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in _METADATA or (
            function in _METADATA_IF_CONTIGUOUS and not kwargs and args[0].is_contiguous()
        ):
            return function(*args, **kwargs or {})
        reads = function in _READS and args and "out" not in (kwargs or ())
        self._finish(self._writers_end(args[0]) if reads else len(self._queue))
        current.stream = None  # torch shows a mode no calls within this one, which could be `backward`
        try:
            return function(*args, **kwargs or {})
        finally:
            current.stream = self

    def pack(self, packer: Packer, arguments: Mapping[str, Any], outputs: Sequence[str]) -> bytes:
        """For the next `launch`. Takes the tensors' addresses without waiting."""
        self._packed = arguments, outputs
        with torch._C.DisableTorchFunction():
            return packer(arguments)

    def launch(self, kernel: "ctypes._NamedFuncPointer", params: bytes) -> None:
        (arguments, outputs), self._packed = self._packed, ({}, ())
        written = list(map(arguments.get, outputs))
        number = self._team.enqueue(kernel, params, self.threads, self.timer)
        self._queue.append(_Launch(number, written, (arguments, params, self.timer)))

    def _finish(self, launches: int) -> None:
        if launches:
            self._team.finish(self._queue[launches - 1].number)
            del self._queue[:launches]

    def _writers_end(self, read: Tensor | Sequence[Tensor]) -> int:
        """How many of the queue's launches must run before these tensors have their values."""
        with torch._C.DisableTorchFunction():
            storages = set(map(_storage, [read] if isinstance(read, Tensor) else read))
            for end in range(len(self._queue), 0, -1):
                if any(t is not None and _storage(t) in storages for t in self._queue[end - 1].outputs):
                    return end
        return 0


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


class _Current(threading.local):
    stream: Stream | None = None


current = _Current()


@contextmanager
def outside_stream() -> Iterator[None]:
    """For code that is not ours, which may want torch's threads, or read a tensor behind torch's back."""
    if (stream := current.stream) is None:
        yield
        return
    try:
        stream.__exit__(None, None, None)
        yield
    finally:
        stream.__enter__()
