import json
import shutil
from pathlib import Path

import imageio.v3 as imageio
import imageio_ffmpeg
import numpy as np
import pytest
import torch

from splat import load_splats, save_splats
from splat.cli.main import main
from splat.model.trained import open_model
from splat.render.trajectory.camera_path import write_camera_path
from tests.cli.tiny import HEIGHT, PHOTOS, QUICK, WIDTH
from tests.render.test_lpips import alexnet, random_weights


@pytest.fixture(scope="module")
def trained(scene, tmp_path_factory):
    """A run whose scene has moved."""
    folder = tmp_path_factory.mktemp("trained")
    shutil.copytree(scene, folder / "scene")
    assert main(["train", f"data={folder}/scene", f"output={folder}/run", *QUICK]) == 0
    shutil.rmtree(folder / "scene")
    return folder / "run"


@pytest.fixture
def render(splat, trained):
    shutil.copytree(trained, "run")
    return lambda *words, **options: splat("render", "checkpoint=run", *words, **options)


def content(path):
    return json.loads(Path(path).read_text())


def test_scores_are_the_runs_and_the_sheet_shows_render_and_photo(render, scene):
    assert "data=FOLDER" in render("scores=true", status=2).err and not Path("run/renders").exists()
    _, _, classifier, linear = random_weights(alexnet)
    torch.save(classifier | linear, "weights.pt")
    for key in ("scores=true", "lpips=weights.pt"):
        render(key, f"data={scene}")
    scores, metrics = content("run/renders/test/scores.json"), content("run/metrics.json")
    assert [scores["psnr"], scores["ssim"]] == pytest.approx([metrics["psnr"], metrics["ssim"]], abs=1e-5)
    assert list(scores["photos"]) == ["000.png", "008.png"] and scores["lpips"] > 0
    image, photo = (
        imageio.imread(Path(folder, "008.png")) for folder in ("run/renders/test", scene / "images")
    )
    error = np.mean((image / 255 - photo / 255) ** 2)
    assert scores["photos"]["008.png"]["psnr"] == pytest.approx(-10 * np.log10(error), abs=0.02)
    sheet = imageio.imread("run/renders/test/scores.png")
    assert sheet.shape[1] == 3 * WIDTH and np.array_equal(
        sheet[-HEIGHT:, : 2 * WIDTH], np.hstack([image, photo])
    )


def test_scores_need_the_runs_photos(render, scene):
    shutil.copytree(scene, "other")
    Path("other/images/008.png").unlink()
    assert "lacks the run's photo 008.png" in render("scores=true", "data=other", status=2).err


@pytest.mark.parametrize("model", ["", "sparse/0", "sparse/0/images.bin"])
def test_the_export_through_the_colmap_model_is_the_run_through_its_cameras(render, scene, model):
    for channel in ("color", "depth"):
        render("format=npy", f"channel={channel}", "output=a")
        render(
            "format=npy",
            f"channel={channel}",
            "output=b",
            "checkpoint=run/splats.ply",
            f"path={scene / model}",
        )
        assert len(list(Path("b").iterdir())) == PHOTOS
        assert np.abs(np.load("a/008.npy") - np.load("b/008.npy")).mean() < 1e-4 < np.load("a/008.npy").std()


def test_a_saved_path_sets_the_videos_size_rate_and_length(render):
    model = open_model("run")
    write_camera_path("my path.json", list(model.cameras.values())[:3], model.frame, seconds=1, fps=8)
    for words, expected in (
        ((), (8, 8, (WIDTH, HEIGHT))),
        (("frames=3", "fps=5", "width=24"), (3, 5, (24, 18))),
    ):
        assert "frames a second" in render("path=my path.json", "format=mp4", *words).out
        about, *frames = imageio_ffmpeg.read_frames("run/renders/my path.mp4")
        assert (len(frames), about["fps"], about["size"]) == expected and frames[0] != frames[-1]


def test_an_interpolated_video_takes_its_length_from_the_path(render):
    render("path=interpolate", "fps=2", "output=out/a.mp4")
    assert 5 <= len(list(imageio_ffmpeg.read_frames("out/a.mp4"))) < 60


def test_a_splat_file_is_orbited_over_any_background(render):
    save_splats(load_splats("run")[::8], "splats.ply")  # with holes for the background to show through
    for words in ((), ("background=112233", "output=blue"), ("channel=alpha",)):
        render("checkpoint=splats.ply", "frames=2", "width=40", "fov=120", "up=-z", *words)
    folders = "renders/splats/orbit", "blue", "renders/splats/orbit_alpha"
    black, blue, alpha = (imageio.imread(f"{folder}/00001.png") / 255 for folder in folders)
    assert black.shape == (30, 40, 3) and np.ptp(alpha) > 0.3
    assert np.abs(black + (1 - alpha) * (0x11, 0x22, 0x33) / 255 - blue).max() < 1.5 / 255


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("output=a.gif", ".mp4"),
        ("output=run/splats.ply", "a folder"),
        ("output=a.mp4 format=npy", "a folder"),
        ("path=orbit scores=true", "path=test"),
        ("scores=true width=9", "drop width"),
        ("data=run", "scores=true"),
        ("lpips=missing", "LPIPS weights"),
        ("up=z", "path=orbit"),
        ("fov=200", "camera=fisheye"),
        ("background=blue", "hex digits"),
        ("path=run", "no COLMAP model"),
        ("path=run/metrics.json", "camera path"),
        ("checkpoint=run/splats.ply path=test", "path=orbit"),
        ("checkpoint=run/splats.ply path=interpolate", "path=orbit"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(render, line, cure):
    before = set(Path().rglob("*"))
    printed = render(*line.split(), status=2).err
    assert cure in printed and printed.count("\n") == 1 and set(Path().rglob("*")) == before


def test_a_frame_that_cannot_fit_is_refused_at_once(render, monkeypatch):
    monkeypatch.setattr("splat.cli.render.available_bytes", lambda device: 4 << 30)
    printed = render("width=16000", "height=16000", status=2).err
    assert "16000×16000" in printed and "lower width and height" in printed and "device=cpu" not in printed


def test_a_turntable_is_in_the_new_coordinates_and_its_pngs_have_alpha(render):
    keys = "frames=3", "elevation=20", "radius=3", "full_turn=true", "channel=rgba"
    render(*keys, "target=0,0,0", "format=npy")
    render(*keys, "target=5,6,7", "translate=5,6,7", "output=moved")
    values, picture = np.load("run/renders/orbit_rgba/00001.npy"), imageio.imread("moved/00001.png")
    assert picture.shape[2] == 4 and values[..., 3].std() > 0.05
    assert np.abs(picture / 255 - values.clip(0, 1))[values[..., 3] > 0.1].max() < 0.02
    assert "no alpha" in render(*keys, "output=a.mp4", status=2).err
    assert "path=orbit" in render(*keys, "path=test", status=2).err
    assert "three numbers" in render("target=1,2", status=2).err
