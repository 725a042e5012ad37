"""One view of a step."""

import random
from typing import NamedTuple, Self

from torch import Tensor

from splat.color import Color
from splat.ops.cameras import Views, cast_rays
from splat.ops.photo import over_background
from splat.ops.population import random_key
from splat.scene import DepthMap
from splat.training.member import Context


class TrainingView(NamedTuple):
    """A photo as the render should look: at its size, over its background, and on the device."""

    step: int  # how many steps came before
    photo: int  # its index in the dataset
    slot: int  # and among the views that were projected together
    pixels: Tensor  # uint8 (3, H, W)
    mask: Tensor | None  # bool (H, W), false where there is no loss
    counted: int  # pixels in the mask; an estimate if the photo was shrunk, and never 0
    background: Color
    rays: Tensor | None = None  # (3, H, W) in the camera's frame, if the variant or a depth map needs them
    depth_map: DepthMap | None = None  # at its own size, over the frame of the photo before it was shrunk

    @classmethod
    def of(cls, context: Context, step: int, photo: int, slot: int, view: Views) -> Self:
        workspace, options, target = context.workspace, context.options, context.dataset.photos[photo]
        target = target.shrunk(workspace, target.photo.pixels.shape[2] // view.cameras[0].width)
        # Only over changing colours does a transparent pixel differ from one that has the background's.
        if target.photo.alpha is not None or options.background == "random":
            generator = random.Random(random_key(options.seed, step, photo, "background"))
            # In a photo's own steps, so that an empty pixel matches it exactly, and the loss can skip it.
            red, green, blue = (round(255 * generator.random()) / 255 for _ in range(3))
            background = red, green, blue
        else:
            background = options.background_color
        pixels = over_background(workspace, target.photo, background)
        variant = context.variants[photo]
        rays = cast_rays(workspace, variant, view) if variant.casts_rays or target.depth_map else None
        mask, counted = target.photo.mask, max(target.counted, 1)
        return cls(step, photo, slot, pixels, mask, counted, background, rays, target.depth_map)
