"""Checkpoints: one file that resumes a run and renders without its scene.

It holds only tensors and plain values, so it loads with `weights_only=True`.
"""

import pickle
import re
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import torch

from splat.camera import Camera
from splat.errors import UserError
from splat.io.atomic import atomic_write
from splat.ops.step import Moments
from splat.ops.table import Table
from splat.train.frame import Frame
from splat.train.options import TrainOptions
from splat.train.population import Population
from splat.train.schedule import Schedule

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    options: TrainOptions
    frame: Frame
    cameras: dict[str, Camera]  # in the training frame and at training size, in order of name
    test_names: tuple[str, ...]
    schedule: Schedule
    steps_done: int
    train_seconds: float
    population: Population


def checkpoints_of(run: Path) -> list[Path]:
    """Oldest first."""
    return sorted(path for path in run.glob("checkpoints/*.pt") if re.fullmatch(r"step_\d{8}", path.stem))


def save_checkpoint(run: Path, checkpoint: Checkpoint) -> Path:
    """Writes it whole, and only then removes the run's earlier ones."""
    content = {
        "format_version": FORMAT_VERSION,
        "options": asdict(checkpoint.options),
        "frame": asdict(checkpoint.frame),
        "cameras": {
            name: {member.name: getattr(camera, member.name) for member in fields(camera)}
            for name, camera in checkpoint.cameras.items()
        },
        "test_names": checkpoint.test_names,
        "schedule": asdict(checkpoint.schedule),
        "steps_done": checkpoint.steps_done,
        "train_seconds": checkpoint.train_seconds,
        "table": vars(checkpoint.population.table),
        "moments": vars(checkpoint.population.moments),
        "scores": checkpoint.population.scores,
    }
    path = run / "checkpoints" / f"step_{checkpoint.steps_done:08}.pt"
    with atomic_write(path) as file:
        torch.save(content, file)
    for earlier in checkpoints_of(run):
        if earlier < path:
            earlier.unlink()
    return path


def load_checkpoint(path: str | Path, device: torch.device | None = None) -> Checkpoint:
    """Reads a checkpoint, or a run folder's latest.

    Without a device, tensors are mapped and read when used.
    """
    path = _find(Path(path))
    try:
        content = torch.load(path, device or "cpu", weights_only=True, mmap=device is None)
        version = content["format_version"]
        if version <= FORMAT_VERSION:
            return _from_content(content)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except (RuntimeError, pickle.UnpicklingError, EOFError, LookupError, TypeError, ValueError) as error:
        if isinstance(error, torch.OutOfMemoryError):
            raise
        raise UserError(f"{path} is damaged, or is not a Splatlens checkpoint") from error
    raise UserError(f"{path} has checkpoint format {version}, from a newer Splatlens; upgrade to read it")


def _find(path: Path) -> Path:
    if not path.exists():
        raise UserError(f"{path} does not exist; give a run folder or a checkpoint file")
    if not path.is_dir():
        return path
    if found := checkpoints_of(path) or (path.name == "checkpoints" and checkpoints_of(path.parent)):
        return found[-1]
    raise UserError(f"{path} holds no checkpoint; give a run folder or a checkpoint file")


def _from_content(content: dict[str, Any]) -> Checkpoint:
    cameras = {
        name: Camera(**{**members, "world_to_camera": members["world_to_camera"].to("cpu", copy=True)})
        for name, members in content["cameras"].items()
    }
    return Checkpoint(
        TrainOptions().updated(content["options"]),
        Frame(**content["frame"]),
        cameras,
        content["test_names"],
        Schedule(**content["schedule"]),
        content["steps_done"],
        content["train_seconds"],
        Population(Table(**content["table"]), Moments(**content["moments"]), content["scores"]),
    )
