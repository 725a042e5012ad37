"""Training on captures that are not clean: masks, alpha, exposure, wrong poses, and odd geometry."""

from dataclasses import replace
from functools import partial

import imageio.v3 as imageio
import numpy as np
import pytest
import torch

from scripts.flaws import with_exposure_jitter, with_pose_noise
from splat import load_scene, rasterize, save_splats, train
from splat.errors import UserError
from splat.ops.blend import Planes
from splat.ops.table import BASE_COLOR
from splat.scene import Photo
from splat.training.data.view import TrainingView
from splat.training.evaluate import evaluate
from tests import reference
from tests.training.test_trainer import few_points, trained, trainer_for

KEYS = {"device": "cpu", "max_splats": 1500}


def with_photos(scene, change):
    return replace(
        scene, views=tuple(replace(v, load=partial(Photo, *change(v.load()))) for v in scene.views)
    )


def test_what_a_mask_hides_has_no_influence(small_scene):
    mask = torch.ones(40, 53, dtype=torch.bool)
    mask[10:25, 20:] = False
    cores = [
        trained(
            with_photos(few_points(small_scene), lambda p, junk=junk: (p.pixels.where(mask, junk), mask)),
            exposure=True,
        )[2].state.population.table.core
        for junk in (0, 255)
    ]
    assert torch.equal(*cores)


@pytest.mark.parametrize("background", ["black", "white"])
def test_transparent_pixels_end_up_empty_whatever_the_background(small_scene, tmp_path, background):
    view, alpha = small_scene.views[1], torch.zeros(40, 53, dtype=torch.uint8)
    alpha[:, :26] = 255
    scene = replace(small_scene, views=(replace(view, name="a"), replace(view, name="b")), tracks=dict)
    scene = with_photos(scene, lambda photo: (photo.pixels * (alpha > 0), None, alpha))
    result = train(scene, output=tmp_path, steps=200, background=background, **KEYS)

    level = float(background == "white")
    render = rasterize(result.splats, view.camera, background=[level] * 3)
    assert render.alpha[:, 29:].mean() < 0.01 and render.alpha[:, :23].mean() > 0.95
    truth = (view.load().pixels / 255).where(alpha > 0, level)
    assert result.metrics["psnr"] == pytest.approx(
        reference.psnr(render.color.permute(2, 0, 1).clamp(0, 1), truth).item(), abs=0.01
    )


def test_mask_keys_reach_the_loader(small_folder, tmp_path, capsys):
    imageio.imwrite(tmp_path / "mask.png", np.tile(np.arange(53) < 26, (40, 1)).astype(np.uint8))
    keys = {"masks": tmp_path / "mask.png", "mask_mode": "transparent", "invert_masks": True}
    photo = trainer_for(None, data=small_folder, **keys).context.dataset.photos[3].photo
    assert photo.alpha[0].tolist() == [0] * 26 + [255] * 27
    train(data=small_folder, output=tmp_path / "run", steps=1, **keys, **KEYS)
    assert "16 of 16 photos, mode transparent" in capsys.readouterr().out


def test_exposure_is_learned_for_each_photo_and_is_neutral_on_average(small_scene):
    clean = few_points(small_scene)
    scene = with_exposure_jitter(clean, 1.0)
    _, _, trainer = trained(scene, steps=500, exposure=True)
    found, true, probe, changes = [], [], torch.rand(3, 40, 53), 0
    for photo in trainer.context.dataset.train:
        image = clean.views[photo].load().pixels / 255
        view = TrainingView(0, photo, 0, None, None, 1, None)
        corrected = trainer.state.learned.after_blending(view, Planes(image)).color
        found.append(corrected.mean().item() / image.mean().item())
        true.append(scene.views[photo].load().pixels.float().mean().item() / 255 / image.mean().item())
        changes += trainer.state.learned.after_blending(view, Planes(probe)).color - probe
    assert found == pytest.approx(true, abs=0.08)
    assert changes.abs().max() < 1e-4


def test_refined_poses_are_nearer_the_truth_and_are_written_for_colmap(small_scene, tmp_path):
    pycolmap = pytest.importorskip("pycolmap")
    noisy = with_pose_noise(small_scene, 1.5)
    train(noisy, output=tmp_path, steps=600, refine_poses=True, **KEYS | {"max_splats": 3000})
    images = pycolmap.Reconstruction(str(tmp_path / "sparse/0")).images.values()
    poses = {
        image.name: torch.tensor(
            [*image.cam_from_world().matrix().tolist(), [0, 0, 0, 1]], dtype=torch.float64
        )
        for image in images
    }

    def errors(cameras):
        for view, camera in zip(small_scene.views, cameras, strict=True):
            points = small_scene.points[small_scene.tracks()[view.name]]
            yield (camera.project(points)[0] - view.camera.project(points)[0]).norm(dim=1).mean().item()

    before = list(errors(view.camera for view in noisy.views))
    after = list(errors(replace(view.camera, world_to_camera=poses[view.name]) for view in noisy.views))
    assert sum(after) < 0.5 * sum(before)
    assert max(after[::8]) < 0.2 * sum(before) / len(before)  # noise predicts nothing for held-out photos


