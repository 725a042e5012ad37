"""`rasterize` against the reference: every image, and every gradient."""

import math
from dataclasses import replace

import pytest
import torch

from splat.backend.variant import Variant
from splat.errors import UserError
from splat.ops.rasterize import rasterize
from tests import reference
from tests.ops.conformance import (
    BACKGROUND,
    assert_conforms,
    draw,
    gradients,
    image_names,
    leaves,
    random_weights,
)
from tests.ops.measure import assert_near, assert_rows_near
from tests.ops.scenes import (
    TENSORS,
    camera_for,
    generator,
    join,
    make_camera,
    make_splats,
    moved,
    points_around,
    points_in_view,
    splats_at,
    uniform,
)
from tests.ops.variants import EXTREMES, PANORAMA, PLAIN, each
from tests.reference.rules import to_linear, to_srgb


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_random_scenes(backend, variant, seed):
    camera = camera_for(variant, *[(53, 39), (70, 45)][seed])
    splats = make_splats(camera, variant.primitive, variant.sh_degree, seed)
    expected = assert_conforms(backend, splats, camera, variant)
    assert expected.alpha.mean() > 0.1
    assert expected.fragile.double().mean() < 0.03


def splats_for(variant, camera, points, rng, **options):
    return splats_at(camera, points, rng, variant.primitive, variant.sh_degree, **options)


def images_and_gradients(backend, splats, camera, variant):
    splats = leaves(splats, backend.device)
    rendering = draw(splats, camera, variant)
    images = [getattr(rendering, name) for name in image_names(variant)]
    total = sum(image.square().sum() for image in images)
    return images, gradients(total, [getattr(splats, name) for name in TENSORS])


@each(EXTREMES, core=True)
@pytest.mark.parametrize("size", [(1, 1), (2, 9), (10, 3)], ids=str)
def test_tiny_images(backend, variant, size):
    camera, rng = camera_for(variant, *size), generator(0)
    splats = splats_for(variant, camera, points_in_view(camera, rng, 12), rng, size=(0.1, 0.3))
    assert_conforms(backend, splats, camera, variant)


@each(EXTREMES, core=True)
@pytest.mark.parametrize("count", [0, 40])
def test_an_empty_view_is_the_background(backend, variant, count):
    camera, rng = camera_for(variant), generator(0)
    splats = splats_for(variant, camera, points_in_view(camera, rng, count), rng, opacity=(0.001, 0.003))
    (color, *others), by_splats = images_and_gradients(backend, splats, camera, variant)
    assert torch.equal(color.cpu(), torch.tensor(BACKGROUND).expand(39, 53, 3))
    assert not any(tensor.any() for tensor in (*others, *by_splats))


@each(EXTREMES, core=True)
def test_over_a_thousand_splats_in_a_tile(backend, variant):
    camera, rng = camera_for(variant, 13, 9), generator(0)
    if not variant.wraps:  # zoomed in, so that every splat covers every pixel
        camera = replace(camera, fx=100, fy=100)
    points = points_around(rng, 1200, angles=(0, 0.05), distances=(1, 30))
    splats = splats_for(variant, camera, points, rng, size=(0.15, 0.25), opacity=(0.005, 0.007))
    expected = assert_conforms(backend, splats, camera, variant, slack=3, case="crowded: ")
    assert expected.visible.sum() > 1000
    assert 0.98 < expected.alpha.max() < 1 - 1e-4  # no pixel stops early


@each(EXTREMES)
def test_opaque_layers_end_the_blend(backend, variant):
    camera, rng = camera_for(variant, 37, 21), generator(0)
    points = points_around(rng, 150, angles=(0, 0.6))
    splats = splats_for(variant, camera, points, rng, size=(0.15, 0.3), opacity=(0.7, 0.9999))
    # The backward pass finds what lies behind a splat by subtraction, so hidden splats lose digits.
    expected = assert_conforms(backend, splats, camera, variant, slack=10, case="opaque: ")
    assert (expected.alpha > 1 - 1e-4).sum() > 16


