"""A prior against floaters: space is empty between a camera and its points, and between cameras."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from splat.arithmetic import ceil_div
from splat.backend import Workspace
from splat.backend.modules import FREE_SPACE, VOLUME
from splat.backend.variant import Axes
from splat.config.training import TrainOptions
from splat.errors import UserError
from splat.ops.spatial.knn import knn
from splat.ops.spatial.volume import SparseVolume
from splat.ops.table import Table
from splat.scene import Scene, View
from splat.training.densify.base import Strategy
from splat.training.member import Context
from splat.training.state import State
from splat.transform import Similarity

SIDE = 192  # voxels across the field. With MAX_RAYS, it bounds the time and memory that carving takes
MAX_RAYS = 60_000  # shared evenly among the views
REACH, MAX_REACH = 2.0, 20.0  # of the field beyond the cameras: in median ray lengths, and in camera radii
CARVED = 0.9  # of a ray; a point's depth is less sure than its direction
FEW_RAYS, MANY_RAYS = 0.25, 1.0  # per voxel face; the field rises from 0 to 255 between them
NEIGHBOURS = 3  # of a camera; the path leads to those that have this share of their points in common:
SHARED = 0.1
PATH_SAMPLES = 64  # from one camera to the next
ON_PATH = 0.5  # of the full field; the path is a guess, and may cut a corner
INTERVAL = 8  # steps
FADE = 0.5  # of Adam's rate for opacities, where the field is 255; a splat that the photos need outruns it
PUSH = 1.0  # of Adam's rate for means, where the field falls by 255 in a voxel

_RAY = 64  # what a ray leaves in each voxel that it crosses
_POINT = 1e6  # saturates all eight voxels around a point
_MARKED = 100  # after a blur, those eight are above this along a line of points, and their neighbours below


class FreeSpace(Strategy):
    """From the tracks of the training photos alone. Without usable ones it does nothing, and says why."""

    name = "free_space"

    @classmethod
    def wanted(cls, options: TrainOptions) -> bool:
        return options.free_space

    def __init__(self, context: Context, state: State) -> None:
        super().__init__(context, state)
        dataset = context.dataset
        self.field: SparseVolume | None = None  # in the training frame
        try:
            tracks = _tracks(dataset.scene, dataset.train)
        except UserError as error:
            context.notes.append(f"Training without free_space: {error}.")
        else:
            self.workspace.backend.prepare([(VOLUME, Axes()), (FREE_SPACE, Axes())])
            device, frame = context.ranks.device, dataset.frame
            parts = *_rays(dataset.scene, frame, tracks), camera_path(frame, tracks, device)
            self.field = carve(*(part.to(device, torch.float32) for part in parts))

    def after_step(self, visible: Tensor) -> None:
        """Apart from Adam, which skips unseen splats and would make a full step of the faintest field."""
        if self.field is not None and self.state.steps_done % INTERVAL == 0:
            rates, gain = self.schedule.rates(self.state.steps_done), INTERVAL / 255
            fade, push = gain * FADE * rates.opacity_logit, gain * PUSH * rates.mean * self.field.voxel_size
            evict(self.workspace, self.field, self.population.table, fade, push)


def evict(workspace: Workspace, field: SparseVolume, table: Table, fade: float, push: float) -> None:
    """Takes `fade` × the field from each opacity logit, and `push` × its gradient from each mean."""
    arguments = {"core": table.core, "count": table.count, **field.arguments}
    workspace.launch(FREE_SPACE, "evict", Axes(), fade=fade, push=push, **arguments)


def carve(origins: Tensor, ends: Tensor, surface: Tensor, path: Tensor) -> SparseVolume:
    """A smooth field: 255 where many rays run from `origins` to `ends`, and 0 around the `surface` points.

    It is also raised along the `path`. All four are (N, 3), in the training frame.
    """
    lengths = (ends - origins).norm(dim=1)
    half_side = 1 + min(REACH * lengths.median().item(), MAX_REACH)
    voxel_size = 2 * half_side / (SIDE - 1)
    strides = (ends - origins) * (voxel_size / lengths[:, None])
    counts = CARVED * lengths / voxel_size
    points = torch.cat([path, surface, *((origins + i * strides)[counts > i] for i in range(SIDE))])

    values = points.new_zeros(len(points), 3)
    of_path, of_surface, of_rays = values.tensor_split([len(path), len(path) + len(surface)])
    of_rays[:, 0], of_surface[:, 1], of_path[:, 2] = _RAY, _POINT, _POINT
    evidence = SparseVolume.from_points(points, values, (SIDE,) * 3, (-half_side,) * 3, voxel_size).blurred()
    rays, near_surface, near_path = evidence.chunks.split(1, dim=1)
    free = ((rays / _RAY - FEW_RAYS) / (MANY_RAYS - FEW_RAYS)).clamp_(0, 1) * (near_surface == 0)
    free = free.maximum(ON_PATH * (near_path > _MARKED))
    # This blur spreads the field as far as the first spread the surfaces, so it stops just short of them.
    return replace(evidence, chunks=free.mul_(255).round_().byte()).blurred()


def camera_path(frame: Similarity, tracks: Mapping[View, Tensor], device: torch.device) -> Tensor:
    """Points on the lines between neighbouring cameras, where new views are likeliest to be taken."""
    centers = frame.inverse.points(torch.stack([view.camera.center for view in tracks]))
    centers, rows = centers.to(device, torch.float32), list(tracks.values())
    nearest = knn(centers, centers, 1 + NEIGHBOURS).indices.tolist()
    near = {(min(a, b), max(a, b)) for a, others in enumerate(nearest) for b in others if b not in (a, -1)}
    pairs = [(a, b) for a, b in sorted(near) if _overlap(rows[a], rows[b]) > SHARED]
    starts, ends = centers[torch.tensor(pairs, dtype=torch.int64, device=device).view(-1, 2).T]
    shares = torch.linspace(0, 1, PATH_SAMPLES, device=device)[:, None, None]
    return torch.lerp(starts, ends, shares).view(-1, 3)


def _overlap(rows: Tensor, other_rows: Tensor) -> float:
    """The share of the shorter list that both have."""
    return int(torch.isin(rows, other_rows).sum()) / min(len(rows), len(other_rows))


def _tracks(scene: Scene, photos: Sequence[int]) -> dict[View, Tensor]:
    by_name, views = scene.tracks(), (scene.views[photo] for photo in photos)
    tracks = {view: by_name[view.name] for view in views if len(by_name.get(view.name, ()))}
    if not tracks:
        raise UserError("the model has no tracks in the training photos")
    if any(rows.max() >= len(scene.points) for rows in tracks.values()):
        raise UserError("the tracks name points that the scene lacks")
    return tracks


def _rays(scene: Scene, frame: Similarity, tracks: Mapping[View, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """The first arguments of `carve`."""
    points, share = frame.inverse.points(scene.points), ceil_div(MAX_RAYS, len(tracks))
    observed, origins, ends = points.new_zeros(len(points), dtype=torch.bool), [], []
    for view, rows in tracks.items():
        observed[rows] = True
        ends.append(points[rows[:: ceil_div(len(rows), share)]])
        origins.append(frame.inverse.points(view.camera.center).expand_as(ends[-1]))
    return torch.cat(origins), torch.cat(ends), points[observed]
