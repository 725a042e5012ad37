import math
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from splat.camera import Camera
from splat.splats import SH_C0, Splats
from tests.reference import rays, render
from tests.reference.lenses import pixel_centres

PINHOLE = Camera(31, 21, 20.0, 20.0, 15.5, 10.5)
BARREL = replace(PINHOLE, distortion="opencv", coefficients=(-0.05, 0.004, 0.01, -0.01))
FISHEYE = Camera(31, 21, 5.0, 5.0, 15.5, 10.5, model="fisheye")
PANORAMA = Camera(32, 16, 32 / math.tau, 16 / math.pi, 16.0, 8.0, model="equirectangular")
AXIS = (10, 15)
PRIMITIVES = ["3dgs", "mip", "3dgut"]


def double(values):
    return torch.tensor(values, dtype=torch.float64)


def balls(means, opacities, scale=0.2, colors=1.0, primitive="3dgs"):
    count = len(means)
    sh = ((double(colors) - 0.5) / SH_C0).expand(count, 3)[:, None]
    log_scales = torch.full((count, 3), math.log(scale), dtype=torch.float64)
    return Splats(
        double(means), log_scales, double([[1, 2, 3, 4]] * count), double(opacities).logit(), sh, primitive
    )


def on_axis(depths, opacities, **options):
    return balls([[0, 0, z] for z in depths], opacities, **options)


def cloud(count, primitive, degree=1):
    generator = torch.Generator().manual_seed(0)
    means, log_scales, rotations, logits, sh = (
        torch.randn(count, *shape, generator=generator, dtype=torch.float64)
        for shape in [(3,), (3,), (4,), (), ((degree + 1) ** 2, 3)]
    )
    return Splats(means + double([0, 0, 3]), 0.4 * log_scales - 1.2, rotations, logits, 0.3 * sh, primitive)


def tensors(splats):
    return [splats.means, splats.log_scales, splats.rotations, splats.opacity_logits, splats.sh]


def gaussian(opacity, variance):
    radius = (pixel_centres(PINHOLE) - double([15.5, 10.5])).norm(dim=-1)
    alpha = opacity * torch.exp(-0.5 * radius**2 / variance)
    return alpha * (alpha >= 1 / 255)


def test_one_splat_is_a_dilated_gaussian_over_the_background():
    image = render(on_axis([2], [0.8], colors=[1, 0.5, -1]), PINHOLE, background=(0, 0, 1))
    alpha = gaussian(0.8, 2**2 + 0.3)
    assert_close(image.alpha, alpha)
    assert_close(image.color, torch.stack([alpha, alpha / 2, 1 - alpha], -1))
    assert_close(image.depth, 2.0 * (alpha > 0).double())
    assert_close(image.median_depth, 2.0 * (alpha > 0.5).double())


def test_mip_filters_widen_and_dim():
    image = render(on_axis([2], [0.8], primitive="mip"), PINHOLE, filter_variance=double([0.05]))
    assert_close(image.alpha, gaussian(0.8 * (0.2 / 0.3) ** 3 * 9 / 9.1, 9.1))


def test_3dgut_evaluates_the_gaussian_along_each_ray():
    image = render(on_axis([2], [0.8], primitive="3dgut"), PINHOLE)
    cosine = rays(PINHOLE)[0][..., 2]
    drawn = gaussian(0.8, 4.3) > 0
    assert_close(image.alpha, 0.8 * torch.exp(-0.5 * 4 * (1 - cosine**2) / 0.2**2) * drawn)
    assert_close(image.depth, 2 * cosine * drawn)


@pytest.mark.parametrize("primitive", PRIMITIVES)
def test_a_needle_points_where_its_quaternion_turns_it(primitive):
    splats = replace(
        on_axis([2], [0.8], primitive=primitive),
        log_scales=double([[0.4, 0.05, 0.05]]).log(),
        rotations=double([[math.cos(math.pi / 8), 0, 0, math.sin(math.pi / 8)]]),
    )
    alpha = render(splats, PINHOLE).alpha
    assert alpha[13, 18] > 0.3
    assert alpha[7, 18] == 0


def test_pinhole_jacobian_is_taken_near_the_frame():
    alpha = render(balls([[3, 0, 2]], [0.8], scale=0.6), PINHOLE).alpha
    slope = (1.15 * 31 - 15.5) / 20
    assert alpha[10, 30] == pytest.approx(0.8 * math.exp(-0.5 * 15**2 / (36 * (1 + slope**2) + 0.3)))


