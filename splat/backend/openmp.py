"""The OpenMP runtime that torch is linked to, if it has one.

Linking our own could bring a second pool, whose spinning would fight torch's for the cores.
"""

import ctypes
from functools import cache

import torch

_PAUSE_SOFT = 1  # `omp_pause_soft`


@cache
def symbol(name: str) -> "ctypes._NamedFuncPointer | None":
    try:
        return ctypes.CDLL(torch._C.__file__)[name]
    except (OSError, AttributeError):
        return None


def binds_threads() -> bool:
    """Whether OMP_PROC_BIND or its like pins this thread to a core, and with it any thread that it starts."""
    policy = symbol("omp_get_proc_bind")
    return bool(policy and policy())


def rest() -> None:
    """Stops its threads, which spin for milliseconds after each loop. The next loop starts them again."""
    if pause := symbol("omp_pause_resource_all"):
        pause(_PAUSE_SOFT)
