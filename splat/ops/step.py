"""The optimiser's step: fused with the projection's backward pass, or from a table of gradients."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from torch import Tensor

from splat.backend import Workspace
from splat.backend.modules import APPLY, STEP
from splat.backend.signature import DTYPES
from splat.backend.variant import Variant
from splat.ops.project import Gradients, Projection, sum_by_cameras
from splat.ops.table import BUNDLE, CORE_FIELDS, Table


@dataclass
class Moments:
    """Adam's state, bundled like the table. pointwise/storage.h defines the codes of light precision."""

    core_first: Tensor
    core_second: Tensor
    sh_first: Tensor | None  # the lean method has none
    sh_second: Tensor | None
    core_first_scales: Tensor | None
    sh_first_scales: Tensor | None
    steps: Tensor  # (bundles, 1, 32): how many steps have seen the splat
    drawn: Tensor | None = None  # lean: how many have seen it or its ancestors

    INHERITED: ClassVar = ("drawn",)  # by the children of a splat, for whom the rest restarts

    @classmethod
    def zeros(cls, table: Table, lean: bool = False) -> "Moments":
        variant = Variant(sh_degree=table.sh_degree, precision=table.precision, lean=lean)
        types = variant.element_types()

        def column(fields: int, element: str) -> Tensor:
            return table.core.new_zeros(table.bundles, fields, BUNDLE, dtype=DTYPES[element])

        return cls(
            column(CORE_FIELDS, types["Fine"]),
            column(CORE_FIELDS, types["FineRatio"]),
            column(variant.sh_fields, types["Coarse"]) if variant.sh_moments else None,
            column(variant.sh_fields, types["CoarseRatio"]) if variant.sh_moments else None,
            column(5, "u8") if variant.light else None,
            column(variant.sh_degree, "u8") if variant.coded_sh_moments else None,
            column(1, "float"),
            column(1, "float") if lean else None,
        )


class Rates(NamedTuple):
    mean: float
    log_scale: float
    rotation: float
    opacity_logit: float
    base_color: float
    sh: float


class Settings(NamedTuple):
    """The numbers of one step."""

    rates: Rates
    # The loss gains these times the mean opacity and the mean scale, but only seen splats feel it.
    opacity_penalty: float = 0.0
    scale_penalty: float = 0.0
    trust_radius: float = 0.0  # τ of the colour trust region
    key: int = 0  # of the random rounding at light precision
    revives: bool = False  # a colour that was clamped to 0 takes the gradients that would raise it
    run_steps: int = 1  # with this one


def step(
    workspace: Workspace,
    projection: Projection,
    row_gradients: Tensor,
    moments: Moments,
    settings: Settings,
    scores: Tensor | None = None,
) -> Tensor | None:
    """Updates the projected table, `moments` and `scores` in place. Returns what `project_backward` does."""
    arguments = projection.backward_arguments(workspace, row_gradients, scores, settings.revives)
    optimizer = _optimizer(projection.table, moments, settings)
    workspace.launch(STEP, "step", projection.variant, **optimizer, **arguments)
    return sum_by_cameras(projection.variant, arguments["by_cameras"])


def apply(
    workspace: Workspace,
    variant: Variant,
    table: Table,
    gradients: Gradients,
    visible: Tensor,
    active_degree: int,
    moments: Moments,
    settings: Settings,
) -> None:
    """The same update from summed gradients, for the splats in any row of `visible`."""
    values = {"core": table.core, "sh": table.sh, "sh_scales": table.sh_scales, "visible": visible}
    arguments = {**values, **gradients._asdict(), **_optimizer(table, moments, settings)}
    workspace.launch(APPLY, "apply", variant, active_degree=active_degree, count=table.count, **arguments)


def _optimizer(table: Table, moments: Moments, settings: Settings) -> dict[str, Any]:
    """The members of `Optimizer` in pointwise/descent.h."""
    mean, log_scale, rotation, opacity_logit, base_color, sh = settings.rates
    count = max(table.count, 1)
    return {
        **vars(moments),
        "core_rates": [mean] * 3 + [log_scale] * 3 + [rotation] * 4 + [opacity_logit] + [base_color] * 3,
        "sh_rate": sh,
        "opacity_penalty": settings.opacity_penalty / count,
        "scale_penalty": settings.scale_penalty / (3 * count),
        "trust_radius": settings.trust_radius,
        "run_steps": settings.run_steps,
        "key": settings.key,
    }
