"""The compile-time axes of the kernels: the one list of what exists.

Kernels see each field and property as a constant: `sh_degree` is `kShDegree`, and `camera="fisheye"` is
`kCamera == CameraAxis::kFisheye`. A kernel depends on exactly the constants that its sources mention.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from typing import Any, Self

from splat.choices import ACCUMS, MAX_SH_DEGREE, PRECISIONS, PRIMITIVES, RAY_DISTORTIONS
from splat.errors import UserError
from splat.lens import DISTORTIONS, MODELS, check_lens


def axis(values: Sequence[Any], default: Any = None) -> Any:
    return field(default=values[0] if default is None else default, metadata={"values": tuple(values)})


@dataclass(frozen=True, eq=False)
class Axes:
    """A choice of one value on each of the axes that a subclass declares."""

    def __post_init__(self) -> None:
        for name, values in self.axes().items():
            if (value := getattr(self, name)) not in values:
                raise UserError(f"{name}={value} does not exist; choose from {', '.join(map(str, values))}")

    @cached_property
    def _key(self) -> str:
        """Every launch looks its variant up. A string keeps its hash; a dataclass would hash each field."""
        return repr(self)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Axes) and self._key == other._key

    @classmethod
    @cache
    def axes(cls) -> dict[str, tuple[Any, ...]]:
        return {member.name: member.metadata["values"] for member in fields(cls)}

    def element_types(self) -> dict[str, str]:
        """What the kernels' type aliases stand for in this variant."""
        return {}

    @classmethod
    def constant_names(cls) -> list[str]:
        return [*cls.axes(), *(name for name, member in vars(cls).items() if isinstance(member, property))]

    @classmethod
    def combinations(cls, names: Sequence[str]) -> Iterator[Self]:
        """Every variant that exists and differs from the default only on the named axes."""
        for values in itertools.product(*(cls.axes()[name] for name in names)):
            try:
                yield cls(**dict(zip(names, values, strict=True)))
            except UserError:
                continue


NO_AXES = Axes()


@dataclass(frozen=True, eq=False)
class Variant(Axes):
    primitive: str = axis(PRIMITIVES)
    sh_degree: int = axis(range(MAX_SH_DEGREE + 1), default=3)
    camera: str = axis(tuple(MODELS))
    distortion: str = axis(tuple(DISTORTIONS))
    depth: bool = axis((False, True))
    median: bool = axis((False, True))
    ray_distortion: str = axis(tuple(RAY_DISTORTIONS))
    accum: str = axis(ACCUMS)
    score_kind: str = axis(("none", "error", "gradient"))  # what the step records for densification
    pose_gradient: bool = axis((False, True))
    linear_light: bool = axis((False, True))  # the blend is followed by the sRGB curve
    precision: str = axis(PRECISIONS)
    scale_agnostic: bool = axis((False, True))  # the rule for the means
    trust_region: bool = axis((False, True))  # the rule for colours in linear light
    feature_chunk: int = axis((16, 8, 4))  # how many feature channels one pass blends
    normals: bool = axis((False, True))  # they are drawn, and depths are those of the splats' planes
    lens_gradient: bool = axis((False, True))
    shutter: bool = axis((False, True))  # it rolls, and the backward pass gives its motion's gradient
    lean: bool = axis((False, True))  # the optimiser's method; else it is plain Adam

    def __post_init__(self) -> None:
        super().__post_init__()
        check_lens(self.camera, self.distortion)

    @property
    def per_ray(self) -> bool:
        return self.primitive == "3dgut"

    @property
    def has_normals(self) -> bool:
        return self.normals or self.ray_distortion == "normal_depth"

    @property
    def casts_rays(self) -> bool:
        return self.per_ray or self.has_normals

    @property
    def wraps(self) -> bool:
        return self.camera == "equirectangular"

    @property
    def distorts(self) -> bool:
        return self.ray_distortion != "none"

    @property
    def accumulates(self) -> bool:
        return self.accum != "none"

    @property
    def scored(self) -> bool:
        return self.score_kind != "none"

    @property
    def camera_gradient(self) -> bool:
        return self.camera_fields > 0

    @property
    def light(self) -> bool:
        return self.precision == "light"

    @property
    def sh_moments(self) -> bool:
        return not self.lean

    @property
    def coded_sh_moments(self) -> bool:
        return self.sh_moments and self.light

    def element_types(self) -> dict[str, str]:
        codes = {"Fine": "i16", "Coarse": "i8", "FineRatio": "u16", "CoarseRatio": "u8"}
        return codes if self.light else dict.fromkeys(codes, "float")

    # Sizes that the host needs for its buffers. The kernels assert that they are right.

    @property
    def sh_fields(self) -> int:
        return 3 * ((self.sh_degree + 1) ** 2 - 1)

    @property
    def row_floats(self) -> int:
        return (20 if self.per_ray else 12) + 4 * self.has_normals

    @property
    def gradient_floats(self) -> int:
        return (16 if self.per_ray else 12) + 4 * self.has_normals

    @property
    def view_sums(self) -> int:
        return 1 if self.lean else 3 * self.scale_agnostic

    @property
    def camera_fields(self) -> int:
        return 9 * self.pose_gradient + 7 * self.lens_gradient + 6 * self.shutter

    @property
    def saved_planes(self) -> int:
        return RAY_DISTORTIONS[self.ray_distortion] + 4 * self.median

    @property
    def prefix_planes(self) -> int:
        return 4 + 3 * self.has_normals + self.depth + self.distorts + RAY_DISTORTIONS[self.ray_distortion]


@dataclass(frozen=True, eq=False)
class BinVariant(Axes):
    wraps: bool = axis((False, True))
    key_bytes: int = axis((2, 4))  # of a sort key: tile numbers take two where they fit

    def element_types(self) -> dict[str, str]:
        return {"Key": f"u{8 * self.key_bytes}"}


@dataclass(frozen=True, eq=False)
class GatherVariant(Axes):
    element_bytes: int = axis((4, 2, 1))

    def element_types(self) -> dict[str, str]:
        return {"Element": f"u{8 * self.element_bytes}"}


@dataclass(frozen=True, eq=False)
class KnnVariant(Axes):
    scalar_bytes: int = axis((4, 8))
    fixed_dims: int = axis((3, 2, 4, 0))  # 0 takes any number
    capacity: int = axis((4, 1, 8, 16, 0))  # neighbours held in registers; 0 takes any number, in memory

    def element_types(self) -> dict[str, str]:
        return {"Scalar": "float" if self.scalar_bytes == 4 else "double"}

    @classmethod
    def fitting(cls, scalar_bytes: int, dims: int, k: int) -> Self:
        capacity = min((slots for slots in cls.axes()["capacity"] if slots >= k), default=0)
        return cls(scalar_bytes, dims if dims in cls.axes()["fixed_dims"] else 0, capacity)


@dataclass(frozen=True, eq=False)
class GridVariant(Axes):
    features: int = axis(range(1, 9), default=2)  # of a hash grid's entry
