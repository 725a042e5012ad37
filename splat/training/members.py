"""The members of each seam that a run's options ask for, and the kernels that follow from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from splat.backend import modules
from splat.backend.variant import Axes, BinVariant, GatherVariant, Variant
from splat.camera import Camera
from splat.config.training import TrainOptions
from splat.training.densify import STRATEGIES, Strategy
from splat.training.learned import COMPONENTS, LearnedComponent
from splat.training.losses import TERMS, LossTerm, UserLoss
from splat.training.member import Member


@dataclass(frozen=True)
class Members:
    terms: list[type[LossTerm]]
    components: list[type[LearnedComponent]]
    strategies: list[type[Strategy]]

    @classmethod
    def wanted(cls, options: TrainOptions, extra_loss: bool = False) -> Self:
        terms = [term for term in TERMS if term.wanted(options)]
        return cls(
            [*terms, UserLoss] if extra_loss else terms,
            [component for component in COMPONENTS if component.wanted(options)],
            [strategy for strategy in STRATEGIES if strategy.wanted(options)],
        )

    def all(self) -> list[type[Member]]:
        return [*self.terms, *self.components, *self.strategies]

    def variants(self, options: TrainOptions, cameras: Iterable[Camera]) -> list[Variant]:
        axes: dict[str, Any] = {
            "primitive": options.primitive,
            "sh_degree": options.sh_degree,
            "linear_light": options.linear_light,
            "precision": options.precision,
            "lean": options.optimizer.lean,
            "scale_agnostic": options.optimizer.scale_agnostic,
            "trust_region": options.optimizer.trust_region,
        }
        for member in self.all():
            axes |= member.axes(options)
        return [Variant(camera=camera.model, distortion=camera.distortion, **axes) for camera in cameras]

    def kernels(self, variants: Sequence[Variant], in_passes: bool) -> list[tuple[modules.Module, Axes]]:
        """What training launches, so that it can be built in one go."""
        plain = [modules.TEAM, modules.ORDER, modules.PHOTO, modules.POPULATION]
        plain += [module for member in self.all() for module in member.modules]
        if variants[0].linear_light:
            plain.append(modules.SRGB)
        varied = [modules.STEP, modules.PROJECT, modules.BLEND]
        if in_passes:
            varied += [modules.PROJECT_BACKWARD, modules.APPLY]
        if variants[0].primitive != "3dgs" or variants[0].casts_rays:
            varied.append(modules.LENS)

        kernels: list[tuple[modules.Module, Axes]] = [(module, Axes()) for module in plain]
        kernels += [(modules.SORT, BinVariant(key_bytes=size)) for size in (2, 4)]
        for variant in set(variants):
            kernels += [(module, variant) for module in varied]
            kernels += [(modules.BLEND, with_depth(variant)), (modules.BIN, BinVariant(variant.wraps))]
            kernels += [(modules.GATHER, GatherVariant(n)) for n in ((4, 2, 1) if variant.light else (4,))]
        return kernels


def with_depth(variant: Variant) -> Variant:
    """For looking at a view, not learning from it."""
    return replace(
        variant, depth=True, normals=variant.has_normals, median=False, ray_distortion="none", accum="none"
    )
