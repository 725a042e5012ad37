"""The fused step against the reference's gradients, the regularisers and the reference's Adam."""

import torch

from splat.model.population import Population
from splat.ops.step import Rates, Settings, step
from splat.ops.table import Table, unbundle
from tests import reference
from tests.ops.conformance import GRADIENT_TOLERANCE, conditioning, gradients
from tests.ops.measure import assert_near, assert_rows_near
from tests.ops.pipeline import (
    COLUMNS,
    assert_columns_near,
    read_columns,
    run_reference,
    run_views,
    visible_splats,
)
from tests.ops.scenes import camera_for, generator, make_splats, moved
from tests.ops.variants import FISHEYE, PLAIN
from tests.reference.adam import BETA1, BETA2
from tests.reference.lenses import jacobian

RATES = Rates(0.01, 0.02, 0.03, 0.05, 0.04, 0.007)
SETTINGS = Settings(
    RATES, opacity_penalty=30, scale_penalty=50
)  # large enough to show beside the images' gradients


def read_state(population):
    """Values, first moments and second moments as (N, fields); step counts (N,); scores (N, 3)."""
    table, moments, count = population.table, population.moments, len(population)
    pairs = (
        (table.core, table.sh),
        (moments.core_first, moments.sh_first),
        (moments.core_second, moments.sh_second),
    )
    steps, scores = (
        unbundle(tensor, count).to("cpu", copy=True) for tensor in (moments.steps, population.scores)
    )
    return *(read_columns(*pair, count) for pair in pairs), steps[:, 0], scores


def penalty_gradient(values):
    values = values.double().requires_grad_()
    opacities, scales = values[:, COLUMNS["opacity_logits"]].sigmoid(), values[:, COLUMNS["log_scales"]].exp()
    return gradients(
        SETTINGS.opacity_penalty * opacities.mean() + SETTINGS.scale_penalty * scales.mean(), [values]
    )[0]


def view_scores(variant, splats, camera, view, loss):
    if variant.score_kind == "error" and variant.accumulates:
        return getattr(view, f"error_{variant.accum}") ** 0.4
    scores, rows = torch.zeros(len(splats), dtype=torch.float64), view.rows
    if variant.score_kind == "gradient":
        by_pixel, by_eye = gradients(loss, [rows.centre, rows.eye])
        if variant.per_ray:  # the pixel gradient that best explains the centre's
            pose = camera.world_to_camera
            by_point = -pose[:3, :3] @ rows.whitening.mT @ by_eye[..., None]
            points = splats.means[rows.index].double() @ pose[:3, :3].T + pose[:3, 3]
            slopes = jacobian(lambda points: reference.project(camera, points)[0], points)
            by_pixel = torch.linalg.lstsq(slopes.mT, by_point).solution[..., 0]
        scores[rows.index] = (by_pixel.detach() * torch.tensor([camera.width, camera.height]) / 2).norm(dim=1)
    return scores


