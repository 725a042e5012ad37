import json
import os
import signal
from dataclasses import replace

import imageio.v3 as imageio
import pytest
import torch
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

from splat import load_scene, rasterize, train
from splat.errors import UserError
from splat.model.checkpoint_files import checkpoints_of, load_checkpoint
from splat.model.trained import open_model
from splat.training.data import store as photos
from splat.training.data.store import PhotoStore
from splat.training.step import Trainer
from tests import reference

KEYS = {"device": "cpu", "steps": 90, "max_splats": 1500}


@pytest.fixture(scope="module")
def run(small_folder, tmp_path_factory):
    with torch.device("meta"):  # a tensor made without a device would fail the run
        return train(data=small_folder, output=tmp_path_factory.mktemp("run"), **KEYS).output


def stop_at(monkeypatch, when, action):
    step = Trainer.step

    def step_then_act(trainer):
        loss = step(trainer)
        if trainer.state.steps_done == when:
            monkeypatch.setattr(Trainer, "step", step)
            action()
        return loss

    monkeypatch.setattr(Trainer, "step", step_then_act)


def crash():
    raise SystemExit


def events(run):
    return EventAccumulator(str(run / "tensorboard")).Reload()


def reference_scores(folder, run, primitive="3dgs"):
    splats, scores = replace(reference.read_ply(run / "splats.ply"), primitive=primitive), []
    for view in load_scene(folder).views[::8]:
        image, photo = (
            reference.render(splats, view.camera).color.permute(2, 0, 1).clamp(0, 1),
            view.load().pixels / 255,
        )
        scores.append([reference.psnr(image, photo.double()), reference.loss(image, photo.double(), None)[1]])
    return torch.tensor(scores).mean(0).tolist()


def test_the_ply_alone_reproduces_the_metrics(run, small_folder):
    metrics = json.loads((run / "metrics.json").read_text())
    assert [metrics["psnr"], metrics["ssim"]] == pytest.approx(reference_scores(small_folder, run), abs=2e-3)
    assert [metrics[key] for key in ("test_images", "steps", "splats", "device")] == [2, 90, 1500, "cpu"]
    assert metrics["psnr"] > events(run).Scalars("held_out/psnr")[0].value + 0.3
    assert metrics["train_seconds"] > 0


def test_mips_filter_is_baked_into_the_ply(small_folder, tmp_path):
    result = train(data=small_folder, output=tmp_path, primitive="mip", **KEYS)
    assert result.metrics["psnr"] == pytest.approx(
        reference_scores(small_folder, tmp_path, "mip")[0], abs=0.01
    )


def test_tensorboard_follows_the_run(run, small_folder):
    log, metrics = events(run), json.loads((run / "metrics.json").read_text())
    assert log.Scalars("held_out/psnr")[-1].value == pytest.approx(metrics["psnr"])
    assert log.Scalars("held_out/ssim")[-1].value == pytest.approx(metrics["ssim"])
    assert log.Scalars("splats/count")[-1].value == 1500
    first_count = log.Scalars("splats/count")[0].value
    total, l1, ssim = (log.Scalars(f"loss/{name}")[-1] for name in ("total", "l1", "ssim"))
    assert (total.step, total.value) == (90, pytest.approx(0.8 * l1.value + 0.2 * ssim.value))
    cooldown = 1 / 9  # the last of its 9 steps
    assert log.Scalars("rates/means")[-1].value == pytest.approx(2e-3 * 0.11 ** (89 / 90) * cooldown)
    assert log.Scalars("training/psnr")[-1].value == pytest.approx(metrics["psnr"], abs=5)
    started = HParamsPluginData.FromString(log.PluginTagToContent("hparams")["_hparams_/session_start_info"])
    assert started.session_start_info.hparams["optimizer.lr.means"].number_value == 2e-3
    assert min(log.Scalars(f"speed/{name}")[-1].value for name in ("step_ms", "peak_memory_mib")) > 0
    assert (
        log.Scalars("splats/added")[-1].value - log.Scalars("splats/dropped")[-1].value == 1500 - first_count
    )
    opacity, splats = (
        log.Histograms("splats/opacity")[-1].histogram_value,
        reference.read_ply(run / "splats.ply"),
    )
    assert (opacity.num, sum(opacity.bucket)) == (1500, 1500)
    assert opacity.sum == pytest.approx(splats.opacity_logits.sigmoid().sum().item(), rel=1e-4)
    assert "    max_splats: 1500" in log.Tensors("config")[0].tensor_proto.string_val[0].decode()

    sheet = imageio.imread(log.Images("held_out/render_photo_error_depth")[-1].encoded_image_string) / 255
    photo = imageio.imread(small_folder / "images/000.png") / 255
    assert sheet.shape == (2 * 40, 2 * 53, 3) and abs(sheet[:40, 53:] - photo).mean() < 0.03


def test_automatic_values_are_stored(run):
    config = yaml.safe_load((run / "config.yaml").read_text())
    assert (config["preset"], config["downscale"]) == ("auto", 1)
    assert config["densify"]["accum"] in ("max", "sum", "avg")


