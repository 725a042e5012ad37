"""The kernels of densification, random numbers, and MCMC's noise."""

from collections import Counter
from dataclasses import replace

import pytest
import torch
from scipy import stats
from scipy.spatial.transform import Rotation

from splat.backend import CpuBackend
from splat.ops.cameras import Views
from splat.ops.population import (
    checked_opacities,
    displace,
    draw_uniform,
    find_families,
    gather_splats,
    morton_order,
    perturb,
    random_key,
)
from splat.ops.project import project
from splat.ops.table import CORE_FIELDS, MEAN, OPACITY_LOGIT, Table, bundle, unbundle
from tests.ops.scenes import camera_for, generator, moved, splats_at
from tests.ops.variants import PLAIN

pytestmark = pytest.mark.core


@pytest.mark.parametrize(
    ("old", "new", "fields"), [(70, 1100, 14), (700, 33, 90), (40, 0, 3), (0, 5, 2), (40, 64, 0)]
)
def test_gather_splats(backend, old, new, fields):
    rng = generator(0)
    columns, sources = torch.randn(old, fields, generator=rng), torch.randint(-1, old, (new,), generator=rng)
    gathered = gather_splats(
        backend.workspace(), bundle(columns).to(backend.device), sources.to(backend.device)
    )
    assert torch.equal(gathered.cpu(), bundle(torch.cat([columns, torch.zeros(1, fields)])[sources]))


def test_uniform_numbers_depend_only_on_key_and_index(backend):
    key = random_key(0, 100, "parents")
    expected = draw_uniform(CpuBackend().workspace(), key, 2000)
    for count in (0, 1, 1237):
        assert torch.equal(draw_uniform(backend.workspace(), key, count).cpu(), expected[:count])


def test_uniform_numbers_are_uniform_and_independent(backend):
    first, second = (draw_uniform(backend.workspace(), key, 20001).cpu() for key in (0, 1))
    assert first.min() > 0 and first.max() < 1
    assert stats.kstest(first, "uniform").pvalue > 0.01
    for a, b in ((first, second), (first[1:], first[:-1]), (first[32:], first[:-32])):
        cells = (8 * (8 * a).long() + (8 * b).long()).bincount(minlength=64)
        assert stats.chisquare(cells).pvalue > 0.001


def test_noise_is_the_covariance_times_a_standard_normal(backend):
    camera, count, strength = camera_for(PLAIN), 6001, 3.0
    points = torch.tensor([[0.0, 0, 2], [0, 0, -2], [0, 0, -9]]).repeat(count, 1)  # the last is never seen
    splats = splats_at(camera, points, generator(0), size=(0.05, 0.15), opacity=(0.005, 0.03))
    table, workspace = Table.from_splats(splats.to(backend.device)), backend.workspace()
    views = Views.upload([camera, moved(camera, (0, 0, 5, 0, 0, 0))], backend.device)
    before = table.core.clone()
    perturb(workspace, table, project(workspace, PLAIN, table, views).visible, strength, random_key(7))

    assert torch.equal(table.core[:, 3:], before[:, 3:])
    shifts = unbundle(table.core - before, table.count)[:, MEAN].cpu().double()
    seen = torch.arange(len(splats)) % 3 < 2
    assert not shifts[~seen].any()
    rotations = torch.from_numpy(Rotation.from_quat(splats.rotations, scalar_first=True).as_matrix())
    covariances = rotations * (2 * splats.log_scales[:, None]).exp() @ rotations.mT
    gains = strength * torch.sigmoid(100 * (0.005 - splats.opacity_logits.sigmoid()))
    normals = (torch.linalg.solve(covariances, shifts) / gains[:, None])[seen]
    assert (normals.T.cov() - torch.eye(3)).abs().max() < 0.05  # four standard errors
    assert all(stats.kstest(column, "norm").pvalue > 0.001 for column in normals.T)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int16], ids=str)