def assert_step_conforms(workspace, variant, population, cameras, seed):
    """The reference starts from the kernel's state, because Adam would amplify any drift between them."""
    table = population.table
    splats = table.to_splats(variant.primitive).to("cpu")
    expected = run_reference(splats, cameras, variant, seed=seed)
    before = values, first, second, steps, scores = read_state(population)
    projection, _, row_gradients = run_views(
        workspace, variant, table, cameras, expected.weights, expected.error_maps
    )
    twists = step(workspace, projection, row_gradients, population.moments, SETTINGS, population.scores)
    after = new_values, new_first, new_second, new_steps, new_scores = read_state(population)

    in_view = visible_splats(projection)
    seen = in_view.any(0)
    assert not expected.gradient[~seen].any()
    assert not (in_view & ~torch.stack([view.visible for view in expected.views])).any()
    for old, new in zip(before, after, strict=True):
        assert torch.equal(old[~seen].view(torch.int32), new[~seen].view(torch.int32))
    assert torch.equal(new_steps, steps + seen)

    gradient = expected.gradient + penalty_gradient(values)
    _, true_first, true_second = reference.adam(values, gradient, first, second, new_steps, 0)
    amplified = conditioning(variant, expected.views)[seen]
    assert_columns_near("first moment", new_first[seen], true_first[seen], amplified)
    assert_columns_near("second moment", new_second[seen].sqrt(), true_second[seen].sqrt(), amplified)
    # A gradient near zero gets a full step whose sign is rounding, so the step follows the kernel's moments.
    rates = torch.empty(values.shape[1], dtype=torch.float64)
    for columns, rate in zip(COLUMNS.values(), RATES, strict=True):
        rates[columns] = rate
    undecayed = new_first.double() / BETA1, new_second.double() / BETA2
    true_values, _, _ = reference.adam(values, 0 * gradient, *undecayed, new_steps, rates)
    assert_near(
        "stepped values, in rates", new_values[seen] / rates, true_values[seen] / rates, 3e-7, scale=500
    )

    gained = sum(
        view_scores(variant, splats, *pair, expected.loss)
        for pair in zip(cameras, expected.views, strict=True)
    )
    sure = ~torch.stack([view.over_rim for view in expected.views]).any(0)
    assert_rows_near(
        f"{variant.score_kind} scores", new_scores[sure, 0], (scores[:, 0] + gained)[sure], GRADIENT_TOLERANCE
    )
    assert torch.equal(new_scores[:, 1], scores[:, 1] + in_view.sum(0) * (variant.score_kind != "none"))
    if variant.score_kind != "error":
        assert torch.equal(new_scores[:, 2], scores[:, 2])
    elif len(cameras) == 1:
        slopes = expected.gradient[:, 10] / (1 - values[:, 10].double().sigmoid())
        saliencies = new_scores[:, 2].sqrt(), (scores[:, 2] + slopes**2).sqrt()
        assert_rows_near("saliency", *(part[seen] for part in saliencies), GRADIENT_TOLERANCE, amplified)
    if variant.pose_gradient:
        assert_rows_near("pose gradient", twists.view(-1, 3), expected.twists.view(-1, 3), GRADIENT_TOLERANCE)
    else:
        assert twists is None


def test_steps(backend, variant):
    camera = camera_for(variant, 41, 27)
    aside = moved(camera_for(variant, 23, 33), (0.2, 0, 0.1, 0, 0.6, 0))
    table = Table.from_splats(make_splats(camera, variant.primitive, variant.sh_degree).to(backend.device))
    population, workspace = Population.of(table), backend.workspace()
    for seed, cameras in enumerate([[camera], [aside, camera], [aside]]):
        assert_step_conforms(workspace, variant, population, cameras, seed)
    assert {0, 3} <= set(read_state(population)[3].tolist())


def test_late_steps(backend):
    camera, rng = camera_for(PLAIN), generator(0)
    table = Table.from_splats(make_splats(camera).to(backend.device))
    population = Population.of(table)
    moments = population.moments
    moments.steps.copy_((10 ** (6 * torch.rand(moments.steps.shape, generator=rng))).round())
    for tensor in (moments.core_first, moments.core_second, moments.sh_first, moments.sh_second):
        tensor.copy_(1e-3 * torch.rand(tensor.shape, generator=rng))
    assert_step_conforms(backend.workspace(), PLAIN, population, [camera], 0)


def test_inactive_bands_stay_as_they_are(backend):
    camera = camera_for(FISHEYE)
    splats, workspace = make_splats(camera, "mip", 4), backend.workspace()
    table, expected = Table.from_splats(splats.to(backend.device)), run_reference(splats, [camera], FISHEYE)
    population = Population.of(table)
    moments = population.moments
    moments.sh_first.fill_(1)
    moments.sh_second.fill_(1)
    before = read_state(population)
    projection, _, row_gradients = run_views(
        workspace, FISHEYE, table, [camera], expected.weights, expected.error_maps, 2
    )
    step(workspace, projection, row_gradients, population.moments, SETTINGS, population.scores)
    active = 14 + 3 * 8
    for old, new in zip(before[:3], read_state(population), strict=False):
        assert (old != new).any(0).tolist() == [field < active for field in range(old.shape[1])]
