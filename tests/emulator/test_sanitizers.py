"""Bad accesses end a sanitised process with a report. Run as a program, this file is that process."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.emulator import EmulatorError, sanitizer_environment
from tests.emulator.harness import fixture_library, launch

# Kernel: a good index into 100 floats, a bad one, and the report.
CASES = {
    "global_store": (99, 100, "heap-buffer-overflow"),
    "shared_store": (99, 100, "global-buffer-overflow"),
    "local_store": (99, 100, "stack-buffer-overflow"),
    "member_store": (99, 100, "index 100 out of bounds"),
    "vector_load": (4, 2, "misaligned address"),
}


def try_every_case():
    """Forks for each finding, since importing torch under the sanitiser takes seconds."""
    library = fixture_library("memory.cu", sanitize=True)
    tensor = torch.zeros(100)
    with pytest.raises(RuntimeError):  # torch's C++ exceptions must survive the sanitiser
        tensor.view(7)
    reports = {}
    for entry, (good, bad, _) in CASES.items():
        launch(library, entry, tensor.numpy(), np.array([good], np.int32), blocks=5)
        with tempfile.TemporaryFile("w+") as report:
            if os.fork() == 0:
                os.dup2(report.fileno(), 2)
                launch(library, entry, tensor.numpy(), np.array([bad], np.int32))
                os._exit(0)
            _, status = os.wait()
            report.seek(0)
            reports[entry] = (status, report.read())

    launch(library, "wrapped_vote", tensor.numpy(), np.array([32], np.int32))
    with pytest.raises(EmulatorError) as error:
        launch(library, "wrapped_vote", tensor.numpy(), np.array([16], np.int32))
    launch(library, "local_store", tensor.numpy(), np.array([0], np.int32))  # on the dropped threads' stacks
    return {**reports, "wrapped_vote": str(error.value)}


@pytest.fixture(scope="module")
def reports():
    environment = sanitizer_environment()
    environment["ASAN_OPTIONS"] += ":symbolize=0"  # naming frames reads all of torch's symbols
    environment["UBSAN_OPTIONS"] += ":symbolize=0"
    child = subprocess.run(
        [sys.executable, "-m", "tests.emulator.test_sanitizers"],
        cwd=Path(__file__).parents[2],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert child.returncode == 0, child.stderr
    return json.loads(child.stdout)


@pytest.mark.parametrize("entry", CASES)
def test_a_bad_access_is_reported(reports, entry):
    status, report = reports[entry]
    assert status != 0
    assert CASES[entry][2] in report


def test_divergent_calls_of_a_wrapper_are_reported(reports):
    assert "divergent warp" in reports["wrapped_vote"]
    assert "through other callers" in reports["wrapped_vote"]


if __name__ == "__main__":
    print(json.dumps(try_every_case()))
