import math

import numpy as np
import pytest

from splat.errors import UserError
from splat.lens import DISTORTIONS, LENSES, MODELS, Lens, check_lens

SPREAD = {"k1": 0.2, "k2": 0.05, "k3": 0.01, "k4": 0.005, "k5": 0.02, "k6": 0.005}


def random_lens(rng, model, distortion):
    return Lens(model, distortion, tuple(rng.normal(0, SPREAD.get(k, 0.01)) for k in DISTORTIONS[distortion]))


def determinant(lens, radius, angle, h=1e-6):
    """Of the distortion's Jacobian, by finite differences."""
    a, b = radius * np.cos(angle), radius * np.sin(angle)
    by_a = np.subtract(lens.distort(a + h, b), lens.distort(a - h, b)) / (2 * h)
    by_b = np.subtract(lens.distort(a, b + h), lens.distort(a, b - h)) / (2 * h)
    return by_a[0] * by_b[1] - by_a[1] * by_b[0]


def test_a_missing_combination_lists_the_eleven_that_exist():
    assert len(LENSES) == 11
    with pytest.raises(
        UserError, match=r"fisheye distortion=rational.*equisolid with none, opencv, thin_prism"
    ):
        check_lens("fisheye", "rational")


def test_points_past_the_fold_stay_invalid_where_the_polynomial_rises_again():
    lens = Lens("pinhole", "opencv", (-0.3, 0.02, 0, 0))
    assert lens.max_radius == pytest.approx(math.sqrt((0.9 - math.sqrt(0.81 - 0.4)) / 0.2))  # 1.14
    assert determinant(lens, 3.5, 0.0) > 0
    seen = np.isfinite(lens.project(np.array([[1.13, 0, 1], [1.15, 0, 1], [3.5, 0, 1]])))[:, 0]
    assert seen.tolist() == [True, False, False]
    # Only the far branch reaches a′ = 0.8.
    assert np.isnan(lens.unproject(np.array([0.8, 0.0]))).all()


@pytest.mark.parametrize(
    ("lens", "radius"),
    [
        (Lens("pinhole"), math.inf),
        (Lens("pinhole", "opencv", (0.1, 0.01, 0, 0)), math.inf),
        (Lens("pinhole", "opencv", (0, 0, 0.01, 0)), 1 / 0.06),
        (Lens("fisheye", "opencv", (-0.01, 0, 0, 0)), math.inf),  # would fold only past the rear axis
        (Lens("pinhole", "rational", (0, 0, 0, -0.25, 0, 0, 0, 0)), 2),
        (Lens("pinhole", "rational", (-0.2499999, 0, 0, -0.25, 0, 0, 0, 0)), 2),  # a very narrow pole
    ],
)
def test_max_radius(lens, radius):
    assert lens.max_radius == pytest.approx(radius)


@pytest.mark.parametrize("distortion", ["opencv", "thin_prism", "rational"])
def test_max_radius_is_where_the_jacobian_first_fails(distortion):
    rng = np.random.default_rng(0)
    angles = np.linspace(0, 2 * np.pi, 360)
    for _ in range(30):
        lens = random_lens(rng, "pinhole", distortion)
        inside = np.linspace(0, 0.995 * min(lens.max_radius, 10), 100)[:, None]
        assert (determinant(lens, inside, angles) > 0).all()
        if lens.max_radius < 10:
            assert (determinant(lens, 1.0005 * lens.max_radius, angles) < 0).any()


@pytest.mark.parametrize(("model", "distortion"), LENSES)
def test_ray_to_image_to_ray_closes_over_the_whole_sphere(model, distortion):
    rng = np.random.default_rng(1)
    for _ in range(20):
        lens = random_lens(rng, model, distortion)
        rays = rng.normal(size=(3000, 3))
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        radius = np.hypot(*MODELS[model].project(*rays.T))
        rays = rays[radius < min(0.995 * lens.max_radius, 0.999 * MODELS[model].reach, 5)]
        np.testing.assert_allclose(lens.unproject(lens.project(rays)), rays, atol=1e-5)


@pytest.mark.parametrize(
    ("model", "radius"), [("fisheye", lambda t: t), ("equisolid", lambda t: 2 * np.sin(t / 2))]
)
def test_fisheyes_follow_their_formula_from_the_axis_to_behind_the_camera(model, radius):
    theta = np.array([0, 1e-12, 0.5, np.pi / 2, 2, 3.1])
    points = 7 * np.stack([0.6 * np.sin(theta), -0.8 * np.sin(theta), np.cos(theta)], axis=1)
    np.testing.assert_allclose(Lens(model).project(points), radius(theta)[:, None] * [0.6, -0.8])
    assert np.isnan(Lens(model).project(np.array([[0.0, 0, -1], [0, 0, 0]]))).all()


def test_a_tier_holds_a_lens_only_if_no_term_changes_meaning():
    prism = Lens("pinhole", "thin_prism", (0.1, 0.2, 0.3, 0, 0.01, 0.02, 0, 0))
    assert prism.in_tier("rational").coefficients == (0.1, 0.2, 0.3, 0, 0, 0, 0.01, 0.02)
    assert prism.in_tier("opencv") is None
    assert Lens("pinhole", "thin_prism", (0, 0, 0, 0.1, 0, 0, 0, 0)).in_tier("rational") is None
    assert Lens("fisheye").in_tier("rational") is None
