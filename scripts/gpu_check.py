"""Proves the CUDA path on a real GPU, in under eight minutes.

    python scripts/gpu_check.py [SCENE ...]

It runs `splat doctor`, the conformance suite, compute-sanitizer where that is installed, and the benchmark
(on the demo scene, unless given others). Every stage has a time limit and runs even if an earlier one failed.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from splat.backend import choose_device
from splat.errors import UserError

ROOT = Path(__file__).resolve().parent.parent


class Stage(NamedTuple):
    name: str
    seconds: float
    command: list[str]


def stages(device: str, scenes: list[str]) -> list[Stage]:
    doctor = [sys.executable, "-m", "splat", "doctor", f"device={device}"]
    workers = str(min(os.cpu_count() or 1, 8))
    suite = [sys.executable, "-m", "pytest", "-q", "-n", workers, f"--backends={device}", "-m", "conformance"]
    budget = ["steps=2000", "max_splats=300000"] if device == "cuda" else ["steps=100"]
    benchmark = [sys.executable, "scripts/benchmark.py", *scenes, f"device={device}", *budget]
    checks = []
    if device == "cuda" and (sanitizer := shutil.which("compute-sanitizer")):
        # Torch's allocator hands out parts of large blocks, which would hide overruns.
        watched = ["env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1", sanitizer, "--error-exitcode=1"]
        watched.append("--launch-timeout=0")  # importing torch can outlast the wait for a first CUDA call
        # Libraries probe the driver with calls that may fail, and the launcher checks its own.
        tools = {"memcheck": ["--report-api-errors=no"], "racecheck": [], "synccheck": []}
        checks = [
            Stage(tool, 35, [*watched, f"--tool={tool}", *options, *doctor])
            for tool, options in tools.items()
        ]
    return [
        Stage("doctor", 45, doctor),
        Stage("conformance", 200, suite),
        *checks,
        Stage("benchmark", 110, benchmark),
    ]


def run(stage: Stage) -> str:
    print(f"\n=== {stage.name} ===", flush=True)
    with subprocess.Popen(stage.command, cwd=ROOT, start_new_session=True) as process:
        try:
            return "passed" if process.wait(stage.seconds) == 0 else "FAILED"
        except subprocess.TimeoutExpired:
            return "TIMED OUT"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)  # with its workers, which would keep the GPU busy


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scenes", nargs="*", type=Path, metavar="SCENE")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda", help="cpu rehearses the stages")
    arguments = parser.parse_args()
    try:
        choose_device(arguments.device)
    except UserError:
        print("error: PyTorch sees no CUDA device here; --device cpu rehearses the stages", file=sys.stderr)
        return 2

    report = []
    for stage in stages(arguments.device, [str(scene.resolve()) for scene in arguments.scenes]):
        start = time.monotonic()
        report.append((stage.name, run(stage), time.monotonic() - start))
    print("", *(f"{name:14}{outcome:11}{seconds:4.0f} s" for name, outcome, seconds in report), sep="\n")
    if len(report) == 3:
        print("compute-sanitizer was not run; it comes with the CUDA toolkit.")
    return int(any(outcome != "passed" for _, outcome, _ in report))


if __name__ == "__main__":
    sys.exit(main())
