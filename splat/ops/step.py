"""The fused optimiser step: projection backward, regularisers and Adam in one kernel."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from splat.backend import Workspace
from splat.backend.modules import STEP
from splat.ops.project import Projection, sum_twists
from splat.ops.table import BUNDLE, CORE_FIELDS, Table


@dataclass
class Moments:
    """What the step keeps for each splat, bundled like the table."""

    core_moments: Tensor  # (bundles, 28, 32): Adam's first and second moment, field by field
    sh_moments: Tensor
    steps: Tensor  # (bundles, 1, 32): how many steps have seen the splat
    scores: Tensor  # (bundles, 2, 32): the sum of its densification scores, and their number

    @classmethod
    def zeros(cls, table: Table) -> "Moments":
        fields = 2 * CORE_FIELDS, 2 * table.sh.shape[1], 1, 2
        return cls(*(table.core.new_zeros(table.bundles, count, BUNDLE) for count in fields))


class Rates(NamedTuple):
    mean: float
    log_scale: float
    rotation: float
    opacity_logit: float
    base_color: float
    sh: float


class Penalties(NamedTuple):
    """The loss gains opacity · mean(opacities) + scale · mean(scales), but only seen splats feel it."""

    opacity: float = 0.0
    scale: float = 0.0


def step(
    workspace: Workspace,
    projection: Projection,
    row_gradients: Tensor,
    moments: Moments,
    rates: Rates,
    penalties: Penalties,
) -> Tensor | None:
    """Updates the projected table and `moments` in place. Returns the views' twists, if the variant has them."""
    mean, log_scale, rotation, opacity_logit, base_color, sh = rates
    count = max(projection.table.count, 1)
    arguments = projection.backward_arguments(workspace, row_gradients)
    workspace.launch(
        STEP,
        "step",
        projection.variant,
        core_rates=[mean] * 3 + [log_scale] * 3 + [rotation] * 4 + [opacity_logit] + [base_color] * 3,
        sh_rate=sh,
        opacity_penalty=penalties.opacity / count,
        scale_penalty=penalties.scale / (3 * count),
        **vars(moments),
        **arguments,
    )
    return sum_twists(arguments["twists"])
