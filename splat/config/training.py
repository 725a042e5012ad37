"""The types and ranges of a training run's options. configs/train.yaml has their defaults and meanings."""

import math
from dataclasses import dataclass
from typing import Annotated

from splat.choices import (
    ACCUMS,
    DEPTH_MODES,
    MASK_MODES,
    MAX_SH_DEGREE,
    PRECISIONS,
    PRIMITIVES,
    RAY_DISTORTIONS,
)
from splat.color import BLACK, Color, parse_color
from splat.config.schema import Open, Range, Section
from splat.errors import UserError
from splat.lens import DISTORTIONS, MODELS, check_request

# The config groups that hold a choice's numbers, each with the key that names the choice. Every file of a
# group sets the same keys, except for those in the section of the group's name.
GROUPS = {"preset": "preset", "densify": "densify.strategy", "geometry": "geometry", "capture": "capture"}

_STEPS = Range(1, 10_000_000)  # a splat counts its steps in float32
_SPLATS = Range(1, 200_000_000)
_DOWNSCALE = Range(1, 1024)
_COUNT = Range(1, 10**12)
_SHARE = Range(0, 1)
_WEIGHT = Range(0, 1000)
_THRESHOLDS = {
    **dict.fromkeys(("ends", "growth_ends", "reset_every", "gradient_threshold"), _SHARE),
    **dict.fromkeys(("long_scale", "other_scale", "opacity"), Range(0.01, 1)),
    "spread": Range(0, 10),
    "recycle": Range(0, 0.5),
    "noise": Range(0, 10**7),
    "small": Range(1e-9, 1000),
    "split_shrink": Range(1, 100),
    "reset_opacity": Range(0.0001, 0.99),
}
_SKY_SPLATS = 256
_UNFIXED = "auto", "random"  # backgrounds that are no colour
_LEARNED = {
    **dict.fromkeys(("mixing", "decay", "pull", "discount", "held_out", "starts"), _SHARE),
    "momentum": Range(0, 0.999),
}


@dataclass(frozen=True)
class Bounds(Section):
    min_views: Annotated[int, _COUNT]
    max_views: Annotated[int, _STEPS]
    min_splats: Annotated[int, _SPLATS]
    max_splats: Annotated[int, _SPLATS]
    pixels: Annotated[int, _COUNT]