def test_gather_copies_codes(backend, dtype):
    codes = torch.randint(-30_000, 30_000, (70, 5), generator=generator(0)).to(dtype)
    sources = torch.randint(-1, 70, (100,), generator=generator(1))
    gathered = gather_splats(
        backend.workspace(), bundle(codes).to(backend.device), sources.to(backend.device)
    )
    assert torch.equal(gathered.cpu(), bundle(codes[sources] * (sources >= 0)[:, None]))


@pytest.mark.parametrize("precision", ["full", "light"])
def test_any_parameter_that_is_not_finite_is_found(backend, precision):
    fields = CORE_FIELDS + 9
    columns = torch.randn(3 * fields + 5, fields, generator=generator(0))
    for kind, value in enumerate([torch.nan, torch.inf, -torch.inf]):
        columns[kind * fields :][:fields].fill_diagonal_(value)
    core, sh = columns.split([CORE_FIELDS, 9], 1)
    table = Table(bundle(core), bundle(sh), len(columns))
    if precision == "light":
        table, columns = replace(table, sh=table.sh.nan_to_num(0, 0, 0)).quantised(), core
    expected = torch.where(columns.isfinite().all(1), core[:, OPACITY_LOGIT].double().sigmoid(), -1)
    found = checked_opacities(table.to(backend.device))
    torch.testing.assert_close(found.cpu().double(), expected, rtol=1e-5, atol=0)


def test_morton_order_interleaves_the_bits_of_contracted_space(backend):
    rng = generator(0)
    cells = torch.randint(65535, (300, 3), generator=rng) >> torch.randint(16, (300, 1), generator=rng)
    contracted = (cells.double() + 0.5) / 32767.5 - 1
    points = torch.cat([(contracted / (1 - contracted.abs())).float(), torch.full((1, 3), torch.nan)])
    codes = [
        "".join(map("".join, zip(*(f"{n:016b}" for n in reversed(cell)), strict=True)))
        for cell in [*cells.tolist(), [32767] * 3]
    ]
    order = morton_order(bundle(points).to(backend.device), len(points))
    assert order.tolist() == sorted(range(len(codes)), key=codes.__getitem__)


@pytest.mark.parametrize(("old", "new"), [(1, 1), (1, 40), (700, 33), (333, 700), (5, 0)])
def test_families_lie_together_in_the_given_order(backend, old, new):
    rng, device = generator(0), backend.device
    sources, order = torch.randint(old, (new,), generator=rng), torch.randperm(old, generator=rng)
    copies = Counter(sources.tolist())
    rows = [
        (parent, parent if copies[parent] == 1 else -1, copies[parent], member)
        for parent in order.tolist()
        for member in range(copies[parent])
    ]
    expected = torch.tensor(rows).view(new, 4)
    ordered, unchanged, families = find_families(backend.workspace(), sources.to(device), order.to(device))
    assert torch.equal(torch.stack([ordered, unchanged], 1).cpu(), expected[:, :2])
    assert torch.equal(torch.cat(families, 1).cpu(), bundle(expected[:, 2:].float()))


def test_splats_are_displaced_along_their_own_axes(backend):
    rng = generator(0)
    splats = splats_at(camera_for(PLAIN), torch.randn(70, 3, generator=rng), rng, size=(0.05, 0.5))
    offsets = torch.randn(70, 3, generator=rng) * (torch.arange(70) % 3 > 0)[:, None]
    table = Table.from_splats(splats.to(backend.device))
    before = table.core.clone()
    displace(table, bundle(offsets).to(backend.device))

    turns = Rotation.from_quat(splats.rotations, scalar_first=True)
    expected = torch.from_numpy(turns.apply(offsets * splats.log_scales.double().exp()))
    shifts = unbundle(table.core - before, 70).cpu().double()
    torch.testing.assert_close(shifts[:, MEAN], expected, rtol=0, atol=1e-5)
    assert not shifts[:, 3:].any() and not shifts[::3].any()
