"""The trainer's path through the ops, for a batch of views, and the same batch in the reference."""

from itertools import repeat
from typing import NamedTuple

import torch

from splat.backend.modules import BLEND, PROJECT
from splat.ops.blend import Planes, blend_backward, draw
from splat.ops.cameras import SHUTTER, Views
from splat.ops.project import ALL, project
from splat.ops.table import unbundle
from tests import reference
from tests.ops.conformance import (
    BACKGROUND,
    GRADIENT_TOLERANCE,
    gradients,
    leaves,
    random_weights,
    weighted_sum,
)
from tests.ops.measure import assert_rows_near
from tests.ops.scenes import TENSORS, generator, moved

COLUMNS = {
    "means": slice(0, 3),
    "log_scales": slice(3, 6),
    "rotations": slice(6, 10),
    "opacity_logits": slice(10, 11),
    "base colour": slice(11, 14),
    "higher SH": slice(14, None),
}


class Expected(NamedTuple):
    views: list  # of `Rendered`
    weights: list  # for each view, the loss's gradient in each image
    error_maps: list
    loss: torch.Tensor  # with its graph
    gradient: torch.Tensor  # (N, fields), in the order of COLUMNS
    twists: torch.Tensor  # (views, 6)


def as_columns(means, log_scales, rotations, opacity_logits, sh):
    return torch.cat([means, log_scales, rotations, opacity_logits[:, None], sh.flatten(1)], 1)


def read_columns(core, sh, count):
    return torch.cat([unbundle(part, count) for part in (core, sh) if part is not None], 1).cpu()


def assert_columns_near(label, actual, expected, conditioning):
    for name, columns in COLUMNS.items():
        assert_rows_near(
            f"{label}, {name}", actual[:, columns], expected[:, columns], GRADIENT_TOLERANCE, conditioning
        )


def run_reference(splats, cameras, variant, filter_variance=None, seed=0, shutters=None):
    exact = leaves(splats, "cpu", torch.float64)
    twists = torch.zeros(len(cameras), 6, dtype=torch.float64, requires_grad=True)
    options = {
        "background": BACKGROUND,
        "ray_distortion": variant.ray_distortion,
        "filter_variance": filter_variance,
        "normals": variant.normals,
    }
    views, error_maps = [], []
    for camera, twist, shutter in zip(cameras, twists, shutters or repeat(None), strict=False):
        error_map, options["shutter"] = None, shutter
        if variant.accumulates:
            fragile = reference.render(splats.to("cpu"), camera, **options).fragile
            error_map = torch.rand(fragile.shape, generator=generator(seed)) ** 4 * ~fragile
        error_maps.append(error_map)
        views.append(reference.render(exact, moved(camera, twist), error_map=error_map, **options))
    weights = [random_weights(view, variant, seed + index) for index, view in enumerate(views)]
    for by in weights:  # the kernels draw the sum, which `rasterize` normalises
        if "normals" in by:
            by["normal_sum"] = by.pop("normals")
    total = sum(map(weighted_sum, views, weights))
    *by_splats, by_twists = gradients(total, [*(getattr(exact, name) for name in TENSORS), twists])
    return Expected(views, weights, error_maps, total, as_columns(*by_splats), by_twists)


def run_views(
    workspace, variant, table, cameras, weights, error_maps, active_degree=None, selection=ALL, shutters=()
):
    """Blends each view forward and backward. Returns the projection, the images and the row gradients."""
    device = workspace.backend.device
    workspace.backend.prepare([(PROJECT, variant), (BLEND, variant)])
    views = Views.join([Views.upload([camera], device) for camera in cameras])
    for record, shutter in zip(views.records, shutters, strict=False):
        record[SHUTTER] = record.new_tensor([*shutter.motion, *shutter.way])
    projection = project(workspace, variant, table, views, active_degree, selection)
    row_gradients = workspace.empty("row_gradients", sum(projection.row_counts), variant.gradient_floats)
    images = []
    for index, part in enumerate(row_gradients.split(projection.row_counts)):
        canvas = draw(workspace, variant, projection.rows[index], views[index], BACKGROUND)
        images.append(canvas.planes.color.permute(1, 2, 0).to("cpu", copy=True))
        by = {name.split("_")[0]: weight.to(device) for name, weight in weights[index].items()}
        planes = Planes(
            **{name: v.permute(2, 0, 1).contiguous() if v.ndim == 3 else v for name, v in by.items()}
        )
        blend_backward(
            workspace, canvas, planes, error_maps[index].to(device) if variant.accumulates else None, part
        )
    return projection, images, row_gradients


def visible_splats(projection):
    """(views, N) bool. A view's rows are its visible splats, in order."""
    bits = projection.visible.cpu()[..., None] >> torch.arange(32) & 1
    return bits.flatten(1)[:, : projection.table.count].bool()


def queued(sizes, jobs):
    """The jobs of a `Queue` of cuda/queue.h, in the order in which they start."""
    return torch.cat([of_weight[:size] for of_weight, size in zip(jobs.cpu(), sizes.tolist(), strict=True)])
