"""The image losses against the reference."""

import pytest
import torch
import torch.nn.functional as F

from splat.ops.loss import compare, median_loss
from tests import reference
from tests.ops.measure import assert_near
from tests.ops.scenes import generator, uniform

L1_WEIGHT, SSIM_WEIGHT = 0.8, 0.2


def pictures(width, height):
    """A photo with both smooth and noisy parts, and a render that is close to it but leaves 0…1."""
    rng = generator(width)
    smooth = F.interpolate(torch.rand(1, 3, 5, 7, generator=rng), (height, width), mode="bilinear")[0]
    noise = 0.3 * torch.linspace(-1, 1, width).clamp(min=0) * torch.randn(2, 3, height, width, generator=rng)
    photo = (255 * (smooth + noise[0])).clamp(0, 255).to(torch.uint8)
    return 1.1 * smooth + 0.5 * noise.sum(0), photo


def run_compare(backend, image, photo, mask):
    tensors = (None if tensor is None else tensor.to(backend.device) for tensor in (image, photo, mask))
    return compare(backend.workspace(), *tensors, L1_WEIGHT, SSIM_WEIGHT)


@pytest.mark.core
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    "size", [(1, 1), (7, 3), (2, 30), (32, 24), (144, 64), (149, 67), (301, 13)], ids=str
)
def test_compare(backend, size, masked):
    image, photo = pictures(*size)
    mask = None
    if masked:
        mask = torch.rand(image.shape[1:], generator=generator(1)) > 0.1
        mask[size[1] // 3 : size[1] // 2, : size[0] // 2] = False
    assert_compare_conforms(backend, image, photo, mask)


@pytest.mark.core
@pytest.mark.parametrize("masked", [False, True])
def test_what_matches_the_photo_is_skipped_only_out_of_reach(backend, masked):
    """Spots that differ in one channel: at corners, inside a block, and just beyond the reach of another."""
    _, photo = pictures(200, 100)
    image = photo / 255
    for channel, y, x in (0, 0, 0), (1, 20, 47), (2, 40, 109), (0, 59, 150), (1, 99, 199):
        image[channel, y, x] += 3
    mask = torch.rand(100, 200, generator=generator(1)) > 0.02 if masked else None
    assert_compare_conforms(backend, image, photo, mask)


def assert_compare_conforms(backend, image, photo, mask):
    result, masked = run_compare(backend, image, photo, mask), mask is not None
    exact = image.double().requires_grad_()
    l1, ssim, error_map = reference.loss(exact, photo.double() / 255, mask)
    values = 3 * mask.sum() if masked else image.numel()
    (values * (L1_WEIGHT * l1 - SSIM_WEIGHT * ssim)).backward()
    assert_near("L1 and SSIM", result.sums.double().sum(0) / values, torch.stack([l1, ssim]), 1e-5, scale=0.1)
    tied = (image - photo / 255).abs() < 1e-6  # L1's slope has no sign there
    assert_near("loss gradient", result.gradient.cpu()[~tied], exact.grad[~tied], 1e-3)
    if tied.any():  # L1 adds its weight with either sign, or nothing
        rest = (result.gradient.cpu() - exact.grad)[tied] / L1_WEIGHT
        assert (rest - rest.round()).abs().max() < 1e-3
    assert_near("error map", result.error_map, error_map, 1e-3, scale=1e-3)


def test_a_perfect_image_has_no_error(backend):
    _, photo = pictures(40, 30)
    result = run_compare(backend, photo.float() * torch.tensor(1 / 255), photo, None)
    l1, ssim = result.sums.sum(0).cpu() / photo.numel()
    assert l1 < 1e-7
    assert ssim == pytest.approx(1, abs=1e-5)
    assert result.error_map.max() < 1e-12


def test_masked_pixels_have_no_influence(backend):
    image, photo = pictures(40, 30)
    mask = torch.rand(30, 40, generator=generator(0)) > 0.3
    expected = run_compare(backend, image, photo, mask)
    actual = run_compare(backend, image.where(mask, 1e10), photo.where(mask, 7), mask)
    assert all(map(torch.equal, actual, expected))


def test_an_empty_mask_gives_zeros(backend):
    result = run_compare(backend, *pictures(40, 30), torch.zeros(30, 40, dtype=torch.bool))
    assert not any(tensor.any() for tensor in result)


@pytest.mark.core
@pytest.mark.parametrize("masked", [False, True])
def test_median_loss(backend, masked):
    rng = generator(0)
    depth, median = uniform(rng, -12, 12, 2, 29, 41).exp()
    median[:3], depth[0], median[3] = 0, 0, depth[3]
    mask = torch.rand(29, 41, generator=rng) > 0.3 if masked else None
    on_device = (None if tensor is None else tensor.to(backend.device) for tensor in (depth, median, mask))
    result = median_loss(backend.workspace(), *on_device, 0.3)

    counted = (median > 0) & (mask if masked else True)
    exact = torch.stack([depth, median]).double().requires_grad_()
    terms = 0.3 * exact.where(counted, 1).log().diff(dim=0)[0].abs()
    terms.sum().backward()
    assert_near("median loss", result.terms, terms, 2e-6, scale=0.1)  # a GPU's log and division allow 1.2e-6
    assert_near("median loss gradient", torch.stack(result[1:]), exact.grad, 1e-6, scale=1e-30)
