"""Brings photos to the device: a bounded uint8 cache, and prefetch for those that do not fit."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import torch
from torch import Tensor

from splat.scene import View

HOST_BYTES = 4 << 30  # and at most a quarter of the machine's memory
DEVICE_SHARE = 0.15  # of a GPU's free memory


class Target(NamedTuple):
    pixels: Tensor  # uint8 (3, H, W)
    mask: Tensor | None
    counted: int  # pixels in the mask, at least 1

    def to(self, device: torch.device) -> "Target":
        mask = None if self.mask is None else self.mask.to(device, non_blocking=True)
        return Target(self.pixels.to(device, non_blocking=True), mask, self.counted)


class PhotoStore:
    """Keeps the first photos that fit, and never evicts: each epoch reads all, so recency says nothing."""

    def __init__(self, views: Sequence[View], device: torch.device, host_bytes: int | None = None) -> None:
        self._views, self._device = views, device
        self._pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8), thread_name_prefix="photos")
        self._coming: dict[int, Future[Target]] = {}
        if host_bytes is None:
            host_bytes = min(HOST_BYTES, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 4)
        if device.type == "cuda":
            host_bytes //= 2  # pinned memory is rounded up to powers of two
        device_bytes = DEVICE_SHARE * torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0

        homes, used = [], 0
        for view in views:
            used += 4 * view.camera.width * view.camera.height  # three channels, and perhaps a mask
            if used <= device_bytes + host_bytes:
                homes.append(device if used <= device_bytes else torch.device("cpu"))
        self._kept = list(
            self._pool.map(lambda index, home: self._load(index).to(home), range(len(homes)), homes)
        )

    def __getitem__(self, index: int) -> Target:
        if index in self._coming:
            target = self._coming.pop(index).result()
        else:
            target = self._kept[index] if index < len(self._kept) else self._load(index)
        return target if target.pixels.device == self._device else target.to(self._device)

    @property
    def holds_all(self) -> bool:
        return len(self._kept) == len(self._views)

    def prefetch(self, indices: Iterable[int]) -> None:
        for index in indices:
            if index >= len(self._kept) and index not in self._coming:
                self._coming[index] = self._pool.submit(self._load, index)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _load(self, index: int) -> Target:
        pixels, mask, _ = self._views[index].load()
        counted = pixels[0].numel() if mask is None else max(int(mask.sum()), 1)
        if self._device.type == "cuda":  # only copies from pinned memory leave the host free
            pixels, mask = pixels.pin_memory(), None if mask is None else mask.pin_memory()
        return Target(pixels, mask, counted)
