"""The CPU back end: the system's GCC or Clang, a plain C interface, and as many threads as torch has."""

import ctypes
import os
import platform
import shlex
import shutil
import struct
import subprocess
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property

import torch

from splat.backend import openmp
from splat.backend.base import Backend, Function
from splat.backend.build import Toolchain, build
from splat.backend.modules import TEAM, Target, Unit
from splat.backend.packer import Packer
from splat.backend.signature import Entry
from splat.backend.stream import Stream, Team, current
from splat.backend.variant import NO_AXES
from splat.errors import UserError

# A tile is 8×8 pixel blocks, and a block is one vector.
TILES = {4: (16, 16), 8: (32, 16), 16: (32, 32)}
_FLAGS = (
    *("-std=c++17", "-O2", "-ftree-vectorize", "-shared", "-fPIC", "-pthread", "-fvisibility=hidden"),
    *("-fno-exceptions", "-fno-rtti", "-fno-strict-aliasing", "-Wno-psabi"),
    *("-ffp-contract=fast", "-fno-math-errno", "-fno-trapping-math"),  # not -ffast-math: culls rely on NaN
)
# A struct of a few vectors is beyond the size that GCC keeps in registers: it would copy it with memcpy.
_GCC_FLAGS = ("--param=sra-max-scalarization-size-Ospeed=4096",)
_CLANG_FLAGS = ("-mllvm", "-inline-threshold=5000")  # its `flatten` stops short of nested lambdas
_INSTALL_ADVICE = (
    "Install GCC 11 or Clang 14 or later (`apt install g++`, or `xcode-select --install` on macOS), "
    "or set CXX to one."
)


def cpu_toolchain(lanes: int | None = None) -> Toolchain:
    """For this machine, at its widest vectors unless `lanes` or SPLAT_CPU_LANES says otherwise."""
    native = "-mcpu=native" if platform.machine().lower() in ("arm64", "aarch64") else "-march=native"
    compiler = _compiler()
    for flags in ((native, *_FLAGS), _FLAGS):  # an old compiler may not know this processor
        # The predefined macros name both the compiler's version and every instruction set in use.
        probe = subprocess.run(
            [*compiler, *flags, "-dM", "-E", "-x", "c++", os.devnull], capture_output=True, text=True
        )
        if probe.returncode == 0:
            break
    else:
        raise UserError(f"{shlex.join(compiler)} does not work. {_INSTALL_ADVICE}\n{probe.stderr}")

    flags = (*flags, *(_CLANG_FLAGS if "__clang__" in probe.stdout else _GCC_FLAGS))
    widest = 16 if "__AVX512DQ__" in probe.stdout else 8 if "__AVX2__" in probe.stdout else 4
    chosen = str(lanes or os.environ.get("SPLAT_CPU_LANES") or widest)
    if chosen not in map(str, TILES):
        raise UserError(f"SPLAT_CPU_LANES={chosen} does not exist; choose from 4, 8, 16")
    identity = "\n".join([*compiler, *flags, *sorted(probe.stdout.splitlines())])
    return Toolchain("cpu", Target("cpu", int(chosen), TILES[int(chosen)]), identity, (*compiler, *flags))


def _compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CXX", ""))
    for command in [chosen] if chosen else [["c++"], ["g++"], ["clang++"]]:
        if shutil.which(command[0]):
            return command
    raise UserError(
        f"The CPU kernels need a C++ compiler, and {f'CXX={chosen[0]}' if chosen else 'none'} was "
        f"{'not ' if chosen else ''}found. {_INSTALL_ADVICE}"
    )


class CpuBackend(Backend):
    """A stream's kernels run on its team. Others alternate with torch's loops, and so share its threads."""

    def __init__(self, lanes: int | None = None) -> None:
        self.toolchain = cpu_toolchain(lanes)
        super().__init__(torch.device("cpu"), self.toolchain.target)

    @property
    def threads(self) -> int:
        return current.stream.threads if current.stream else torch.get_num_threads()

    def stream(self) -> AbstractContextManager[object]:
        if current.stream or self.threads == 1 or openmp.binds_threads():
            return nullcontext()
        return Stream(self._team)

    @cached_property
    def _team(self) -> Team:
        return Team(build(self.toolchain, [TEAM.unit(self.target, NO_AXES)])[0].binary)

    def _load(self, units: Sequence[Unit]) -> list[dict[str, Function]]:
        libraries = [ctypes.CDLL(str(built.binary)) for built in build(self.toolchain, units)]
        return [
            {name: self._function(library[name]) for name in unit.entries}
            for unit, library in zip(units, libraries, strict=True)
        ]

    def _function(self, kernel: "ctypes._NamedFuncPointer") -> Function:
        kernel.restype = None
        pack_pool = struct.Struct("Pi0P").pack  # `Pool` in cpu/parallel.h
        fork_join = ctypes.cast(openmp.symbol("GOMP_parallel") or 0, ctypes.c_void_p).value

        def run(params: bytes, _: int) -> None:
            if stream := current.stream:
                stream.launch(kernel, params)
            elif fork_join:
                kernel(params, pack_pool(fork_join, torch.get_num_threads()))
            else:
                self._team.finish(self._team.enqueue(kernel, params, torch.get_num_threads(), None))

        return run

    def _holding(self, entry: Entry, pack: Packer) -> Packer:
        outputs = [pointer.name for pointer in entry.layout.pointers if not pointer.const]
        return lambda given: stream.pack(pack, given, outputs) if (stream := current.stream) else pack(given)
