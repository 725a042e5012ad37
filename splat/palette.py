"""Numbers as colours."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

# It grows lighter all the way, so its order survives colour blindness and a grey print.
_RAMP = ("101040", "3b2a8c", "2f6fb5", "22a7a0", "7fd05a", "f5dd4a", "fffbe0")


def colorize(levels: Tensor) -> Tensor:
    """(H, W) from 0 to 1 -> (3, H, W) from dark blue through green to pale yellow."""
    return _table(levels.device)[:, levels.nan_to_num().clamp_(0, 1).mul_(255).round_().int()]


def to_bytes(image: Tensor) -> Tensor:
    """(3, H, W) from 0 to 1, which it spoils -> uint8 (H, W, 3) on the CPU."""
    return torch.stack(image.clamp_(0, 1).mul_(255).round_().to(torch.uint8).unbind(), 2).cpu()


@cache
def _table(device: torch.device) -> Tensor:
    stops = np.array([list(bytes.fromhex(stop)) for stop in _RAMP]) / 255
    places = np.linspace(0, len(stops) - 1, 256)
    table = np.stack([np.interp(places, np.arange(len(stops)), channel) for channel in stops.T])
    return torch.tensor(table, dtype=torch.float32, device=device)
