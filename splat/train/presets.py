"""Fills in the budget that the user left open."""

import math
from dataclasses import replace
from typing import NamedTuple

import torch

from splat.errors import UserError
from splat.train.memory import Estimate
from splat.train.options import TrainOptions
from splat.train.schedule import SHORT_RUN

MEMORY_SHARE = 0.85  # of what is free; the estimate is for a typical scene


class Preset(NamedTuple):
    steps: int
    max_splats: int
    pixels: int  # photos are downscaled by a whole factor, to at most this many


PRESETS = {
    "preview": Preset(2000, 60_000, 300_000),
    "standard": Preset(10_000, 1_000_000, 2_100_000),
    "best": Preset(30_000, 3_000_000, 8_300_000),
}


def with_preset(options: TrainOptions, device: torch.device, ranks: int = 1) -> TrainOptions:
    """Resolves `preset=auto` and `steps`."""
    automatic = "preview" if device.type == "cpu" else "standard"
    name = automatic if options.preset == "auto" else options.preset
    views = PRESETS[name].steps  # a batch shares them out, down to the steps that densification needs
    steps = max(views // (options.batch * ranks), min(views, SHORT_RUN))
    return replace(options, preset=name, steps=options.steps or steps)


def with_max_splats(
    options: TrainOptions, needs: Estimate, available: int, notes: list[str], ranks: int = 1, given: int = 0
) -> TrainOptions:
    """The preset's number or the `given` splats to start from, whichever is more, or as many as fit.

    A number that the user gave stands, with a warning if it may not.
    """
    fitting = ranks * needs.splats_within(int(MEMORY_SHARE * available))
    wanted = options.max_splats or max(PRESETS[options.preset].max_splats, options.init.count or given)
    if wanted > fitting:
        if options.max_splats or options.init.count:
            notes.append(
                f"Memory may run out: about {fitting:,} splats fit. Lower max_splats, or use precision=light."
            )
        elif fitting < 1000:
            raise UserError(
                f"the {available / 2**30:.1f} GiB that are free cannot hold a step; raise downscale"
            )
        else:
            notes.append(f"max_splats is {fitting:,}, not the preset's {wanted:,}, to fit the free memory.")
            wanted = fitting
    return replace(options, max_splats=wanted)


def preset_downscale(name: str, median_pixels: float) -> int:
    return math.ceil(math.sqrt(median_pixels / PRESETS[name].pixels))
