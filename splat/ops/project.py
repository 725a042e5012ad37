"""Splats to rows, and row gradients back to splats."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor

from splat.backend import Workspace
from splat.backend.modules import PROJECT, PROJECT_BACKWARD
from splat.backend.signature import DTYPES
from splat.backend.stream import current
from splat.backend.variant import Variant
from splat.errors import UserError
from splat.ops.cameras import LENS_FIELDS, Views
from splat.ops.sort import running_sum_
from splat.ops.table import BUNDLE, CORE_FIELDS, Table

MAX_PAIRS = 2**30 - 2**12  # of one view; CUDA's prefix sums have 30 bits, and its sort pads its last block
EARLY_ROWS = 2**20  # with more, the wait for their count hardly shows, and room for all would
# Columns of a row and of its gradient, as in math/row.h.
ROW_PIXEL, ROW_COLOR, ZEROTH_MOMENT = slice(0, 2), slice(8, 11), 3


class Rows(NamedTuple):
    """One view's visible splats: all that blending needs."""

    values: Tensor  # (rows, row_floats): `Row` of math/row.h
    pairs: int  # an upper bound on (row, tile) pairs

    @classmethod
    def checked(cls, values: Tensor, pairs: int) -> "Rows":
        _check_pairs(pairs)
        return cls(values, pairs)


def _check_pairs(pairs: int) -> None:
    if pairs > MAX_PAIRS:
        raise UserError(
            f"one view covers {pairs:,} (splat, tile) pairs, over the limit of {MAX_PAIRS:,}; "
            "raise downscale or lower max_splats"
        )


class Selection(NamedTuple):
    """Which splats to draw. See pointwise/selection.h."""

    reach: float = 0.0  # from the origin, if above 0
    dropout: float = 0.0  # the share that is left out at random; the others' opacity rises to match
    key: int = 0


ALL = Selection()


class Counts(NamedTuple):
    """For each view."""

    rows: list[int]
    pairs: list[int]


@dataclass(slots=True)
class Observation:
    """Which splats each view sees."""

    variant: Variant
    table: Table
    views: Views
    visible: Tensor  # (views, bundles): one bit per splat
    active_degree: int
    ends: Tensor  # (2, views, bundles): running counts of rows, then of pairs
    selection: Selection
    early_rows: Tensor | None = field(default=None, kw_only=True)  # room for all, if they are written already

    @property
    def totals(self) -> Tensor:
        """For `count_rows`. Reading them from the device is a step's one synchronisation."""
        if not self.table.count:
            return self.ends.new_zeros(2 * len(self.views))
        return self.ends.select(2, -1).view(-1)


@dataclass(slots=True)
class Projection(Observation):
    values: Tensor  # the rows of all views, one view after another
    rows: list[Rows]  # each view's part of them
    row_counts: list[int]

    def splat_indices(self, view: int) -> Tensor:
        """Which splat each of a view's rows is. Unlike `nonzero`, this does not wait for the device."""
        device = self.visible.device
        bits = (self.visible[view, :, None] >> torch.arange(BUNDLE, dtype=torch.int32, device=device)) & 1
        rows = torch.arange(self.row_counts[view], device=device)
        return torch.searchsorted(bits.flatten().cumsum(0), rows, right=True)

    def backward_arguments(
        self, workspace: Workspace, row_gradients: Tensor, scores: Tensor | None, revives: bool
    ) -> dict[str, Any]:
        """The members of `Backward` in pointwise/backpropagate.h."""
        if row_gradients.shape[0] != sum(self.row_counts):
            raise ValueError(f"{len(row_gradients)} gradients for {sum(self.row_counts)} rows")
        variant = self.variant
        shape = len(self.views), self.table.bundles, variant.camera_fields
        return {
            **_cloud(self.table, self.views, self.visible, self.active_degree),
            "ends": self.ends,
            "rows": self.values,
            "revives": int(revives),
            "scores": scores if variant.scored else None,
            "row_gradients": row_gradients,
            "by_cameras": workspace.zeros("by_cameras", *shape) if variant.camera_gradient else None,
        }


class Gradients(NamedTuple):
    """`GradientTable` of pointwise/gradient_table.h. At full precision it is shaped as the table."""

    core_gradient: Tensor
    sh_gradient: Tensor
    core_gradient_scales: Tensor | None
    sh_gradient_scales: Tensor | None

    @classmethod
    def zeros(cls, workspace: Workspace, variant: Variant, table: Table) -> "Gradients":
        types = variant.element_types()

        def column(name: str, fields: int, element: str) -> Tensor:
            return workspace.zeros(f"{name}_gradient", table.bundles, fields, BUNDLE, dtype=DTYPES[element])

        return cls(
            column("core", CORE_FIELDS + variant.view_sums, types["Fine"]),
            column("sh", variant.sh_fields, types["Coarse"]),
            column("core_scales", 6, "u8") if variant.light else None,
            column("sh_scales", variant.sh_degree, "u8") if variant.light else None,
        )


