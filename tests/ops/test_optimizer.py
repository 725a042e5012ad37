"""The other forms of the step against the fused float32 one, and the rules against their formulas."""

from copy import deepcopy
from dataclasses import replace

import pytest
import torch

from splat.backend.variant import Variant
from splat.model.population import Population
from splat.ops.project import Gradients, project_backward
from splat.ops.step import Moments, Rates, Settings, apply, step
from splat.ops.table import Table, unbundle
from tests.ops.conformance import image_names
from tests.ops.measure import assert_near, assert_rows_near, assert_small
from tests.ops.pipeline import COLUMNS, read_columns, run_reference, run_views, visible_splats
from tests.ops.scenes import camera_for, generator, make_splats, moved
from tests.ops.variants import PLAIN, covering_optimizers, each, parameters
from tests.reference import rules
from tests.reference.adam import BETA1, BETA2

SETTINGS = Settings(Rates(0.01, 0.02, 0.03, 0.05, 0.04, 0.025), 30, 50, trust_radius=2e-3, key=5)
EPSILON = 1e-15


def pytest_generate_tests(metafunc):
    if "form" in metafunc.fixturenames:
        everything = metafunc.config.getoption("all")
        metafunc.parametrize("form", parameters(covering_optimizers(1 + everything), core=True))


def fields_of(scales, sizes):
    """(bundles, attributes, 32) exponent bytes -> the unit of each field."""
    return 2.0 ** (scales.double() - 127).repeat_interleave(
        torch.tensor(sizes, device=scales.device).long(), dim=1
    )


def decoded(population):
    """A float32 population with the same values and moments. It shares no code with the kernels' codecs."""
    table, moments = population.table, population.moments
    if table.precision == "full":
        return deepcopy(population)
    bands = [3 * (2 * band + 1) for band in range(1, table.sh_degree + 1)]

    def both(first, scales, sizes, second, per_octave, mask):
        position = (second.long() & mask).double() / per_octave
        ratio = 2 ** position.floor() * (1 + position.frac())
        return (first * fields_of(scales, sizes) * EPSILON * ratio).float(), (
            (EPSILON * (ratio - 1)) ** 2
        ).float()

    core = both(
        moments.core_first, moments.core_first_scales, [3, 3, 4, 1, 3], moments.core_second, 1024, 0xFFFF
    )
    sh = None, None
    if moments.sh_first is not None:
        sh = both(moments.sh_first, moments.sh_first_scales, bands, moments.sh_second, 5, 0xFF)
    values = Table(table.core.clone(), (table.sh * fields_of(table.sh_scales, bands)).float(), table.count)
    counts = deepcopy((moments.steps, moments.drawn))
    return Population(values, Moments(*core, *sh, None, None, *counts), population.scores.clone())


def columns(population):
    """Values, first moments, and roots of second moments, each (N, fields that have any)."""
    table, moments, _ = vars(decoded(population)).values()
    pairs = (
        (table.core, table.sh),
        (moments.core_first, moments.sh_first),
        (moments.core_second, moments.sh_second),
    )
    values, first, second = (read_columns(*pair, table.count).double() for pair in pairs)
    return values, first, second.sqrt()


def image_weights(variant, size, seed):
    """Random for the colour, and zero for the variant's other images."""
    weights = dict.fromkeys(image_names(variant).values(), torch.zeros(size))
    if weights.pop("normals", None) is not None:
        weights["normal_sum"] = torch.zeros(*size, 3)
    return weights | {"color": torch.randn(*size, 3, generator=generator(seed))}


