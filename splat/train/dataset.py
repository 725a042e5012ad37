"""A scene made ready for training: in the training frame, split, and on the device."""

import random
from functools import lru_cache

import torch

from splat.errors import UserError
from splat.ops.cameras import Views
from splat.ops.population import random_key
from splat.scene import Scene
from splat.train.frame import Frame
from splat.train.photos import PhotoStore

_PREFETCH = 8  # photos


class Dataset:
    def __init__(
        self, scene: Scene, frame: Frame, test_every: int, batch: int, seed: int, device: torch.device
    ) -> None:
        self.names = [view.name for view in scene.views]
        self.cameras = [frame.camera(view.camera) for view in scene.views]
        everything = range(len(self.names))
        # A lone photo cannot be both held out and trained on.
        self.test = list(everything[::test_every]) if test_every and len(everything) > 1 else []
        self.train = sorted(set(everything) - set(self.test))
        if not self.train:
            raise UserError("the scene has no photos to train on")

        uploaded = Views.upload(self.cameras, device)
        self.views = [uploaded[index] for index in everything]
        self.photos = PhotoStore(scene.views, device)
        self._batch, self._seed = batch, seed

    def choose(self, step: int) -> list[int]:
        """The photos of a step. Each epoch is a fresh shuffle that depends on the seed alone."""
        first, end = step * self._batch, (step + 1) * self._batch
        if not self.photos.holds_all:
            self.photos.prefetch(map(self._photo_at, range(first, end + _PREFETCH)))
        return list(map(self._photo_at, range(first, end)))

    def views_of(self, photos: list[int]) -> Views:
        return Views.join([self.views[photo] for photo in photos])

    def _photo_at(self, position: int) -> int:
        epoch, place = divmod(position, len(self.train))
        return self.train[_shuffle(self._seed, epoch, len(self.train))[place]]


@lru_cache(maxsize=16)
def _shuffle(seed: int, epoch: int, count: int) -> list[int]:
    generator = random.Random(random_key(seed, epoch, "order"))
    return sorted(
        range(count), key=lambda _: generator.random()
    )  # the one method that no Python version changes
