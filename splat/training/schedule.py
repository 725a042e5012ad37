"""Everything that changes over a run, as a function of its progress from 0 to 1."""

from dataclasses import dataclass, replace
from operator import attrgetter

from splat.config.training import Optimizer, TrainOptions
from splat.ops.blend import Shortcuts
from splat.ops.step import Rates

MIN_STEPS = 1000  # densification needs about this many, however large the batch
# Times the means' rate: each method's scale-agnostic steps are in splat widths, and in about 3 distances.
AGNOSTIC_MEAN_RATE = {"lean": 135, "adam": 0.6}
FIRST_TRUST, LAST_TRUST = 4e-4, 4e-6  # τ of the colour trust region
SHORT_RUN = 1500  # views; `optimizer.lr` is for runs up to this long
LONG_RUN = 7500  # steps; in longer runs, the lean method's higher SH travel no farther
PROGRESS_PER_BAND = 0.15  # low SH bands settle before higher ones may explain the same colours
OPAQUE_BELOW = 0.01  # transmittance of a whole block; what lies behind hardly shows, and would hardly learn
TRIM, TRIM_ENDS = 2.5, 0.8  # the faint rims are skipped until here, and the rest of the run fits them in
GEOMETRY_RAMP = 0.2  # depth losses reach their weight here; earlier depths mean little
SURFACE_STARTS, SURFACE_RAMP = 0.15, 0.15  # normals that are smoothed too early hold on to wrong surfaces
LOGS = 150  # per run, however long it is

RATE_NAMES = "means", "scales", "rotations", "opacity", "color", "sh"  # in the order of `Rates`
_groups = attrgetter(*RATE_NAMES)


def steps_for(options: TrainOptions, views: int, ranks: int) -> int:
    return options.steps or max(views // (options.batch * ranks), MIN_STEPS)


@dataclass(frozen=True)
class Schedule:
    optimizer: Optimizer
    steps: int
    batch: int = 1  # views per step, on all ranks together
    rate_factor: float = 1.0  # for the run's length
    first_degree: int = 0  # of SH
    # Progress is linear from this point to the end. It moves when a resumed run is given more steps.
    anchor_step: int = 0
    anchor_progress: float = 0.0

    @classmethod
    def planned(cls, optimizer: Optimizer, steps: int, batch: int, first_degree: int = 0) -> "Schedule":
        return cls(optimizer, steps, batch, min(SHORT_RUN / (steps * batch), 1) ** 0.5, first_degree)

    @property
    def pace(self) -> float:
        """Runs of more views take smaller steps, and larger batches, being less noisy, take larger ones."""
        return self.rate_factor * self.batch**0.5

    def progress(self, step: int) -> float:
        share = (step - self.anchor_step) / max(self.steps - self.anchor_step, 1)
        return self.anchor_progress + (1 - self.anchor_progress) * share

    def resumed(self, step: int, steps: int, batch: int) -> "Schedule":
        """Spreads what remains after `step` over a run of `steps` in all."""
        if steps == self.steps:
            return replace(self, batch=batch)
        return replace(self, steps=steps, batch=batch, anchor_step=step, anchor_progress=self.progress(step))

    @property
    def densify_interval(self) -> int:
        """Children need some tens of steps to settle, unless the whole run is shorter than that."""
        return min(max(self.steps // 30, 25), 100, max(self.steps // 5, 1))

    def ends_interval(self, steps_done: int) -> bool:
        return steps_done % self.densify_interval == 0 and steps_done < self.steps

    def is_logged(self, steps_done: int) -> bool:
        return steps_done % max(self.steps // LOGS, 5) == 0 or steps_done == self.steps

    def rates(self, step: int) -> Rates:
        """Each decays geometrically, and in the cooldown also falls linearly to 0."""
        pace, progress, lr, decay = self.pace, self.progress(step), self.optimizer.lr, self.optimizer.decay
        cooldown = self.optimizer.cooldown * self.steps  # so a finished run that gets more has another
        gain = pace * (min((self.steps - step) / cooldown, 1) if cooldown else 1)
        rates = Rates._make(gain * a * b**progress for a, b in zip(_groups(lr), _groups(decay), strict=True))
        # Opacity sets how quickly splats die and recover between densifications, whose interval hardly grows.
        rates = rates._replace(opacity_logit=rates.opacity_logit / min(pace, 1))
        if not self.optimizer.lean:
            return rates
        # Highlights need large coefficients, which a splat must reach before it is split or replaced. Given
        # much longer at that rate, they fit the training views alone.
        planned_steps = SHORT_RUN / pace**2
        return rates._replace(sh=rates.sh / min(pace, 1) * min(LONG_RUN / planned_steps, 1))

    def adam_rates(self, step: int) -> Rates:
        rates = self.rates(step)
        if self.optimizer.scale_agnostic:
            return rates._replace(mean=rates.mean * AGNOSTIC_MEAN_RATE[self.optimizer.method])
        return rates

    def trust_radius(self, step: int) -> float:
        return self.pace**2 * FIRST_TRUST * (LAST_TRUST / FIRST_TRUST) ** self.progress(step)

    def sh_degree(self, step: int) -> int:
        return max(int(self.progress(step) / PROGRESS_PER_BAND), self.first_degree)

    def shortcuts(self, step: int) -> Shortcuts:
        return Shortcuts(OPAQUE_BELOW, TRIM if self.progress(step) < TRIM_ENDS else 0.0)

    def geometry_weight(self, step: int) -> float:
        return min(self.progress(step) / GEOMETRY_RAMP, 1.0)

    def surface_weight(self, step: int) -> float:
        return min(max((self.progress(step) - SURFACE_STARTS) / SURFACE_RAMP, 0.0), 1.0)
