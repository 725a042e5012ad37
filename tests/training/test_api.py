"""What a researcher adds to a run: a loss, a callback, and rates."""

from dataclasses import replace

import pytest
import torch

import splat
from splat.config.compose import train_options
from splat.errors import UserError
from splat.model.checkpoint_files import load_checkpoint
from splat.ops.blend import EXACT
from splat.ops.table import LOG_SCALE
from splat.training.progress import Progress
from splat.training.schedule import Schedule
from splat.training.setup import set_up
from tests import reference
from tests.training.test_run import events
from tests.training.test_trainer import few_points

KEYS = {"device": "cpu", "steps": 60, "max_splats": 600}
LOSSES = {
    "colour": lambda render, view: (
        (render.color - torch.tensor([0.9, 0.1, 0.4]).to(render.color)).square().mean()
    ),
    "depth": lambda render, view: (render.depth * render.alpha - 1).square().mean(),
}


@pytest.fixture(scope="module")
def scene(small_scene):
    return few_points(small_scene)


@pytest.mark.parametrize(
    ("name", "keys"),
    [("colour", {}), ("depth", {"loss.median": 0.5, "ray_distortion": "depth", "primitive": "3dgut"})],
    ids=["colour", "depth, beside another loss on depth"],
)
def test_an_extra_loss_adds_the_gradient_of_the_reference(backend, scene, name, keys, monkeypatch):
    monkeypatch.setattr(Schedule, "shortcuts", lambda *_: EXACT)
    monkeypatch.setattr(Schedule, "geometry_weight", lambda *_: 1.0)
    keys = KEYS | keys | {"device": str(backend.device), "optimizer.scale_agnostic": False}
    keys |= {"dropout": 0, "background": "black"}  # as the reference draws
    views = []

    def first_step(weight):
        """The splats before it, and their gradients as Adam's first moment has them."""

        def loss(render, view):
            views.append(view)
            return weight * LOSSES[name](render, view)

        trainer = set_up(train_options(keys), scene, extra_loss=loss).trainer
        population = trainer.state.population
        population.table.core[:, LOG_SCALE] += torch.tensor([[0.3], [0], [-0.3]], device=backend.device)
        before = Progress(trainer, None).splats().to("cpu")
        trainer.step()
        moments = replace(population.table, core=population.moments.core_first)
        return before, moments.to_splats().to("cpu"), trainer.context.dataset.frame.scale

    (splats, with_it, unit), (_, without, _) = first_step(1), first_step(0)
    names = "means", "log_scales", "rotations", "opacity_logits", "sh"
    leaves = replace(splats, **{name: getattr(splats, name).double().requires_grad_() for name in names})
    LOSSES[name](reference.render(leaves, views[0].camera), views[0]).backward()
    for field in names[: 5 if name == "colour" else 4]:
        found, expected = (
            (getattr(with_it, field) - getattr(without, field)) / 0.1,
            getattr(leaves, field).grad,
        )
        if field == "sh":  # only the first band trains at first
            found, expected = found[:, 0], expected[:, 0]
        expected = expected * unit if field == "means" else expected
        assert (found - expected).norm() < 5e-3 * expected.norm(), field


def test_extra_losses_change_the_result_as_they_ask(scene, tmp_path):
    def render(name, loss):
        result = splat.train(scene, output=tmp_path / name, extra_loss=loss, **KEYS)
        return splat.rasterize(result.splats, scene.views[0].camera, depth=True)

    plain = render("plain", None)
    no_red = render("no red", lambda render, view: 5 * render.color[..., 0].mean())
    assert no_red.color[..., 0].mean() < 0.6 * plain.color[..., 0].mean()
    nearer = 0.9 * plain.depth.median()
    pulled = render("nearer", lambda render, view: (render.depth - nearer).abs().mean())
    assert (pulled.depth - nearer).abs().mean() < 0.7 * (plain.depth - nearer).abs().mean()
    assert events(tmp_path / "nearer").Scalars("loss/extra")[-1].value > 0


def test_the_view_is_the_scenes_and_the_users_own_parameters_get_gradients(scene, tmp_path):
    gain, views = torch.ones((), requires_grad=True), {view.name: view for view in scene.views}

    def loss(render, view):
        assert torch.equal(view.camera.world_to_camera, views[view.name].camera.world_to_camera)
        assert torch.equal(view.load().pixels, views[view.name].load().pixels)
        return gain * render.depth.log().where(render.depth > 0, 0).mean()

    assert splat.train(scene, output=tmp_path, extra_loss=loss, **KEYS).metrics["splats_not_finite"] == 0
    assert gain.grad != 0


def test_a_loss_that_is_no_scalar_is_refused_and_resuming_without_it_warns(scene, tmp_path, capsys):
    with pytest.raises(UserError, match=r"one number, not shape \(40, 53\)"):
        splat.train(scene, output=tmp_path, extra_loss=lambda render, view: render.alpha, **KEYS)
    splat.train(scene, resume=tmp_path, steps=2)
    assert "had an extra_loss" in capsys.readouterr().out


def test_a_callback_follows_every_step_with_copies(scene, tmp_path):
    seen = {}

    def callback(progress):
        seen[progress.step, progress.steps] = progress.splats()
        progress.splats().means.zero_()

    watched = splat.train(scene, output=tmp_path / "watched", callback=callback, **KEYS)
    assert list(seen) == [(step, 60) for step in range(1, 61)]
    assert torch.equal(seen[60, 60].means, watched.splats.means)
    assert torch.equal(watched.splats.sh, splat.train(scene, output=tmp_path / "alone", **KEYS).splats.sh)
    assert torch.equal(splat.load_splats(watched.output).sh, watched.splats.sh)


@pytest.mark.parametrize("error", [ZeroDivisionError, SystemExit])
def test_a_callback_that_fails_costs_no_progress(scene, tmp_path, error):
    def callback(progress):
        if progress.step == 7:
            raise error

    with pytest.raises(error):
        splat.train(scene, output=tmp_path, callback=callback, **KEYS)
    checkpoint = load_checkpoint(tmp_path)
    assert checkpoint.steps_done == 7 and checkpoint.train_seconds > 0


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("means", lambda splats: splats.means),
        ("scales", lambda splats: splats.log_scales),
        ("rotations", lambda splats: splats.rotations),
        ("opacity", lambda splats: splats.opacity_logits[:, None]),
        ("color", lambda splats: splats.sh[:, 0]),
        ("sh", lambda splats: splats.sh[:, 1:].flatten(1)),
    ],
)
@pytest.mark.parametrize("densify", ["error", "mcmc", "classic"])
def test_a_rate_of_zero_freezes_its_parameter(small_scene, key, values, densify):
    options = train_options(
        KEYS | {"steps": 20, "init.count": 300, "densify": densify, f"optimizer.lr.{key}": 0}
    )
    trainer = set_up(options, small_scene).trainer
    before = trainer.state.population.table.to_splats()
    for _ in range(20):
        trainer.step()
    after = trainer.state.population.table.to_splats()
    assert set(map(tuple, values(after).tolist())) <= set(map(tuple, values(before).tolist()))
    assert len(after) > len(before) and after.sh.std() != before.sh.std()
