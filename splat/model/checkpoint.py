"""What a checkpoint holds, key by key. It resumes a run, and renders without the scene.

The keys are the format, which docs/checkpoints.md describes. To change one, raise `FORMAT_VERSION` and extend
`upgraded`, or `_upgraded_shard`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from splat.camera import Camera
from splat.config.stored import stored_form, stored_options
from splat.config.training import ResolvedOptions
from splat.model.fixed_mask import FixedMask
from splat.model.population import SCORE_FIELDS, Population
from splat.model.shards import joined
from splat.ops.step import Moments
from splat.ops.table import Table
from splat.transform import Similarity

FORMAT_VERSION = 2
Content = dict[str, Any]  # tensors and plain values, which load with `weights_only=True`

SCHEDULE_KEYS = "steps", "batch", "rate_factor", "first_degree", "anchor_step", "anchor_progress"
_CAMERA_KEYS = (
    *("width", "height", "fx", "fy", "cx", "cy"),
    *("world_to_camera", "model", "distortion", "coefficients"),
)
_FIXED_MASK_KEYS = "names", "kept"
_TABLE_KEYS = "core", "sh", "count", "low_pass", "sh_scales"
_MOMENT_KEYS = (
    *("core_first", "core_second", "sh_first", "sh_second"),
    *("core_first_scales", "sh_first_scales", "steps", "drawn"),
)
_PLAIN_KEYS = (  # stored as `Checkpoint` has them
    *("shutters", "test_names", "thumbnails", "masked_photos", "schedule", "steps_done"),
    *("densify_counts", "learned", "extra_loss", "plane_depth", "train_seconds"),
)


@dataclass(frozen=True)
class Checkpoint:
    options: ResolvedOptions
    frame: Similarity
    cameras: dict[str, Camera]  # refined, in the training frame and at training size, in order of name
    shutters: dict[str, Tensor]  # (8,) for each photo, if they roll: `motion` and `readout` of math/camera.h
    test_names: tuple[str, ...]
    thumbnails: Tensor | None  # uint8 (photos, 3, H, W) of the first photos, by which to know them again
    masked_photos: int
    fixed_masks: list[FixedMask] | None  # None if the run did not look for any
    schedule: Content
    steps_done: int
    densify_counts: Tensor
    learned: dict[str, Content]  # each component's state, by its name
    extra_loss: bool  # whether the run had one
    plane_depth: bool  # whether it drew normals, and so the depths of the splats' planes
    train_seconds: float
    shards: tuple[Population, ...]  # to save, this rank's; once loaded, every rank's, mapped from the files

    @cached_property
    def table(self) -> Table:
        return joined([shard.table for shard in self.shards])


def content_of(value: object, keys: tuple[str, ...]) -> Content:
    """An attribute that is not listed is not stored, and one that is renamed fails here."""
    return {key: getattr(value, key) for key in keys}


def shared_content(checkpoint: Checkpoint) -> Content:
    masks = checkpoint.fixed_masks
    return content_of(checkpoint, _PLAIN_KEYS) | {
        "fixed_masks": None if masks is None else [content_of(mask, _FIXED_MASK_KEYS) for mask in masks],
        "options": stored_form(checkpoint.options),
        "frame": {"center": checkpoint.frame.translation, "radius": checkpoint.frame.scale},
        "cameras": {name: content_of(camera, _CAMERA_KEYS) for name, camera in checkpoint.cameras.items()},
    }


def checkpoint_from(content: Content, shards: tuple[Population, ...]) -> Checkpoint:
    masks = content.get("fixed_masks")
    return Checkpoint(
        fixed_masks=masks and [FixedMask(mask["names"], mask["kept"].clone()) for mask in masks],
        options=stored_options(content["options"]),
        frame=Similarity(scale=content["frame"]["radius"], translation=content["frame"]["center"]),
        cameras={name: _camera_from(camera) for name, camera in content["cameras"].items()},
        shards=shards,
        **{key: content[key] for key in _PLAIN_KEYS},
    )


def shard_content(population: Population) -> Content:
    table, moments = content_of(population.table, _TABLE_KEYS), content_of(population.moments, _MOMENT_KEYS)
    return {"table": table, "moments": moments, "scores": population.scores}


def shard_from(content: Content) -> Population:
    content = _upgraded_shard(content)
    return Population(Table(**content["table"]), Moments(**content["moments"]), content["scores"])


def upgraded(content: Content) -> Content:
    """From any earlier version to this one. Options have versions of their own."""
    content.setdefault("shutters", {})
    if content["format_version"] == 1:
        content["schedule"]["rate_factor"] = content["schedule"].pop("calm")
        learned = {"exposure": content["grids"], "poses": content["twists"]}
        content["learned"] = {name: state for name, state in learned.items() if state}
        content |= {"densify_counts": content["turnover"], "thumbnails": None, "masked_photos": 0}
        content |= {"extra_loss": False, "plane_depth": False}
    return content


def _upgraded_shard(content: Content) -> Content:
    """A shard's file states no version. Those of version 1 lack the saliency."""
    if missing := SCORE_FIELDS - content["scores"].shape[1]:
        return content | {"scores": F.pad(content["scores"], (0, 0, 0, missing))}
    return content


def _camera_from(content: Content) -> Camera:
    """The keys are the public arguments of `Camera`. The copy lets go of the mapped file."""
    return Camera(**content | {"world_to_camera": content["world_to_camera"].clone()})
