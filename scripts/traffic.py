"""A floor on a step's memory traffic, and the bandwidth that turns it into a time."""

import time
from typing import NamedTuple

import torch
from torch import Tensor

from splat.arithmetic import ceil_div
from splat.ops.table import BUNDLE
from splat.training.step import Trainer


class Items(NamedTuple):
    """A number for each kind of thing in a step: how many there are, or the bytes moved for each."""

    splats: int
    rows: int
    pairs: int
    pixels: int


def bytes_per_item(trainer: Trainer, tiles: int) -> dict[str, Items]:
    """By stage, for the plain blend: each kernel moves each buffer once, and only for what is seen."""
    population, variant = trainer.state.population, trainer.context.variants[0]

    def per_splat(*owners: object) -> int:
        tensors = (value for owner in owners for value in vars(owner).values() if isinstance(value, Tensor))
        return sum(tensor[0].nbytes // BUNDLE for tensor in tensors if tensor.ndim == 3)

    row, gradient = 4 * variant.row_floats, 4 * variant.gradient_floats
    key, passes = 2 if tiles <= 2**16 else 4, max(1, ceil_div((tiles - 1).bit_length(), 8))
    binning = {
        "Sort by depth": Items(0, 8 + 4 + (4 * 16 - 4), 0, 0),
        "Emit, sort and cut pairs": Items(0, 4 + 32, (key + 4) * (1 + 2 * passes) + key, 0),
    }
    if trainer.context.workspace.backend.target.kind == "cpu":
        binning = {"Bin": Items(0, row + 2 * 12, 3 * 4, 0)}  # each list is sorted within the cache
    return {
        "Project": Items(44, per_splat(population.table) + row, 0, 0),
        **binning,
        "Blend": Items(0, row, 4, 16),
        "Loss": Items(0, 0, 0, 12 + 3 + 12 + 4),
        "Blend backward": Items(0, row + 3 * gradient, 4, 12 + 12 + 4 * variant.accumulates),
        "Step": Items(0, gradient + 2 * per_splat(population, population.table, population.moments), 0, 0),
    }


def total_bytes(per_item: Items, counts: Items) -> int:
    return sum(size * count for size, count in zip(per_item, counts, strict=True))


def copy_bandwidth(device: torch.device) -> float:
    """Bytes read and written per second, in the best of several rounds of copies that no cache holds."""
    size, copies = (1 << 29, 20) if device.type == "cuda" else (1 << 28, 1)
    source, target = torch.ones(2, size // 4, device=device)
    rounds = []
    for _ in range(5):
        start = time.perf_counter()
        for _ in range(copies):
            target.copy_(source)
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        rounds.append(time.perf_counter() - start)
    return 2 * size * copies / min(rounds)
