"""Runs unchanged CUDA device sources on the CPU, each thread a fiber. It needs Linux and GCC 11 or later.

Threads switch only at barriers, warp collectives, atomics, fences and `__nanosleep`, in an order drawn from
the seed. So a race shows as a result that is wrong for some seed, and a spin must contain `__nanosleep`.
Memory is sequentially consistent: a missing `__threadfence` or `volatile` goes unnoticed. Only a
sanitised build notices lanes that reach one intrinsic through different calls of a wrapper.
"""

from tests.emulator.build import compile_library, sanitizer_environment
from tests.emulator.library import EmulatorError, Library

__all__ = ["EmulatorError", "Library", "compile_library", "sanitizer_environment"]
