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

_PREFETCH = 8  # steps


class Dataset:
    def __init__(self, scene: Scene, frame: Frame, test_every: int, seed: int, device: torch.device) -> None:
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
        self._seed = seed

    def choose(self, step: int) -> int:
        """The photo of a step. Each epoch is a fresh shuffle that depends on the seed alone."""
        if not self.photos.holds_all:
            self.photos.prefetch(map(self._photo_of, range(step, step + _PREFETCH)))
        return self._photo_of(step)

    def _photo_of(self, step: int) -> int:
        epoch, place = divmod(step, len(self.train))
        return self.train[_shuffle(self._seed, epoch, len(self.train))[place]]


@lru_cache(maxsize=16)
def _shuffle(seed: int, epoch: int, count: int) -> list[int]:
    generator = random.Random(random_key(seed, epoch, "order"))
    return sorted(
        range(count), key=lambda _: generator.random()
    )  # the one method that no Python version changes
