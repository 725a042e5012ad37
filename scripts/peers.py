"""Other trainers, timed beside this one on the same photos. benchmark.py calls these."""

import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from splat import Splats, load_scene, load_splats, rasterize
from splat.errors import UserError
from splat.io.colmap import write_model
from splat.ops.loss import compare
from splat.train.options import TrainOptions
from splat.train.setup import set_up
from splat.train.trainer import Trainer

Row = dict[str, str]
TIMED_STEPS = 300


def race_opensplat(binary: str, folder: str, keys: Mapping[str, Any]) -> Iterator[Row]:
    """Times are from start to exit. The last row is our shortest run that is as good as OpenSplat's."""
    if not {"steps", "downscale"} <= keys.keys() or not Path(folder, "images").is_dir():
        raise UserError("--opensplat needs steps, downscale, and a scene with an images folder")
    peer_seconds, splats = _opensplat(
        binary, Path(folder), keys["steps"], keys["downscale"], keys.get("device")
    )
    peer_psnr = _held_out_psnr(splats, folder, keys["downscale"])

    def row(name: str, steps: int, count: int, psnr: float, seconds: float) -> Row:
        figures = f"{steps:,}", f"{count:,}", f"{psnr:.2f}", f"{seconds:.1f}", f"{peer_seconds / seconds:.1f}"
        return dict(
            zip(("Trainer", "Steps", "Splats", "PSNR", "Seconds", "Speed-up"), (name, *figures), strict=True)
        )

    yield row("OpenSplat", keys["steps"], len(splats), peer_psnr, peer_seconds)
    _splatlens(folder, {**keys, "steps": 10})  # builds the kernels
    repeats = sorted((_splatlens(folder, keys) for _ in range(3)), key=lambda result: result[-1])
    yield row("Splatlens, median of 3", *repeats[1])  # a short run catches more of the machine's noise
    for twentieths in range(1, 21):
        result = _splatlens(folder, {**keys, "steps": -(-keys["steps"] * twentieths // 20)})
        if result[2] >= peer_psnr:
            yield row("Splatlens, to that PSNR", *result)
            break


def _timed(words: list[Any], **environment: str) -> float:
    start = time.perf_counter()
    subprocess.run(list(map(str, words)), env={**os.environ, **environment}, stdout=sys.stderr, check=True)
    return time.perf_counter() - start


def _splatlens(folder: str, keys: Mapping[str, Any]) -> tuple[int, int, float, float]:
    with tempfile.TemporaryDirectory() as run:
        overrides = (f"{key}={value}" for key, value in {**keys, "data": folder, "output": run}.items())
        seconds = _timed([sys.executable, "-m", "splat", "train", *overrides])
        metrics = json.loads(Path(run, "metrics.json").read_text())
    return metrics["steps"], metrics["splats"], metrics["psnr"], seconds


def _opensplat(
    binary: str, folder: Path, steps: int, downscale: float, device: str | None
) -> tuple[float, Splats]:
    """It gets a model without the held-out photos. With its defaults, a short run would never densify."""
    scene = load_scene(folder)
    cameras = {view.name: view.camera for index, view in enumerate(scene.views) if index % 8}
    with tempfile.TemporaryDirectory() as work:
        write_model(Path(work, "sparse", "0"), cameras, scene.points, scene.colors)
        Path(work, "images").symlink_to((folder / "images").absolute())
        words = [binary, work, "-o", Path(work, "splats.ply"), "-d", downscale, "-n", steps]
        if steps < 7000:
            words += [
                "--densify-from",
                steps * 2 // 15,
                "--refine-every",
                -(-steps // 6),
                "--densify-until",
                steps,
            ]
        words += ["--cpu"] * (device == "cpu" or not torch.cuda.is_available())
        # Its rasterizer has threads of its own, which torch's would only fight.
        return _timed(words, OMP_NUM_THREADS="1"), load_splats(Path(work, "splats.ply"))


def _held_out_psnr(splats: Splats, folder: str, downscale: float) -> float:
    errors = [
        (rasterize(splats, view.camera).color.clamp(0, 1) - view.load().pixels.permute(1, 2, 0) / 255)
        .square()
        .mean()
        for view in load_scene(folder, downscale=downscale).views[::8]
    ]
    return -10 * torch.stack(errors).log10().mean().item()


def race_gsplat(folder: str | None, keys: Mapping[str, Any]) -> Iterator[Row]:
    """Trains, and then times the last steps against gsplat's on the same splats and undistorted photos.

    gsplat has no loss of its own, so it is given ours, and torch's fused Adam.
    """
    try:
        gsplat = importlib.import_module("gsplat")
    except ImportError:
        raise UserError("--gsplat needs gsplat: pip install gsplat") from None
    options = {"device": "cuda", **keys, "data": folder, "camera": "pinhole", "distortion": "none"}
    trainer = set_up(TrainOptions().updated(options)).trainer
    timed = max(min(TIMED_STEPS, trainer.schedule.steps // 12), 1)
    while trainer.steps_done < trainer.schedule.steps - 2 * timed:
        trainer.step()
    steps = {"gsplat": _gsplat_step(gsplat, trainer), "Splatlens": trainer.step}
    seconds = {name: _seconds_per_step(step, timed, trainer.ranks.device) for name, step in steps.items()}
    for name, own in seconds.items():
        figures = {"ms/step": f"{1000 * own:.2f}", "Speed-up": f"{seconds['gsplat'] / own:.1f}"}
        yield {"Trainer": name, "Splats": f"{trainer.splats:,}", **figures}


def _gsplat_step(gsplat: Any, trainer: Trainer) -> Callable[[], object]:
    splats, dataset = trainer.population.table.to_splats(), trainer.dataset
    tensors = splats.means, splats.rotations, splats.log_scales, splats.opacity_logits, splats.sh
    means, rotations, log_scales, logits, sh = leaves = [t.contiguous().requires_grad_() for t in tensors]
    optimizer = torch.optim.Adam(leaves, lr=1e-6, fused=True)
    poses = torch.stack([camera.world_to_camera for camera in dataset.cameras]).to(means)
    lenses = means.new_tensor([[[c.fx, 0, c.cx], [0, c.fy, c.cy], [0, 0, 1]] for c in dataset.cameras])
    order = iter(range(trainer.steps_done, sys.maxsize))

    def step() -> None:
        photo = dataset.choose(next(order))[0][0]
        camera, target = dataset.cameras[photo], dataset.photos[photo].photo
        view = poses[photo, None], lenses[photo, None], camera.width, camera.height
        colors, _, _ = gsplat.rasterization(
            means,
            rotations,
            log_scales.exp(),
            logits.sigmoid(),
            sh,
            *view,
            sh_degree=splats.sh_degree,
            packed=False,
        )
        image: Tensor = colors[0].permute(2, 0, 1).contiguous()
        image.backward(
            compare(trainer.workspace, image.detach(), target.pixels, target.mask, 0.8, 0.2).gradient
        )
        optimizer.step()
        optimizer.zero_grad()

    return step


def _seconds_per_step(step: Callable[[], object], count: int, device: torch.device) -> float:
    """The second of two rounds; the first warms up."""
    for _ in range(2):
        start = time.perf_counter()
        for _ in range(count):
            step()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
    return (time.perf_counter() - start) / count