class Case:
    """Two views of anisotropic splats, with fixed gradients on their images, one step into training."""

    def __init__(self, backend, variant):
        self.workspace, self.variant = backend.workspace(), variant
        camera = camera_for(variant, 41, 27)
        self.cameras = [camera, moved(camera_for(variant, 23, 33), (0.2, 0, 0.1, 0, 0.6, 0))]
        self.splats = make_splats(camera, variant.primitive, variant.sh_degree)
        table = Table.from_splats(self.splats.to(backend.device))
        self.start = self.fused(
            Population.of(table.quantised() if variant.light else table, variant.lean), seed=1
        )

    def backpropagate(self, variant, table, views, seed=0):
        sizes = [(self.cameras[view].height, self.cameras[view].width) for view in views]
        weights = [image_weights(variant, size, seed) for size in sizes]
        errors = [torch.rand(size, generator=generator(seed)) for size in sizes]
        projection, _, row_gradients = run_views(
            self.workspace, variant, table, [self.cameras[view] for view in views], weights, errors
        )
        return projection, row_gradients

    def fused(self, population, seed=0):
        population, variant = (
            deepcopy(population),
            replace(self.variant, precision=population.table.precision),
        )
        projection, row_gradients = self.backpropagate(variant, population.table, [0, 1], seed)
        step(self.workspace, projection, row_gradients, population.moments, SETTINGS, population.scores)
        self.seen = visible_splats(projection).any(0)
        return population

    def in_passes(self, population):
        population, sets = deepcopy(population), []
        gradients = Gradients.zeros(self.workspace, self.variant, population.table)
        for view in (0, 1):
            projection, row_gradients = self.backpropagate(self.variant, population.table, [view])
            project_backward(self.workspace, projection, row_gradients, gradients, population.scores, view)
            sets.append(projection.visible.clone())
        degree = self.variant.sh_degree
        apply(
            self.workspace,
            self.variant,
            population.table,
            gradients,
            torch.cat(sets),
            degree,
            population.moments,
            SETTINGS,
        )
        return population


def attribute_errors(actual, expected):
    """For each attribute: each splat's largest error, relative to its largest value."""
    for name, part in COLUMNS.items():
        if expected[:, part].numel():
            sizes = expected[:, part].abs().amax(1)
            yield name, (actual - expected)[:, part].abs().amax(1) / (sizes + 1e-3 * sizes.mean())


def test_passes_into_a_table_equal_the_fused_batch(backend, form):
    case = Case(backend, form)
    fused, unfused = case.fused(case.start), case.in_passes(case.start)
    assert torch.equal(unfused.moments.steps, fused.moments.steps)
    assert_near("unfused scores", unfused.scores, fused.scores.cpu(), 1e-4, scale=1e-3)
    for kind, actual, expected in zip(
        ("first", "second"), columns(unfused)[1:], columns(fused)[1:], strict=True
    ):
        for name, errors in attribute_errors(actual, expected):
            # A code may round the other way, and 8-bit second moments are a fifth apart.
            worst, mean = (
                (1e-3, 1e-5) if not form.light else (0.4, 0.06) if name == "higher SH" else (1e-2, 2e-4)
            )
            assert_small(f"unfused {kind} moment, {form.precision} {name}", errors, worst)
            assert_small(f"unfused {kind} moment, {form.precision} {name} (mean)", errors.mean(), mean)
    assert_small(
        f"unfused values, {form.precision}",
        (columns(unfused)[0] - columns(fused)[0]).abs().mean(),
        6e-4 if form.light else 1e-6,
    )


def test_light_precision_steps_as_float32_does_from_the_same_state(backend, form):
    case = Case(backend, replace(form, precision="light"))
    light, full = case.fused(case.start), case.fused(decoded(case.start))
    (values, first, root), (true_values, true_first, true_root) = columns(light), columns(full)

    assert_near("light core values", values[:, :14], true_values[:, :14], 1e-5)
    assert_near("light SH values", values[:, 14:], true_values[:, 14:], 7e-5)  # 2 / 32767 of values below 1
    ratios = (root + EPSILON) / (true_root + EPSILON)
    assert_small("light core second moments", (ratios[:, :14] - 1).abs(), 1.5e-3)
    if not form.lean:
        assert_small("light SH second moments", (ratios[:, 14:] - 1).abs(), 0.201)
    for name, errors in attribute_errors(first / (root + EPSILON), true_first / (true_root + EPSILON)):
        assert_small(f"light first moments, {name}", errors, 2.1 / 127 if name == "higher SH" else 1e-3)

    assert 0 < case.seen.sum() < len(case.seen)
    for before, after in zip(case.start.tensors(), light.tensors(), strict=True):
        unseen = (unbundle(tensor, len(light)).cpu()[~case.seen] for tensor in (before, after))
        assert torch.equal(*unseen)


