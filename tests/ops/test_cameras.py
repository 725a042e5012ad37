"""Rays and sampling rates, through every lens."""

from dataclasses import replace

import pytest
import torch

from splat.backend.variant import Variant
from splat.lens import LENSES
from splat.ops.cameras import Views, cast_rays, raise_sampling_rates
from splat.ops.table import Table
from tests import reference
from tests.ops.measure import assert_near, assert_small
from tests.ops.scenes import generator, make_camera, moved, points_around, splats_at
from tests.reference.lenses import pixel_centres, pixel_offset, unproject

every_lens = pytest.mark.parametrize(
    "lens",
    [pytest.param(lens, marks=[pytest.mark.core] * (lens[0] == "equirectangular")) for lens in LENSES],
    ids="-".join,
)


def assert_rays_conform(backend, camera, stride=1):
    """Compares every pixel of every `stride`-th row and column."""
    variant = Variant(camera=camera.model, distortion=camera.distortion)
    rays = cast_rays(backend.workspace(), variant, Views.upload([camera], backend.device))
    rays = rays.cpu().permute(1, 2, 0)[::stride, ::stride].double()
    pixels, found = pixel_centres(camera)[::stride, ::stride], rays.any(-1)
    expected, exists = unproject(camera, pixels)

    # On the rim, float32 decides whether there is a ray, and a pixel's direction is ill-conditioned.
    outward = torch.nn.functional.normalize(pixels - torch.tensor([camera.cx, camera.cy]), dim=-1)
    inner, outer = (unproject(camera, pixels + step * outward)[1] for step in (0.1, -0.1))
    assert found[inner].all()
    assert not found[~outer].any()
    assert_small("ray length", (rays[found].norm(dim=1) - 1).abs(), 1e-6)
    assert_small("rays, radians", (rays - expected)[inner].norm(dim=1), 1e-4)
    back, valid = reference.project(camera, rays[found])
    assert valid.all()
    assert_small("ray to pixel, px", pixel_offset(camera, back, pixels[found]).norm(dim=1), 0.01)
    return exists


@every_lens
def test_rays(backend, lens):
    assert_rays_conform(backend, make_camera(*lens, 401, 299), stride=7)


def test_pixels_beyond_a_fold_have_no_ray(backend):
    camera = replace(make_camera("pinhole", "opencv"), fx=10, fy=10, coefficients=(-0.3, 0.02, 0, 0))
    assert 0.05 < assert_rays_conform(backend, camera).double().mean() < 0.2


@pytest.mark.slow
def test_rays_of_more_pixels_than_float32_can_count(backend):
    assert_rays_conform(backend, make_camera("pinhole", "none", 5001, 3601), stride=100)


@every_lens
def test_sampling_rates(backend, lens):
    camera, rng = make_camera(*lens), generator(0)
    cameras = [camera, moved(make_camera(*lens, 90, 41), (0.5, 0, 0.4, 0, 0.6, 0))]
    splats = splats_at(camera, points_around(rng, 700), rng)
    expected = 5 * torch.rand(700, generator=rng)
    table, rates = Table.from_splats(splats.to(backend.device)), expected.to(backend.device, copy=True)
    variant = Variant(camera=lens[0], distortion=lens[1])
    raise_sampling_rates(backend.workspace(), variant, Views.upload(cameras, backend.device), table, rates)

    for view in cameras:
        points = splats.means.double() @ view.world_to_camera[:3, :3].T + view.world_to_camera[:3, 3]
        pixels, valid = reference.project(view, points)
        share = pixels / torch.tensor([view.width, view.height])
        seen = valid & ((share > -0.15) & (share < 1.15)).all(1)
        depth = points[:, 2] if view.model == "pinhole" else points.norm(dim=1)
        expected = expected.maximum(torch.where(seen, max(view.fx, view.fy) / depth, 0))
    assert_near("sampling rates", rates, expected, 2e-6, scale=0)
