"""What a resumed run takes from its past, and what it refuses to change."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from splat.camera import Camera
from splat.config.compose import changed_options, train_options
from splat.config.stored import read_config
from splat.config.training import ResolvedOptions, TrainOptions
from splat.errors import UserError
from splat.model.checkpoint import Checkpoint
from splat.model.checkpoint_files import checkpoints_of, load_checkpoint, load_shard, run_of
from splat.training.data.dataset import Dataset
from splat.training.learned import Learned
from splat.training.member import Context
from splat.training.state import State

# These shape the stored splats and moments, or decide which pixels they were fitted to.
_FIXED = (
    *("primitive", "sh_degree", "precision", "linear_light", "optimizer.method", "optimizer.scale_agnostic"),
    *("camera", "distortion", "downscale", "test_every", "preset", "exposure", "refine_poses"),
    *("init.splats", "init.scale", "init.count", "sky", "vignetting"),
    *("refine_intrinsics", "rolling_shutter"),
)
_MASK_KEYS = "discover", "masks", "mask_mode", "invert_masks"
# Converting a model to another format, or saving its photos again, stays below these.
_POSE_TOLERANCE, _LENS_TOLERANCE = 2e-4, 1e-4  # in radians and camera radii; in focal lengths
_PHOTO_TOLERANCE = 8  # of 255, in any pixel of a thumbnail


def resumed(keys: Mapping[str, Any]) -> tuple[TrainOptions, Path | None]:
    """The options that `keys` ask for, and the checkpoint to go on from.

    A resumed run has its checkpoint's options, then the changes in its config.yaml, and then `keys`.
    """
    if keys.get("resume") is None:
        return train_options(keys), None
    source = Path(str(train_options({"resume": keys["resume"]}).resume))
    run = run_of(source)
    # An older checkpoint, or one that was copied out of its run, starts a new run.
    in_place = (run / "config.yaml").is_file() and (source.is_dir() or [source] == checkpoints_of(run)[-1:])
    if in_place and not checkpoints_of(run):  # it was killed before its first, or they were deleted
        if (ply := run / "splats.ply").exists():
            raise UserError(
                f"{run} has a result but no checkpoint to go on from; start a new run with init.splats={ply}"
            )
        return _placed(changed_options(_elsewhere(read_config(run / "config.yaml")), keys), run), None

    stored = _elsewhere(load_checkpoint(source, check_splats=False).options)
    edits = _differences(stored, _elsewhere(read_config(run / "config.yaml"))) if in_place else {}
    options = changed_options(stored, keys, edits)
    if refused := [key for key in _differences(stored, options) if key in _FIXED]:
        key = refused[0]
        where = f" in {run / 'config.yaml'}" if key in edits else ""
        raise UserError(f"{key} cannot change{where} on resume; this run has {key}={stored.as_keys()[key]}")
    return _placed(options, run if in_place else None), source


def resumed_state(context: Context, learned: Learned, checkpoint: Checkpoint, path: Path) -> State:
    options, ranks, dataset = context.options, context.ranks, context.dataset
    count = sum(map(len, checkpoint.shards))
    if options.steps < checkpoint.steps_done:
        raise UserError(
            f"steps={options.steps} is before the checkpoint, which is at step {checkpoint.steps_done}"
        )
    if options.steps == checkpoint.steps_done and context.variants[0].has_normals != checkpoint.plane_depth:
        raise UserError(f"no step is left to train another geometry; give steps above {options.steps}")
    if options.max_splats < count:
        raise UserError(f"max_splats={options.max_splats} is below the checkpoint's {count} splats")
    if differing := set(checkpoint.cameras) ^ set(dataset.names):
        raise _other_scene(f"only one of them has {min(differing)}")
    if differing := set(checkpoint.test_names) ^ {context.dataset.names[i] for i in context.dataset.test}:
        raise _other_scene(f"only one of them holds out {min(differing)}")
    for component in learned.components:
        if component.name in checkpoint.learned:
            component.load_state_dict(checkpoint.learned[component.name])
    for name, camera in learned.cameras().items():
        if change := _camera_change(checkpoint.cameras[name], camera):
            raise _other_scene(f"{name} {change}")
    _check_photos(checkpoint, options, dataset)

    context.notes.append(f"Resuming after step {checkpoint.steps_done:,}.")
    if checkpoint.extra_loss and not context.extra_loss:
        context.notes.append("Warning: this run had an extra_loss, which only splat.train can give it again.")
    if checkpoint.options.depths != "none" and options.depths == "none":
        context.notes.append("Warning: this run had depth maps, and goes on without them.")
    population = load_shard(path, checkpoint, ranks.index, ranks.count, ranks.device)
    densify_counts = checkpoint.densify_counts.to(ranks.device, copy=True)
    return State(population, count, learned, checkpoint.steps_done, densify_counts)


def _elsewhere(options: ResolvedOptions) -> ResolvedOptions:
    """Without what belonged to the process and the machine that stored them."""
    device = "cpu" if options.device == "cpu" else "auto"
    return replace(options, output=None, resume=None, view=False, device=device)


def _placed(options: TrainOptions, run: Path | None) -> TrainOptions:
    """`resume` stays set only for a run that goes on in its own folder."""
    if run and Path(options.output or run).resolve() == run.resolve():
        return replace(options, output=str(run))
    return replace(options, resume=None)


def _differences(old: TrainOptions, new: TrainOptions) -> dict[str, Any]:
    before = old.as_keys()
    return {key: value for key, value in new.as_keys().items() if value != before.get(key)}


def _check_photos(checkpoint: Checkpoint, options: TrainOptions, dataset: Dataset) -> None:
    masked = sum(view.has_mask for view in dataset.scene.views)
    if _differences(checkpoint.options, options).keys().isdisjoint(_MASK_KEYS):
        if masked < checkpoint.masked_photos:
            raise UserError(
                f"the run had masks for {checkpoint.masked_photos:,} photos, and the scene has {masked:,}; "
                "give masks=FOLDER, or masks=none to go on without them"
            )
    elif "transparent" in (checkpoint.options.mask_mode, options.mask_mode):
        return  # other masks cut other pictures out
    if checkpoint.thumbnails is not None:
        for name, old, new in zip(
            dataset.names, checkpoint.thumbnails, dataset.photos.thumbnails, strict=False
        ):
            if (old.int() - new.int()).abs().max() > _PHOTO_TOLERANCE:
                raise _other_scene(f"{name} shows another picture")


def _camera_change(old: Camera, new: Camera) -> str | None:
    if (old.width, old.height) != (new.width, new.height):
        return f"now loads at {new.width}×{new.height}, not {old.width}×{old.height}"
    if (old.model, old.distortion) != (new.model, new.distortion):
        return f"now has a {new.model} lens with distortion {new.distortion}"
    lenses = [[*(k / old.fx for k in (c.fx, c.fy, c.cx, c.cy)), *c.coefficients] for c in (old, new)]
    before, after = torch.tensor(lenses, device="cpu")
    if not torch.allclose(before, after, _LENS_TOLERANCE, _LENS_TOLERANCE):
        return "has other intrinsics"
    if not torch.allclose(old.world_to_camera, new.world_to_camera, _POSE_TOLERANCE, _POSE_TOLERANCE):
        return "has another pose, as after solving the model again"
    return None


def _other_scene(difference: str) -> UserError:
    return UserError(
        f"the scene is not the one that was trained: {difference}. The run is untouched; give the "
        "scene that it had as data=FOLDER, or start a new run"
    )
