"""From options to a trainer that is ready for its next step."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from splat.backend import backend_for, choose_device
from splat.demo import demo_folder
from splat.errors import UserError
from splat.io.scene import load_scene
from splat.scene import Scene
from splat.train.checkpoint import Checkpoint, load_checkpoint
from splat.train.dataset import Dataset
from splat.train.frame import Frame
from splat.train.free_space import FreeSpace
from splat.train.initial import Initialiser
from splat.train.memory import Estimate, available_bytes, estimate
from splat.train.options import TrainOptions
from splat.train.presets import preset_downscale, with_max_splats, with_preset
from splat.train.schedule import Schedule
from splat.train.trainer import Trainer
from splat.train.variants import kernels_of, training_variant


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

    checkpoint = load_checkpoint(resume_from, device) if resume_from else None
    frame = checkpoint.frame if checkpoint else Frame.of(scene)
    dataset = Dataset(scene, frame, options.test_every, options.batch, options.seed, device)
    in_passes = not options.optimizer.fused or (options.batch > 1 and len(set(variants)) > 1)
    pixels = max(camera.width * camera.height for camera in dataset.cameras)
    needs, notes = estimate(variants[0], device, pixels, options.batch, in_passes), list(scene.notes)
    available = available_bytes(device) + (
        needs.state_per_splat * len(checkpoint.population) if checkpoint else 0
    )
    options = with_max_splats(options, needs, available, notes)
    assert options.steps is not None

    backend = backend_for(device)
    backend.prepare(kernels_of(variants, in_passes))
    workspace = backend.workspace()
    if checkpoint:
        _check_resumable(checkpoint, options, dataset)
        schedule = checkpoint.schedule.stretched(checkpoint.steps_done, options.steps)
        trainer = Trainer(workspace, options, dataset, checkpoint.population, schedule, checkpoint.steps_done)
        notes.append(f"Resuming after step {checkpoint.steps_done:,}.")
    else:
        cameras = [dataset.cameras[photo] for photo in dataset.train]
        population = Initialiser(workspace, options, notes).population(
            frame.points(scene.points), scene.colors, cameras
        )
        workspace.release()
        trainer = Trainer(
            workspace, options, dataset, population, Schedule.planned(options.steps, options.batch)
        )
    if options.free_space:
        trainer.free_space = FreeSpace.of(workspace, scene, frame, dataset.train, notes)
    summary = _summary(trainer, len(scene.points), automatic, needs, available, notes)
    return Setup(trainer, frame, checkpoint.train_seconds if checkpoint else 0.0, summary)


def scene_of(options: TrainOptions) -> Scene:
    """The scene that a run's stored options name."""
    return _with_scene(options, None)[1]


def _with_scene(options: TrainOptions, scene: Scene | None) -> tuple[TrainOptions, Scene]:
    """Loads the scene unless it is given, and fills in `downscale`."""
    if scene is not None:
        if (
            options.data
            or (options.downscale or 1) != 1
            or (options.camera, options.distortion) != ("auto", "auto")
        ):
            raise UserError(
                "a loaded scene trains as it is; give data, downscale, camera and distortion to load_scene"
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


def _summary(
    trainer: Trainer, points: int, automatic: bool, needs: Estimate, available: int, notes: list[str]
) -> str:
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
        "Photos": f"{len(dataset.train)} to train on, {len(dataset.test)} held out, "
        f"downscale={options.downscale:g}",
        "Lenses": "; ".join(lens_lines),
        "Points": f"{points:,}",
        "Preset": f"{options.preset}{' (chosen for this device)' * automatic}: {options.steps:,} steps",
        "Splats": f"up to {options.max_splats:,}, {options.primitive}, SH {options.sh_degree}, "
        f"densify={options.densify.strategy}, precision={options.precision}",
        "Device": f"{device} ({hardware})",
        "Memory": f"about {needs.total(options.max_splats or 0) / 2**30:.2f} GiB of the "
        f"{available / 2**30:.1f} GiB free; a splat holds {needs.state_per_splat} bytes",
    }
    return "\n".join(
        [*(f"{label:8}{text}" for label, text in lines.items()), *(f"{'Note':8}{note}" for note in notes)]
    )