def test_strays_ten_thousand_radii_away_change_nothing(small_scene):
    scene = few_points(small_scene)
    pose = scene.views[1].camera.world_to_camera.clone()
    pose[0, 3] += 2e4
    stray = replace(
        scene.views[1], name="stray.png", camera=replace(scene.views[1].camera, world_to_camera=pose)
    )
    points = torch.cat([scene.points[:-3], 2e4 * torch.eye(3, dtype=torch.float64)])
    strayed = replace(scene, views=(*scene.views[:-1], stray), points=points)

    def mean_psnr(scene, steps):
        return sum(trained(scene, steps=steps, seed=seed)[1] for seed in range(3)) / 3

    expected = mean_psnr(replace(scene, views=scene.views[:-1]), steps=130)
    assert mean_psnr(strayed, steps=140) == pytest.approx(expected, abs=0.3)


@pytest.mark.parametrize("points", ["none", "identical"])
@pytest.mark.parametrize("size", [(53, 40), (7, 5)], ids=str)
def test_one_photo_trains_even_if_tiny_and_without_useful_points(small_scene, points, size):
    view = small_scene.views[1]
    pixels = torch.nn.functional.interpolate(view.load().pixels[None].float(), size[::-1], mode="area")[
        0
    ].byte()
    view = replace(view, camera=view.camera.resized(*size), load=partial(Photo, pixels, None))
    count = 500 * (points == "identical")
    subject = small_scene.points.median(0).values.expand(count, 3)
    trainer = trainer_for(
        replace(small_scene, views=(view,), points=subject, colors=small_scene.colors[:count], tracks=dict),
        steps=150,
    )
    before = evaluate(trainer.context, trainer.state, [0]).psnr
    for _ in range(150):
        trainer.step()
    assert (
        trainer.state.population.finite().all()
        and evaluate(trainer.context, trainer.state, [0]).psnr > before + 3
    )


@pytest.mark.parametrize(("suffix", "keys"), [(".ply", {}), (".spz", {"precision": "light"})])
def test_training_starts_from_a_splat_file(small_folder, tmp_path, suffix, keys):
    first = train(data=small_folder, output=tmp_path / "first", steps=60, **KEYS)
    file = tmp_path / f"start{suffix}"
    if suffix == ".ply":
        save_splats(replace(first.splats, means=first.splats.means - 8), file, offset=(8, 8, 8))
    else:
        save_splats(first.splats, file)
    scene = load_scene(small_folder)
    trainer = trainer_for(scene, **{"init.splats": file, "max_splats": 1500, **keys})
    assert evaluate(trainer.context, trainer.state, trainer.context.dataset.test).psnr == pytest.approx(
        first.metrics["psnr"], abs=0.1
    )
    assert len(trainer_for(scene, **{"init.splats": file, "max_splats": 100}).state.population) == 100
    with pytest.raises(UserError, match="linear_light=false"):
        trainer_for(scene, **{"init.splats": file, "linear_light": True})


@pytest.mark.parametrize("level", [0, 127, 255])
def test_points_of_one_colour_take_theirs_from_the_photos(small_scene, level):
    def first_colors(scene):
        trainer = trainer_for(scene, max_splats=10_000)
        return 0.5 + 0.2820948 * trainer.state.population.table.to_splats().sh[:, 0]

    found = first_colors(replace(small_scene, colors=torch.full_like(small_scene.colors, level)))
    true = first_colors(small_scene)
    assert (found - true).abs().mean() < 0.6 * (true.mean(0) - true).abs().mean()


@pytest.mark.parametrize("fused", [True, False])
def test_colours_below_zero_recover(backend, small_scene, fused):
    keys = {"device": str(backend.device), "densify": "none", "optimizer.fused": fused}
    trainer = trainer_for(few_points(small_scene), **keys)
    table = trainer.state.population.table
    table.core[:, BASE_COLOR] = -2
    for _ in range(3):
        trainer.step()
    assert table.column(BASE_COLOR).min() == -2 and table.column(BASE_COLOR).median() > -1.99
