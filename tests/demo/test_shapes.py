import numpy as np
import pytest

from splat.demo.shapes import Disc, Lathe, first_hit, spheroid, unit, vector


def test_a_tilted_sphere_is_met_where_the_formula_says():
    centre, origin = vector((0.3, -0.2, 2)), vector((0.1, 0.1, -1))
    directions = unit(np.random.default_rng(0).normal((0, 0, 5), 1, (2000, 3)).T.astype(np.float32))
    sphere = spheroid(centre, 0.5, axis=(1, 2, 3))
    distance, which = first_hit([sphere], origin, directions)

    ahead = ((centre - origin) * directions).sum(0)
    half_chord_squared = 0.25 - ((centre - origin) ** 2).sum() + ahead**2
    hit = half_chord_squared > 1e-3
    assert hit.sum() > 100
    assert (which[half_chord_squared < -1e-3] == -1).all()
    np.testing.assert_allclose(distance[hit], ahead[hit] - np.sqrt(half_chord_squared[hit]), atol=1e-4)
    points = origin + distance[hit] * directions[:, hit]
    np.testing.assert_allclose(sphere.normal(sphere.to_local(points)), (points - centre) / 0.5, atol=1e-4)


@pytest.mark.parametrize(
    "shape", [Disc((1, 2, 3), 2), Lathe((1, 2, 3), 2, (0.2, 0.9, 0.7, 0.2, 0.3, 0.5), axis=(1, -2, 1))]
)
def test_charts_normals_and_intersections_describe_one_surface(shape):
    u, v = np.random.default_rng(0).uniform(-0.7, 0.7, (2, 500)).astype(np.float32)
    local = shape.texels(u, v).position
    np.testing.assert_allclose(shape.chart(local), (u, v), atol=1e-5)
    normals = shape.normal(local)
    distance, _ = first_hit([shape], shape.to_world(local) + 0.05 * normals, -normals)
    np.testing.assert_allclose(distance, 0.05, atol=1e-5)
