"""The error map's reduction inside the backward blend. test_rasterize.py checks images and gradients."""

import pytest
import torch

from splat.ops.table import Table
from tests.ops.measure import assert_rows_near
from tests.ops.pipeline import run_reference, run_views, visible_splats
from tests.ops.scenes import camera_for, make_splats


def test_accumulation_equals_its_definition(backend, variant):
    if not variant.accumulates:
        pytest.skip("accum=none reduces nothing")
    camera = camera_for(variant)
    splats = make_splats(camera, variant.primitive, variant.sh_degree)
    expected = run_reference(splats, [camera], variant)
    table = Table.from_splats(splats.to(backend.device))
    projection, _, row_gradients = run_views(
        backend.workspace(), variant, table, [camera], expected.weights, expected.error_maps
    )

    column = 13 if variant.per_ray else 9  # kScore in math/row.h
    score, weight = row_gradients.cpu()[:, column : column + 2].T
    assert weight.any() == (variant.accum == "avg")
    scores = torch.zeros(len(splats))
    scores[visible_splats(projection)[0]] = score / weight.where(weight > 0, 1)
    truth = getattr(expected.views[0], f"error_{variant.accum}")
    assert truth.count_nonzero() > 50
    sure = ~expected.views[0].over_rim
    assert_rows_near(
        f"accum={variant.accum}", scores[sure], truth[sure], 1e-3 if variant.per_ray else 3e-4
    )  # rays at a fisheye's rim
