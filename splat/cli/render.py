"""`splat render`."""

from dataclasses import dataclass, field
from pathlib import Path

from splat.backend import choose_device
from splat.camera import Camera
from splat.cli.command import DEVICES, Command, Job
from splat.errors import UserError
from splat.train.options import Section
from splat.view.frames import frame_file, photo_files, remove_frames_from, write_frames
from splat.view.model import Model, open_model
from splat.view.orbit import orbit
from splat.view.renderer import Renderer


@dataclass
class RenderOptions(Section):
    checkpoint: str | None = None
    path: str = field(default="test", metadata={"choices": ("test", "train", "orbit")})
    output: str | None = None
    frames: int = field(default=120, metadata={"range": (1, 100_000)})
    device: str = "auto"


def _checkpoint(options: RenderOptions) -> Path:
    if options.checkpoint is None:
        raise UserError(
            "checkpoint is missing; give a run folder or a checkpoint, as checkpoint=outputs/NAME"
        )
    if not Path(options.checkpoint).exists():
        raise UserError(f"checkpoint={options.checkpoint} does not exist; give a run folder or a checkpoint")
    return Path(options.checkpoint)


def _check(job: Job[RenderOptions]) -> None:
    choose_device(job.options.device)
    _checkpoint(job.options)
    if "frames" in job.given and job.options.path != "orbit":
        raise UserError(f"path={job.options.path} draws one frame per photo; drop frames, or add path=orbit")


def _run(job: Job[RenderOptions]) -> int:
    options = job.options
    checkpoint = _checkpoint(options)
    model = open_model(checkpoint)
    cameras = _cameras(model, options)
    folder = Path(options.output or _run_folder(checkpoint) / "renders" / options.path)
    renderer = Renderer(model, choose_device(options.device))
    write_frames(renderer, cameras, folder)
    if options.path == "orbit":
        remove_frames_from(folder, len(cameras))
    print(f"Wrote {len(cameras)} PNG{'s' * (len(cameras) != 1)} to {folder}")
    return 0


def _cameras(model: Model, options: RenderOptions) -> dict[str, Camera]:
    """By the name of the file to write."""
    if options.path == "orbit":
        path = orbit(list(model.cameras.values()), options.frames)
        return {frame_file(index): camera for index, camera in enumerate(path)}
    if options.path == "test" and not model.test_names:
        raise UserError(
            f"{options.checkpoint} has no held-out photos for path=test; use path=train or path=orbit, "
            "or train with test_every=8"
        )
    files, held_out = photo_files(model.cameras), set(model.test_names)
    wanted = (name for name in model.cameras if (name in held_out) == (options.path == "test"))
    return {files[name]: model.cameras[name] for name in wanted}


def _run_folder(checkpoint: Path) -> Path:
    folder = checkpoint if checkpoint.is_dir() else checkpoint.parent
    return (
        folder.parent if folder.name == "checkpoints" and (folder.parent / "config.yaml").exists() else folder
    )


RENDER = Command(
    name="render",
    summary="Draws a trained run to PNGs, from its checkpoint alone.",
    schema=RenderOptions,
    run=_run,
    check=_check,
    paths=("checkpoint", "output"),
    meanings={
        "checkpoint": "a run folder or a checkpoint file; required",
        "path": "the held-out photos, the others, or a loop around the subject",
        "output": "a folder; without it, RUN/renders/PATH",
        "frames": "of the orbit",
        "device": DEVICES,
    },
    examples=("checkpoint=runs/garden", "checkpoint=runs/garden path=orbit frames=240 output=frames"),
)
