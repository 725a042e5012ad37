"""The run folder, and the options that a run starts or resumes with."""

import itertools
import json
import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from operator import attrgetter
from pathlib import Path
from typing import Any

import yaml

from splat.errors import UserError
from splat.io.atomic import atomic_write
from splat.train.checkpoint import checkpoints_of, load_checkpoint
from splat.train.options import TrainOptions

# These shape the stored splats and moments, or decide which pixels they were fitted to.
_FIXED_ON_RESUME = (
    "primitive",
    "sh_degree",
    "camera",
    "distortion",
    "downscale",
    "test_every",
    "init",
    "precision",
    "linear_light",
    "preset",
    "batch",
    "optimizer.scale_agnostic",
)
_RUN_FILES = ("config.yaml", "checkpoints", "tensorboard", "splats.ply", "metrics.json")


def resolve_options(keys: Mapping[str, Any]) -> tuple[TrainOptions, Path | None]:
    """The options that `keys` ask for, and the checkpoint to go on from."""
    given = TrainOptions().updated(keys)
    if given.resume is None:
        return given, None
    source = Path(given.resume)
    checkpoint: Path | None = source
    if (source / "config.yaml").is_file() and not checkpoints_of(
        source
    ):  # killed before its first checkpoint
        checkpoint, stored = None, _read_config(source / "config.yaml")
    else:
        stored = load_checkpoint(source).options
    run = source if source.is_dir() else source.parent
    run = run.parent if run.name == "checkpoints" else run
    # An older checkpoint, or one that was copied out of its run, starts a new run.
    in_place = (run / "config.yaml").is_file() and (source.is_dir() or [source] == checkpoints_of(run)[-1:])

    base = replace(
        stored, output=str(run) if in_place else None, device="auto" if stored.device != "cpu" else "cpu"
    )
    if given.densify.strategy != stored.densify.strategy and any(key.startswith("densify") for key in keys):
        base = base.updated({"densify.accum": None})
    options = base.updated({key: value for key, value in keys.items() if value is not None})
    for name in _FIXED_ON_RESUME:
        value_of = attrgetter(name)
        if value_of(options) != value_of(stored):
            raise UserError(f"{name} cannot change on resume; this run has {name}={value_of(stored)}")
    if not (in_place and Path(str(options.output)).resolve() == run.resolve()):
        options = replace(options, resume=None)
    return options, checkpoint


def check_output(options: TrainOptions) -> None:
    """Refuses, before any work, an output that would overwrite something. Resuming goes on in place."""
    if options.output is None or options.resume is not None:
        return
    run = Path(options.output)
    if run.exists() and not run.is_dir():
        raise UserError(f"output={run} is a file; choose a folder")
    if found := [name for name in _RUN_FILES if (run / name).exists()]:
        raise UserError(f"{run} already holds a run ({found[0]}); choose another output, or use resume={run}")


def create_run(options: TrainOptions) -> Path:
    """Makes the folder and writes config.yaml."""
    check_output(options)
    try:
        run = Path(options.output) if options.output else _fresh_folder(options.data)
    except OSError as error:
        raise UserError(f"cannot create a folder in outputs: {error.strerror}; choose an output") from error
    config = asdict(replace(options, output=str(run), resume=None))
    with atomic_write(run / "config.yaml") as file:
        file.write(yaml.safe_dump(config, sort_keys=False, allow_unicode=True).encode())
    return run


def write_metrics(run: Path, metrics: Mapping[str, Any]) -> None:
    with atomic_write(run / "metrics.json") as file:
        file.write(json.dumps(metrics, indent=2).encode() + b"\n")


def _fresh_folder(data: str | None) -> Path:
    stem = f"{Path(data).name if data else 'demo'}-{time.strftime('%Y%m%d-%H%M%S')}"
    Path("outputs").mkdir(exist_ok=True)
    for attempt in itertools.count(1):
        run = Path("outputs", stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            run.mkdir()  # fails if another process was first
            break
        except FileExistsError:
            continue
    return run


def _read_config(path: Path) -> TrainOptions:
    try:
        content = yaml.safe_load(path.read_bytes())
        if not isinstance(content, dict):
            raise UserError("it holds no keys")
        return TrainOptions().updated(content)
    except (OSError, yaml.YAMLError, UserError) as error:
        raise UserError(f"cannot read {path}: {error}") from error
