"""Fills in the budget that the user left open."""

import math
from dataclasses import replace
from typing import NamedTuple

import torch

from splat.scene import Scene
from splat.train.options import TrainOptions


class Preset(NamedTuple):
    steps: int
    max_splats: int
    pixels: int  # photos are downscaled by a whole factor, to at most this many


PRESETS = {
    "preview": Preset(2000, 60_000, 300_000),
    "standard": Preset(10_000, 1_000_000, 2_100_000),
    "best": Preset(30_000, 3_000_000, 8_300_000),
}


def with_preset(options: TrainOptions, device: torch.device) -> TrainOptions:
    """Resolves `preset=auto`, `steps` and `max_splats`."""
    automatic = "preview" if device.type == "cpu" else "standard"
    name = automatic if options.preset == "auto" else options.preset
    steps, max_splats, _ = PRESETS[name]
    return replace(
        options, preset=name, steps=options.steps or steps, max_splats=options.max_splats or max_splats
    )


def preset_downscale(name: str, full_size: Scene) -> int:
    sizes = sorted(view.camera.width * view.camera.height for view in full_size.views)
    return math.ceil(math.sqrt(sizes[len(sizes) // 2] / PRESETS[name].pixels))
