"""Trains each scene, and prints a table of held-out quality, time per step by stage, and peak memory.

    python scripts/benchmark.py scenes/fox scenes/bonsai downscale=2 steps=1500 max_splats=40000
    python scripts/benchmark.py scenes/fox steps=1500 primitive=3dgs,mip,3dgut
    python scripts/benchmark.py scenes/fox downscale=2 steps=1500 max_splats=33000 --opensplat ./opensplat
    python scripts/benchmark.py --mipnerf360 360_v2 preset=best

Any `splat train` key may follow the folders, and values with commas give one row each. Without a folder it
trains the demo scene. Every row is a real run in a process of its own. "Host" is the part of a step that is
spent outside the kernels: Python and torch.
"""

import argparse
import itertools
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import yaml
from peers import race_gsplat, race_opensplat

from splat import train
from splat.backend import BACKENDS, CpuBackend, CudaBackend, choose_device
from splat.backend.base import Function
from splat.backend.modules import Unit
from splat.demo import demo_folder
from splat.errors import UserError
from splat.train.memory import prefer_huge_pages
from splat.train.trainer import Trainer

GRID_KERNELS = "apply_grid", "image_gradient", "grid_shares", "grid_gradient"
STAGES = {
    "Project": ("find_visible", "write_rows", "cast_rays"),
    "Bin": ("bin", "count_digits", "sort_pass", "emit_pairs", "find_ranges"),
    "Blend": ("blend_forward",),
    "Loss": (
        "loss",
        "median_loss",
        "encode_srgb",
        "encode_srgb_backward",
        "over_background",
        "shrink",
        *GRID_KERNELS,
    ),
    "Blend back": ("blend_backward",),
    "Step": ("step", "project_backward", "apply", "step_vector", "move_cameras"),
}
# Outdoor scenes are scored at a quarter of their size, and indoor ones at half.
MIPNERF360 = dict.fromkeys(("bicycle", "flowers", "garden", "stump", "treehill"), 4)
MIPNERF360 |= dict.fromkeys(("room", "counter", "kitchen", "bonsai"), 2)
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
        "Seconds": f"{metrics['train_seconds']:.1f}",
        "ms/step": f"{total:.2f}",
        **{stage: f"{value:.2f}" for stage, value in stages.items()},
        "Host": f"{total - sum(stages.values()):.2f}",
        "Peak MiB": f"{metrics['peak_memory_bytes'] / 2**20:.0f}",
    }


def measure_apart(keys: dict[str, Any]) -> dict[str, str]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, keys).result()


def mipnerf360(root: Path, keys: dict[str, Any]) -> Iterator[dict[str, str]]:
    if missing := [name for name in MIPNERF360 if not (root / name).is_dir()]:
        raise UserError(f"{root} lacks {', '.join(missing)}; flowers and treehill are a separate download")
    rows = []
    for name, downscale in MIPNERF360.items():
        rows.append(measure_apart({**keys, "data": root / name, "downscale": downscale, "test_every": 8}))
        yield {"Scene": name, **rows[-1]}
    means = {key: statistics.mean(float(row[key].replace(",", "")) for row in rows) for key in rows[0]}
    yield {
        "Scene": "Mean",
        **{key: f"{mean:,.{len(rows[0][key].partition('.')[2])}f}" for key, mean in means.items()},
    }


def rows_of(
    arguments: argparse.Namespace, folder: str | None, keys: dict[str, Any]
) -> Iterator[dict[str, str]]:
    if arguments.mipnerf360:
        return mipnerf360(arguments.mipnerf360, keys)
    if arguments.opensplat:
        return race_opensplat(arguments.opensplat, folder or str(demo_folder()), keys)
    return race_gsplat(folder, keys) if arguments.gsplat else iter([measure_apart({**keys, "data": folder})])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("words", nargs="*", metavar="FOLDER|KEY=VALUE[,VALUE]")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--opensplat", metavar="BINARY", help="race it from start to exit")
    mode.add_argument("--gsplat", action="store_true", help="race its step on the same splats; needs a GPU")
    mode.add_argument(
        "--mipnerf360", metavar="FOLDER", type=Path, help="the nine scenes, at their usual sizes"
    )
    arguments = parser.parse_intermixed_args()
    words = arguments.words
    folders = [word for word in words if "=" not in word or Path(word).exists()]
    choices = {key: text.split(",") for key, _, text in (w.partition("=") for w in words if w not in folders)}
    varied, heading = [key for key, values in choices.items() if len(values) > 1], True

    for folder, *values in itertools.product(folders or [None], *choices.values()):
        keys = {key: yaml.safe_load(str(value)) for key, value in zip(choices, values, strict=True)}
        for measured in rows_of(arguments, folder, keys):
            row = {
                "Scene": Path(folder or "demo").name,
                **{key: str(keys[key]) for key in varied},
                **measured,
            }
            print(
                f"| {' | '.join(row)} |\n{'|---' * len(row)}|\n" * heading
                + f"| {' | '.join(row.values())} |",
                flush=True,
            )
            heading = False


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
