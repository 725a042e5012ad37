"""The progress bar and the TensorBoard log."""

import math
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from splat.ops.table import LOG_SCALE
from splat.palette import colorize, normal_colors
from splat.training.evaluate import Evaluation, Sample
from splat.training.events import EventLog
from splat.training.losses import Losses
from splat.training.memory import peak_memory, peak_reserved
from splat.training.schedule import RATE_NAMES
from splat.training.step import Trainer

_HISTOGRAM_SPLATS = 100_000
_ERROR_GAIN = 4
_DENSIFY_TAGS = "splats/added", "splats/dropped", "splats/not_finite"


class _Entry(NamedTuple):
    """A logged step. It is written during the next, while the device is busy."""

    step: int
    tags: list[str]
    values: np.ndarray  # of `tags`; from a GPU, they are still on their way
    scalars: dict[str, float]


class Monitor:
    """The leading rank's. Losses are of its views, and histograms of its shard, which is a fair sample."""

    def __init__(self, run: Path, trainer: Trainer, summary: str) -> None:
        self._context, self._state = trainer.context, trainer.state
        done, steps = self._state.steps_done, self._context.options.steps
        self._log = EventLog(run / "tensorboard", first_step=done + 1)
        self._log.text("scene", summary, done)
        self._log.text("config", (run / "config.yaml").read_text(encoding="utf-8"), done)
        keys = {key: value for key, value in self._context.options.as_keys().items() if "budget." not in key}
        self._log.hyperparameters(keys, ["held_out/psnr", "held_out/ssim", "splats/count", "speed/step_ms"])
        pause = 0.2 if sys.stderr.isatty() else 10  # seconds; a log file wants few lines
        self._bar = tqdm(total=steps, initial=done, unit="step", mininterval=pause, dynamic_ncols=True)
        self._shown: dict[str, str] = {}
        self._pending: _Entry | None = None
        self.restart_clock()

    def restart_clock(self) -> None:
        self._timed_step, self._timed_at = self._state.steps_done, time.perf_counter()

    def after_step(self, losses: Losses) -> None:
        """The step has synchronised, so values that were sent off before it have arrived."""
        self._write_pending()
        self._bar.update()
        state, schedule, device = self._state, self._context.schedule, self._context.ranks.device
        if not schedule.is_logged(step := state.steps_done):
            return
        scalars = {
            "splats/count": state.splats,
            "speed/step_ms": 1000 * (time.perf_counter() - self._timed_at) / (step - self._timed_step),
            "speed/peak_memory_mib": peak_memory(device) / 2**20,
        }
        if (reserved := peak_reserved(device)) is not None:
            scalars["speed/peak_reserved_mib"] = reserved / 2**20
        self.restart_clock()
        values = dict(zip(_DENSIFY_TAGS, state.densify_counts.unbind(), strict=True)) | losses.curves()
        sent = torch.stack(list(values.values())).to("cpu", non_blocking=True)
        self._pending = _Entry(step, list(values), sent.numpy(), scalars)

    def log_evaluation(self, evaluation: Evaluation | None, picture: Sample) -> None:
        step, group = self._state.steps_done, "held_out" if self._context.dataset.test else "training"
        if evaluation:
            self._log.scalars(
                {f"held_out/{name}": value for name, value in evaluation._asdict().items()}, step
            )
            self._show(psnr=f"{evaluation.psnr:.2f}")
        self._log.image(f"{group}/render_photo_error_depth", _sheet(picture), step)
        if picture.normal is not None:
            self._log.image(f"{group}/normals", normal_colors(picture.normal), step)
        for component in self._state.learned.components:
            for tag, image in component.pictures().items():
                self._log.image(tag, image, step)
        population = self._state.population
        stride = len(population) // _HISTOGRAM_SPLATS + 1
        longest = population.table.core[:, LOG_SCALE].amax(1).flatten()[: len(population) : stride]
        self._log.histogram("splats/opacity", population.opacities()[::stride], step)
        self._log.histogram("splats/log10_longest_scale", longest / math.log(10), step)

    def close(self) -> None:
        if self._context.ranks.device.type == "cuda":
            torch.cuda.synchronize(self._context.ranks.device)
        self._write_pending()
        self._bar.close()
        self._log.close()

    def _write_pending(self) -> None:
        if self._pending:
            (step, tags, numbers, scalars), self._pending = self._pending, None
            rates = zip(RATE_NAMES, self._context.schedule.rates(step - 1), strict=True)
            values = dict(zip(tags, numbers.tolist(), strict=True)) | {f"rates/{k}": v for k, v in rates}
            self._log.scalars(values | scalars, step)
            self._show(loss=f"{values['loss/total']:.4f}", splats=f"{scalars['splats/count']:,}")

    def _show(self, **values: str) -> None:
        self._shown.update(values)
        self._bar.set_postfix(dict(sorted(self._shown.items())), refresh=False)


def _sheet(picture: Sample) -> Tensor:
    """Four panels, in one row if they are upright and else in two. Near is bright."""
    render, photo, depth, _ = picture
    nearness = torch.where(depth > 0, -depth.log(), torch.nan)
    probe = nearness.flatten()[:: nearness.numel() // 10_000 + 1]
    far, near = probe.nanquantile(0.02), probe.nanquantile(0.98)
    error = _ERROR_GAIN * (render - photo).abs().mean(0)
    panels = [render, photo, colorize(error), colorize((nearness - far) / (near - far))]
    if render.shape[1] > render.shape[2]:
        return torch.cat(panels, 2)
    return torch.cat([torch.cat(panels[:2], 2), torch.cat(panels[2:], 2)], 1)
