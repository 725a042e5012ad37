"""What the photometric loss logs."""

import pytest
import torch

from splat.ops.curves import photo_curves
from tests.ops.scenes import generator


@pytest.mark.core
@pytest.mark.parametrize("kept", [None, 0.5, 0], ids=["no mask", "a mask", "an empty mask"])
def test_curves_agree_with_float64(backend, kept):
    rng = generator(0)
    image, sums = 1.4 * torch.rand(3, 21, 530, generator=rng) - 0.2, 100 * torch.rand(7, 2, generator=rng)
    photo = torch.randint(256, image.shape, generator=rng, dtype=torch.uint8)
    mask = torch.rand(21, 530, generator=rng) < (1 if kept is None else kept)
    errors = (image.double().clamp(0, 1) - photo.double() / 255)[:, ::4, ::4][:, mask[::4, ::4]].square()
    l1, ssim = (sums.double().sum(0) / 3000).tolist()
    psnr = -10 * errors.mean().log10().item() if errors.numel() else 100

    image, photo, mask, sums = (tensor.to(backend.device) for tensor in (image, photo, mask, sums))
    curves = photo_curves(backend.workspace(), image, photo, None if kept is None else mask, sums, 1000, 0.2)
    assert list(map(float, curves)) == pytest.approx([0.8 * l1 + 0.2 * (1 - ssim), l1, 1 - ssim, psnr], 1e-5)