def _cloud(table: Table, views: Views, visible: Tensor, active_degree: int) -> dict[str, Any]:
    return {
        "cameras": views.records,
        "core": table.core,
        "sh": table.sh,
        "sh_scales": table.sh_scales,
        "low_pass": table.low_pass,
        "visible": visible,
        "active_degree": active_degree,
        "count": table.count,
    }


def project(
    workspace: Workspace,
    variant: Variant,
    table: Table,
    views: Views,
    active_degree: int | None = None,
    selection: Selection = ALL,
) -> Projection:
    """Packs a row for every visible (view, splat) pair."""
    observation = find_visible(workspace, variant, table, views, active_degree, selection)
    return write_rows(workspace, observation, count_rows(observation.totals.tolist()))


def find_visible(
    workspace: Workspace,
    variant: Variant,
    table: Table,
    views: Views,
    active_degree: int | None = None,
    selection: Selection = ALL,
) -> Observation:
    active_degree = variant.sh_degree if active_degree is None else active_degree
    visible = workspace.empty("visible", len(views), table.bundles, dtype=torch.int32)
    ends = workspace.empty("ends", 2, len(views), table.bundles, dtype=torch.int64)
    cloud = _cloud(table, views, visible, active_degree)
    workspace.launch(PROJECT, "find_visible", variant, counts=ends, **cloud, **selection._asdict())
    running_sum_(workspace, ends.view(-1))
    observation = Observation(variant, table, views, visible, active_degree, ends, selection)
    if current.stream and (most := len(views) * table.count) <= EARLY_ROWS:
        # The other threads then have work while this one reads the counts. Untouched pages cost no memory.
        observation.early_rows = _write_rows(workspace, observation, most)
    return observation


def count_rows(totals: list[int]) -> Counts:
    counts, views = [end - start for start, end in pairwise([0, *totals])], len(totals) // 2
    return Counts(counts[:views], counts[views:])


def write_rows(workspace: Workspace, observation: Observation, counts: Counts) -> Projection:
    _check_pairs(max(counts.pairs))
    variant, ends, selection = observation.variant, observation.ends, observation.selection
    seen = observation.table, observation.views, observation.visible, observation.active_degree
    early, count = observation.early_rows, sum(counts.rows)
    values = _write_rows(workspace, observation, count) if early is None else early.narrow(0, 0, count)
    parts = values.split_with_sizes(counts.rows) if len(counts.rows) > 1 else [values]
    rows = list(map(Rows, parts, counts.pairs))
    return Projection(variant, *seen, ends, selection, values, rows, counts.rows)


def _write_rows(workspace: Workspace, seen: Observation, room: int) -> Tensor:
    rows = workspace.empty("rows", room, seen.variant.row_floats)
    arguments = _cloud(seen.table, seen.views, seen.visible, seen.active_degree) | seen.selection._asdict()
    workspace.launch(PROJECT, "write_rows", seen.variant, ends=seen.ends, rows=rows, **arguments)
    return rows


def project_backward(
    workspace: Workspace,
    projection: Projection,
    row_gradients: Tensor,
    gradients: Gradients,
    scores: Tensor | None = None,
    key: int = 0,
    revives: bool = False,
) -> Tensor | None:
    """Adds the views' gradients to `gradients`, rounding by the random `key`.

    Returns the cameras' gradients, as `sum_by_cameras` does. `revives` is as in `Settings`.
    """
    arguments = projection.backward_arguments(workspace, row_gradients, scores, revives)
    arguments.update(gradients._asdict(), key=key)
    workspace.launch(PROJECT_BACKWARD, "project_backward", projection.variant, **arguments)
    return sum_by_cameras(projection.variant, arguments["by_cameras"])


def sum_by_cameras(variant: Variant, shares: Tensor | None) -> Tensor | None:
    """For each view, the members of `CameraGradients` that the variant has, side by side."""
    if shares is None:
        return None
    sums = shares.sum(1)
    if not variant.pose_gradient:
        return sums
    sums[:, 3:6] += sums[:, :3]  # the forces through shape and through colour
    return sums[:, 3:].contiguous()


class CameraGradients(NamedTuple):
    """A row for each view. One that the variant lacks has no columns."""

    pose: Tensor  # of v and ω, where camera-frame points p move by v + ω × p
    lens: Tensor  # of `LensField` in math/intrinsics.h
    motion: Tensor  # of the shutter's v and ω

    @classmethod
    def of(cls, variant: Variant, sums: Tensor) -> "CameraGradients":
        widths = [6 * variant.pose_gradient, LENS_FIELDS * variant.lens_gradient, 6 * variant.shutter]
        return cls._make(sums.split_with_sizes(widths, 1))
