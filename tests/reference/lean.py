"""The lean optimiser's step, as docs/training.md states it. Tensors are (N, fields), in a splat's order."""

from typing import NamedTuple

import torch
from scipy.spatial.transform import Rotation

from tests.reference.adam import BETA1, BETA2, EPSILON


class Stepped(NamedTuple):
    change: torch.Tensor  # of every field
    first: torch.Tensor  # the moments of the 14 before the higher SH
    second: torch.Tensor
    fed: torch.Tensor  # the gradient that they took


def axes_of(splats):
    """(N, 3, 3), as columns."""
    return torch.from_numpy(Rotation.from_quat(splats.rotations, scalar_first=True).as_matrix())


def lean_step(splats, gradient, first, second, steps, share, rates, pixels_per_unit=None):
    """`steps` and `share`, of the run's steps that drew the splat, count this step.

    `pixels_per_unit` (N, views) is 0 where a view does not draw the splat. It makes the means scale-agnostic.
    """
    fed, steps = gradient[:, :14].clone(), steps.double()[:, None]
    if pixels_per_unit is not None:
        fed[:, :3] = torch.einsum("nij,ni->nj", axes_of(splats), fed[:, :3])
    first, second = BETA1 * first + (1 - BETA1) * fed, BETA2 * second + (1 - BETA2) * fed**2
    root = (second / (1 - BETA2**steps)).sqrt() + EPSILON
    core = (0.8 * first / (1 - BETA1**steps) + 0.2 * fed) * torch.where(first * fed < 0, 0.7, 1.18) / root
    bands = (gradient[:, 14:].reshape(len(fed), -1, 3) / root[:, None, 11:]).flatten(1).clamp(-8, 8)
    change = -rates * (2 * share[:, None]).rsqrt().clamp(max=4) * torch.cat([core, bands], 1)
    if pixels_per_unit is not None:
        variances = (2 * splats.log_scales.double()).exp() + 0.3 / pixels_per_unit.square().sum(1, True)
        change[:, :3] = torch.einsum("nij,nj->ni", axes_of(splats), change[:, :3] * variances.sqrt())
    return Stepped(change, first, second, fed)
