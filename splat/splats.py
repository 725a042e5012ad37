"""A cloud of 3D Gaussians."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

from torch import Tensor

from splat.errors import UserError

SH_C0 = 0.28209479177387814
MAX_SH_DEGREE = 4
PRIMITIVES = ("3dgs", "mip", "3dgut")


@dataclass(frozen=True, eq=False)
class Splats:
    """N Gaussians as they are optimised: before the exponential, the sigmoid and normalisation."""

    means: Tensor  # (N, 3)
    log_scales: Tensor  # (N, 3)
    rotations: Tensor  # (N, 4) quaternions (w, x, y, z) of any length
    opacity_logits: Tensor  # (N,)
    sh: Tensor  # (N, (degree + 1)², 3); a splat's mean colour is ½ + SH_C0 · sh[:, 0]
    primitive: str = "3dgs"  # how they are meant to be drawn
    linear_light: bool = False  # colours are blended in linear light, and the image is then encoded as sRGB

    def __post_init__(self) -> None:
        count = len(self.means)
        allowed: dict[str, list[tuple[int, ...]]] = {
            "means": [(count, 3)],
            "log_scales": [(count, 3)],
            "rotations": [(count, 4)],
            "opacity_logits": [(count,)],
            "sh": [(count, (degree + 1) ** 2, 3) for degree in range(MAX_SH_DEGREE + 1)],
        }
        for name, tensor in self._tensors().items():
            if tensor.shape not in allowed[name]:
                shapes = " or ".join(map(str, allowed[name]))
                raise UserError(f"Splats.{name} has shape {tuple(tensor.shape)}, expected {shapes}")
        if self.primitive not in PRIMITIVES:
            raise UserError(f"primitive={self.primitive} does not exist; choose from {', '.join(PRIMITIVES)}")

    def __len__(self) -> int:
        return len(self.means)

    def __getitem__(self, index: Tensor | slice) -> "Splats":
        return self._map(lambda tensor: tensor[index])

    @property
    def sh_degree(self) -> int:
        return round(self.sh.shape[1] ** 0.5) - 1

    def to(self, *args: Any, **kwargs: Any) -> "Splats":
        """Applies `Tensor.to` to every attribute."""
        return self._map(lambda tensor: tensor.to(*args, **kwargs))

    def _tensors(self) -> dict[str, Tensor]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.type is Tensor}

    def _map(self, function: Callable[[Tensor], Tensor]) -> "Splats":
        changes: dict[str, Any] = {name: function(tensor) for name, tensor in self._tensors().items()}
        return replace(self, **changes)
