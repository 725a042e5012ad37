"""The stages of a trained run's step, each beside the time of its traffic or its arithmetic alone."""

import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from next_step import BinnedView, reopened
from operations import multiply_adds, peak_rate
from stage_clock import STAGES, StageClock
from traffic import bytes_per_item, copy_bandwidth, total_bytes

from splat.training.step import Trainer

STEPS = {"cuda": 100, "cpu": 10}
# Where the traffic model's names differ from the clock's.
CLOCK_STAGES = {"Sort by depth": "Bin", "Emit, sort and cut pairs": "Bin", "Blend backward": "Blend back"}


def stages_beside_floors(run: Path, device: torch.device, clock: StageClock) -> list[dict[str, Any]]:
    """Means over further steps of one view each, so at full size and with all the splats."""
    with reopened(run, str(device)) as trainer:
        first = trainer.state.steps_done + 1
        steps = range(first, first + STEPS[device.type])
        traffic, arithmetic = zip(*(_work(trainer, step) for step in steps), strict=True)
        trainer.step()  # allocates the remaining buffers
        clock.restart(every_step=True)
        for _ in steps:
            trainer.step()
    times, bandwidth = clock.milliseconds(), copy_bandwidth(device)
    rate = peak_rate(trainer.context.workspace.backend) if device.type == "cpu" else None
    stages: dict[str, tuple[float, ...]] = {}
    for stage in STAGES:
        size = statistics.mean(step[stage] for step in traffic)
        memory = 1e6 * size / bandwidth
        computing = 1e6 * statistics.mean(step.get(stage, 0) for step in arithmetic) / rate if rate else 0
        stages[stage] = 1000 * times[stage], size, memory, computing, max(memory, computing)
    stages["All"] = tuple(map(sum, zip(*stages.values(), strict=True)))
    return [
        {
            "Stage": stage,
            "µs": spent,
            "MB": size / 1e6,
            "Copy GB/s": bandwidth / 1e9,
            "Memory µs": memory,
            **({"Peak GFMA/s": rate / 1e9, "Arithmetic µs": computing or None} if rate else {}),
            "Floor µs": floor,
            "Over floor": spent / floor if floor else None,
        }
        for stage, (spent, size, memory, computing, floor) in stages.items()
    ]


def _work(trainer: Trainer, step: int) -> tuple[dict[str, float], dict[str, int]]:
    """Each stage's bytes and, on a CPU, multiply-adds, for that step's view of the splats as they are."""
    view = BinnedView.of(trainer, step)
    stages: dict[str, float] = defaultdict(float)
    for stage, per_item in bytes_per_item(trainer, len(view.tiles.ranges)).items():
        stages[CLOCK_STAGES.get(stage, stage)] += total_bytes(per_item, view.counts)
    on_cpu = trainer.context.workspace.backend.target.kind == "cpu"
    return stages, multiply_adds(trainer, view, step) if on_cpu else {}
