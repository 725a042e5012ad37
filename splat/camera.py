"""A posed camera."""

from dataclasses import dataclass, field

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Camera:
    """Intrinsics in pixels, with pixel centres at (i + ½, j + ½); +z looks forward and +y down."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    world_to_camera: Tensor = field(default_factory=lambda: torch.eye(4, dtype=torch.float64, device="cpu"))
    model: str = "pinhole"
    distortion: str = "none"
    coefficients: tuple[float, ...] = ()
