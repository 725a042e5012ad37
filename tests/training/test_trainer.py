from dataclasses import replace

import pytest
import torch
from torch.overrides import TorchFunctionMode

from splat.backend import BACKENDS
from splat.config.compose import train_options
from splat.ops.blend import EXACT
from splat.training.evaluate import evaluate
from splat.training.schedule import Schedule
from splat.training.setup import set_up
from tests.conftest import named_backend
from tests.training.outdoors import outdoor_scene


def trainer_for(scene, **keys):
    keys = {"device": "cpu", "steps": 42, "max_splats": 600, **keys}
    return set_up(train_options(keys), scene).trainer


def few_points(scene, count=300):
    stride = len(scene.points) // count
    return replace(
        scene, points=scene.points[::stride][:count], colors=scene.colors[::stride][:count], tracks=dict
    )


def trained(scene, **keys):
    """The losses of a whole run, its held-out PSNR, and the trainer."""
    trainer = trainer_for(scene, **keys)
    losses = [trainer.step().curves()["loss/total"].item() for _ in range(trainer.context.schedule.steps)]
    return (
        torch.tensor(losses, device="cpu"),
        evaluate(trainer.context, trainer.state, trainer.context.dataset.test).psnr,
        trainer,
    )


@pytest.mark.parametrize(
    "keys",
    [{}, {"primitive": "3dgut", "densify": "mcmc", "ray_distortion": "depth", "loss.median": 0.01}],
    ids=["default", "3dgut"],
)
def test_a_short_run_tracks_the_cpus(backend, small_scene, keys, monkeypatch):
    # The back ends' blocks of pixels differ, and with them what the shortcuts skip.
    monkeypatch.setattr(Schedule, "shortcuts", lambda *_: EXACT)
    keys = {**keys, "dropout": 0}  # it goes by a splat's place in the table, which one other parent shifts
    losses, psnr, trainer = trained(few_points(small_scene), device=str(backend.device), **keys)
    monkeypatch.setitem(BACKENDS, torch.device("cpu"), named_backend("cpu"))
    expected_losses, expected_psnr, _ = trained(few_points(small_scene), **keys)

    # Until the first split the runs differ by rounding. After it, near ties choose different parents.
    torch.testing.assert_close(losses[:5], expected_losses[:5], rtol=1e-3, atol=0)
    torch.testing.assert_close(losses, expected_losses, rtol=0.04, atol=0)
    assert psnr == pytest.approx(expected_psnr, abs=0.25)
    assert losses[-14:].mean() < 0.9 * losses[:14].mean()  # whole epochs
    assert len(trainer.state.population) == 600


@pytest.mark.parametrize("precision", ["full", "light"])
def test_batches_of_mixed_sizes_and_lenses_train(backend, mixed_scene, precision):
    keys = {"device": str(backend.device), "batch": 3, "steps": 16, "precision": precision}
    trainer = trainer_for(few_points(mixed_scene), **keys)
    before = evaluate(trainer.context, trainer.state, trainer.context.dataset.train).psnr
    lenses_per_step = {len(trainer.context.dataset.choose(step)) for step in range(16)}
    assert lenses_per_step == {1, 2}  # so both the fused step and the passes run
    for _ in range(16):
        trainer.step()
    assert evaluate(trainer.context, trainer.state, trainer.context.dataset.train).psnr > before + 2


class HostReads(TorchFunctionMode):
    """Counts the torch calls that wait for a GPU."""

    READS = (
        *("item", "tolist", "numpy", "cpu", "__bool__", "__int__", "__float__", "__index__"),
        *("nonzero", "masked_select", "unique", "bincount"),
    )
    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        indices = args[1] if name in ("__getitem__", "__setitem__") else ()
        indices = indices if isinstance(indices, tuple) else (indices,)
        self.count += (
            name in self.READS
            or any(getattr(index, "dtype", None) == torch.bool for index in indices)
            or (name == "repeat_interleave" and "output_size" not in kwargs)
            # These two are copies from pageable memory.
            or name in ("tensor", "new_tensor")
            or any(isinstance(index, list | range) for index in indices)
        )
        return function(*args, **kwargs)


