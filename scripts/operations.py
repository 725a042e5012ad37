"""A floor on a CPU step's arithmetic, and the peak rate that turns it into a time.

It counts multiplications, with or without an addition. Additions and comparisons may have units of their own.
"""

import time
from pathlib import Path

import numpy as np
import torch
from next_step import BinnedView

from splat.backend import Backend
from splat.backend.modules import Module
from splat.backend.variant import NO_AXES, Axes
from splat.ops.blend import draw
from splat.training.step import Trainer

# For one splat at one pixel, in the plain blend. Alpha takes 5 for its exponent and at least 2 for the power.
FORWARD = 7 + 1 + 3  # alpha, the weight, the colour
BACKWARD = 7 + 1 + 4 + 6 + 5  # alpha, the weight, the sums of colour and score, alpha's slope, the moments
# For a pixel, if none is skipped: each channel blurs 7 maps twice with 6 weights, and evaluates SSIM.
LOSS = 3 * (7 * 2 * 6 + 20)

PEAK = Module("multiply_adds", Axes, {"cpu": str(Path(__file__).with_name("multiply_adds.h"))})
CHAINS, ROUNDS = 12, 50_000  # of one of its tasks


def multiply_adds(trainer: Trainer, view: BinnedView, step: int) -> dict[str, int]:
    """By stage, in whole blocks of pixels and with that step's shortcuts."""
    workspace, shortcuts = trainer.context.workspace, trainer.context.schedule.shortcuts(step)
    canvas = draw(
        workspace, view.variant, view.projection.rows[0], view.projection.views, shortcuts=shortcuts
    )
    visited, counts = canvas.arguments["visited_blocks"].numpy(), canvas.arguments["visit_counts"].tolist()
    begins = canvas.tiles.ranges[:, 0].tolist()
    masks = np.concatenate([visited[begin:][:count] for begin, count in zip(begins, counts, strict=True)])
    samples = int(np.unpackbits(masks.view(np.uint8)).sum()) * workspace.backend.target.lanes
    return {"Blend": FORWARD * samples, "Loss": LOSS * view.counts.pixels, "Blend back": BACKWARD * samples}


def peak_rate(backend: Backend) -> float:
    """Multiply-adds of single floats per second on all threads, in the best of several rounds."""
    results, rounds = torch.empty(16 * backend.threads), []
    for _ in range(20):
        start = time.perf_counter()
        backend.launch(PEAK, "multiply_adds", NO_AXES, results=results, factor=0.5, rounds=ROUNDS)
        rounds.append(time.perf_counter() - start)
    return len(results) * ROUNDS * CHAINS * backend.target.lanes / min(rounds)
