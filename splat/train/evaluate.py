"""Scores on the held-out photos."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from splat.ops.loss import compare
from splat.train.trainer import Trainer


class Evaluation(NamedTuple):
    psnr: float  # means over the photos
    ssim: float
    sample: Tensor  # uint8 (3, H, 2 W) on the CPU: the first photo's render beside it


def evaluate(trainer: Trainer, photos: Sequence[int]) -> Evaluation:
    """Renders are clamped to [0, 1], and pixels outside a photo's mask do not count."""
    scores, sample = [], None
    for photo in photos:
        image, target = trainer.render(photo).clamp_(0, 1), trainer.dataset.photos[photo]
        error = (image - target.pixels / 255).square_()
        squared_error = (error if target.mask is None else error * target.mask).sum()
        ssim = compare(trainer.workspace, image, target.pixels, target.mask, 0.0, 0.0).sums[:, 1].sum()
        scores.append(torch.stack([squared_error, ssim]) / (3 * target.counted))
        if sample is None:
            sample = torch.cat([image.mul(255).round().byte(), target.pixels], 2).cpu()
    assert sample is not None
    errors, ssims = torch.stack(scores).cpu().double().unbind(1)
    return Evaluation(errors.clamp(min=1e-10).log10().mean().item() * -10, ssims.mean().item(), sample)