def test_an_existing_run_is_never_overwritten(run, small_folder):
    with pytest.raises(UserError, match="already holds a run"):
        train(data=small_folder, output=run, **KEYS)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_the_run_resumes_bit_for_bit(run, small_folder, tmp_path, monkeypatch, number):
    stop_at(monkeypatch, 37, lambda: os.kill(os.getpid(), number))
    with pytest.raises(KeyboardInterrupt):
        train(data=small_folder, output=tmp_path, **KEYS)
    assert load_checkpoint(tmp_path).steps_done == 37
    train(resume=tmp_path)
    assert (tmp_path / "splats.ply").read_bytes() == (run / "splats.ply").read_bytes()
    assert [path.name for path in checkpoints_of(tmp_path)] == ["step_00000090.pt"]


@pytest.mark.parametrize("checkpoint_seconds", [0, 300], ids=["after a checkpoint", "before any"])
def test_a_crashed_run_resumes_bit_for_bit(run, small_folder, tmp_path, monkeypatch, checkpoint_seconds):
    stop_at(monkeypatch, 23, crash)
    with pytest.raises(SystemExit):
        train(data=small_folder, output=tmp_path, checkpoint_seconds=checkpoint_seconds, **KEYS)
    assert len(checkpoints_of(tmp_path)) == (checkpoint_seconds == 0)
    train(resume=tmp_path, checkpoint_seconds=300)
    assert (tmp_path / "splats.ply").read_bytes() == (run / "splats.ply").read_bytes()
    assert [event.step for event in events(tmp_path).Scalars("loss/total")] == list(range(5, 91, 5))


def test_light_precision_resumes_bit_for_bit_and_exports_what_it_scored(
    run, small_folder, tmp_path, monkeypatch
):
    keys = {"data": small_folder, "precision": "light", **KEYS}
    whole = train(output=tmp_path / "whole", **keys)
    assert whole.metrics["psnr"] == pytest.approx(reference_scores(small_folder, whole.output)[0], abs=2e-3)
    assert whole.metrics["psnr"] == pytest.approx(
        json.loads((run / "metrics.json").read_text())["psnr"], abs=0.2
    )
    stop_at(monkeypatch, 37, lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train(output=tmp_path / "broken", **keys)
    assert sum(tensor.nbytes for tensor in load_checkpoint(whole.output).shards[0].tensors()) <= 330 * 1500
    assert torch.equal(train(resume=tmp_path / "broken").splats.sh, whole.splats.sh)


def test_a_run_in_linear_light_is_drawn_as_it_was_scored(small_folder, tmp_path):
    rules = {"scale_agnostic": True, "trust_region": True}
    result = train(data=small_folder, output=tmp_path, linear_light=True, optimizer=rules, **KEYS)
    pairs = (
        (rasterize(result.splats, v.camera).color, v.load().pixels)
        for v in load_scene(small_folder).views[::8]
    )
    scores = [reference.psnr(image.permute(2, 0, 1).clamp(0, 1), photo / 255) for image, photo in pairs]
    assert result.splats.linear_light
    assert result.metrics["psnr"] == pytest.approx(float(sum(scores)) / 2, abs=2e-3)
    assert result.metrics["psnr"] > events(tmp_path).Scalars("held_out/psnr")[0].value + 0.3


def test_more_steps_go_on_in_a_new_folder(run, tmp_path):
    before = (run / "splats.ply").read_bytes()
    longer = train(resume=checkpoints_of(run)[-1], output=tmp_path, steps=150)
    assert longer.metrics["steps"] == 150
    assert longer.metrics["psnr"] > json.loads((run / "metrics.json").read_text())["psnr"]
    assert (run / "splats.ply").read_bytes() == before


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"sh_degree": 1}, "cannot change on resume"),
        ({"steps": 5}, "step 90"),
        ({"max_splats": 5}, "1500 splats"),
    ],
)
def test_resuming_refuses_what_contradicts_the_checkpoint(run, keys, message):
    with pytest.raises(UserError, match=message):
        train(resume=run, **keys)


def test_a_checkpoint_holds_plain_values_and_its_cameras(run):
    assert torch.load(checkpoints_of(run)[-1], weights_only=True)["format_version"] == 2
    model = open_model(run)
    assert (model.table.count, len(model.cameras), model.test_names) == (1500, 16, ("000.png", "008.png"))


def test_a_damaged_or_newer_checkpoint_says_what_it_is(run, tmp_path):
    whole, path = checkpoints_of(run)[-1].read_bytes(), tmp_path / "copy.pt"
    for content in (b"", b"text", whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(UserError, match="is damaged"):
            open_model(path)
    torch.save({"format_version": 3}, path)
    with pytest.raises(UserError, match="newer Splatlens"):
        open_model(path)


def test_without_held_out_photos_there_is_no_score(small_scene, tmp_path):
    metrics = train(small_scene, output=tmp_path, test_every=0, **KEYS | {"steps": 3}).metrics
    assert (metrics["psnr"], metrics["test_images"]) == (None, 0)


def test_photos_beyond_the_cache_are_still_right(small_scene, monkeypatch):
    monkeypatch.setattr(photos, "HOST_BYTES", 3 * 4 * 53 * 40)
    store = PhotoStore(small_scene.views, torch.device("cpu"))
    store.prefetch([2, 5, 9])
    assert not store.holds_all
    for index in (0, 5, 5, 15, 9, 2):
        assert torch.equal(store[index].photo.pixels, small_scene.views[index].load().pixels)
    store.close()