def test_light_moments_decay_without_stalling_and_zero_stays_zero(backend):
    variant, workspace = Variant(sh_degree=1, precision="light"), backend.workspace()
    population = Population.of(
        Table.from_splats(make_splats(camera_for(PLAIN), sh_degree=1).to(backend.device)).quantised()
    )
    table, moments = population.table, population.moments
    moments.sh_second[1:], moments.core_second[1:] = 150, 30_000
    values, _, root = columns(population)
    gradients = Gradients.zeros(workspace, variant, table)
    visible = torch.full((1, table.bundles), -1, dtype=torch.int32, device=backend.device)
    for key in range(1000):
        apply(
            workspace,
            variant,
            table,
            gradients,
            visible,
            1,
            moments,
            Settings(SETTINGS.rates, key=key * 7919),
        )

    new_values, first, new_root = columns(population)
    assert torch.equal(new_values, values)
    assert not first.any()
    assert not new_root[:32].any()
    decay = new_root[32:] / root[32:]
    assert decay[:, :14].mean().item() == pytest.approx(BETA2**500, rel=0.005)
    assert decay[:, 14:].mean().item() == pytest.approx(
        BETA2**500, rel=0.08
    )  # rounding to nearest gives 1.65 times this


@each([PLAIN, Variant("3dgut", 2)])
def test_both_rules_follow_their_formulas(backend, variant):
    variant = replace(variant, scale_agnostic=True, trust_region=True)
    camera = camera_for(variant, 41, 27)
    cameras = [camera, moved(camera, (0.2, 0, 0.1, 0, 0.3, 0))]
    splats, workspace = make_splats(camera, variant.primitive, variant.sh_degree), backend.workspace()
    per_view = [run_reference(splats, [view], variant) for view in cameras]
    population = Population.of(Table.from_splats(splats.to(backend.device)))
    weights = [expected.weights[0] for expected in per_view]
    errors = [expected.error_maps[0] for expected in per_view]
    projection, _, row_gradients = run_views(workspace, variant, population.table, cameras, weights, errors)
    step(
        workspace,
        projection,
        row_gradients,
        population.moments,
        SETTINGS._replace(opacity_penalty=0, scale_penalty=0),
        population.scores,
    )
    values, first, root = columns(population)

    by_means = rules.scale_agnostic(splats, cameras, [expected.gradient[:, :3] for expected in per_view])
    by_colors = sum(expected.gradient for expected in per_view)[:, 11:].unflatten(1, (-1, 3))
    by_colors = (by_colors / rules.srgb_slope(0.5 + rules.C0 * splats.sh[:, :1].double())).flatten(1)
    fed = first / (1 - BETA1), root / (1 - BETA2) ** 0.5
    assert_rows_near("scale-agnostic first moment", fed[0][:, :3], by_means[0], 3e-3)
    assert_rows_near("scale-agnostic second moment", fed[1][:, :3], by_means[1].abs(), 3e-3)
    assert_rows_near("trust-region gradient", fed[0][:, 11:], by_colors, 3e-3)

    directions = fed[0] / (fed[1] + EPSILON)
    assert_near(
        "scale-agnostic means", values[:, :3], splats.means - SETTINGS.rates.mean * directions[:, :3], 1e-4
    )
    rates = torch.tensor([SETTINGS.rates.base_color] + [SETTINGS.rates.sh] * (variant.sh_fields // 3))[
        :, None
    ]
    steps, opacities = (
        rates * directions[:, 11:].unflatten(1, (-1, 3)),
        splats.opacity_logits.double().sigmoid(),
    )
    colors = rules.trusted_colors(splats.sh.double(), opacities, steps, SETTINGS.trust_radius)
    assert_near("trust-region colours", values[:, 11:], colors.flatten(1), 1e-5)
    clipped = (colors - rules.trusted_colors(splats.sh.double(), opacities, steps, 1e9)).abs() > 1e-4
    assert all(0.05 < part.double().mean() < 0.95 for part in (clipped[:, 0], clipped[:, 1:]))
