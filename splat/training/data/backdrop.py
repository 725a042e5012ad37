"""What `background=auto` trains over."""

import torch

from splat.arithmetic import ceil_div
from splat.scene import Photo
from splat.training.data.dataset import Dataset

PHOTOS = 12  # that are looked at
DARK = 16  # of 255
BACKDROP_SHARE = 0.75  # of the border; bars on two sides, or dark corners, stay under it
_SAMPLES, _BORDER = 64, 6  # along each side of a photo, and how many of them are its border


def choose_background(dataset: Dataset, linear_light: bool, notes: list[str]) -> str:
    """Random colours make surfaces solid, but would also turn a black backdrop into a wall of splats."""
    if linear_light:
        return "black"  # a hundredth of a random colour would outshine a dark surface
    photos = dataset.train[:: ceil_div(len(dataset.train), PHOTOS)]
    shares = torch.tensor([_dark_border(dataset.photos[photo].photo) for photo in photos], device="cpu")
    if shares.median() < BACKDROP_SHARE:
        return "random"
    notes.append("The photos have a black backdrop, which is left empty; background=random would fill it.")
    return "black"


def _dark_border(photo: Photo) -> float:
    """The share of the border that is black, and is neither masked nor transparent."""
    pixels, mask, alpha = photo
    rows, columns = (
        torch.linspace(0, side - 1, _SAMPLES, device=pixels.device).long() for side in pixels.shape[1:]
    )
    some = ..., rows[:, None], columns
    dark = pixels[some].amax(0) <= DARK
    if mask is not None:
        dark &= mask[some]
    if alpha is not None:
        dark &= alpha[some] == 255
    inner = dark[_BORDER:-_BORDER, _BORDER:-_BORDER]
    return int(dark.sum() - inner.sum()) / (dark.numel() - inner.numel())
