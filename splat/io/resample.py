"""Brings a decoded photo to the size and lens that it is trained through."""

import math
import threading
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from splat.camera import Camera
from splat.io.convert import Conversion
from splat.io.fit import ForeignCamera
from splat.io.photos import PhotoFile
from splat.scene import Photo

_CACHED_LENSES = 16  # bounds memory where every photo has a camera of its own
_VALUES_AT_ONCE = 1 << 18  # so that float temporaries stay in the CPU's cache
_SEAM = 2  # columns that a bicubic tap reaches across a panorama's edge
_cache_lock = threading.Lock()


class Resampler:
    """Serves all photos of one size from one camera."""

    def __init__(self, conversion: Conversion, photo_size: tuple[int, int], downscale: float) -> None:
        self._source, target, self._warps, _ = conversion
        frame = self._source.frame if isinstance(self._source, ForeignCamera) else self._source
        if (target.width, target.height) == (frame.width, frame.height):
            self.camera = target.resized(*_scaled(photo_size, downscale))
        else:
            shrink = downscale * frame.width / photo_size[0]
            self.camera = target.resized(*_scaled((target.width, target.height), shrink))
        if self._warps:  # Averaging down to the new focal length first keeps the warp from aliasing.
            shrink = frame.resized(*photo_size).fx / self.camera.fx
            self._frame = frame.resized(*_scaled(photo_size, shrink if shrink > 1.1 else 1))
        else:
            self._frame = frame.resized(self.camera.width, self.camera.height)

    def load(self, file: PhotoFile) -> Photo:
        pixels = torch.from_numpy(resize_by_area(file.decode(), self._frame.width, self._frame.height))
        with _cache_lock:  # or the threads that start together would each make a mask of their own
            grid, mask = _cached_layout(self)
        if grid is None:
            return Photo(pixels, mask)
        if self._frame.model == "equirectangular":
            pixels = torch.cat([pixels[..., -_SEAM:], pixels, pixels[..., :_SEAM]], dim=-1)
        warped = torch.nn.functional.grid_sample(
            pixels[None].float(), grid[None], mode="bicubic", padding_mode="border", align_corners=False
        )
        pixels = warped[0].round_().clamp_(0, 255).to(torch.uint8)
        return Photo(pixels if mask is None else pixels.mul_(mask), mask)

    def layout(self) -> tuple[Tensor | None, Tensor | None]:
        """Where each pixel samples the photo, from −1 to 1, if that is needed; and the mask, if one is."""
        source, frame = self._source, self._frame
        if not self._warps and isinstance(source, Camera) and _rim_has_rays(self.camera):
            return None, None
        rays, has_ray = (result.numpy() for result in self.camera.rays())
        project = source.project if isinstance(source, ForeignCamera) else source.lens.project
        pixels = np.stack([project(row) for row in rays]) * (frame.fx, frame.fy) + (frame.cx, frame.cy)
        size = np.array([frame.width, frame.height])
        valid = has_ray & ((pixels >= 0) & (pixels <= size)).all(axis=-1)
        mask = None if valid.all() else torch.from_numpy(valid)
        if not self._warps:
            return None, mask
        margin = np.array([_SEAM if frame.model == "equirectangular" else 0, 0])
        grid = np.where(valid[..., None], 2 * (pixels + margin) / (size + 2 * margin) - 1, 0)
        return torch.from_numpy(grid.astype(np.float32)), mask


_cached_layout = lru_cache(maxsize=_CACHED_LENSES)(Resampler.layout)


def resize_by_area(image: Image.Image, width: int, height: int) -> NDArray[np.uint8]:
    """An RGB image as (3, height, width), each pixel the mean of exactly the area that it covers."""
    if image.width % width == 0 and image.height % height == 0:
        if image.size != (width, height):
            image = image.reduce((image.width // width, image.height // height))
        return np.stack([np.asarray(plane) for plane in image.split()])

    # Pillow's box filter takes each source pixel whole or not at all, which shifts edges.
    rows, row_weights = _coverage(image.height, height)
    columns, column_weights = _coverage(image.width, width)
    result = np.empty((3, height, width), np.uint8)
    band = max(1, _VALUES_AT_ONCE // (image.width * rows.shape[1]))
    for channel, plane in enumerate(map(np.asarray, image.split())):
        for top in range(0, height, band):
            part = slice(top, top + band)
            flat = np.einsum("ot,otw->ow", row_weights[part], plane[rows[part]].astype(np.float32))
            small = np.einsum("ot,oth->oh", column_weights, flat.T.copy()[columns])
            result[channel, part] = small.T + 0.5
    return result


def _coverage(size: int, new_size: int) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """For each new pixel, the old ones that it touches and its share of each: (new_size, taps) twice."""
    edges = np.linspace(0, size, new_size + 1)[:, None]
    touched = edges[:-1].astype(np.int64) + np.arange(math.ceil(size / new_size) + 1)
    overlap = (np.minimum(touched + 1, edges[1:]) - np.maximum(touched, edges[:-1])).clip(min=0)
    return touched.clip(max=size - 1), (overlap * new_size / size).astype(np.float32)


def _scaled(size: tuple[int, int], shrink: float) -> tuple[int, int]:
    return max(1, round(size[0] / shrink)), max(1, round(size[1] / shrink))


def _rim_has_rays(camera: Camera) -> bool:
    """The pixels with rays form a region without holes, so the outermost ones speak for all."""
    a = (np.arange(camera.width) + 0.5 - camera.cx) / camera.fx
    b = (np.arange(camera.height) + 0.5 - camera.cy) / camera.fy
    sides = (np.meshgrid(a, b[[0, -1]]), np.meshgrid(a[[0, -1]], b))
    return all(np.isfinite(camera.lens.unproject(np.stack(side, axis=-1))).all() for side in sides)
