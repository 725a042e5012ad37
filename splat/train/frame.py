"""The training frame: the input's, moved and scaled so that the cameras have a radius of 1."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from splat.camera import Camera
from splat.scene import Scene
from splat.splats import Splats

_MAX_OFFSET = 1000  # radii; further out, float32 resolves less than a ten-thousandth of a radius
_ROUNDING = 1e-12  # of the distance from the origin; cameras closer together are at one spot


@dataclass(frozen=True)
class Frame:
    center: tuple[float, float, float]  # in the input's coordinates
    radius: float

    @classmethod
    def of(cls, scene: Scene) -> "Frame":
        """Medians and quantiles, so that a stray camera or point changes nothing."""
        positions = torch.stack([view.camera.center for view in scene.views])
        center = positions.quantile(0.5, dim=0)
        radius = (positions - center).norm(dim=1).quantile(0.9, interpolation="lower").item()
        if len(scene.points):  # cameras that barely move say nothing about the scene's size
            radius = max(radius, 0.25 * (scene.points - center).norm(dim=1).median().item())
        x, y, z = center.tolist()
        return cls((x, y, z), radius if radius > _ROUNDING * math.hypot(x, y, z) else 1.0)

    def points(self, points: Tensor) -> Tensor:
        """Float64 points of the input, in this frame."""
        return (points - points.new_tensor(self.center)) / self.radius

    def camera(self, camera: Camera) -> Camera:
        pose = camera.world_to_camera.detach().to("cpu", torch.float64, copy=True)
        pose[:3, 3] = -pose[:3, :3] @ self.points(camera.center)
        return replace(camera, world_to_camera=pose)

    def input_pose(self, camera: Camera) -> Tensor:
        """The world-to-camera matrix, in the input's coordinates, of a camera of this frame."""
        pose = camera.world_to_camera.clone()
        pose[:3, 3] = -pose[:3, :3] @ (camera.center * self.radius + pose.new_tensor(self.center))
        return pose

    @property
    def offset(self) -> tuple[float, float, float] | None:
        """What `export` leaves for the user to add, where float32 cannot hold the input's coordinates."""
        return self.center if math.hypot(*self.center) > _MAX_OFFSET * self.radius else None

    def export(self, splats: Splats) -> Splats:
        """Splats of this frame, in the input's coordinates less `offset`."""
        origin = splats.means.new_tensor((0.0, 0.0, 0.0) if self.offset else self.center)
        log_scales = splats.log_scales + math.log(self.radius)
        return replace(splats, means=splats.means * self.radius + origin, log_scales=log_scales)
