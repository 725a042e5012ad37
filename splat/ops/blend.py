"""Tile lists to images, and image gradients back to rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from splat.arithmetic import ceil_div
from splat.backend import Workspace
from splat.backend.modules import BLEND
from splat.backend.variant import Variant
from splat.ops.bin import QUEUE_WEIGHTS, TileLists, bin_rows
from splat.ops.cameras import Views, cast_rays
from splat.ops.project import MAX_PAIRS, Rows
from splat.ops.srgb import encode_srgb, encode_srgb_backward, to_linear

# CUDA's backward pass gives each warp a segment of a list. Short ones balance better, but each has a cost.
MIN_SEGMENT_VISITS = 96
MAX_CUTS = 1 << 14  # several for each warp that a large GPU holds; with more pairs, segments grow instead
ROW_GROUPS = 64  # as in cpu/visits.h
SEGMENT_MEMBERS = ("segment_queue_sizes", "segment_queue", "prefixes", "segment_visits", "cuts")


class Planes(NamedTuple):
    """A view's outputs, or their gradients. Those that the variant leaves out are None."""

    color: Tensor  # (3, H, W)
    alpha: Tensor | None = None  # (H, W), as are the next three
    depth: Tensor | None = None
    median: Tensor | None = None
    distortion: Tensor | None = None
    normal: Tensor | None = None  # (3, H, W): Σ w n, in the camera's frame


_GRADIENT_NAMES = [f"{name}_gradient" for name in Planes._fields]


class Shortcuts(NamedTuple):
    """Faint work that training may skip, a block of pixels at a time. See `Canvas` in math/canvas.h."""

    opaque_below: float = 0.0
    trim: float = 0.0


EXACT = Shortcuts()


class Canvas(NamedTuple):
    variant: Variant
    planes: Planes
    arguments: dict[str, Any]  # of the forward kernel, which the backward kernel takes too
    differentiable: bool
    tiles: TileLists


def draw(
    workspace: Workspace,
    variant: Variant,
    rows: Rows,
    view: Views,
    background: Sequence[float] = (0, 0, 0),
    shortcuts: Shortcuts = EXACT,
    differentiable: bool = True,
    rays: Tensor | None = None,
) -> Canvas:
    """Bins and blends one view's rows. Only a `differentiable` canvas may go to `blend_backward`.

    `rays` are those of `cast_rays`, for a caller that has them already.
    """
    width, height = view.cameras[0].width, view.cameras[0].height
    tiles = bin_rows(workspace, variant, rows, width, height, shortcuts.trim)
    tile_count = tiles.ranges.shape[0]
    if variant.casts_rays and rays is None:
        rays = cast_rays(workspace, variant, view)
    planes = Planes(
        workspace.empty("color", 3, height, width),
        workspace.empty("alpha", height, width),
        workspace.empty("depth", height, width) if variant.depth else None,
        workspace.empty("median", height, width) if variant.median else None,
        workspace.empty("distortion", height, width) if variant.distorts else None,
        workspace.empty("normal", 3, height, width) if variant.has_normals else None,
    )
    saved = workspace.empty("saved", variant.saved_planes, height, width) if variant.saved_planes else None
    arguments: dict[str, Any] = {
        **planes._asdict(),
        "ranges": tiles.ranges,
        "lists": tiles.lists,
        "rows": rows.values,
        "rays": rays if variant.casts_rays else None,
        "saved": saved,
        "background": [to_linear(value) for value in background] if variant.linear_light else background,
        **shortcuts._asdict(),
    }
    if workspace.backend.target.kind == "cpu":
        arguments["visit_counts"] = workspace.empty("visit_counts", tile_count, dtype=torch.int32)
        arguments["visited_rows"] = workspace.empty("visited_rows", rows.pairs, dtype=torch.int32)
        arguments["visited_blocks"] = workspace.empty("visited_blocks", rows.pairs, dtype=torch.int64)
    elif differentiable:
        arguments.update(_segments(workspace, variant, rows.pairs, tile_count))
    else:
        arguments.update(segment_visits=MAX_PAIRS, cuts=0)
    workspace.launch(BLEND, "blend_forward", variant, tile_count, **tiles.queue, **arguments)
    if variant.linear_light:
        planes = planes._replace(color=encode_srgb(workspace, planes.color))
    return Canvas(variant, planes, arguments, differentiable, tiles)


def _segments(workspace: Workspace, variant: Variant, pairs: int, tiles: int) -> dict[str, Any]:
    """The members of `Segments` in cuda/blend.cu."""
    visits = max(MIN_SEGMENT_VISITS, 32 * ceil_div(2 * pairs, 32 * MAX_CUTS))
    cuts = 2 * ceil_div(pairs, visits)
    capacity = cuts + 2 * tiles
    return {
        "segment_queue_sizes": workspace.zeros("segment_queue_sizes", QUEUE_WEIGHTS, dtype=torch.int32),
        "segment_queue": workspace.empty("segment_queue", QUEUE_WEIGHTS, capacity, 4, dtype=torch.int32),
        "prefixes": workspace.empty("prefixes", cuts, variant.prefix_planes, 128),
        "segment_visits": visits,
        "cuts": cuts,
    }


def slots(workspace: Workspace, canvas: Canvas) -> dict[str, Tensor]:
    """The members of `Slots` in cpu/visits.h."""
    ranges, lists, _ = canvas.tiles
    return {
        "slot_rows": workspace.empty("slot_rows", lists.shape[0], dtype=torch.int32),
        "group_ends": workspace.empty("group_ends", ranges.shape[0], ROW_GROUPS, dtype=torch.int32),
    }


def blend_backward(
    workspace: Workspace, canvas: Canvas, gradients: Planes, error_map: Tensor | None, row_gradients: Tensor
) -> None:
    """Fills `row_gradients`, (rows, gradient_floats), with `error_map` reduced as `variant.accum` says."""
    assert canvas.differentiable
    variant, arguments = canvas.variant, dict(canvas.arguments)
    arguments.update(zip(_GRADIENT_NAMES, gradients, strict=True), error_map=error_map)
    if variant.linear_light:
        arguments["color_gradient"] = encode_srgb_backward(workspace, arguments["color"], gradients.color)
    if workspace.backend.target.kind == "cpu":
        shape = canvas.tiles.lists.shape[0], variant.gradient_floats
        arguments.update(slots(workspace, canvas), visit_gradients=workspace.empty("visit_gradients", *shape))
    else:
        row_gradients.zero_()
    blocks = canvas.tiles.ranges.shape[0] + arguments.get("cuts", 0) // 2
    workspace.launch(BLEND, "blend_backward", variant, blocks, row_gradients=row_gradients, **arguments)
