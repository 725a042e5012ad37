"""The standard 3DGS PLY layout."""

import numpy as np
import torch
from plyfile import PlyData

from splat.splats import Splats


def read_ply(path):
    """The file's splats in float64."""
    vertices = PlyData.read(path)["vertex"].data

    def columns(*names):
        table = np.array([vertices[name] for name in names], dtype=np.float64)
        return torch.from_numpy(table.reshape(len(names), len(vertices)).T.copy())

    def numbered(prefix):
        count = sum(name.startswith(prefix) for name in vertices.dtype.names)
        return columns(*(f"{prefix}{i}" for i in range(count)))

    rest = numbered("f_rest_")
    rest = rest.reshape(len(vertices), 3, rest.shape[1] // 3).mT  # stored channel by channel
    return Splats(
        means=columns("x", "y", "z"),
        log_scales=numbered("scale_"),
        rotations=numbered("rot_"),
        opacity_logits=columns("opacity")[:, 0],
        sh=torch.cat([numbered("f_dc_")[:, None], rest], 1),
    )
