"""One training step."""

import torch
from torch import Tensor

from splat.backend import Workspace
from splat.backend.modules import BIN, BLEND, LENS, LOSS, MEDIAN_LOSS, POPULATION, PROJECT, SORT, STEP, Module
from splat.backend.variant import Axes, BinVariant, Variant
from splat.camera import Camera
from splat.ops.blend import blend_backward, draw
from splat.ops.cameras import Views, raise_sampling_rates
from splat.ops.project import project
from splat.ops.step import Penalties
from splat.ops.step import step as fused_step
from splat.train.dataset import Dataset
from splat.train.objective import Objective, objective
from splat.train.options import TrainOptions
from splat.train.population import Population
from splat.train.schedule import Schedule
from splat.train.strategies import STRATEGIES

MIP_FILTER = 0.2  # px², at the highest rate at which a training view samples the splat


def training_variant(options: TrainOptions, camera: Camera) -> Variant:
    strategy = STRATEGIES[options.densify.strategy]
    return Variant(
        options.primitive,
        options.sh_degree,
        camera.model,
        camera.distortion,
        depth=options.loss.median > 0,
        median=options.loss.median > 0,
        ray_distortion=options.ray_distortion,
        accum=options.densify.accum or strategy.default_accum,
        score_kind=strategy.score_kind,
    )


def kernels_of(variants: list[Variant]) -> list[tuple[Module, Axes]]:
    """What training with these variants launches, so that it can be built in one go."""
    kernels: list[tuple[Module, Axes]] = [(LOSS, Axes()), (POPULATION, Axes())]
    for variant in dict.fromkeys(variants):
        kernels += [(STEP, variant), (PROJECT, variant), (BLEND, variant), (BIN, BinVariant(variant.wraps))]
        kernels += [(LENS, variant)] * (variant.primitive != "3dgs") + [
            (MEDIAN_LOSS, Axes())
        ] * variant.median
    return [*kernels, (SORT, BinVariant(key_bytes=2)), (SORT, BinVariant(key_bytes=4))]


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
        self._penalties = Penalties(options.loss.opacity, options.loss.scale)
        if population.table.low_pass is None:
            self._update_low_pass()

    def step(self) -> Objective:
        workspace, schedule, population, step = (
            self.workspace,
            self.schedule,
            self.population,
            self.steps_done,
        )
        photo = self.dataset.choose(step)
        variant, view = self.variants[photo], self.dataset.views[photo]

        projection = project(workspace, variant, population.table, view, schedule.sh_degree(step))
        canvas = draw(workspace, variant, projection.rows[0], view)
        target = self.dataset.photos[photo]
        loss = objective(workspace, canvas.planes, target, self.options.loss, schedule.geometry_weight(step))
        row_gradients = workspace.empty("row_gradients", *projection.row_counts, variant.gradient_floats)
        blend_backward(
            workspace, canvas, loss.gradients, loss.error_map if variant.accumulates else None, row_gradients
        )
        fused_step(
            workspace, projection, row_gradients, population.moments, schedule.rates(step), self._penalties
        )

        self._strategy.after_step(projection, step)
        self.steps_done += 1
        if self.steps_done % schedule.densify_interval == 0 and self.steps_done < schedule.steps:
            self._strategy.densify(population, self.steps_done)
            self._update_low_pass()
        return loss

    def render(self, photo: int) -> Tensor:
        """A photo's view of the splats, (3, H, W). The next step or render overwrites it."""
        variant, view = self.variants[photo], self.dataset.views[photo]
        projection = project(self.workspace, variant, self.population.table, view)
        return draw(self.workspace, variant, projection.rows[0], view).planes.color

    def _update_low_pass(self) -> None:
        if self.options.primitive != "mip":
            return
        table = self.population.table
        by_lens: dict[Variant, list[Views]] = {}
        for photo in self.dataset.train:
            by_lens.setdefault(self.variants[photo], []).append(self.dataset.views[photo])
        rates = table.core.new_zeros(table.count)
        for variant, views in by_lens.items():
            raise_sampling_rates(self.workspace, variant, Views.join(views), table, rates)
        # A splat that no camera sees takes the widest filter of those that one does.
        table.low_pass = (
            MIP_FILTER / torch.maximum(rates, rates.masked_fill(rates == 0, torch.inf).amin()).square()
        )
