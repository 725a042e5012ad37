"""The lean method's step against the reference's."""

from dataclasses import replace

import torch

from splat.model.population import Population
from splat.ops.step import Rates, Settings, step
from splat.ops.table import Table, bundle, unbundle
from tests.ops.conformance import gradients, weighted_sum
from tests.ops.measure import assert_rows_near
from tests.ops.pipeline import COLUMNS, read_columns, run_reference, run_views, visible_splats
from tests.ops.scenes import camera_for, generator, make_splats, moved
from tests.ops.variants import LEAN, each
from tests.reference.lean import lean_step

RATES, RUN_STEPS = Rates(0.3, 0.02, 0.03, 0.05, 0.04, 0.007), 400


def attribute_sizes(gradient):
    """For each of the 14 core fields, the length of its attribute's gradient."""
    parts = (gradient[:, columns] for columns in list(COLUMNS.values())[:-1])
    return torch.cat([part.norm(dim=1, keepdim=True).expand_as(part) for part in parts], 1)


def midway(table, sizes):
    """A population whose moments are of the gradients' sizes, so that no step hangs on their rounding."""
    population, rng = Population.of(table, lean=True), generator(0)
    moments, count = population.moments, table.count
    moments.core_first.copy_(bundle(sizes * torch.randn(count, 14, generator=rng)))
    moments.core_second.copy_(bundle(0.05 * sizes**2))
    moments.steps.copy_(bundle(torch.randint(1, 90, (count, 1), generator=rng)))
    moments.drawn.copy_(bundle((RUN_STEPS * torch.rand(count, 1, generator=rng) ** 3).floor()))
    moments.core_second[::2, 11:] = 0  # as after a split, where two views may cancel
    return population


def state_of(population):
    table, moments, count = population.table, population.moments, len(population)
    tensors = moments.core_first, moments.core_second, moments.steps, moments.drawn, population.scores
    return read_columns(table.core, table.sh, count), *(unbundle(t, count).cpu().clone() for t in tensors)


@each([LEAN, replace(LEAN, scale_agnostic=False)])
def test_a_step_follows_the_formulas(backend, variant):
    camera = camera_for(variant, 41, 27)
    cameras = [camera, moved(camera_for(variant, 23, 33), (0.2, 0, 0.1, 0, 0.3, 0))]
    splats, workspace = make_splats(camera, variant.primitive, variant.sh_degree), backend.workspace()
    per_view = [run_reference(splats, [view], variant) for view in cameras]
    gradient = sum(expected.gradient for expected in per_view)
    sizes = attribute_sizes(gradient)
    population = midway(Table.from_splats(splats.to(backend.device)), sizes)
    values, first, second, steps, drawn, _ = state_of(population)

    weights, errors = zip(*((each.weights[0], each.error_maps[0]) for each in per_view), strict=True)
    projection, _, row_gradients = run_views(workspace, variant, population.table, cameras, weights, errors)
    settings = Settings(RATES, run_steps=RUN_STEPS)
    step(workspace, projection, row_gradients, population.moments, settings, population.scores)
    new_values, new_first, new_second, new_steps, new_drawn, scores = state_of(population)

    in_view = torch.stack([expected.gradient.any(1) for expected in per_view], 1)
    seen = in_view.any(1)
    assert torch.equal(new_steps, steps + seen[:, None]) and torch.equal(new_drawn, drawn + seen[:, None])
    assert torch.equal(scores[:, 1], in_view.sum(1).float())

    rates = torch.empty(values.shape[1], dtype=torch.float64)
    for columns, rate in zip(COLUMNS.values(), RATES, strict=True):
        rates[columns] = rate
    distances = torch.stack([(splats.means - view.center).norm(dim=1) for view in cameras], 1)
    pixels_per_unit = in_view * torch.tensor([view.fx for view in cameras]) / distances
    share = (new_drawn[:, 0].double() + 5) / (RUN_STEPS + 10)
    assert (share < 1 / 32).any() and (share > 0.5).any()
    expected = lean_step(
        splats,
        gradient,
        first.double(),
        second.double(),
        new_steps[:, 0],
        share,
        rates,
        pixels_per_unit if variant.scale_agnostic else None,
    )
    clear = (torch.minimum(expected.fed.abs(), expected.first.abs()) > 1e-3 * sizes).all(1) & seen
    assert clear.sum() > 0.5 * seen.sum()  # the others' caution may go either way
    for name, columns in COLUMNS.items():
        changes = (new_values - values)[clear, columns], expected.change[clear, columns]
        assert_rows_near(f"lean step, {name}", *changes, 5e-3)
        if name != "higher SH":
            for found, true in ((new_first, expected.first), (new_second.sqrt(), expected.second.sqrt())):
                assert_rows_near(f"lean moments, {name}", found[seen, columns], true[seen, columns], 3e-3)


def test_hidden_splats_are_left_alone(backend):
    camera, workspace = camera_for(LEAN, 41, 27), backend.workspace()
    splats = make_splats(camera, LEAN.primitive, LEAN.sh_degree)
    expected = run_reference(splats, [camera], LEAN)
    for weight in expected.weights[0].values():
        weight[:, 15:] = 0
    population = midway(Table.from_splats(splats.to(backend.device)), torch.ones(len(splats), 14))
    before = state_of(population)
    projection, _, row_gradients = run_views(
        workspace, LEAN, population.table, [camera], expected.weights, expected.error_maps
    )
    step(workspace, projection, row_gradients, population.moments, Settings(RATES, 30, 50), population.scores)

    loss = weighted_sum(expected.views[0], expected.weights[0])
    by_rows = gradients(loss, [expected.views[0].rows.centre])[0]
    shown = torch.zeros(len(splats), dtype=torch.bool).index_put_(
        (expected.views[0].rows.index,), by_rows.any(1)
    )
    assert (visible_splats(projection)[0] & ~shown).sum() > 10
    for old, new in zip(before, state_of(population), strict=True):
        assert torch.equal((old != new).any(1), shown)
