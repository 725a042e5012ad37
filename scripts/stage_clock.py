"""Times the kernels of training steps, by stage."""

import ctypes
import random
import time
from typing import Any
from unittest.mock import patch

import torch

from splat.backend import BACKENDS, CpuBackend, CudaBackend
from splat.backend.base import Function
from splat.backend.modules import BIN, PER_PHOTO, PHOTO, SORT, SRGB, Module, Unit, expanded_source
from splat.backend.signature import parse_entries
from splat.backend.stream import current
from splat.training.learned import COMPONENTS
from splat.training.losses import TERMS
from splat.training.step import Trainer


def kernels_of(*modules: Module) -> set[str]:
    return {
        name for m in modules for path in m.sources.values() for name in parse_entries(expanded_source(path))
    }


# What acts on the picture between the blend and its backward pass counts as loss.
_ON_PICTURES = {module for member in (*TERMS, *COMPONENTS) for module in member.modules} - {PER_PHOTO}
STAGES = {
    "Project": {"find_visible", "running_sum", "write_rows", "cast_rays", "move_cameras", "change_lenses"},
    "Bin": kernels_of(BIN, SORT),
    "Blend": {"blend_forward"},
    "Loss": kernels_of(PHOTO, SRGB, *_ON_PICTURES),
    "Blend back": {"blend_backward"},
    "Step": {"step", "project_backward", "apply", "step_vector"},
}
# Events cost the host as much as launches do, so only this share of a GPU's steps is timed. They are drawn
# at random, because a fixed stride could meet every densification, or none.
GPU_SHARE = 0.1


class StageClock:
    """Times the kernels of training steps. Checking and packing their arguments counts as the host's time."""

    def __init__(self, device: torch.device) -> None:
        self._on_gpu, self._running = device.type == "cuda", False
        self._spans: list[tuple[str, Any, Any]] = []
        self.restart()
        backend = BACKENDS[device] = CudaBackend(device) if self._on_gpu else CpuBackend()
        load, step, draw = backend._load, Trainer.step, random.Random(0).random

        def load_timed(units: list[Unit]) -> list[dict[str, Function]]:
            return [
                {name: self._timed(name, f) for name, f in functions.items()} for functions in load(units)
            ]

        def step_timed(trainer: Trainer) -> Any:
            self._running = self._every_step or draw() < GPU_SHARE
            self._steps += self._running
            loss, self._running = step(trainer), False
            return loss

        patch.object(backend, "_load", load_timed).start()
        patch.object(Trainer, "step", step_timed).start()

    def _timed(self, name: str, function: Function) -> Function:
        def timed(params: bytes, blocks: int) -> None:
            if not self._running:
                return function(params, blocks)
            if stream := current.stream:  # it runs later, and is timed by the thread that leads it
                stream.timer = ctypes.byref(seconds := ctypes.c_double())
                function(params, blocks)
                stream.timer = None
                return self._spans.append((name, None, seconds))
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

    def _between(self, start: Any, end: Any) -> float:
        if self._on_gpu:
            return start.elapsed_time(end)
        return 1000 * (end.value if start is None else end - start)

    def milliseconds(self) -> dict[str, float]:
        """Per step. Kernels of no listed stage serve densification."""
        if self._on_gpu:
            torch.cuda.synchronize()
        stage_of = {name: stage for stage, names in STAGES.items() for name in names}
        totals = dict.fromkeys([*STAGES, "Densify"], 0.0)
        for name, start, end in self._spans:
            totals[stage_of.get(name, "Densify")] += self._between(start, end)
        return {stage: total / max(self._steps, 1) for stage, total in totals.items()}

    def restart(self, every_step: bool = False) -> None:
        """Forgets the steps so far. With `every_step`, a GPU's next steps are all timed, as the CPU's are."""
        self._spans.clear()
        self._steps, self._every_step = 0, every_step or not self._on_gpu
