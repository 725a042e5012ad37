from dataclasses import replace

import pytest
import torch

from splat.config.compose import train_options
from splat.demo import trace
from splat.errors import UserError
from splat.ops.spatial.volume import SparseVolume
from splat.ops.table import CORE_FIELDS, MEAN, OPACITY_LOGIT, Table, bundle, unbundle
from splat.training.densify import free_space
from splat.training.densify.free_space import FreeSpace, camera_path, carve, evict
from splat.training.setup import set_up
from splat.transform import Similarity


def run_for(scene, **keys):
    keys = {"device": "cpu", "steps": 48, "max_splats": 600, "free_space": True, **keys}
    return set_up(train_options(keys), scene)


def prior_of(run):
    return next(strategy for strategy in run.trainer.strategies if isinstance(strategy, FreeSpace))


def wall(count=3000):
    """Rays from the origin to points on a square at z = 1."""
    ends = torch.rand(count, 3, generator=torch.Generator().manual_seed(0)) * 0.6 - 0.3
    ends[:, 2] = 1
    return torch.zeros_like(ends), ends


def test_the_field_is_high_along_rays_and_zero_at_surfaces_and_behind_them(backend):
    origins, ends = (part.to(backend.device) for part in wall())
    field = carve(origins, ends, ends, ends[:0])
    inner = ends[ends[:, :2].abs().amax(1) < 0.15]
    for share in (0.3, 0.5, 0.7):
        assert field.sample(share * inner).min() > 250
    for share in (-0.3, 1, 1.05, 1.5):
        assert field.sample(share * ends).max() == 0
    assert field.sample(0.5 * ends + ends.new_tensor([0.5, 0, 0])).max() == 0

    profile = field.sample(torch.linspace(0.7, 1, 100).to(ends)[:, None] * inner[0])
    assert (
        profile.diff(dim=0).abs().max() < 0.55 * 255 * 0.003 / field.voxel_size
    )  # falls over two voxels or more


def test_outliers_and_far_points_carve_nothing_through_a_wall():
    origins, ends = wall()
    ends[:10] *= torch.tensor([0, 1.5, 2, 3, 10, 1e3, 1e6, 1e12, 1e30, torch.inf])[:, None]
    field = carve(origins, ends, ends, ends[:0])
    assert field.voxel_size == pytest.approx(carve(*wall(), ends, ends[:0]).voxel_size, rel=0.01)
    assert field.sample(wall()[1]).max() == 0
    assert field.sample(1.3 * wall()[1]).max() < 8


def test_the_path_is_a_weak_and_narrow_part_of_the_field():
    origins, ends = wall()
    path = torch.linspace(0.2, 0.8, 64)[:, None] * torch.tensor([1.0, 0.3, 0])
    field = carve(origins, ends, ends, path)
    assert 50 < field.sample(path[8:-8]).min() <= field.sample(path).max() <= 128
    assert field.sample(path - torch.tensor([0, 0, 3.1 * field.voxel_size])).max() == 0


def test_the_path_joins_only_cameras_that_observed_the_same_points(small_scene):
    first, second, other_room = small_scene.views[:3]
    tracks = {first: torch.arange(100), second: torch.arange(50, 150), other_room: torch.arange(145, 245)}
    path = camera_path(Similarity(), tracks, torch.device("cpu")).double()
    to_first, to_second = ((path - view.camera.center).norm(dim=1) for view in (first, second))
    length = (first.camera.center - second.camera.center).norm()
    torch.testing.assert_close(to_first + to_second, length.expand(len(path)), rtol=1e-5, atol=0)
    assert to_first.sort().values.diff().max() < length / 50 > max(to_first.min(), to_second.min())
    assert len(camera_path(Similarity(), {first: tracks[first]}, torch.device("cpu"))) == 0


def test_the_demos_true_surfaces_lie_outside_the_field(small_scene):
    run = run_for(small_scene)
    field, camera = prior_of(run).field, small_scene.views[0].camera  # held out
    offsets = (camera.rays()[0] * trace(camera)[1][..., None]) @ camera.world_to_camera[:3, :3]
    surface, air = (
        field.sample(run.trainer.context.dataset.frame.inverse.points(camera.center + t * offsets).float())
        for t in (1, 0.4)
    )
    assert (surface > 25).float().mean() < 0.005
    assert air.mean() > 150


