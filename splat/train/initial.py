"""The first splats, from the sparse point cloud."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from splat.backend import Workspace
from splat.camera import Camera
from splat.ops.knn import knn
from splat.ops.population import draw_uniform, random_key
from splat.splats import SH_C0, Splats
from splat.train.options import TrainOptions

OPACITY = 0.27
SCALE = 0.5  # of the RMS distance to three neighbours
MIN_SCALE, MAX_SCALE = 1e-5, 0.5  # camera radii
MIN_POINTS, SEEDED_POINTS = 100, 10_000  # a cloud below the first is topped up to the second


def initial_splats(
    workspace: Workspace,
    points: Tensor,
    colors: Tensor,
    cameras: Sequence[Camera],
    options: TrainOptions,
    notes: list[str],
) -> Splats:
    """`points` and `cameras` are in the training frame. Appends to `notes` what the user should know."""
    device, max_splats = workspace.backend.device, options.max_splats
    assert max_splats is not None
    points, colors = points.to(device, torch.float32), colors.to(device) / 255

    def uniform(purpose: str, *shape: int) -> Tensor:
        return (
            draw_uniform(workspace, random_key(options.seed, purpose), math.prod(shape)).view(shape).clone()
        )

    if len(points) < min(MIN_POINTS, max_splats):
        seeds = _inside_frusta(cameras, uniform("seeds", min(SEEDED_POINTS, max_splats) - len(points), 2))
        notes.append(
            f"The model has {len(points)} points, so {len(seeds):,} more were scattered in the views."
        )
        points, colors = torch.cat([points, seeds]), torch.cat([colors, torch.full_like(seeds, 0.5)])
    if len(points) > max_splats:
        notes.append(f"The {len(points):,} points were thinned to max_splats={max_splats:,}.")
        kept = uniform("thinning", len(points)).argsort(stable=True)[:max_splats]
        points, colors = points[kept], colors[kept]

    squared_distances, _ = knn(points, points, 4)
    scales = (SCALE * squared_distances[:, 1:].mean(1).sqrt()).clamp(MIN_SCALE, MAX_SCALE)
    sh = points.new_zeros(len(points), (options.sh_degree + 1) ** 2, 3)
    sh[:, 0] = (colors - 0.5) / SH_C0
    rotations = torch.nn.functional.normalize(torch.special.ndtri(uniform("rotations", len(points), 4)))
    logits = points.new_full((len(points),), math.log(OPACITY / (1 - OPACITY)))
    return Splats(points, scales.log()[:, None].expand(-1, 3), rotations, logits, sh, options.primitive)


def _inside_frusta(cameras: Sequence[Camera], uniform: Tensor) -> Tensor:
    """One point for each row of (N, 2) uniform numbers: on a pixel's ray, from 0.3 to 3 radii away."""
    chosen = cameras[:: -(-len(cameras) // 64)]
    points = []
    for camera, numbers in zip(chosen, uniform.cpu().double().tensor_split(len(chosen)), strict=True):
        rays, valid = camera.resized(64, 64).rays()
        rays = rays[valid] if valid.any() else rays.flatten(0, 1)
        directions = rays[(numbers[:, 0] * len(rays)).long()] @ camera.world_to_camera[:3, :3]
        points.append(camera.center + directions * 0.3 * 10 ** numbers[:, 1:2])
    return torch.cat(points).to(uniform)
