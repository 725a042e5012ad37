"""Held-out PSNR of real scenes with a flaw put in, for each set of training keys. Prints a Markdown table.

    python scripts/casual_quality.py castle stone_sign --flaw exposure_jitter=1 --keys "" exposure=true
    python scripts/casual_quality.py castle --keys "" "refine_poses=true seed=1"

A flaw NAME=A,B is `with_NAME(scene, A, B)` of scripts/flaws.py. Without one, the scenes stay clean.
"Splats alone" is the PSNR without the learned vignetting, against the held-out photos without the flaw.
"""

import argparse
import sys
import tempfile
import time
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import flaws
import torch
from typed_keys import typed_keys

from splat import load_scene, train
from splat.demo import demo_folder
from splat.model.trained import open_model
from splat.render.renderer import Renderer
from splat.render.scores import matching_views, write_scores
from splat.scene import Scene

STANDARD = "downscale=2 steps=1500 max_splats=40000"


def flawed(scene: Scene, flaw: str) -> Scene:
    name, _, values = flaw.partition("=")
    return getattr(flaws, f"with_{name}")(scene, *typed_keys([f"values=[{values}]"])["values"])


def measure(path: Path, names: list[str], keys: str, output: Path) -> list[str]:
    options = typed_keys(f"{STANDARD} {keys}".split())
    scene = clean = load_scene(
        demo_folder() if path == Path("demo") else path, downscale=options.pop("downscale")
    )
    for flaw in names:
        scene = flawed(scene, flaw)
    start = time.process_time()
    with redirect_stdout(sys.stderr):
        result = train(scene, output=output, **options)
    seconds, metrics = time.process_time() - start, result.metrics
    scores = metrics["psnr"], splats_alone(output, clean)
    return [*(f"{psnr:.2f}" for psnr in scores), f"{metrics['coverage']:.1%}", f"{seconds:.1f}"]


def splats_alone(run: Path, clean: Scene) -> float:
    model = replace(open_model(run), vignetting={})
    views = matching_views(model, model.test_names, clean)
    return write_scores(Renderer(model, torch.device("cpu")), views, None, run)["psnr"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenes", nargs="+", type=Path, help="folders, or `demo`")
    parser.add_argument("--flaw", nargs="+", default=[], help="applied in turn")
    parser.add_argument("--keys", nargs="+", default=[""], help=f"one run for each, over {STANDARD}")
    parser.add_argument("--output", type=Path, help="keeps the runs, as SCENE-0, SCENE-1, ...")
    arguments = parser.parse_args()

    print("| Scene | Flaw | Keys | PSNR | Splats alone | Pixels | CPU seconds |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for path in arguments.scenes:
            for number, keys in enumerate(arguments.keys):
                output = (arguments.output or Path(scratch)) / f"{path.name}-{number}"
                figures = measure(path, arguments.flaw, keys, output)
                cells = [path.name, " ".join(arguments.flaw) or "none", keys, *figures]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
