"""Trains with depth maps, and scores the held-out photos' depth against their own maps.

python scripts/depth_quality.py [SCENE] [KEY=VALUE ...] [--every N] [--stretch S] [--maps KIND]

SCENE needs metric maps. Without it, the demo scene has its true depth, at half the size of training.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from typed_keys import typed_keys

import splat
from splat.demo import demo_folder, trace
from splat.model.trained import open_model
from splat.render.renderer import Renderer
from splat.scene import DepthMap, Scene, View
from splat.transform import Similarity

STEPS, MAX_SPLATS, DOWNSCALE = 1500, 40_000, 2


def true_depth(view: View) -> DepthMap:
    camera = view.camera.resized(view.camera.width // 2, view.camera.height // 2)
    return DepthMap((trace(camera, samples=1)[1] * camera.rays()[0][..., 2]).float())


def monocular(view: View, inverse: bool, seed: int) -> DepthMap:
    """The view's map with a scale and shift of its own, and bent smoothly by about 3%."""
    assert view.load_depth
    depth_map, generator = view.load_depth(), torch.Generator().manual_seed(seed)
    bend = F.interpolate(torch.randn(1, 1, 3, 4, generator=generator), depth_map.values.shape, mode="bicubic")
    values = depth_map.values * (0.03 * bend[0, 0]).exp()
    known = values > 0
    values = 1 / values if inverse else values
    scale, shift = torch.rand(2, generator=generator)
    values = 10 ** (2 * scale) * (values - values[known].min() + 0.01 + shift)
    return depth_map._replace(values=values.where(known, 0))


def altered(scene: Scene, stretch: float, maps: str) -> Scene:
    move, views = Similarity(stretch), []
    for index, view in enumerate(scene.views):
        load = view.load_depth if maps == "metric" else partial(monocular, view, maps == "inverse", index)
        views.append(replace(view, camera=move.camera(view.camera), load_depth=view.load_depth and load))
    return replace(scene, views=tuple(views), points=move.points(scene.points), source={})


def median_errors(run: str, truth: Scene, stretch: float) -> dict[str, float]:
    """Of z, in the maps' unit, by channel of `splat render`. An empty pixel is wrong by its whole depth."""
    model = open_model(run)
    renderer, errors = Renderer(model, torch.device("cpu")), {"depth": [], "median": []}  # type: ignore[var-annotated]
    for view in truth.views:
        if view.name in model.test_names and view.load_depth:
            camera, (values, along_rays) = model.cameras[view.name], view.load_depth()
            values = F.interpolate(values[None, None], (camera.height, camera.width), mode="nearest-exact")[
                0, 0
            ]
            cosines = 1 if along_rays else camera.rays()[0][..., 2]
            for channel, found in errors.items():
                found.append(
                    (renderer.values(camera, channel) * cosines / stretch - values)[values > 0].abs()
                )
    return {channel: torch.cat(found).median().item() for channel, found in errors.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", help="a scene's folder, and keys of `splat train`")
    parser.add_argument("--every", type=int, default=1, help="takes every Nth photo")
    parser.add_argument("--stretch", type=float, default=1, help="scales the poses and points")
    parser.add_argument("--maps", choices=("metric", "relative", "inverse"), default="metric")
    arguments = parser.parse_intermixed_args()
    folder = next((word for word in arguments.words if "=" not in word), None)
    keys = typed_keys(word for word in arguments.words if "=" in word)

    scene = splat.load_scene(folder or demo_folder(), downscale=keys.pop("downscale", DOWNSCALE))
    views = [view if folder else replace(view, load_depth=partial(true_depth, view)) for view in scene.views]
    scene = replace(scene, views=tuple(views[:: arguments.every]))
    mode = "metric" if arguments.maps == "metric" else "relative"
    keys = {"steps": STEPS, "max_splats": MAX_SPLATS, "device": "cpu", "depth_mode": mode, **keys}
    with tempfile.TemporaryDirectory() as run:
        start = time.process_time()
        result = splat.train(altered(scene, arguments.stretch, arguments.maps), output=run, **keys)
        seconds, errors = time.process_time() - start, median_errors(run, scene, arguments.stretch)
    print(
        f"PSNR {result.metrics['psnr']:.2f} dB; median error of depth {errors['depth']:.4f}, "
        f"of median {errors['median']:.4f}; {seconds:.0f} CPU seconds"
    )


if __name__ == "__main__":
    main()
