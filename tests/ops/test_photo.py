import pytest
import torch
import torch.nn.functional as F

from splat.ops.photo import over_background, shrink
from splat.scene import Photo
from tests.ops.scenes import generator


@pytest.mark.core
def test_the_background_shows_through_a_transparent_photo(backend):
    straight, alpha = torch.randint(256, (4, 29, 41), generator=generator(0)).split([3, 1])
    premultiplied, background = (straight * alpha / 255).round(), (0.2, 1.0, 0.0)
    photo = Photo(premultiplied.byte().to(backend.device), None, alpha[0].byte().to(backend.device))
    expected = premultiplied + (255 - alpha) * torch.tensor(background).view(3, 1, 1)
    assert (over_background(backend.workspace(), photo, background).cpu() - expected).abs().max() <= 0.5001


@pytest.mark.core
@pytest.mark.parametrize("factor", [2, 3, 4])
def test_shrinking_averages_whole_squares(backend, factor):
    planes = torch.randint(256, (5, 29, 155), generator=generator(0), dtype=torch.uint8).to(backend.device)
    photo = Photo(planes[:3], planes[3] > 9, planes[4])
    small = shrink(backend.workspace(), photo, factor)
    means = (F.avg_pool2d(planes.float(), factor) + 0.5).floor().byte()
    assert torch.equal(small.pixels, means[:3]) and torch.equal(small.alpha, means[4])
    assert torch.equal(small.mask, F.avg_pool2d(photo.mask[None].float(), factor)[0] == 1)
    assert shrink(backend.workspace(), Photo(photo.pixels, None), factor)[1:] == (None, None)
