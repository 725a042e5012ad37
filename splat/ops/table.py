"""Splats as the kernels store them: in bundles of 32, field by field, so that every load is coalesced."""

from dataclasses import dataclass

import torch
from torch import Tensor

from splat.splats import Splats

BUNDLE = 32
# The columns of `Table.core`; `CoreField` in math/ellipsoid.h is the same list.
MEAN, LOG_SCALE, ROTATION, OPACITY_LOGIT, BASE_COLOR = (
    slice(0, 3),
    slice(3, 6),
    slice(6, 10),
    10,
    slice(11, 14),
)
CORE_FIELDS = 14


def bundle(columns: Tensor) -> Tensor:
    """(N, fields) -> (bundles, fields, 32), padded with zeros."""
    padded = torch.nn.functional.pad(columns, (0, 0, 0, -len(columns) % BUNDLE))
    return padded.unflatten(0, (len(padded) // BUNDLE, BUNDLE)).transpose(1, 2).contiguous()


def unbundle(table: Tensor, count: int) -> Tensor:
    """(bundles, fields, 32) -> (count, fields). It may share memory with `table`."""
    return table.transpose(1, 2).flatten(0, 1)[:count]


@dataclass
class Table:
    core: Tensor  # float32 (bundles, 14, 32)
    sh: Tensor  # float32 (bundles, 3 (K - 1), 32): the SH coefficients after the first, three channels each
    count: int
    low_pass: Tensor | None = None  # (count,): the variance of mip's 3D filter, until it is baked in

    @classmethod
    def from_splats(cls, splats: Splats) -> "Table":
        """Differentiable."""
        core = [
            splats.means,
            splats.log_scales,
            splats.rotations,
            splats.opacity_logits[:, None],
            splats.sh[:, 0],
        ]
        return cls(
            bundle(torch.cat(core, 1).float()), bundle(splats.sh[:, 1:].flatten(1).float()), len(splats)
        )

    def to_splats(self, primitive: str = "3dgs") -> Splats:
        """A copy, with the 3D filter baked in."""
        core = unbundle(self.core, self.count).clone()
        log_scales, logits = core[:, LOG_SCALE], core[:, OPACITY_LOGIT]
        if self.low_pass is not None:
            wider = 0.5 * torch.logaddexp(2 * log_scales, self.low_pass.log()[:, None])
            log_kept = (log_scales - wider).sum(1).clamp(max=0)
            # logit(k · sigmoid(x)) = ln k - ln(e^-x + 1 - k), which stays finite for any x and k
            log_scales, logits = wider, log_kept - torch.logaddexp(-logits, (-log_kept.expm1()).log())
        higher = unbundle(self.sh, self.count).unflatten(1, (self.sh.shape[1] // 3, 3))
        sh = torch.cat([core[:, None, BASE_COLOR], higher], 1)
        return Splats(core[:, MEAN], log_scales, core[:, ROTATION], logits, sh, primitive)

    @property
    def bundles(self) -> int:
        return len(self.core)

    @property
    def sh_degree(self) -> int:
        return round((self.sh.shape[1] // 3 + 1) ** 0.5) - 1

    def column(self, fields: int | slice) -> Tensor:
        """Core fields as (count,) or (count, fields), for reading."""
        if isinstance(fields, int):
            return self.core[:, fields].flatten()[: self.count]
        return unbundle(self.core[:, fields], self.count)
