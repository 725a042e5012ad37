"""Tile lists to images, and image gradients back to rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from splat.backend import Workspace
from splat.backend.modules import BLEND
from splat.backend.variant import Variant
from splat.ops.bin import TileLists, bin_rows
from splat.ops.cameras import Views, cast_rays
from splat.ops.project import Rows
from splat.ops.srgb import encode_srgb, encode_srgb_backward, to_linear


class Planes(NamedTuple):
    """A view's outputs, or their gradients. Those that the variant leaves out are None."""

    color: Tensor  # (3, H, W)
    alpha: Tensor | None = None  # (H, W), as are the rest
    depth: Tensor | None = None
    median: Tensor | None = None
    distortion: Tensor | None = None


_GRADIENT_NAMES = [f"{name}_gradient" for name in Planes._fields]


class Shortcuts(NamedTuple):
    """Faint work that training may skip, a block of pixels at a time. See `Canvas` in math/composite.h."""

    opaque_below: float = 0.0
    trim: float = 0.0


EXACT = Shortcuts()


class Canvas(NamedTuple):
    variant: Variant
    planes: Planes
    arguments: dict[str, Any]  # of the forward kernel, which the backward kernel takes too


def draw(
    workspace: Workspace,
    variant: Variant,
    rows: Rows,
    view: Views,
    background: Sequence[float] = (0, 0, 0),
    shortcuts: Shortcuts = EXACT,
) -> Canvas:
    """Bins and blends one view's rows."""
    width, height = view.cameras[0].width, view.cameras[0].height
    return blend(
        workspace,
        variant,
        rows,
        bin_rows(workspace, variant, rows, width, height, shortcuts.trim),
        view,
        background,
        shortcuts,
    )


def blend(
    workspace: Workspace,
    variant: Variant,
    rows: Rows,
    tiles: TileLists,
    view: Views,
    background: Sequence[float],
    shortcuts: Shortcuts = EXACT,
) -> Canvas:
    width, height = view.cameras[0].width, view.cameras[0].height
    tile_count = tiles.ranges.shape[0]
    planes = Planes(
        workspace.empty("color", 3, height, width),
        workspace.empty("alpha", height, width),
        workspace.empty("depth", height, width) if variant.depth else None,
        workspace.empty("median", height, width) if variant.median else None,
        workspace.empty("distortion", height, width) if variant.distorts else None,
    )
    arguments = {
        **planes._asdict(),
        **tiles._asdict(),
        "rows": rows.values,
        "rays": cast_rays(workspace, variant, view) if variant.per_ray else None,
        "saved": workspace.empty("saved", variant.saved_planes, height, width)
        if variant.saved_planes
        else None,
        "background": [to_linear(value) for value in background] if variant.linear_light else background,
        "opaque_below": shortcuts.opaque_below,
        "trim": shortcuts.trim,
        "width": width,
        "height": height,
        "tiles": tile_count,
        "row_count": rows.values.shape[0],
        "pairs": rows.pairs,
    }
    if workspace.backend.target.kind == "cpu":
        arguments["visit_counts"] = workspace.empty("visit_counts", tile_count, dtype=torch.int32)
        arguments["visited_rows"] = workspace.empty("visited_rows", rows.pairs, dtype=torch.int32)
        arguments["visited_blocks"] = workspace.empty("visited_blocks", rows.pairs, dtype=torch.int64)
    workspace.launch(BLEND, "blend_forward", variant, tile_count, **arguments)
    if variant.linear_light:
        planes = planes._replace(color=encode_srgb(workspace, planes.color))
    return Canvas(variant, planes, arguments)


def blend_backward(
    workspace: Workspace, canvas: Canvas, gradients: Planes, error_map: Tensor | None, row_gradients: Tensor
) -> None:
    """Fills `row_gradients`, (rows, gradient_floats).

    `error_map` is reduced into them as `variant.accum` says.
    """
    variant, arguments = canvas.variant, dict(canvas.arguments)
    if variant.linear_light:
        gradients = gradients._replace(
            color=encode_srgb_backward(workspace, arguments["color"], gradients.color)
        )
    arguments.update(zip(_GRADIENT_NAMES, gradients, strict=True))
    if workspace.backend.target.kind == "cpu":
        arguments["visit_gradients"] = workspace.empty(
            "visit_gradients", arguments["pairs"], variant.gradient_floats
        )
    else:
        row_gradients.zero_()
    workspace.launch(
        BLEND,
        "blend_backward",
        variant,
        arguments["tiles"],
        error_map=error_map,
        row_gradients=row_gradients,
        **arguments,
    )
