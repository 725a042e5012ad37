"""Scores on the held-out photos."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from splat.backend import Workspace
from splat.color import Color
from splat.ops.loss import compare, over_background
from splat.scene import Photo
from splat.train.trainer import Trainer


class Evaluation(NamedTuple):
    psnr: float  # means over the photos
    ssim: float
    sample: Tensor  # uint8 (3, H, 2 W) on the CPU: the first photo's render beside it


def score(workspace: Workspace, image: Tensor, photo: Photo, background: Color) -> Tensor:
    """The mean squared error and the SSIM of a render (3, H, W) over `background`, which this clamps."""
    pixels, mask = over_background(workspace, photo, background), photo.mask
    error = (image.clamp_(0, 1) - pixels / 255).square_()
    ssim = compare(workspace, image, pixels, mask, 0.0, 0.0).sums[:, 1].sum()
    sums = torch.stack([(error if mask is None else error * mask).sum(), ssim])
    return sums / (pixels.numel() if mask is None else 3 * mask.sum().clamp(min=1))


def evaluate(trainer: Trainer, photos: Sequence[int]) -> Evaluation:
    """Renders are clamped to [0, 1], and pixels outside a photo's mask do not count."""
    scores, sample = [], None
    for photo in photos:
        image, target = trainer.render(photo), trainer.dataset.photos[photo]
        scores.append(score(trainer.workspace, image, Photo(target.pixels, target.mask), (0, 0, 0)))
        if sample is None:
            sample = torch.cat([image.mul(255).round().byte(), target.pixels], 2).cpu()
    assert sample is not None
    errors, ssims = torch.stack(scores).cpu().double().unbind(1)
    return Evaluation(errors.clamp(min=1e-10).log10().mean().item() * -10, ssims.mean().item(), sample)
