"""A step's update of the splats, from the gradients of their rows."""

import torch
from torch import Tensor

from splat.ops.population import random_key
from splat.ops.project import Gradients, Projection, project_backward
from splat.ops.step import Settings, apply, step
from splat.training.member import Context
from splat.training.state import State


class Update:
    """With one lens it is fused: the projection's backward pass goes straight into Adam.

    Otherwise each lens's projection adds to a table of gradients, which Adam then takes.
    """

    def __init__(self, context: Context, state: State, lenses: int) -> None:
        self._workspace, self._population = context.workspace, state.population
        self._settings = _settings(context, state)
        self._visible: list[Tensor] = []
        self._sums: Gradients | None = None
        if lenses > 1 or not context.options.optimizer.fused:
            self._sums = Gradients.zeros(context.workspace, context.variants[0], state.population.table)

    def add(self, projection: Projection, row_gradients: Tensor) -> Tensor | None:
        """Returns the gradients of the views' cameras through this rank's shard, if the variant has any."""
        self._last, moments, scores = projection, self._population.moments, self._population.scores
        if self._sums is None:
            return step(self._workspace, projection, row_gradients, moments, self._settings, scores)
        key = random_key(self._settings.key, len(self._visible))
        self._visible.append(projection.visible.clone())
        return project_backward(
            self._workspace, projection, row_gradients, self._sums, scores, key, revives=True
        )

    def finish(self) -> Tensor:
        """Returns a bit for each view and splat: whether it was visible."""
        if self._sums is None:
            return self._last.visible
        variant, table, degree = self._last.variant, self._last.table, self._last.active_degree
        moments, visible = self._population.moments, torch.cat(self._visible)
        apply(self._workspace, variant, table, self._sums, visible, degree, moments, self._settings)
        return visible


def _settings(context: Context, state: State) -> Settings:
    options, schedule, done = context.options, context.schedule, state.steps_done
    weight = schedule.batch * len(state.population) / state.splats  # the penalties are means over all shards
    return Settings(
        schedule.adam_rates(done),
        weight * options.loss["opacity"],
        weight * options.loss["scale"],
        schedule.trust_radius(done),
        random_key(context.ranks.seed(options.seed), done, "rounding") if options.precision == "light" else 0,
        revives=True,
        run_steps=done + 1,
    )
