"""What the photometric loss logs about a view."""

from typing import NamedTuple

from torch import Tensor

from splat.arithmetic import ceil_div
from splat.backend import Workspace
from splat.backend.modules import CURVES

STRIDE = 4  # px, between the samples of the PSNR


class Curves(NamedTuple):
    """One number each, valid until the next call."""

    loss: Tensor
    l1: Tensor
    dissimilarity: Tensor  # 1 - SSIM
    psnr: Tensor


def photo_curves(
    workspace: Workspace,
    image: Tensor,
    photo: Tensor,
    mask: Tensor | None,
    sums: Tensor,
    counted: int,
    ssim_share: float,
) -> Curves:
    """`sums` are those that `compare` gave for these planes, over `counted` pixels."""
    columns = ceil_div(image.shape[2], STRIDE)
    errors, curves = workspace.empty("sampled_errors", columns, 2), workspace.empty("curves", 4)
    planes = {"image": image, "photo": photo, "mask": mask}
    workspace.launch(CURVES, "sample_errors", errors=errors, stride=STRIDE, count=columns, **planes)
    weights = {"per_value": 1 / (3 * counted), "ssim_share": ssim_share}
    workspace.launch(CURVES, "sum_curves", sums=sums, errors=errors, curves=curves, count=1, **weights)
    return Curves(*curves.unbind())
