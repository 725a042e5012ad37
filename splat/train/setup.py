"""From options to a trainer that is ready for its next step."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from splat.backend import backend_for, choose_device
from splat.demo import demo_folder
from splat.errors import UserError
from splat.io.scene import load_scene
from splat.ops.step import Moments
from splat.ops.table import Table
from splat.scene import Scene
from splat.train.checkpoint import Checkpoint, load_checkpoint
from splat.train.dataset import Dataset
from splat.train.frame import Frame
from splat.train.initial import initial_splats
from splat.train.options import TrainOptions
from splat.train.population import Population
from splat.train.presets import preset_downscale, with_preset
from splat.train.schedule import Schedule
from splat.train.trainer import Trainer, kernels_of, training_variant


@dataclass(frozen=True)
class Setup:
    trainer: Trainer  # its options have every automatic value filled in
    frame: Frame
    train_seconds: float  # spent before the checkpoint
    summary: str


def set_up(options: TrainOptions, scene: Scene | None = None, resume_from: Path | None = None) -> Setup:
    options.check()
    device, automatic = choose_device(options.device), options.preset == "auto"
    options, scene = _with_scene(with_preset(options, device), scene)
    variants = [training_variant(options, view.camera) for view in scene.views]
    options = options.updated({"densify.accum": variants[0].accum})
    assert options.steps is not None

    checkpoint = load_checkpoint(resume_from, device) if resume_from else None
    frame = checkpoint.frame if checkpoint else Frame.of(scene)
    dataset = Dataset(scene, frame, options.test_every, options.seed, device)
    backend = backend_for(device)
    backend.prepare(kernels_of(variants))
    workspace, notes = backend.workspace(), list(scene.notes)

    if checkpoint:
        _check_resumable(checkpoint, options, dataset)
        schedule = checkpoint.schedule.stretched(checkpoint.steps_done, options.steps)
        trainer = Trainer(workspace, options, dataset, checkpoint.population, schedule, checkpoint.steps_done)
        notes.append(f"Resuming after step {checkpoint.steps_done:,}.")
    else:
        cameras = [dataset.cameras[photo] for photo in dataset.train]
        table = Table.from_splats(
            initial_splats(workspace, frame.points(scene.points), scene.colors, cameras, options, notes)
        )
        population = Population(table, Moments.zeros(table))
        population.resample(workspace, torch.arange(table.count, device=device))
        trainer = Trainer(workspace, options, dataset, population, Schedule(options.steps))
    summary = _summary(trainer, len(scene.points), automatic, notes)
    return Setup(trainer, frame, checkpoint.train_seconds if checkpoint else 0.0, summary)


def _with_scene(options: TrainOptions, scene: Scene | None) -> tuple[TrainOptions, Scene]:
    """Loads the scene unless it is given, and fills in `downscale`."""
    if scene is not None:
        if (
            options.data
            or (options.downscale or 1) != 1
            or (options.camera, options.distortion) != ("auto", "auto")
        ):
            raise UserError(
                "a loaded scene is trained as it is; give data, downscale, camera and distortion to load_scene"
            )
        return replace(options, downscale=1.0), scene

    folder = options.data or demo_folder()
    scene = load_scene(
        folder, downscale=options.downscale or 1, camera=options.camera, distortion=options.distortion
    )
    downscale = options.downscale or float(preset_downscale(options.preset, scene))
    if downscale != (options.downscale or 1):
        scene = load_scene(folder, downscale=downscale, camera=options.camera, distortion=options.distortion)
    # An absolute path lets the run resume from any folder.
    return replace(
        options, data=options.data and str(Path(options.data).absolute()), downscale=downscale
    ), scene


def _check_resumable(checkpoint: Checkpoint, options: TrainOptions, dataset: Dataset) -> None:
    assert options.steps is not None and options.max_splats is not None
    if differing := set(checkpoint.cameras) ^ set(dataset.names):
        raise UserError(
            f"the scene is not the one that was trained: only one of them has {min(differing)}; check data"
        )
    if options.steps < checkpoint.steps_done:
        raise UserError(
            f"steps={options.steps} is before the checkpoint, which is at step {checkpoint.steps_done}"
        )
    if options.max_splats < len(checkpoint.population):
        raise UserError(
            f"max_splats={options.max_splats} is below the checkpoint's {len(checkpoint.population)} splats"
        )


def _summary(trainer: Trainer, points: int, automatic: bool, notes: list[str]) -> str:
    options, dataset, device = trainer.options, trainer.dataset, trainer.workspace.backend.device
    lenses = Counter(f"{c.width}×{c.height} {c.model}, distortion {c.distortion}" for c in dataset.cameras)
    lens_lines = [f"{count} × {lens}" for lens, count in lenses.most_common(4)] + ["and others"] * (
        len(lenses) > 4
    )
    hardware = (
        torch.cuda.get_device_name(device) if device.type == "cuda" else f"{torch.get_num_threads()} threads"
    )
    lines = {
        "Scene": options.data or "built in",
        "Photos": f"{len(dataset.train)} to train on, {len(dataset.test)} held out, downscale={options.downscale:g}",
        "Lenses": "; ".join(lens_lines),
        "Points": f"{points:,}",
        "Preset": f"{options.preset}{' (chosen for this device)' * automatic}: {options.steps:,} steps, up to "
        f"{options.max_splats:,} {options.primitive} splats, SH {options.sh_degree}, densify={options.densify.strategy}",
        "Device": f"{device} ({hardware})",
    }
    return "\n".join(
        [*(f"{label:8}{text}" for label, text in lines.items()), *(f"{'Note':8}{note}" for note in notes)]
    )