@each(EXTREMES)
@pytest.mark.parametrize("shape", ["needles", "discs"])
def test_thin_splats(backend, variant, shape):
    camera, rng = camera_for(variant, 101, 67), generator(0)
    splats = splats_for(variant, camera, points_in_view(camera, rng, 60), rng, size=(0.1, 0.25))
    if shape == "needles":
        splats.log_scales[:, :2] -= uniform(rng, 3, 7, 60, 1)
    else:
        splats.log_scales[:, 1] -= uniform(rng, 5, 16, 60)
    assert_conforms(backend, splats, camera, variant, slack=3, case=f"{shape}: ")


@each(EXTREMES)
def test_splats_around_the_camera(backend, variant):
    """Some are nearer than the near limit, and others hold the camera inside them."""
    camera, rng = make_camera(variant.camera, variant.distortion, posed=False), generator(0)
    points = points_around(rng, 40, angles=(0, 1), distances=(0.0005, 0.01))
    splats = splats_for(variant, camera, points, rng, size=(0.1, 0.6), opacity=(0.05, 0.4))
    expected = assert_conforms(backend, splats, camera, variant)
    assert 10 < expected.visible.sum() < 40


@each(EXTREMES)
def test_splats_on_the_optical_axis(backend, variant):
    camera = make_camera(variant.camera, variant.distortion, posed=False)
    points = torch.tensor([[0, 0, 1], [0, 0, -1.5], [1e-6, 0, 2], [0, 1e-3, 3]])
    assert_conforms(
        backend, splats_for(variant, camera, points, generator(0), size=(0.1, 0.2)), camera, variant
    )


@each(EXTREMES, core=True)
def test_broken_splats_are_culled(backend, variant):
    camera, rng = camera_for(variant), generator(0)
    sound = make_splats(camera, variant.primitive, variant.sh_degree)
    faults = [(name, value) for name in TENSORS[:4] for value in (math.nan, math.inf, -math.inf)]
    faults.append(("means", 1e30))
    broken = splats_for(
        variant, camera, points_in_view(camera, rng, len(faults) + 1), rng, opacity=(0.5, 0.9)
    )
    for index, (name, value) in enumerate(faults):
        getattr(broken, name).view(len(broken), -1)[index, -1] = value
    broken.rotations[-1] = 0

    images, by_splats = images_and_gradients(backend, join(broken, sound), camera, variant)
    sound_images, by_sound = images_and_gradients(backend, sound, camera, variant)
    assert all(map(torch.equal, images, sound_images))
    for gradient, expected in zip(by_splats, by_sound, strict=True):
        assert not gradient[: len(broken)].any()
        assert_rows_near("gradients of a repeated run", gradient[len(broken) :], expected, 1e-4)


@each(EXTREMES, core=True)
@pytest.mark.parametrize("name", TENSORS)
def test_extreme_numbers_give_finite_results(backend, variant, name):
    camera, rng = camera_for(variant, 21, 13), generator(0)
    splats = splats_for(variant, camera, points_in_view(camera, rng, 300), rng, opacity=(0.01, 0.05))
    tensor = getattr(splats, name)
    if name in ("log_scales", "opacity_logits"):
        tensor += uniform(rng, -1, 1, *tensor.shape) ** 3 * (35 if name == "log_scales" else 200)
    else:
        tensor.view(300, -1).mul_(10 ** uniform(rng, -25, 5 if name == "sh" else 25, 300, 1))
    images, by_splats = images_and_gradients(backend, splats, camera, variant)
    assert images[1].any()
    assert all(tensor.isfinite().all() for tensor in (*images, *by_splats))


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_a_broken_colour_is_black(backend, value):
    camera = camera_for(PLAIN)
    broken, black = make_splats(camera), make_splats(camera)
    broken.sh[::5, 2, 1], black.sh[::5, 0, 1] = value, -100
    images, by_splats = images_and_gradients(backend, broken, camera, PLAIN)
    assert all(map(torch.equal, images, images_and_gradients(backend, black, camera, PLAIN)[0]))
    assert all(gradient.isfinite().all() for gradient in by_splats)


def test_equal_depths_blend_in_the_order_of_the_splats(backend):
    camera, rng = make_camera(distortion=PLAIN.distortion, posed=False), generator(0)
    points = torch.cat([uniform(rng, -1, 1, 100, 2), torch.randint(2, 4, (100, 1), generator=rng)], 1)
    assert_conforms(backend, splats_at(camera, points, rng), camera, PLAIN)