@dataclass(frozen=True)
class Budget(Section):
    """A preset's numbers. Where one of the first three is None, the rest derive it from the capture."""

    views: Annotated[int | None, _STEPS]
    max_splats: Annotated[int | None, _SPLATS]
    pixels: Annotated[int | None, _COUNT]
    views_per_photo: Annotated[int, _COUNT]
    pixels_per_splat: Annotated[int, _COUNT]
    cpu: Bounds
    cuda: Bounds

    def downscale_for(self, device_type: str, median_pixels: float) -> int:
        return math.ceil(math.sqrt(median_pixels / (self.pixels or getattr(self, device_type).pixels)))

    def views_for(self, device_type: str, photos: int) -> int:
        """Steps × total batch."""
        bounds: Bounds = getattr(self, device_type)
        return self.views or min(max(self.views_per_photo * photos, bounds.min_views), bounds.max_views)

    def splats_for(self, device_type: str, total_pixels: int) -> int:
        """`total_pixels` is of all the training photos, at training size."""
        bounds: Bounds = getattr(self, device_type)
        splats = round(total_pixels // self.pixels_per_splat, -4)
        return self.max_splats or min(max(splats, bounds.min_splats), bounds.max_splats)


@dataclass(frozen=True)
class Densify(Section):
    strategy: str
    accum: Annotated[str | None, ACCUMS]
    numbers: Annotated[dict[str, float], Open(Range(0, 10**9), _THRESHOLDS, depth=0)]


@dataclass(frozen=True)
class Coarse(Section):
    quarter_ends: Annotated[float, _SHARE]
    half_ends: Annotated[float, _SHARE]
    pixels_per_splat: Annotated[float, _WEIGHT]


@dataclass(frozen=True)
class Init(Section):
    splats: str | None
    scale: Annotated[str, ("hash_knn", "knn")]
    count: Annotated[int | None, _SPLATS]


@dataclass(frozen=True)
class PerParameter(Section):
    means: Annotated[float, Range(0, 10)]
    scales: Annotated[float, Range(0, 10)]
    rotations: Annotated[float, Range(0, 10)]
    opacity: Annotated[float, Range(0, 10)]
    color: Annotated[float, Range(0, 10)]
    sh: Annotated[float, Range(0, 10)]


@dataclass(frozen=True)
class Optimizer(Section):
    method: Annotated[str, ("lean", "adam")]
    lr: PerParameter  # the first rate
    decay: PerParameter  # the last rate over the first
    cooldown: Annotated[float, _SHARE]
    fused: bool
    scale_agnostic: bool
    trust_region: bool

    @property
    def lean(self) -> bool:
        return self.method == "lean"


@dataclass(frozen=True)
class TrainOptions(Section):
    """None stands for a value that the preset, or the run, chooses.

    `updated` sets values alone. The functions of `compose` also bring the numbers of a preset or strategy.
    """

    data: str | None
    output: str | None
    resume: str | None
    model: str | None
    images: str | None
    discover: bool
    masks: str
    mask_mode: Annotated[str, MASK_MODES]
    invert_masks: bool
    mask_fixed: bool | None
    depths: str
    depth_mode: Annotated[str, DEPTH_MODES]
    preset: str
    steps: Annotated[int | None, _STEPS]
    max_splats: Annotated[int | None, _SPLATS]
    downscale: Annotated[float | None, _DOWNSCALE]
    test_every: Annotated[int | None, Range(0, 1_000_000)]
    device: str
    seed: Annotated[int, Range(0, 2**63 - 1)]
    batch: Annotated[int, Range(1, 1024)]
    precision: Annotated[str, PRECISIONS]
    geometry: str
    capture: str
    primitive: Annotated[str, PRIMITIVES]
    sh_degree: Annotated[int, Range(0, MAX_SH_DEGREE)]
    camera: Annotated[str, ("auto", *MODELS)]
    distortion: Annotated[str, ("auto", *DISTORTIONS)]
    ray_distortion: Annotated[str, tuple(RAY_DISTORTIONS)]
    background: str
    linear_light: bool
    distractors: bool
    exposure: bool
    vignetting: bool
    refine_poses: bool
    refine_intrinsics: bool
    rolling_shutter: bool
    coarse_to_fine: bool
    free_space: bool
    sky: bool
    dropout: Annotated[float | None, Range(0, 0.9)]
    view: bool
    budget: Budget
    coarse: Coarse
    densify: Densify
    init: Init
    loss: Annotated[dict[str, float], Open(_WEIGHT, {"ssim": _SHARE})]
    optimizer: Optimizer
    learned: Annotated[dict[str, dict[str, float]], Open(_WEIGHT, _LEARNED, depth=2)]
    checkpoint_seconds: Annotated[float, Range(0, 10**9)]  # stays last: it shows that a config.yaml is whole

    @property
    def background_color(self) -> Color:
        """What held-out photos are scored over, and renders drawn over."""
        return BLACK if self.background in _UNFIXED else parse_color("background", self.background)

    @property
    def masks_what_is_fixed(self) -> bool:
        return self.masks != "none" if self.mask_fixed is None else self.mask_fixed

    def resolved(self, *, steps: int, max_splats: int, downscale: float, accum: str) -> "ResolvedOptions":
        chosen = {"steps": steps, "max_splats": max_splats, "downscale": downscale, "densify.accum": accum}
        return ResolvedOptions.from_keys(self.as_keys() | chosen)

    def check(self) -> None:
        """Refuses combinations that do not exist."""
        check_request(self.camera, self.distortion)
        if self.background not in _UNFIXED:
            parse_color("background", self.background)
        if self.test_every == 1:
            raise UserError("test_every=1 holds out every photo; use 2 or more, or 0 to train on all")
        if self.optimizer.trust_region and not self.linear_light:
            raise UserError("optimizer.trust_region is a rule for linear colours; add linear_light=true")
        if self.max_splats and (self.init.count or 0) > self.max_splats:
            raise UserError(
                f"init.count={self.init.count} is above max_splats={self.max_splats}; raise max_splats"
            )
        if self.sky and (self.max_splats or _SKY_SPLATS) < _SKY_SPLATS:
            raise UserError(f"sky=true needs max_splats={_SKY_SPLATS} or more, to have room for its dome")
        strategy, accum = self.densify.strategy, self.densify.accum
        if accum is not None and (accum == "none") == (strategy == "error"):
            raise UserError(
                f"densify={strategy} with densify.accum={accum} does not exist; densify=error takes max, sum "
                "or avg, and the others take none"
            )


@dataclass(frozen=True)
class ResolvedDensify(Densify):
    accum: Annotated[str, ACCUMS]


@dataclass(frozen=True)
class ResolvedOptions(TrainOptions):
    """What a run trains with and stores: nothing is left to the preset or the strategy."""

    steps: Annotated[int, _STEPS]
    max_splats: Annotated[int, _SPLATS]
    downscale: Annotated[float, _DOWNSCALE]
    densify: ResolvedDensify

    def reopened(self) -> TrainOptions:
        return TrainOptions.from_keys(self.as_keys())