@pytest.mark.parametrize(
    "keys",
    [{}, {"primitive": "mip", "densify": "mcmc", "sky": True}, {"capture": "casual"}],
    ids=["error", "mcmc", "casual"],
)
def test_a_step_synchronises_once_even_when_it_densifies(backend, small_scene, keys):
    scene = outdoor_scene(small_scene.views[0].camera) if "capture" in keys else small_scene  # with a sky
    trainer = trainer_for(few_points(scene), device=str(backend.device), **keys)
    if "capture" in keys:
        assert trainer.context.sky.maps
        trainer.state.steps_done = 2 * trainer.context.schedule.densify_interval  # every part has started
    for _ in range(trainer.context.schedule.densify_interval):
        with HostReads() as reads:
            trainer.step().curves()
        assert reads.count == 1
    assert len(trainer.state.population) > 300


@pytest.mark.parametrize(("primitive", "densify"), [("3dgs", "classic"), ("mip", "mcmc"), ("3dgs", "none")])
def test_each_strategy_trains_within_its_cap_and_makes_no_tensor_without_a_device(
    small_scene, primitive, densify
):
    scene = few_points(small_scene)
    with torch.device("meta"):
        losses, _, trainer = trained(scene, steps=150, primitive=primitive, densify=densify)
    assert losses[-14:].mean() < 0.7 * losses[:14].mean()
    assert (
        len(trainer.state.population) == 300
        if densify == "none"
        else 300 < len(trainer.state.population) <= 600
    )


def test_the_result_does_not_depend_on_the_inputs_origin_or_units(small_scene):
    shift, scale = torch.tensor([5e5, 5e6, 0], dtype=torch.float64), 1e-3

    def moved(view):
        pose = view.camera.world_to_camera.clone()
        pose[:3, 3] = -pose[:3, :3] @ (view.camera.center * scale + shift)
        return replace(view, camera=replace(view.camera, world_to_camera=pose))

    scene = few_points(small_scene)
    far = replace(scene, views=tuple(map(moved, scene.views)), points=scene.points * scale + shift)
    assert trained(far)[1] == pytest.approx(trained(scene)[1], abs=0.2)


@pytest.mark.parametrize("count", [0, 3])
def test_a_model_without_points_is_seeded_from_its_photos(small_scene, count):
    scene = replace(small_scene, points=small_scene.points[:count], colors=small_scene.colors[:count])
    with torch.device("meta"):
        _, psnr, trainer = trained(scene, steps=100)
    assert len(trainer.state.population) == 600
    assert psnr > trained(few_points(small_scene), steps=100)[1] - 3


def test_damaged_splats_are_replaced(small_scene):
    trainer = trainer_for(few_points(small_scene))
    trainer.state.population.table.core[0, 0, :5] = torch.nan
    trainer.state.population.table.sh[1, 7, :5] = torch.inf
    losses = torch.stack(
        [trainer.step().curves()["loss/total"] for _ in range(trainer.context.schedule.densify_interval)]
    )
    assert losses.isfinite().all()
    assert trainer.state.population.finite().all()


def test_a_view_that_sees_nothing_changes_nothing(backend, small_scene):
    view = small_scene.views[1]
    behind = view.camera.center - view.camera.world_to_camera[2, :3] * (5 + torch.rand(200, 1))
    scene = replace(small_scene, views=(view,), points=behind, colors=small_scene.colors[:200])
    trainer = trainer_for(scene, device=str(backend.device), background="black")
    before = trainer.state.population.table.core.clone()
    assert trainer.step().curves()["loss/l1"].item() == pytest.approx(
        view.load().pixels.float().mean().item() / 255, rel=1e-4
    )
    assert torch.equal(trainer.state.population.table.core, before)
