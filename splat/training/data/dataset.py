"""A scene made ready for training: in the training frame, split, and on the device."""

import math
import random
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache

import torch

from splat.arithmetic import ceil_div
from splat.camera import Camera
from splat.config.training import TrainOptions
from splat.errors import UserError
from splat.io.capture.fit import with_lens
from splat.model.fixed_mask import FixedMask
from splat.ops.population import random_key
from splat.scene import Scene
from splat.training.data.pyramid import Pyramid
from splat.training.data.sharing import camera_numbers
from splat.training.data.store import PhotoStore
from splat.training.distributed.ranks import Ranks
from splat.transform import Similarity

_PREFETCH = 8  # photos
_ROUNDING = 1e-12  # of the distance from the origin; cameras closer together are at one spot


def training_frame(scene: Scene) -> Similarity:
    """To the scene's frame from one in which the cameras lie around the origin, at a radius of 1.

    It takes quantiles, so that a stray camera or point changes nothing.
    """
    positions = torch.stack([view.camera.center for view in scene.views])
    center = positions.quantile(0.5, dim=0)
    radius = (positions - center).norm(dim=1).quantile(0.9, interpolation="lower").item()
    if len(scene.points):  # cameras that barely move say nothing about the scene's size
        radius = max(radius, 0.25 * (scene.points - center).norm(dim=1).median().item())
    x, y, z = center.tolist()
    return Similarity(radius if radius > _ROUNDING * math.hypot(x, y, z) else 1.0, (x, y, z))


class Dataset:
    def __init__(
        self,
        scene: Scene,
        original: Callable[[], Scene],
        frame: Similarity,
        options: TrainOptions,
        ranks: Ranks,
    ) -> None:
        """`original` loads the scene at full size, with its own lenses. `frame` leads back to the scene's."""
        self.scene, self.original, self.frame = scene, original, frame
        self.names = [view.name for view in scene.views]
        self.cameras = [frame.inverse.camera(view.camera) for view in scene.views]
        if options.refine_intrinsics and options.distortion == "auto":
            self.cameras = [_with_room_for_distortion(camera) for camera in self.cameras]
        self.camera_numbers = camera_numbers(self.cameras)  # of each photo, held out or not
        everything, test_every = range(len(self.names)), options.test_every
        if test_every is None:
            self.test = [photo for photo in everything if scene.views[photo].split == "test"]
        else:  # a lone photo cannot be both held out and trained on
            self.test = list(everything[::test_every]) if test_every and len(everything) > 1 else []
        self.train = sorted(set(everything) - set(self.test))
        if not self.train:
            raise UserError("the scene has no photos to train on")

        self.pyramid = Pyramid(self.cameras, ranks.device, options.coarse if options.coarse_to_fine else None)
        mapped = set() if options.depths == "none" else set(self.train)  # never a held-out photo's map
        views = [
            view if i in mapped else replace(view, load_depth=None) for i, view in enumerate(scene.views)
        ]
        self.mapped = [photo for photo, view in enumerate(views) if view.load_depth]
        self.photos = PhotoStore(views, ranks.device, ranks.on_machine)
        self.fixed_masks: list[FixedMask] | None = None  # which `photos` have, once they were looked for
        self._batch, self._seed, self._ranks = options.batch, options.seed, ranks

    def choose(self, step: int) -> list[list[int]]:
        """A step's photos on all ranks, by lens. Each epoch is a shuffle that depends only on the seed."""
        if not self.photos.holds_all:
            steps = range(step, step + 1 + ceil_div(_PREFETCH, self._batch))
            groups = (group for ahead in steps for group in self._photos_of(ahead))
            self.photos.prefetch(p for group in groups for p in group[self._ranks.index :: self._ranks.count])
        return self._photos_of(step)

    def by_lens(self, photos: Iterable[int]) -> list[list[int]]:
        groups: dict[tuple[str, str], list[int]] = {}
        for photo in photos:
            groups.setdefault((self.cameras[photo].model, self.cameras[photo].distortion), []).append(photo)
        return list(groups.values())

    def _photos_of(self, step: int) -> list[list[int]]:
        batch, count = self._batch * self._ranks.count, len(self.train)
        places = (divmod(position, count) for position in range(step * batch, (step + 1) * batch))
        return self.by_lens(self.train[_shuffle(self._seed, epoch, count)[place]] for epoch, place in places)


def _with_room_for_distortion(camera: Camera) -> Camera:
    lens = camera.lens.in_tier("opencv") if camera.distortion == "none" else None
    return with_lens(camera, lens) if lens else camera


@lru_cache(maxsize=16)
def _shuffle(seed: int, epoch: int, count: int) -> list[int]:
    generator = random.Random(random_key(seed, epoch, "order"))
    # `random` is the one method that no Python version changes.
    return sorted(range(count), key=lambda _: generator.random())
