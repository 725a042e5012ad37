"""The seam of strategies."""

from collections.abc import Mapping

import torch
from torch import Tensor

from splat.config.training import TrainOptions
from splat.model.population import Families
from splat.ops.population import draw_uniform, random_key
from splat.ops.project import Selection
from splat.ops.table import LOG_SCALE, MEAN, OPACITY_LOGIT
from splat.training.distributed.shards import rebalance
from splat.training.member import Context, Member
from splat.training.sky.dome import REACH
from splat.training.state import State

FEWEST_PHOTOS = 100  # that a pass is counted as; the splats of a small capture need as long to settle


class Strategy(Member):
    """Has nothing to save: all that it decides follows from the state, the seed and the step."""

    def __init__(self, context: Context, state: State) -> None:
        super().__init__(context)
        self.state, self.population, self.schedule = state, state.population, context.schedule

    def select(self, selection: Selection) -> Selection:
        """Which splats the next step draws, and so trains."""
        return selection

    def after_step(self, visible: Tensor) -> None:
        """`visible` has a bit for each view and splat. `state.steps_done` does not count this step yet."""

    def after_interval(self) -> None:
        """Called every `densify_interval` steps, but not at the end. Only this may replace splats."""


class Densifier(Strategy):
    """The choice `densify=NAME`. It replaces the splats by copies of some, and makes the copies differ."""

    @classmethod
    def wanted(cls, options: TrainOptions) -> bool:
        return options.densify.strategy == cls.name

    def __init__(self, context: Context, state: State) -> None:
        super().__init__(context, state)
        self.numbers: Mapping[str, float] = context.options.densify.numbers
        self.max_splats = context.ranks.share(context.options.max_splats)  # of this shard
        self.seed = context.ranks.seed(context.options.seed)

    def survivors(self, alive: Tensor) -> Tensor:
        """Those of the living that keep their place."""
        return alive

    def sources(self, alive: Tensor, finite: Tensor) -> Tensor:
        """For each new splat, the old one that it copies."""
        raise NotImplementedError

    def divide(self, families: Families) -> None:
        """Edits the copies in place."""
        raise NotImplementedError

    def fertile(self, alive: Tensor) -> Tensor:
        """The living that may be divided or edited. A sky's dome is only kept."""
        if not self.context.options.sky:
            return alive
        return alive & (self.population.table.column(MEAN).square().sum(1) < REACH**2)

    def capacity(self) -> int:
        """How many splats the tables should have room for."""
        return 0

    def is_active(self, step: int) -> bool:
        return self.schedule.progress(step) <= self.numbers["ends"]

    def after_interval(self) -> None:
        if not self.is_active(self.state.steps_done):
            return
        self.workspace.release()  # a copy needs room, and the sizes are about to change
        population, ranks = self.population, self.context.ranks
        (alive, finite), before = population.alive_and_finite(), len(population)
        alive = self.survivors(alive)
        if before:
            families = population.resample(self.workspace, self.sources(alive, finite), self.capacity())
            self._divide_unfrozen(families)
        dropped = before - alive.sum()
        counts = torch.stack([len(population) - before + dropped, dropped, before - finite.sum()])
        self.state.densify_counts += ranks.sum_(counts)
        self.state.splats = rebalance(population, ranks)

    def uniform(self, purpose: str, count: int) -> Tensor:
        return draw_uniform(self.workspace, random_key(self.seed, self.state.steps_done, purpose), count)

    def _divide_unfrozen(self, families: Families) -> None:
        """A parameter whose rate is 0 passes to the copies as it is."""
        core, lr = self.population.table.core, self.context.options.optimizer.lr
        rates = (MEAN, lr.means), (LOG_SCALE, lr.scales), (OPACITY_LOGIT, lr.opacity)
        frozen = [(fields, core[:, fields].clone()) for fields, rate in rates if rate == 0]
        self.divide(families)
        for fields, values in frozen:
            core[:, fields] = values


class BudgetedDensifier(Densifier):
    """Its count follows the schedule, so it reads nothing from the device."""

    def next_count(self) -> int:
        """Rises linearly, to reach `max_splats` when growth ends, but never more than doubles."""
        count, step, end = len(self.population), self.state.steps_done, self._growth_end()
        now = self.schedule.progress(step)
        before = self.schedule.progress(step - self.schedule.densify_interval)
        share = (now - before) / (end - before) if now < end else 1.0
        return min(count + round(share * (self.max_splats - count)), 2 * count)

    def capacity(self) -> int:
        """On a GPU, the final count.

        Every densification then asks for the same sizes, which torch's cache can serve from the tables that
        the last one freed.
        """
        if self.context.ranks.device.type != "cuda":
            return 0
        count, step = len(self.population), self.state.steps_done
        while count < self.max_splats and step < self.schedule.steps and self.is_active(step):
            count, step = 2 * count, step + self.schedule.densify_interval
        return min(count, self.max_splats)

    def _growth_end(self) -> float:
        """As progress. A long run gains more from training all its splats than from adding them slowly."""
        views = self.numbers["growth_passes"] * max(len(self.context.dataset.train), FEWEST_PHOTOS)
        return min(self.numbers["growth_ends"], self.schedule.progress(round(views / self.schedule.batch)))
