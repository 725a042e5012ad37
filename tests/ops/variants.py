"""The variants under test. Tests share them, and so share their builds."""

from dataclasses import replace
from functools import cache

import pytest

from splat.backend.variant import Variant
from tests.cover import cover, label

AXES = (
    *("primitive", "sh_degree", "camera", "distortion", "depth", "median", "ray_distortion"),
    *("accum", "score_kind", "pose_gradient", "normals"),
)
PLAIN = Variant(distortion="opencv", accum="max", score_kind="error")
PANORAMA = Variant("3dgut", 1, "equirectangular", "none", True, True, "rgb_depth", "avg", "gradient", True)
FISHEYE = Variant("mip", 4, "fisheye", "thin_prism", True, True, "depth", "sum", "error", True, normals=True)
EQUISOLID = Variant("3dgut", 0, "equisolid", "thin_prism", False, True, "normal_depth", pose_gradient=True)
RATIONAL = Variant("mip", 2, "pinhole", "rational", True, False, "depth", "sum", "error")
EXTREMES = (PLAIN, PANORAMA, FISHEYE)
# Between them, these use every SIMD function and every collective of a warp.
CORE = (PLAIN, PANORAMA)
LIGHT = replace(PLAIN, linear_light=True, precision="light", scale_agnostic=True, trust_region=True)
LEAN = replace(PLAIN, lean=True, scale_agnostic=True)
OPTIMIZER_AXES = (
    "primitive",
    "sh_degree",
    "camera",
    "pose_gradient",
    "precision",
    "scale_agnostic",
    "trust_region",
    "lean",
)


@cache
def covering(strength):
    return cover(Variant, AXES, strength, given=(*EXTREMES, EQUISOLID, RATIONAL))


@cache
def covering_optimizers(strength):
    """Those of `covering` with other optimisers, so that their float32 projections and blends are shared."""
    others = (
        replace(PANORAMA, precision="light", scale_agnostic=True),
        replace(FISHEYE, precision="light", lean=True, scale_agnostic=True, trust_region=True),
        replace(EQUISOLID, precision="light", trust_region=True),
        replace(RATIONAL, lean=True),
    )
    return cover(Variant, OPTIMIZER_AXES, strength, given=(PLAIN, LIGHT, *others))


def parameters(variants, core):
    marks = {variant: [pytest.mark.core] * (core and variant in (*CORE, LIGHT)) for variant in variants}
    return [pytest.param(variant, id=label(variant), marks=marks[variant]) for variant in variants]


def each(variants, core=False):
    """Runs a test with each of `variants` as `variant`. With `core`, those in CORE get that mark."""
    return pytest.mark.parametrize("variant", parameters(variants, core))
