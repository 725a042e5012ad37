"""Trains each scene, and prints a table of held-out quality, time per step by stage, and peak memory.

    python scripts/benchmark.py scenes/fox scenes/bonsai downscale=2 steps=1500 max_splats=40000
    python scripts/benchmark.py scenes/fox steps=1500 primitive=3dgs,mip,3dgut

Any `splat train` key may follow the folders, and values with commas give one row each. Without a folder it
trains the demo scene. Every row is a real run in a process of its own. "Host" is the part of a step that is
spent outside the kernels: Python and torch.
"""

import argparse
import itertools
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import yaml

from splat import train
from splat.backend import BACKENDS, CpuBackend, CudaBackend, choose_device
from splat.backend.base import Function
from splat.backend.modules import Unit
from splat.errors import UserError
from splat.train.memory import prefer_huge_pages
from splat.train.trainer import Trainer

STAGES = {
    "Project": ("find_visible", "write_rows", "cast_rays"),
    "Bin": ("bin", "count_digits", "sort_pass", "emit_pairs", "find_ranges"),
    "Blend": ("blend_forward",),
    "Loss": ("loss", "median_loss", "encode_srgb", "encode_srgb_backward"),
    "Blend back": ("blend_backward",),
    "Step": ("step", "project_backward", "apply"),
}
GPU_SAMPLE = 10  # events cost the host as much as launches do, so only one step in this many is timed


class StageClock:
    """Times the kernels of training steps. Checking and packing their arguments counts as the host's time."""

    def __init__(self, device: torch.device) -> None:
        self._on_gpu, self._running, self._steps = device.type == "cuda", False, 0
        self._spans: list[tuple[str, Any, Any]] = []
        backend = BACKENDS[device] = CudaBackend(device) if self._on_gpu else CpuBackend()
        load, step = backend._load, Trainer.step

        def load_timed(units: list[Unit]) -> list[dict[str, Function]]:
            return [
                {name: self._timed(name, f) for name, f in functions.items()} for functions in load(units)
            ]

        def step_timed(trainer: Trainer) -> Any:
            self._running = not self._on_gpu or trainer.steps_done % GPU_SAMPLE == GPU_SAMPLE - 1
            self._steps += self._running
            loss, self._running = step(trainer), False
            return loss

        patch.object(backend, "_load", load_timed).start()
        patch.object(Trainer, "step", step_timed).start()

    def _timed(self, name: str, function: Function) -> Function:
        def timed(params: bytes, blocks: int) -> None:
            if not self._running:
                return function(params, blocks)
            start = self._now()
            function(params, blocks)
            return self._spans.append((name, start, self._now()))

        return timed

    def _now(self) -> Any:
        if not self._on_gpu:
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event

    def milliseconds(self) -> dict[str, float]:
        """Per step. Kernels of no listed stage serve densification."""
        stage_of = {name: stage for stage, names in STAGES.items() for name in names}
        totals = dict.fromkeys([*STAGES, "Densify"], 0.0)
        for name, start, end in self._spans:
            totals[stage_of.get(name, "Densify")] += (
                start.elapsed_time(end) if self._on_gpu else 1000 * (end - start)
            )
        return {stage: total / max(self._steps, 1) for stage, total in totals.items()}


def measure(keys: dict[str, Any]) -> dict[str, str]:
    prefer_huge_pages()
    device = choose_device(keys.get("device", "auto"))
    if device.type == "cuda":
        torch.cuda.set_device(device)
    clock = StageClock(device)
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        metrics = train(output=folder, **keys).metrics
    stages, total = clock.milliseconds(), 1000 * metrics["train_seconds"] / metrics["steps"]
    return {
        "PSNR": f"{metrics['psnr']:.2f}" if metrics["test_images"] else "",
        "SSIM": f"{metrics['ssim']:.3f}" if metrics["test_images"] else "",
        "Splats": f"{metrics['splats']:,}",
        "ms/step": f"{total:.2f}",
        **{stage: f"{value:.2f}" for stage, value in stages.items()},
        "Host": f"{total - sum(stages.values()):.2f}",
        "Peak MiB": f"{metrics['peak_memory_bytes'] / 2**20:.0f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("words", nargs="*", metavar="FOLDER|KEY=VALUE[,VALUE]")
    words = parser.parse_args().words
    folders = [word for word in words if "=" not in word or Path(word).exists()]
    choices = {key: text.split(",") for key, _, text in (w.partition("=") for w in words if w not in folders)}
    varied = [key for key, values in choices.items() if len(values) > 1]

    for index, (folder, *values) in enumerate(itertools.product(folders or [None], *choices.values())):
        keys = {key: yaml.safe_load(str(value)) for key, value in zip(choices, values, strict=True)}
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            measured = pool.submit(measure, {**keys, "data": folder}).result()
        row = {"Scene": Path(folder or "demo").name, **{key: str(keys[key]) for key in varied}, **measured}
        if index == 0:
            print(f"| {' | '.join(row)} |\n{'|---' * len(row)}|")
        print(f"| {' | '.join(row.values())} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