def test_held_out_views_carve_nothing(small_scene):
    def chunks(*names):
        tracks = {name: rows for name, rows in small_scene.tracks().items() if name not in names}
        return prior_of(run_for(replace(small_scene, tracks=tracks.copy))).field.chunks

    assert torch.equal(chunks(), chunks("000.png", "008.png"))
    assert not torch.equal(chunks(), chunks("001.png"))


def test_views_share_a_bounded_number_of_rays(small_scene, monkeypatch):
    monkeypatch.setattr(free_space, "MAX_RAYS", 1600)
    monkeypatch.setattr(free_space, "carve", lambda *parts: parts)
    origins, _, surface, _ = prior_of(run_for(small_scene, test_every=0)).field
    shares = origins.unique(dim=0, return_counts=True)[1]
    assert len(shares) == 16 and shares.min() >= 50 and shares.max() <= 100
    assert len(surface) == len(small_scene.points)


@pytest.mark.parametrize("count", [1, 32, 333])
@pytest.mark.core
def test_eviction_is_a_gradient_step_on_the_field(backend, count):
    generator = torch.Generator().manual_seed(count)
    voxels = torch.randint(1, 256, (1, 40, 36, 70), generator=generator, dtype=torch.uint8)
    voxels[..., 30:] = 0
    field = SparseVolume.from_dense(voxels.to(backend.device), (-1, -1, -1), 0.05)
    before = torch.randn(count, CORE_FIELDS, generator=generator).to(backend.device)
    before[0, MEAN], before[1:2, 0], before[2:3, 1] = -0.31, torch.nan, 1e30
    table = replace(Table.zeros(count, 0, "full", backend.device), core=bundle(before))
    evict(backend.workspace(), field, table, fade=0.01, push=1e-5)

    means, expected = before[:, MEAN].clone().requires_grad_(), before.clone()
    values = field.sample(means)[:, 0]
    expected[:, MEAN] -= 1e-5 * torch.autograd.grad(values.sum(), means)[0]
    expected[:, OPACITY_LOGIT] -= 0.01 * values.detach()
    assert values[0] > 0
    torch.testing.assert_close(table.core, bundle(expected), equal_nan=True)  # the padding too


def test_a_floater_fades_and_the_rest_are_untouched(small_scene):
    run = run_for(small_scene, steps=400)
    trainer, table, prior = run.trainer, run.trainer.state.population.table, prior_of(run)
    table.core[0, MEAN, 0] = 0.6 * trainer.context.dataset.cameras[1].center
    before = unbundle(table.core, table.count).clone()
    for step in range(400):
        trainer.state.steps_done = step
        prior.after_step(None)
    after = unbundle(table.core, table.count)
    assert after[0, OPACITY_LOGIT].sigmoid() < 0.005
    assert (after[1:] == before[1:]).all(1).float().mean() > 0.99


def test_runs_repeat_and_make_no_tensor_without_a_device(small_folder):
    def trained(**keys):
        trainer = run_for(None, data=small_folder, **keys).trainer
        # The first splats are all on surfaces, where the prior does nothing.
        trainer.state.population.table.core[0, MEAN, 0] = 0.6 * trainer.context.dataset.cameras[1].center
        for _ in range(10):
            trainer.step()
        return trainer.state.population.table.core

    with torch.device("meta"):
        first = trained()
    assert torch.equal(first, trained())
    assert not torch.equal(first, trained(free_space=False))


def unreadable():
    raise UserError("points3D.txt, line 2: damaged")


@pytest.mark.parametrize(
    ("tracks", "reason"),
    [
        (dict, "no tracks"),
        ({"000.png": torch.arange(9)}.copy, "no tracks"),
        ({"001.png": torch.tensor([10**6])}.copy, "points that the scene lacks"),
        (unreadable, "line 2"),
    ],
)
def test_a_scene_without_usable_tracks_trains_with_a_note(small_scene, tracks, reason):
    scene = replace(small_scene, tracks=tracks)
    run = run_for(scene)
    assert "Training without free_space" in run.summary and reason in run.summary
    assert run.trainer.step().curves()["loss/total"].isfinite()
    assert "free_space" not in run_for(scene, free_space=False).summary
