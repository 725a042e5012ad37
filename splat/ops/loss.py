"""The losses, each with its gradient from the same kernel."""

from typing import Any, NamedTuple

from torch import Tensor

from splat.arithmetic import ceil_div
from splat.backend import Workspace
from splat.backend.modules import LOSS, MEDIAN_LOSS, NORMAL_LOSS
from splat.backend.variant import NO_AXES
from splat.ops.blend import Planes

# Pixels per block, and floats of scratch per thread, as in cpu/loss.cpp and cuda/loss.cu.
_BLOCKS = {"cpu": (144, 64), "cuda": (32, 24)}
_SCRATCH = 131072


class Comparison(NamedTuple):
    gradient: Tensor  # (3, H, W)
    error_map: Tensor  # (H, W): (1 - SSIM's contrast-structure term)⁴
    sums: Tensor  # (blocks, 2): summed over the blocks, Σ |image - photo| and Σ SSIM over pixels and channels


def compare(
    workspace: Workspace,
    image: Tensor,
    photo: Tensor,
    mask: Tensor | None,
    l1_weight: float,
    ssim_weight: float,
) -> Comparison:
    """The gradient of l1_weight · Σ |image - photo| - ssim_weight · Σ SSIM, over the pixels in `mask`.

    `image` is float32 and `photo` is uint8, both (3, H, W).
    """
    _, height, width = image.shape
    kind = workspace.backend.target.kind
    across, down = ceil_div(width, _BLOCKS[kind][0]), ceil_div(height, _BLOCKS[kind][1])
    result = Comparison(
        workspace.empty("color_gradient", 3, height, width),
        workspace.empty("error_map", height, width),
        workspace.empty("loss_sums", across * down, 2),
    )
    arguments: dict[str, Any] = {"image": image, "photo": photo, "mask": mask, **result._asdict()}
    if kind == "cpu":
        arguments["scratch"] = workspace.empty("loss_scratch", workspace.backend.threads, _SCRATCH)
        arguments["blocks_across"] = across
    weights = {"l1_weight": l1_weight, "ssim_weight": ssim_weight}
    workspace.launch(LOSS, "loss", NO_AXES, across * down, **weights, **arguments)
    return result


class MedianLoss(NamedTuple):
    terms: Tensor  # (H, W), as are the gradients
    depth_gradient: Tensor
    median_gradient: Tensor


def median_loss(
    workspace: Workspace, depth: Tensor, median: Tensor, mask: Tensor | None, weight: float
) -> MedianLoss:
    """weight · |ln depth - ln median| at the pixels in `mask` that have a median."""
    result = MedianLoss(
        *(workspace.empty(f"median_loss_{name}", *depth.shape) for name in MedianLoss._fields)
    )
    planes = {"depth": depth, "median": median, "mask": mask, **result._asdict()}
    workspace.launch(MEDIAN_LOSS, "median_loss", weight=weight, count=depth.numel(), **planes)
    return result


class NormalLoss(NamedTuple):
    terms: Tensor  # (H, W)
    normal_gradient: Tensor  # as the planes are shaped
    alpha_gradient: Tensor
    depth_gradient: Tensor


def normal_loss(
    workspace: Workspace, planes: Planes, rays: Tensor, mask: Tensor | None, weight: float
) -> NormalLoss:
    """weight · Σ w (1 - n·N) at the pixels in `mask` whose four neighbours are solid, and so give an N."""
    _, height, width = rays.shape
    outputs = workspace.empty("normal_loss", 6, height, width)
    by_tangents = workspace.empty("by_tangents", 6, height + 2, width)
    for left_out in (outputs[:, :: max(height - 1, 1)], by_tangents[:, :2], by_tangents[:, -2:]):
        left_out.zero_()
    terms, by_normal, by_alpha, by_depth = loss = NormalLoss(outputs[0], outputs[1:4], outputs[4], outputs[5])
    inputs = {
        "depth": planes.depth,
        "alpha": planes.alpha,
        "normal": planes.normal,
        "mask": mask,
        "weight": weight,
    }
    results = {"terms": terms, "normal_gradient": by_normal, "alpha_gradient": by_alpha}
    shared = {"rays": rays, "by_tangents": by_tangents}
    workspace.launch(
        NORMAL_LOSS, "normal_loss", count=max(height - 2, 0) * width, **inputs, **results, **shared
    )
    workspace.launch(
        NORMAL_LOSS, "gather_depth_gradient", count=height * width, depth_gradient=by_depth, **shared
    )
    return loss
