"""Photos as the loss takes them. Results last until the next call."""

from collections.abc import Sequence

import torch
from torch import Tensor

from splat.arithmetic import ceil_div
from splat.backend import Workspace
from splat.backend.modules import PHOTO
from splat.ops.table import BUNDLE
from splat.scene import Photo


def over_background(workspace: Workspace, photo: Photo, background: Sequence[float]) -> Tensor:
    """A photo's uint8 pixels, with `background` showing through where it is transparent."""
    if photo.alpha is None:
        return photo.pixels
    opaque = workspace.empty("opaque_photo", *photo.pixels.shape, dtype=torch.uint8)
    planes = {"photo": photo.pixels.flatten(1), "alpha": photo.alpha.flatten(), "opaque": opaque.flatten(1)}
    workspace.launch(PHOTO, "over_background", background=background, count=photo.alpha.numel(), **planes)
    return opaque


def shrink(workspace: Workspace, photo: Photo, factor: int) -> Photo:
    """Averages squares of `factor` pixels, and drops what is left over at the right and the bottom."""
    _, height, width = photo.pixels.shape
    size = height // factor, width // factor
    planes = {"photo": photo.pixels, "mask": photo.mask, "alpha": photo.alpha}
    small = {
        f"small_{name}": workspace.empty(f"small_{name}", *plane.shape[:-2], *size, dtype=plane.dtype)
        for name, plane in planes.items()
        if plane is not None
    }
    count = size[0] * ceil_div(size[1], BUNDLE) * BUNDLE
    workspace.launch(PHOTO, "shrink", factor=factor, count=count, **planes, **small)
    return Photo(small["small_photo"], small.get("small_mask"), small.get("small_alpha"))
