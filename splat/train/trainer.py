"""One training step."""

import torch
from torch import Tensor

from splat.backend import Workspace
from splat.backend.variant import Variant
from splat.ops.blend import blend_backward, draw
from splat.ops.cameras import raise_sampling_rates
from splat.ops.population import random_key
from splat.ops.project import Gradients, Projection, project, project_backward
from splat.ops.step import Settings, apply, step
from splat.train.dataset import Dataset
from splat.train.free_space import FreeSpace
from splat.train.objective import Objective, objective
from splat.train.options import TrainOptions
from splat.train.population import Population
from splat.train.schedule import Schedule
from splat.train.strategies import STRATEGIES
from splat.train.variants import training_variant

MIP_FILTER = 0.2  # px², at the highest rate at which a training view samples the splat


class Trainer:
    def __init__(
        self,
        workspace: Workspace,
        options: TrainOptions,
        dataset: Dataset,
        population: Population,
        schedule: Schedule,
        steps_done: int = 0,
    ) -> None:
        assert options.max_splats is not None
        self.workspace, self.options, self.dataset = workspace, options, dataset
        self.population, self.schedule, self.steps_done = population, schedule, steps_done
        self.variants = [training_variant(options, camera) for camera in dataset.cameras]
        self._strategy = STRATEGIES[options.densify.strategy](
            workspace, schedule, options.max_splats, options.seed
        )
        self.free_space: FreeSpace | None = None
        if population.table.low_pass is None:
            self._update_low_pass()

    def step(self) -> Objective:
        """Returns the loss of the last view, which is valid until the next step."""
        passes = self._by_lens(self.dataset.choose(self.steps_done))
        fused = len(passes) == 1 and self.options.optimizer.fused
        loss, visible = self._step_fused(passes[0]) if fused else self._step_in_passes(passes)
        self._strategy.after_step(self.population.table, visible, self.steps_done)
        if self.free_space:
            self.free_space.after_step(self.population.table, self.schedule, self.steps_done)
        self.steps_done += 1
        if self.steps_done % self.schedule.densify_interval == 0 and self.steps_done < self.schedule.steps:
            self.workspace.release()  # densification needs room for a copy, and the sizes are about to change
            self._strategy.densify(self.population, self.steps_done)
            self._update_low_pass()
        return loss

    def render(self, photo: int) -> Tensor:
        """A photo's view of the splats, (3, H, W). The next step or render overwrites it."""
        variant, view = self.variants[photo], self.dataset.views[photo]
        projection = project(self.workspace, variant, self.population.table, view)
        return draw(self.workspace, variant, projection.rows[0], view).planes.color

    def _backpropagate(self, photos: list[int]) -> tuple[Projection, Tensor, Objective]:
        """From the splats to their row gradients, for photos that share a lens. Their losses add up."""
        workspace, dataset, variant = self.workspace, self.dataset, self.variants[photos[0]]
        degree, geometry_weight = (
            self.schedule.sh_degree(self.steps_done),
            self.schedule.geometry_weight(self.steps_done),
        )

        projection = project(workspace, variant, self.population.table, dataset.views_of(photos), degree)
        row_gradients = workspace.empty("row_gradients", sum(projection.row_counts), variant.gradient_floats)
        shares = row_gradients.split_with_sizes(projection.row_counts)
        for photo, rows, share in zip(photos, projection.rows, shares, strict=True):
            canvas = draw(workspace, variant, rows, dataset.views[photo])
            loss = objective(
                workspace, canvas.planes, dataset.photos[photo], self.options.loss, geometry_weight
            )
            blend_backward(
                workspace, canvas, loss.gradients, loss.error_map if variant.accumulates else None, share
            )
        return projection, row_gradients, loss

    def _step_fused(self, photos: list[int]) -> tuple[Objective, Tensor]:
        projection, row_gradients, loss = self._backpropagate(photos)
        step(
            self.workspace,
            projection,
            row_gradients,
            self.population.moments,
            self._settings(),
            self.population.scores,
        )
        return loss, projection.visible

    def _step_in_passes(self, passes: list[list[int]]) -> tuple[Objective, Tensor]:
        """One pass per lens into a table of gradients, and then the update."""
        workspace, population, settings = self.workspace, self.population, self._settings()
        variant = self.variants[passes[0][0]]
        gradients, sets = Gradients.zeros(workspace, variant, population.table), []
        for index, photos in enumerate(passes):
            projection, row_gradients, loss = self._backpropagate(photos)
            project_backward(
                workspace,
                projection,
                row_gradients,
                gradients,
                population.scores,
                random_key(settings.key, index),
            )
            sets.append(projection.visible.clone())
        visible = torch.cat(sets)
        apply(
            workspace,
            variant,
            population.table,
            gradients,
            visible,
            projection.active_degree,
            population.moments,
            settings,
        )
        return loss, visible

    def _settings(self) -> Settings:
        options, done = self.options, self.steps_done
        rates = self.schedule.rates(done, options.optimizer.scale_agnostic)
        penalties = options.batch * options.loss.opacity, options.batch * options.loss.scale
        return Settings(
            rates, *penalties, self.schedule.trust_radius(done), random_key(options.seed, done, "rounding")
        )

    def _by_lens(self, photos: list[int]) -> list[list[int]]:
        groups: dict[Variant, list[int]] = {}
        for photo in photos:
            groups.setdefault(self.variants[photo], []).append(photo)
        return list(groups.values())

    def _update_low_pass(self) -> None:
        if self.options.primitive != "mip":
            return
        table = self.population.table
        rates = table.core.new_zeros(table.count)
        for photos in self._by_lens(self.dataset.train):
            raise_sampling_rates(
                self.workspace, self.variants[photos[0]], self.dataset.views_of(photos), table, rates
            )
        # A splat that no camera sees takes the widest filter of those that one does.
        table.low_pass = (
            MIP_FILTER / torch.maximum(rates, rates.masked_fill(rates == 0, torch.inf).amin()).square()
        )
