"""Cameras that are not what they claim: wrong lenses, rolling shutters and drifting poses."""

import json
from dataclasses import replace
from functools import partial

import pytest
import torch

from scripts.flaws import with_focal_error, with_rolling_shutter
from splat import train
from splat.model.trained import open_model
from splat.ops.cameras import SHUTTER
from splat.render.renderer import Renderer
from splat.render.scores import write_scores
from splat.scene import Photo
from splat.training.align import evaluate_aligned
from splat.training.data.timeline import Interpolation, neighbours
from splat.training.evaluate import evaluate
from splat.training.learned.focal_search import focal_factor
from tests.ops.scenes import moved
from tests.training.test_trainer import trained, trainer_for

CAMERA_KEYS = {"refine_poses": True, "refine_intrinsics": True, "rolling_shutter": True}
# With the same kernels, but with only one part learning.
STILL = {"move_rate": 0, "turn_rate": 0}
LENS_ONLY = {**CAMERA_KEYS, "learned": {"poses": STILL, "shutter": STILL, "readout": {"rate": 0}}}
SHUTTER_ONLY = {**CAMERA_KEYS, "learned": {"poses": STILL, "intrinsics": {"starts": 1}}}


def with_cameras(scene, change):
    return replace(scene, views=tuple(replace(view, camera=change(view.camera)) for view in scene.views))


def test_the_points_give_the_focal_length_only_if_their_colours_are_true(small_scene):
    def factor(scene):
        dataset = trainer_for(scene).context.dataset
        return focal_factor(dataset, dataset.train)

    wrong = with_focal_error(small_scene, 0.1)
    assert factor(wrong) == pytest.approx(1 / 1.1, abs=0.01)
    assert factor(small_scene) == factor(replace(wrong, colors=torch.full_like(wrong.colors, 128))) == 1


def test_a_wrong_lens_is_mended_for_held_out_photos_too_and_written_for_colmap(small_scene, tmp_path):
    pycolmap = pytest.importorskip("pycolmap")
    wrong = with_cameras(
        small_scene,
        lambda c: replace(c, fx=1.05 * c.fx, fy=1.05 * c.fy, cy=c.cy + 1, distortion="none", coefficients=()),
    )
    numbers = {"starts": 0.05, "focal_rate": 0.0006, "center_rate": 0.003, "distortion_rate": 0.001}
    keys = LENS_ONLY | {"learned": LENS_ONLY["learned"] | {"intrinsics": numbers}}
    train(wrong, output=tmp_path, device="cpu", steps=300, max_splats=3000, **keys)

    truth, stated, refined = small_scene.views[0].camera, wrong.views[0].camera, open_model(tmp_path).cameras
    assert len({(camera.fx, camera.cy, camera.lens) for camera in refined.values()}) == 1
    (written,) = pycolmap.Reconstruction(str(tmp_path / "sparse/0")).cameras.values()
    rays = truth.rays()[0].view(-1, 3)
    found = replace(refined["000.png"], world_to_camera=torch.eye(4)).project(rays)[0]
    torch.testing.assert_close(torch.from_numpy(written.img_from_cam(rays.numpy())), found)
    true_pixels, stated_pixels = (
        replace(c, world_to_camera=torch.eye(4)).project(rays)[0] for c in (truth, stated)
    )
    assert (found - true_pixels).norm(dim=1).mean() < 0.6 * (stated_pixels - true_pixels).norm(dim=1).mean()


def test_a_lens_that_no_training_photo_has_is_named(small_scene, tmp_path, capsys):
    keys = {"device": "cpu", "steps": 20, "max_splats": 300, **CAMERA_KEYS}
    scene = small_scene
    lone = replace(scene.views[0], camera=replace(scene.views[0].camera, fx=80))
    train(replace(scene, views=(lone, *scene.views[1:])), output=tmp_path / "lone", **keys)
    assert "The lens of 000.png is unchanged" in capsys.readouterr().out


@pytest.fixture(scope="module")
def video(small_scene):
    return with_rolling_shutter(small_scene, 0.15, stated=True)


def shutters(scene):
    trainer = trainer_for(scene, **CAMERA_KEYS)
    return trainer.state.learned.views(range(len(scene.views))).records[:, SHUTTER]


