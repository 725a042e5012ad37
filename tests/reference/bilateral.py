"""A bilateral grid of affine colour transforms, through torch's own trilinear sampling."""

import torch
import torch.nn.functional as F


def apply_grid(image, grid):
    """`image` is (3, H, W), and `grid` (y, x, luma, 12) holds each 3×4 matrix less the identity."""
    _, height, width = image.shape
    y, x = torch.meshgrid(
        (torch.arange(height) + 0.5) / height, (torch.arange(width) + 0.5) / width, indexing="ij"
    )
    luma = 0.299 * image[0] + 0.587 * image[1] + 0.114 * image[2]
    places = 2 * torch.stack([x.double(), y.double(), luma], -1) - 1
    volume = grid.permute(3, 2, 0, 1)[None]
    matrices = F.grid_sample(volume, places[None, None], padding_mode="border", align_corners=True)
    matrices = matrices.view(3, 4, height, width)
    return image + (matrices[:, :3] * image).sum(1) + matrices[:, 3]


def roughness(grid):
    return sum(grid.diff(dim=axis).square().sum() for axis in range(3)) / 2
