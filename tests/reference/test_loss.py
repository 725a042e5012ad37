import pytest
import torch

from tests.reference import loss, psnr


def pair():
    return torch.rand(2, 3, 14, 17, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def test_one_pixel_matches_the_statistics_of_its_window():
    image, photo = pair()
    offsets = torch.cartesian_prod(torch.arange(-5, 6), torch.arange(-5, 6)).double()
    window = torch.softmax(-offsets.square().sum(1) / 4.5, 0)
    structure = 0
    for channel in torch.nn.functional.pad(torch.stack([image, photo], 1), (5, 5, 5, 5)):
        covariance = torch.cov(channel[:, 2:13, 7:18].flatten(1), correction=0, aweights=window)
        structure += (2 * covariance[0, 1] + 0.03**2) / (covariance.trace() + 0.03**2) / 3
    assert loss(image, photo)[2][2, 7] == pytest.approx((1 - structure) ** 4)


def test_a_lone_pixel_has_a_closed_form():
    image, photo = torch.full((3, 1, 1), 0.25), torch.full((3, 1, 1), 0.5)
    tap = torch.softmax(-(torch.arange(-5, 6.0) ** 2) / 4.5, 0)[5].item() ** 2
    luminance = (0.25 * tap**2 + 1e-4) / (0.3125 * tap**2 + 1e-4)
    structure = (0.25 * tap * (1 - tap) + 9e-4) / (0.3125 * tap * (1 - tap) + 9e-4)
    l1, ssim, _ = loss(image, photo)
    assert (l1, ssim) == (0.25, pytest.approx(luminance * structure))


def test_masking_is_cropping():
    image, photo = pair()
    mask = torch.zeros(14, 17, dtype=torch.bool)
    mask[:, :9] = True
    l1, ssim, error_map = loss(image, photo, mask)
    torch.testing.assert_close((l1, ssim, error_map[:, :9]), loss(image[..., :9], photo[..., :9]))
    assert not error_map[:, 9:].any()
    assert psnr(image, image + torch.where(mask, 0.1, 0.7), mask) == pytest.approx(20)