def test_a_shutter_is_learned_or_stated_and_scores_use_it(video, tmp_path):
    keys = {"steps": 250, "max_splats": 3000}
    unknown = replace(video, views=tuple(replace(view, velocity=None, readout=0) for view in video.views))
    plain = trained(unknown, **keys)[1]
    fast = SHUTTER_ONLY["learned"] | {"readout": {"rate": 0.01}}
    assert trained(unknown, **keys, **SHUTTER_ONLY | {"learned": fast})[1] > plain + 0.5
    stated = train(video, output=tmp_path, device="cpu", exposure=True, **keys, **SHUTTER_ONLY).metrics[
        "psnr"
    ]
    assert stated > plain + 1

    renderer = Renderer(open_model(tmp_path), torch.device("cpu"))
    assert write_scores(renderer, video.views[::8], None, tmp_path)["psnr"] == pytest.approx(stated, abs=0.01)


def test_a_portrait_photo_is_read_across_unless_the_file_times_its_rows(video):
    def turned(view):
        photo = Photo(view.load().pixels.mT.contiguous(), None)
        return replace(view, camera=view.camera.resized(40, 53), load=partial(Photo, *photo))

    first, second, third = video.views[:3]
    scene = replace(
        video, views=(turned(first), turned(replace(second, readout=0)), replace(third, readout=0))
    )
    assert shutters(scene)[:, 6:].tolist() == [[0, 1], [1, 0], [0, 1]]


def test_held_out_photos_change_nothing_that_is_learned(small_scene, tmp_path):
    def run(scene, name):
        folder = tmp_path / name
        metrics = train(
            scene, output=folder, device="cpu", steps=40, max_splats=300, exposure=True, **CAMERA_KEYS
        ).metrics
        assert json.loads((folder / "metrics.json").read_text())["aligned_psnr"] == metrics["aligned_psnr"]
        model = open_model(folder)
        return (
            model.shutters["008.png"],
            model.exposures["008.png"],
            model.cameras["008.png"].world_to_camera,
            model.cameras["008.png"].fx,
        )

    views = list(small_scene.views)
    views[8] = replace(views[8], load=views[9].load)
    torch.testing.assert_close(
        run(replace(small_scene, views=tuple(views)), "a"), run(small_scene, "b"), rtol=0, atol=0
    )


def test_aligning_undoes_a_held_out_poses_error(small_scene):
    _, clean, trainer = trained(small_scene, steps=200, max_splats=3000)
    views = list(small_scene.views)
    views[8] = replace(views[8], camera=moved(views[8].camera, (0.04, 0, 0.05, 0.02, -0.03, 0.03)))
    other = trainer_for(replace(small_scene, views=tuple(views)))
    frame = other.context.dataset.frame.inverse @ trainer.context.dataset.frame
    splats = frame.splats(trainer.state.population.table.to_splats())
    other.state.population.table = type(other.state.population.table).from_splats(splats)
    assert evaluate(other.context, other.state, [0, 8]).psnr < clean - 1
    assert evaluate_aligned(other.context, other.state).psnr > clean - 0.1


def test_numbers_in_names_order_each_clip():
    names = ["a/10.jpg", "a/2.jpg", "a/5.jpg", "b/3.jpg", "cover.jpg", "t1.25_left.png", "t1.5_left.png"]
    indices, delays = neighbours(names, range(7))
    assert indices.tolist() == [[2, 0], [1, 2], [1, 0], [3, 3], [4, 4], [5, 6], [5, 6]]
    assert delays.tolist() == [[-5, 0], [0, 3], [-3, 5], [0, 0], [0, 0], [0, 0.25], [-0.25, 0]]


def test_held_out_photos_take_a_drift_from_their_neighbours_but_no_noise():
    train_on = [photo for photo in range(400) if photo % 8 != 4]
    between = Interpolation([f"{photo}.png" for photo in range(400)], train_on, torch.device("cpu"))
    drift, noise = (
        (torch.arange(400.0)[:, None] / 20).sin(),
        torch.randn(400, 6, generator=torch.Generator().manual_seed(0)),
    )
    unknown, held_out = drift.index_fill(0, torch.arange(4, 400, 8), 9), torch.arange(4, 400, 8)
    torch.testing.assert_close(between.guess(unknown + 1, held_out, origin=1), drift[4::8], atol=0.01, rtol=0)
    assert between.trust(noise) < 0.05 < 0.99 < between.trust(unknown + 1, origin=1)
