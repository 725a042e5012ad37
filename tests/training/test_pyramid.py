import pytest
import torch

from splat import Camera
from splat.config.compose import train_options
from splat.training.data import pyramid
from splat.training.data.pyramid import Pyramid
from tests.training.test_trainer import few_points, trained

CPU, COARSE = torch.device("cpu"), train_options({}).coarse
LENS = Camera(803, 601, 700, 700, 390, 310, distortion="opencv", coefficients=(-0.1, 0.02, 0, 0))


def test_the_size_follows_the_count_and_the_last_steps_are_at_full_size():
    levels = Pyramid([LENS], CPU, COARSE)
    cases = [(1000, 0), (1000, 0.3), (60_000, 0), (200_000, 0.55), (210_000, 0), (1000, 0.6)]
    assert [levels.factor(*case) for case in cases] == [4, 2, 2, 2, 1, 1]
    assert Pyramid([LENS], CPU, None).factor(1000, 0) == 1


def test_a_point_lands_in_the_square_that_its_pixel_is_averaged_into():
    cameras = [
        LENS,
        LENS.resized(301, 225),
        LENS.resized(80, 60),
        *(Camera.equirectangular(w, w // 2) for w in (1024, 1002)),
    ]
    point = torch.tensor([0.3, -0.2, 1.0])
    shrunk = Pyramid(cameras, CPU, COARSE).views(range(5), 4).cameras
    for camera, small, factor in zip(cameras, shrunk, (4, 2, 1, 4, 1), strict=True):
        assert (small.width, small.height) == (camera.width // factor, camera.height // factor)
        torch.testing.assert_close(small.project(point)[0] * factor, camera.project(point)[0])


def test_a_run_that_starts_coarse_ends_about_as_well(small_scene, monkeypatch):
    monkeypatch.setattr(pyramid, "MIN_SIDE", 16)
    keys = {
        "steps": 200,
        "max_splats": 300,
        "refine_poses": True,
        "exposure": True,
        "distractors": True,
        "vignetting": True,
    }
    (coarse_losses, coarse, _), (losses, fine, _) = (
        trained(few_points(small_scene), coarse_to_fine=wanted, **keys) for wanted in (True, False)
    )
    assert coarse_losses[86:100].mean() < 0.9 * losses[86:100].mean()  # small photos are easier
    assert coarse == pytest.approx(fine, abs=0.3)
