"""What the back ends share: finding a kernel, checking its arguments, and reusing buffers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from splat.arithmetic import ceil_div
from splat.backend.modules import Module, Target, Unit
from splat.backend.packer import Packer, make_packer
from splat.backend.signature import Entry
from splat.backend.variant import NO_AXES, Axes

# Takes the packed parameters and, on CUDA, the number of blocks.
Function = Callable[[bytes, int], None]

RESERVE_LIMIT = 1.25  # times the peak of a GPU's tensors; beyond it, torch's cache is emptied


class Backend(ABC):
    def __init__(self, device: torch.device, target: Target) -> None:
        self.device, self.target = device, target
        self._functions: dict[Unit, dict[str, Function]] = {}
        self._kernels: dict[tuple[Module, str, Axes], tuple[Entry, Packer, Function]] = {}

    @abstractmethod
    def _load(self, units: Sequence[Unit]) -> list[dict[str, Function]]:
        """Compiles the units, and returns the entry points of each."""

    def prepare(self, wanted: Iterable[tuple[Module, Axes]]) -> None:
        """Builds several modules at once. Without this, each is built when it is first launched."""
        kind = self.target.kind
        units = dict.fromkeys(module.unit(self.target, v) for module, v in wanted if kind in module.sources)
        missing = [unit for unit in units if unit not in self._functions]
        self._functions.update(zip(missing, self._load(missing), strict=True))

    def launch(
        self, module: Module, name: str, variant: Axes = NO_AXES, grid: int = 0, /, **arguments: Any
    ) -> None:
        """Runs a kernel. `grid` is the number of blocks of a cooperative CUDA kernel."""
        kernel = self._kernels.get((module, name, variant))
        entry, pack, function = kernel or self._find(module, name, variant)
        params = pack(arguments)
        if not entry.pointwise:
            function(params, grid)
        elif count := arguments["count"]:
            function(params, ceil_div(count, entry.threads))

    def _find(self, module: Module, name: str, variant: Axes) -> tuple[Entry, Packer, Function]:
        self.prepare([(module, variant)])
        unit = module.unit(self.target, variant)
        entry = unit.entries[name]
        constants = {constant: getattr(variant, constant) for constant in variant.constant_names()}
        pack = make_packer(entry.layout, constants, variant.element_types(), self.device)
        pack = self._holding(entry, pack)
        return self._kernels.setdefault((module, name, variant), (entry, pack, self._functions[unit][name]))

    def _holding(self, entry: Entry, pack: Packer) -> Packer:
        """For a back end that must keep a launch's tensors alive until it has run."""
        return pack

    @property
    def threads(self) -> int:
        """That share a CPU kernel."""
        return torch.get_num_threads()

    def stream(self) -> AbstractContextManager[object]:
        """Within it, launches may return before they have run, as a GPU's always do. For a loop of steps."""
        return nullcontext()

    def workspace(self) -> "Workspace":
        return Workspace(self)

    def trim_cache(self) -> None:
        """To be called between freeing a tensor and allocating a larger one in its place.

        Torch keeps freed GPU memory, and never joins two of the driver's allocations, so what has been
        outgrown piles up. Returning it waits for the device, and so is done only once there is much of it.
        """
        if self.device.type != "cuda":
            return
        stats = torch.cuda.memory_stats_as_nested_dict(self.device)  # `memory_reserved` would flatten it all
        reserved, peak = stats["reserved_bytes"]["all"]["current"], stats["allocated_bytes"]["all"]["peak"]
        if reserved > RESERVE_LIMIT * peak:
            torch.cuda.empty_cache()


@lru_cache(maxsize=256)
def _strides(inner: tuple[int, ...]) -> tuple[int, ...]:
    """Of a contiguous tensor with these sizes after its first."""
    return tuple(math.prod(inner[axis:]) for axis in range(len(inner) + 1))


class Workspace:
    """Named buffers on one back end. Asking for a name again ends the life of its last tensor.

    A loop that keeps one workspace allocates nothing, which on the CPU also spares it the page faults.
    """

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.launch = backend.launch
        self._buffers: dict[str, tuple[Tensor, Tensor]] = {}  # the storage, and its last view

    def empty(self, name: str, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        storage, view = self._buffers.get(name, (None, None))
        if view is not None and view.shape == shape and view.dtype is dtype:
            return view
        size = math.prod(shape)
        if storage is None or storage.numel() < size or storage.dtype is not dtype:
            slack = 0 if storage is None else size // 8  # what has grown once tends to grow again
            storage = view = None
            self._buffers.pop(name, None)  # free the old one first
            if slack:  # it has been outgrown
                self.backend.trim_cache()
            storage = torch.empty(size + slack, dtype=dtype, device=self.backend.device)
        view = storage.as_strided(shape, _strides(shape[1:]))
        self._buffers[name] = storage, view
        return view

    def zeros(self, name: str, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return self.empty(name, *shape, dtype=dtype).zero_()

    def release(self) -> None:
        self._buffers.clear()