@each([PANORAMA, Variant(sh_degree=1, camera="equirectangular")])
@pytest.mark.parametrize("columns", [1, 22, 37])
def test_turning_a_panorama_rolls_its_image(backend, variant, columns):
    camera = camera_for(variant, 75, 37)
    turned = moved(camera, (0, 0, 0, 0, math.tau * columns / 75, 0))
    splats = make_splats(camera, variant.primitive, variant.sh_degree)
    solid = ~reference.render(splats, camera).fragile
    before, after = (draw(splats.to(backend.device), view, variant) for view in (camera, turned))
    for name in image_names(variant):
        rolled_back = getattr(after, name).cpu().roll(-columns, 1)
        assert_near(f"rolled {name}", rolled_back[solid], getattr(before, name).cpu()[solid], 1e-4)


def test_backward_twice_and_after_changes_in_place(backend):
    camera = camera_for(PANORAMA)
    splats = leaves(make_splats(camera, PANORAMA.primitive, PANORAMA.sh_degree), backend.device)
    inputs, rendering = [getattr(splats, name) for name in TENSORS], draw(splats, camera, PANORAMA)
    images = [getattr(rendering, name) for name in image_names(PANORAMA)]
    first = gradients(sum(image.sum() for image in images), inputs)
    draw(splats[:50], camera, PANORAMA)  # another call must not disturb this one's buffers
    second = gradients(sum(image.mul_(2).sum() for image in images), inputs)
    for once, doubled in zip(first, second, strict=True):
        assert_rows_near("gradients of a repeated run", doubled / 2, once, 1e-4)


def test_an_output_without_a_gradient_counts_as_zero(backend):
    camera = camera_for(PANORAMA)
    splats = leaves(make_splats(camera, PANORAMA.primitive, PANORAMA.sh_degree), backend.device)
    inputs, rendering = [getattr(splats, name) for name in TENSORS], draw(splats, camera, PANORAMA)
    alone = gradients(rendering.alpha.sum(), inputs)
    with_zeros = gradients(
        rendering.alpha.sum() + 0 * (rendering.color.sum() + rendering.depth.sum()), inputs
    )
    assert alone[0].any()
    for actual, expected in zip(alone, with_zeros, strict=True):
        assert_rows_near("gradients of a repeated run", actual, expected, 1e-4)


def test_float64_splats_get_float64_gradients(backend):
    camera = camera_for(PLAIN)
    splats = make_splats(camera)
    images, by_splats = images_and_gradients(backend, splats.to(torch.float64), camera, PLAIN)
    assert all(map(torch.equal, images, images_and_gradients(backend, splats, camera, PLAIN)[0]))
    assert all(gradient.dtype == torch.float64 for gradient in by_splats)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"background": (0, 0)}, "three constants"),
        ({"background": torch.zeros(3, requires_grad=True)}, "three constants"),
        ({"ray_distortion": "rgb"}, "choose from none, depth, rgb_depth"),
    ],
)
def test_mistakes_are_refused(options, message):
    camera = make_camera()
    with pytest.raises(UserError, match=message):
        rasterize(make_splats(camera), camera, **options)


@pytest.mark.core
def test_linear_light_is_blended_and_then_encoded(backend):
    camera = camera_for(PLAIN)
    exact = leaves(make_splats(camera), torch.float64)
    rounded = leaves(replace(exact, linear_light=True), backend.device, torch.float32)
    background = to_linear(torch.tensor(BACKGROUND, dtype=torch.float64)).tolist()
    expected = reference.render(exact, camera, background=background)
    weights, solid = random_weights(expected, PLAIN)["color"], ~expected.fragile
    image, truth = rasterize(rounded, camera, background=BACKGROUND).color.cpu(), to_srgb(expected.color)
    assert_near("linear light", image[solid], truth[solid], 1e-4)
    found = gradients((image * weights).sum(), [rounded.means, rounded.sh])
    for pair in zip(found, gradients((truth * weights).sum(), [exact.means, exact.sh]), strict=True):
        assert_rows_near("linear-light gradient", *pair, 3e-3)
