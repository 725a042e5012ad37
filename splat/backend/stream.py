"""Runs CPU kernels as a CUDA stream would: a launch returns at once, and Python goes on beside the kernel.

The queue and its threads are in kernels/cpu/team.cpp. Code within a stream needs no care, because torch's
calls wait for the queue. Torch is kept to one thread meanwhile, since its own would spin beside the team's.
"""

import ctypes
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from splat.backend import openmp

# The calls of a step that touch no element, and so need not wait. `new_empty` does, which lets densification
# free each table before it copies the next.
_METADATA = {
    *(getattr(Tensor, name).__get__ for name in ("shape", "dtype", "device", "is_cpu")),
    *(Tensor.__len__, Tensor.numel, Tensor.is_contiguous, torch.empty),
    *(Tensor.view, Tensor.as_strided, Tensor.select, Tensor.split_with_sizes, Tensor.unbind),
}
_METADATA_IF_CONTIGUOUS = {Tensor.contiguous, Tensor.flatten}


class Team:
    """The library of cpu/team.cpp."""

    def __init__(self, binary: Path) -> None:
        self.enqueue = ctypes.PyDLL(str(binary)).enqueue  # keeps the GIL
        self.finish = ctypes.CDLL(str(binary)).finish
        self.enqueue.restype = self.finish.restype = None


class Stream(TorchFunctionMode):
    """Within it, this thread's launches are queued. Leaving it waits for them."""

    def __init__(self, team: Team) -> None:
        super().__init__()
        self._team = team
        self._held: list[object] = []  # all that the queued launches point to
        self.timer: Any = None  # or a pointer to a double, which gets the seconds of each launch from now on

    def __enter__(self) -> Self:
        self.threads = torch.get_num_threads()
        openmp.rest()
        torch.set_num_threads(1)
        current.stream = self
        return super().__enter__()

    def __exit__(self, *exception: Any) -> None:
        try:
            self.wait()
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
        self.wait()
        current.stream = None  # torch shows a mode no calls within this one, which could be `backward`
        try:
            return function(*args, **kwargs or {})
        finally:
            current.stream = self

    def pack(self, packer: Callable[[Mapping[str, Any]], bytes], arguments: Mapping[str, Any]) -> bytes:
        """Takes the tensors' addresses without waiting, and keeps the tensors alive."""
        self._held.append(arguments)
        with torch._C.DisableTorchFunction():
            return packer(arguments)

    def launch(self, kernel: "ctypes._NamedFuncPointer", params: bytes) -> None:
        self._held += params, self.timer
        self._team.enqueue(kernel, params, self.threads, self.timer)

    def wait(self) -> None:
        if self._held:
            self._team.finish()
            self._held.clear()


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
