"""Times our team of threads: beside other programs, and against OpenMP's. benchmark.py calls this."""

import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stdout
from typing import Any
from unittest.mock import patch

from peers import Row

from splat import train
from splat.backend.cpu import CpuBackend
from splat.errors import UserError
from splat.training.memory import prefer_huge_pages

# It spins until its input closes, which also happens if this process is killed.
_SPINNER = """
import threading, sys
(reader := threading.Thread(target=sys.stdin.read)).start()
while reader.is_alive(): pass
"""


@contextmanager
def busy_cores(count: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(subprocess.Popen([sys.executable, "-c", _SPINNER], stdin=subprocess.PIPE))
        yield


def team_beside_openmp(keys: dict[str, Any], pairs: int) -> Row:
    """The machine's speed drifts by more than the two differ, so they take turns, and turns to go first."""
    if pairs < 2:
        raise UserError("--openmp needs at least 2 pairs")
    prefer_huge_pages()
    keys = keys | {"device": "cpu"}
    _seconds(keys, on_team=True)  # builds the kernels
    orders = [(True, False) if pair % 2 else (False, True) for pair in range(pairs)]
    times = [{on_team: _seconds(keys, on_team) for on_team in order} for order in orders]
    ratios = [pair[True] / pair[False] for pair in times]
    return {
        "Team seconds": statistics.mean(pair[True] for pair in times),
        "OpenMP seconds": statistics.mean(pair[False] for pair in times),
        "Team over OpenMP": statistics.mean(ratios),
        "Standard error": statistics.stdev(ratios) / pairs**0.5,
    }


def _seconds(keys: dict[str, Any], on_team: bool) -> float:
    """Outside a stream, kernels run on OpenMP's threads."""
    threads = nullcontext() if on_team else patch.object(CpuBackend, "stream", lambda _: nullcontext())
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr), threads:
        return float(train(output=folder, **keys).metrics["train_seconds"])
