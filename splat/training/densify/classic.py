"""Adaptive density control (Kerbl et al. 2023): clone, split, prune and reset opacity."""

import math
from typing import Any

import torch
from torch import Tensor

from splat.config.training import TrainOptions
from splat.model.population import Families
from splat.ops.sort import rank_scores
from splat.ops.table import BUNDLE, LOG_SCALE, OPACITY_LOGIT, bundle
from splat.training.densify.base import Densifier

MIN_RESET_STEPS = 500  # opacity needs a few hundred steps to recover, however short the run is


class Classic(Densifier):
    """The one strategy whose count depends on the data, so its densification reads that from the device."""

    name = "classic"

    @classmethod
    def axes(cls, options: TrainOptions) -> dict[str, Any]:
        return {"score_kind": "gradient"}

    def sources(self, alive: Tensor, finite: Tensor) -> Tensor:
        scores = torch.where(alive, self.population.mean_scores(), finite.float() - 2)
        ranking = rank_scores(scores)
        steep = scores > self.numbers["gradient_threshold"]
        living, parents = torch.stack([alive.sum(), steep.sum()]).tolist()
        return torch.cat([ranking[: max(living, 1)], ranking[:parents]])[: self.max_splats]

    def divide(self, families: Families) -> None:
        log_scales = self.population.table.core[:, LOG_SCALE]
        split = (families.size > 1) & (log_scales.amax(1, keepdim=True) > math.log(self.numbers["small"]))
        normal = torch.special.ndtri(self.uniform("split", log_scales.numel())).view(-1, 3, BUNDLE)
        self.population.displace(split * normal)
        log_scales -= split * math.log(self.numbers["split_shrink"])

        step, interval = self.state.steps_done, self.schedule.densify_interval
        reset_steps = max(self.numbers["reset_every"] * self.schedule.steps, MIN_RESET_STEPS)
        if step % (interval * math.ceil(reset_steps / interval)) == 0 and self.is_active(step + interval):
            self._reset_opacity(self.numbers["reset_opacity"])

    def _reset_opacity(self, opacity: float) -> None:
        logits, reset = self.population.table.core[:, OPACITY_LOGIT], self.fertile(self.population.finite())
        logits.copy_(
            logits.clamp(max=math.log(opacity / (1 - opacity))).where(bundle(reset[:, None])[:, 0], logits)
        )
        self.population.moments.core_first[:, OPACITY_LOGIT] = 0
        self.population.moments.core_second[:, OPACITY_LOGIT] = 0