def test_blending_matches_its_pairwise_and_per_splat_definitions():
    colors = [[0.1, 0.9, 0.4], [0.7, 0.2, 0.3], [0.5, 0.6, 1.0]]
    error_map = torch.zeros(21, 31, dtype=torch.float64)
    error_map[AXIS] = 2
    splats = on_axis([3, 2, 5], [0.4, 0.3, 0.6], colors=colors)
    image = render(splats, PINHOLE, ray_distortion="rgb_depth", error_map=error_map)
    weights, depths = double([0.7 * 0.4, 0.3, 0.42 * 0.6]), double([3, 2, 5])
    values = torch.cat([depths.log()[:, None], double(colors)], 1)
    assert_close(image.color[AXIS], weights @ double(colors))
    assert_close(image.depth[AXIS], weights @ depths / weights.sum())
    assert_close(image.distortion[AXIS], weights @ torch.cdist(values, values) ** 2 @ weights / 2)
    assert image.median_depth[AXIS] == pytest.approx(2 + math.log(1.4) / math.log(0.7 / 0.42))
    assert_close(image.error_max, 2 * weights)
    assert_close(image.error_sum, 2 * weights)
    assert_close(image.error_avg[1], 2 * weights[1] / gaussian(0.3, 4.3).sum())


def test_blending_stops_after_the_splat_that_exhausts_transmittance():
    image = render(on_axis([2, 3, 4, 5], [0.999, 0.98, 0.9, 0.9]), PINHOLE)
    assert 1 - image.alpha[AXIS] == pytest.approx(0.01 * 0.02 * 0.1)


def test_ties_go_by_index():
    image = render(on_axis([2, 2], [0.6, 0.6], colors=[[1, 0, 0], [0, 1, 0]]), PINHOLE)
    assert_close(image.color[AXIS], double([0.6, 0.24, 0]))
    assert not image.fragile[AXIS]


@pytest.mark.parametrize(
    ("depths", "opacities"),
    [
        ([2], [0.5]),
        ([2], [0.99]),
        ([2], [1.0005 / 255]),
        ([2, 3], [0.999, 0.999]),
        ([2, 2 + 1e-7], [0.3, 0.3]),
    ],
)
def test_pixels_on_a_threshold_are_fragile(depths, opacities):
    fragile = render(on_axis(depths, opacities), PINHOLE).fragile
    assert fragile[AXIS]
    assert not fragile[0, 0]


@pytest.mark.parametrize("primitive", PRIMITIVES)
def test_turning_a_panorama_rolls_its_image(primitive):
    splats = cloud(30, primitive)
    splats = replace(splats, means=splats.means - double([0, 0, 3]))
    c, s = math.cos(math.tau * 7 / 32), math.sin(math.tau * 7 / 32)
    turn = double([[c, 0, s, 0], [0, 1, 0, 0], [-s, 0, c, 0], [0, 0, 0, 1]])
    turned = render(splats, replace(PANORAMA, world_to_camera=turn))
    assert_close(turned.color, render(splats, PANORAMA).color.roll(7, 1))


@pytest.mark.parametrize("primitive", PRIMITIVES)
@pytest.mark.parametrize(
    ("camera", "culled"),
    [(BARREL, [0, 0, -1]), (BARREL, [0, 2.5, 1]), (FISHEYE, [0.3, 0, -2]), (PANORAMA, [0, 0, 0])],
)
def test_culled_splats_get_zero_gradient(primitive, camera, culled):
    splats = balls(
        [[0, 0, 2], culled, [0, math.nan, 2], [0, 0, 3]], [0.8, 0.8, 0.8, 0.003], primitive=primitive
    )
    leaves = [tensor.clone().requires_grad_() for tensor in tensors(splats)]
    image = render(Splats(*leaves, primitive), camera)
    assert image.visible.tolist() == [True, False, False, False]
    for gradient in torch.autograd.grad(image.color.sum(), leaves):
        assert gradient.isfinite().all()
        assert not gradient[1:].any()


@pytest.mark.parametrize("primitive", PRIMITIVES)
def test_no_splats_give_the_background(primitive):
    image = render(cloud(0, primitive), BARREL, background=(0.25, 0.25, 0.25), ray_distortion="rgb_depth")
    assert (image.color == 0.25).all()
    assert not image.depth.any()


@pytest.mark.parametrize("primitive", PRIMITIVES)
@pytest.mark.parametrize("camera", [BARREL, FISHEYE, PANORAMA], ids=lambda camera: camera.model)
def test_gradients_match_finite_differences(primitive, camera):
    splats = cloud(8, primitive, degree=4)
    splats.means[0], splats.log_scales[0] = double([2.6, 0.3, 2]), double([-0.3, -0.6, -0.9])  # off the frame

    def draw(pose, *fields):
        image = render(
            Splats(*fields, primitive),
            replace(camera, world_to_camera=pose),
            ray_distortion="rgb_depth",
            filter_variance=torch.full((8,), 0.01),
        )
        return torch.dstack([image.color, image.alpha, image.depth, image.median_depth, image.distortion])

    inputs = [tensor.requires_grad_() for tensor in (torch.eye(4, dtype=torch.float64), *tensors(splats))]
    assert torch.autograd.gradcheck(draw, inputs, eps=1e-7, atol=1e-8, rtol=1e-5, fast_mode=True)
