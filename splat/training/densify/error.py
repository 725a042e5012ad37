"""Splits the splats with the most structural error along their longest axis, and drops the least useful."""

import math
from typing import Any

import torch
from torch import Tensor

from splat.config.training import TrainOptions
from splat.model.population import SALIENCY, Families
from splat.ops.sort import rank_scores
from splat.ops.table import LOG_SCALE, OPACITY_LOGIT
from splat.training.densify.base import BudgetedDensifier

HALF_LIFE = 0.5  # of a splat's saliency, in passes over the photos
FAINTEST = 1e-30  # of a splat that was ever drawn; it must not round to 0


class ErrorDriven(BudgetedDensifier):
    name = "error"

    @classmethod
    def axes(cls, options: TrainOptions) -> dict[str, Any]:
        return {"score_kind": "error", "accum": options.densify.accum or "sum"}

    def after_interval(self) -> None:
        super().after_interval()
        if self.is_active(self.state.steps_done):
            self._fade_saliencies()

    def survivors(self, alive: Tensor) -> Tensor:
        """Drops the least salient. Of a splat that no step has drawn, nothing is known."""
        if not self.numbers["recycle"]:
            return alive
        saliencies = self.population.saliencies()
        known = saliencies > 0
        ranking = rank_scores(torch.where(known, -saliencies.where(alive, 0), -math.inf))
        places = torch.arange(1, len(ranking) + 1, device=ranking.device)
        spared = places > self.numbers["recycle"] * known.sum()
        return alive & torch.empty_like(alive).scatter_(0, ranking, spared)

    def sources(self, alive: Tensor, finite: Tensor) -> Tensor:
        # Ranking by score / Exp(1) draws without replacement in proportion to the score.
        exponential = -self.uniform("parents", len(self.population)).log().clamp(max=-1e-8)
        priority = self.population.mean_scores() / exponential
        fertile, living = self.fertile(alive), alive.sum()
        others = alive.float() + finite.float() - 3  # the living first, and all after the fertile
        ranking = rank_scores(torch.where(fertile, priority, others))
        # Each of the living keeps a place, and the spare ones go round the fertile in that order.
        places = torch.arange(self.next_count(), device=ranking.device)
        return ranking[places.where(places < living, (places - living) % fertile.sum().clamp(min=1))]

    def divide(self, families: Families) -> None:
        core, numbers, divided = self.population.table.core, self.numbers, families.size > 1
        log_scales, logits = core[:, LOG_SCALE], core[:, OPACITY_LOGIT, None]
        longest = torch.zeros_like(log_scales).scatter_(1, log_scales.max(1, keepdim=True).indices, 1.0)
        position = torch.where(divided, 2 * families.member / (families.size - 1) - 1, 0.0)
        self.population.displace(numbers["spread"] * position * longest)
        long_scale, other_scale = numbers["long_scale"], numbers["other_scale"]
        log_scales += divided * (math.log(other_scale) + longest * math.log(long_scale / other_scale))
        logits.copy_(torch.where(divided, (numbers["opacity"] * logits.sigmoid()).logit(eps=0.01), logits))

    def _fade_saliencies(self) -> None:
        passes = self.schedule.densify_interval * self.schedule.batch / len(self.context.dataset.train)
        sums = self.population.scores[:, SALIENCY]
        sums.copy_(torch.maximum(sums * 0.5 ** (passes / HALF_LIFE), FAINTEST * sums.sign()))
