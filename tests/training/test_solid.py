"""What opaque photos train over."""

from dataclasses import replace
from functools import partial

import pytest
import torch

from splat import rasterize, train
from splat.config.compose import train_options
from splat.scene import Photo
from splat.training.setup import set_up

KEYS = {"device": "cpu", "max_splats": 1500}


def with_photos(scene, change):
    views = (replace(view, load=partial(Photo, *change(view.load().pixels.clone()))) for view in scene.views)
    return replace(scene, views=tuple(views))


def middle(pixels):
    kept = torch.zeros_like(pixels[0], dtype=torch.bool)
    kept[8:-8, 10:-10] = True
    return kept


def test_dark_surfaces_are_solid_unless_a_colour_is_asked_for(small_scene, tmp_path):
    scene = with_photos(small_scene, lambda pixels: (pixels // 3, None))

    def clear(name, **keys):
        splats = train(scene, output=tmp_path / name, steps=200, **KEYS, **keys).splats
        return (rasterize(splats, scene.views[1].camera).alpha < 0.9).float().mean()

    assert clear("default") < 0.02
    assert clear("black", background="black") > 0.03  # 0.05 to 0.1, by the seed


def letterboxed(pixels):
    pixels[:, :8] = pixels[:, -8:] = 0
    return pixels, None


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda pixels: (pixels.where(middle(pixels), 9), None), "black"),
        (lambda pixels: (pixels * middle(pixels), middle(pixels)), "random"),
        (lambda pixels: (pixels * middle(pixels), None, middle(pixels).byte() * 255), "random"),
        (letterboxed, "random"),
    ],
    ids=["backdrop", "masked", "transparent", "letterboxed"],
)
def test_only_a_black_backdrop_is_left_empty(small_scene, change, expected):
    setup = set_up(train_options(KEYS), with_photos(small_scene, change))
    assert setup.trainer.context.options.background == expected
    assert ("black backdrop" in setup.summary) == (expected == "black")


@pytest.mark.parametrize(("given", "expected"), [("auto", "black"), ("random", "random")])
def test_linear_light_trains_over_black_unless_told_otherwise(small_scene, given, expected):
    setup = set_up(train_options(KEYS | {"linear_light": True, "background": given}), small_scene)
    assert setup.trainer.context.options.background == expected
