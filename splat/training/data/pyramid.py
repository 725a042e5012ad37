"""Coarse to fine: the cameras at several sizes, and which of them a step should use."""

import statistics
from collections.abc import Sequence
from dataclasses import replace

import torch

from splat.camera import Camera
from splat.config.training import Coarse
from splat.ops.cameras import Views

MIN_SIDE = 96  # px


class Pyramid:
    def __init__(self, cameras: Sequence[Camera], device: torch.device, coarse: Coarse | None) -> None:
        self._ends = {4: coarse.quarter_ends, 2: coarse.half_ends} if coarse else {}
        self._pixels_per_splat = coarse.pixels_per_splat if coarse else 0
        self._pixels = statistics.median(camera.width * camera.height for camera in cameras)
        self.levels = {f: Views.upload([shrunk(c, f) for c in cameras], device) for f in (1, *self._ends)}
        self._single = {f: [views[i] for i in range(len(views))] for f, views in self.levels.items()}

    def factor(self, splats: int, progress: float) -> int:
        for factor, end in self._ends.items():
            shows_enough = self._pixels > self._pixels_per_splat * splats * factor**2
            if progress < end and shows_enough:
                return factor
        return 1

    def views(self, photos: Sequence[int], factor: int = 1) -> Views:
        """A photo that cannot shrink by `factor` shrinks by less."""
        return Views.join([self._single[factor][photo] for photo in photos])


def shrunk(camera: Camera, factor: int) -> Camera:
    """The camera of `splat.ops.photo.shrink`'s result."""
    if factor == 1:
        return camera
    (width, spare_columns), (height, spare_rows) = divmod(camera.width, factor), divmod(camera.height, factor)
    if min(width, height) < MIN_SIDE or (camera.model == "equirectangular" and (spare_columns or spare_rows)):
        return shrunk(camera, factor // 2)
    intrinsics = {name: getattr(camera, name) / factor for name in ("fx", "fy", "cx", "cy")}
    return replace(camera, width=width, height=height, **intrinsics)
