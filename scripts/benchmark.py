"""Trains each scene, and prints a table of held-out quality, time per step by stage, and peak memory.

    python scripts/benchmark.py scenes/fox scenes/bonsai downscale=2 steps=1500 max_splats=40000
    python scripts/benchmark.py scenes/fox steps=1500 primitive=3dgs,mip,3dgut
    python scripts/benchmark.py scenes/fox downscale=2 steps=1500 max_splats=33000 --opensplat ./opensplat
    python scripts/benchmark.py scenes/fox steps=1500 precision=full,light --floors
    python scripts/benchmark.py scenes/fox steps=1500 --busy
    python scripts/benchmark.py scenes/fox steps=500 --openmp 20
    python scripts/benchmark.py --mipnerf360 360_v2 preset=best
    python scripts/benchmark.py scenes/fox scenes/bonsai steps=3000 --race 4ab7fad --plot race.svg
    python scripts/benchmark.py scenes/lego steps=7000 --beside HEAD~1

Any `splat train` key may follow the folders, and values with commas give one row each. Without a folder it
trains the demo scene. Every row is a real run in a process of its own, except with --openmp. "Host" is the
part of a step in which no kernel runs: the Python and torch that do not overlap one.

--race takes a git revision of this project. Its held-out PSNR with the given keys, less 0.05 dB, is the goal,
and each side gets its shortest run that reaches it: race_search.py has the rule. "Ratio" is our training time
over the rival's, or "never", beside our best run, if up to twice the given steps do not reach the goal.
"""

import argparse
import itertools
import json
import multiprocessing
import statistics
import sys
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import torch
from floors import stages_beside_floors
from peers import Row, race_gsplat, race_opensplat
from race import Heat, race_revision
from stage_clock import StageClock
from threads import busy_cores, team_beside_openmp
from typed_keys import typed_keys

from splat import train
from splat.backend import choose_device
from splat.demo import demo_folder
from splat.errors import UserError
from splat.training.memory import prefer_huge_pages

# Outdoor scenes are scored at a quarter of their size, and indoor ones at half.
MIPNERF360 = dict.fromkeys(("bicycle", "flowers", "garden", "stump", "treehill"), 4)
MIPNERF360 |= dict.fromkeys(("room", "counter", "kitchen", "bonsai"), 2)
FORMATS = {
    "SSIM": ".3f",
    "Seconds": ".1f",
    "Speed-up": ".1f",
    "Over floor": ".1f",
    "Team over OpenMP": ".3f",
    "Standard error": ".3f",
}  # other floats get two decimals
FORMATS |= {"Rival SSIM": ".3f", "Our SSIM": ".3f", "Rival seconds": ".1f", "Our seconds": ".1f"}
FORMATS |= dict.fromkeys(("Splats", "Peak MiB", "Reserved MiB", "Copy GB/s", "Peak GFMA/s"), ",.0f")


def measure(keys: dict[str, Any], floors: bool) -> list[Row]:
    prefer_huge_pages()
    device = choose_device(keys.get("device", "auto"))
    if device.type == "cuda":
        torch.cuda.set_device(device)
    clock = StageClock(device)
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        metrics = train(output=folder, **keys).metrics
        if floors:
            return stages_beside_floors(Path(folder), device, clock)
    stages, total = clock.milliseconds(), 1000 * metrics["train_seconds"] / metrics["steps"]
    row = {
        "PSNR": metrics["psnr"],
        "SSIM": metrics["ssim"],
        "Splats": metrics["splats"],
        "Seconds": metrics["train_seconds"],
        "ms/step": total,
        **stages,
        "Host": total - sum(stages.values()),
        "Peak MiB": metrics["peak_memory_bytes"] / 2**20,
    }
    if device.type == "cuda":
        row["Reserved MiB"] = metrics["peak_reserved_bytes"] / 2**20
    return [row]


def measure_apart(keys: dict[str, Any], floors: bool = False) -> list[Row]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, keys, floors).result()


def idle_and_busy(keys: dict[str, Any]) -> Iterator[Row]:
    (idle,) = measure_apart(keys)
    yield {"Busy cores": 0, **idle, "Slowdown": 1.0}
    with busy_cores(half := max(torch.get_num_threads() // 2, 1)):
        (busy,) = measure_apart(keys)
    yield {"Busy cores": half, **busy, "Slowdown": busy["Seconds"] / idle["Seconds"]}


def mipnerf360(root: Path, keys: dict[str, Any]) -> Iterator[Row]:
    if missing := [name for name in MIPNERF360 if not (root / name).is_dir()]:
        raise UserError(f"{root} lacks {', '.join(missing)}; flowers and treehill are a separate download")
    rows = []
    for name, downscale in MIPNERF360.items():
        rows += measure_apart({**keys, "data": root / name, "downscale": downscale, "test_every": 8})
        yield {"Scene": name, **rows[-1]}
    yield {"Scene": "Mean", **{key: statistics.mean(row[key] for row in rows) for key in rows[0]}}


def rows_of(arguments: argparse.Namespace, folder: str | None, keys: dict[str, Any]) -> Iterable[Row]:
    if arguments.mipnerf360:
        return mipnerf360(arguments.mipnerf360, keys)
    if arguments.busy:
        return idle_and_busy({**keys, "data": folder})
    if arguments.openmp:
        return [team_beside_openmp({**keys, "data": folder}, arguments.openmp)]
    if arguments.opensplat:
        return race_opensplat(arguments.opensplat, folder or str(demo_folder()), keys)
    if arguments.gsplat:
        return race_gsplat(folder, keys)
    return measure_apart({**keys, "data": folder}, arguments.floors)


def cases(words: list[str]) -> Iterator[tuple[dict[str, str], str | None, dict[str, str]]]:
    """For each combination of a folder and values: its row's first columns, the folder, and the keys."""
    folders = [word for word in words if "=" not in word or Path(word).exists()]
    choices = {key: text.split(",") for key, _, text in (w.partition("=") for w in words if w not in folders)}
    scenes: list[str | None] = [*folders]
    for folder, values in itertools.product(scenes or [None], itertools.product(*choices.values())):
        keys = dict(zip(choices, values, strict=True))
        varied = {key: value for key, value in keys.items() if len(choices[key]) > 1}
        yield {"Scene": Path(folder or "demo").name, **varied}, folder, keys


def table_rows(arguments: argparse.Namespace) -> Iterator[Row]:
    rows = []
    for labels, folder, texts in cases(arguments.words):
        keys = typed_keys(f"{key}={text}" for key, text in texts.items())
        for measured in rows_of(arguments, folder, keys):
            rows.append(labels | measured)
            yield rows[-1]
            if arguments.json:
                arguments.json.write_text(json.dumps(rows, indent=2))


def race_rows(arguments: argparse.Namespace, revision: str) -> Iterator[Row]:
    heats = [
        Heat(labels, {"data": folder or str(demo_folder()), **keys})
        for labels, folder, keys in cases(arguments.words)
    ]
    return race_revision(revision, heats, arguments.race is not None, arguments.json, arguments.plot)


def cell(column: str, value: str | float | None) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return format(value, FORMATS.get(column, "," if isinstance(value, int) else ".2f"))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("words", nargs="*", metavar="FOLDER|KEY=VALUE[,VALUE]")
    parser.add_argument(
        "--json",
        metavar="FILE",
        type=Path,
        help="also write the rows there, or all runs of a revision's race",
    )
    parser.add_argument("--plot", metavar="SVG|PNG", type=Path, help="draw those runs' PSNR against time")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--floors", action="store_true", help="time further steps, beside their floors")
    mode.add_argument("--busy", action="store_true", help="run again, with half of the cores busy")
    mode.add_argument("--openmp", metavar="PAIRS", type=int, help="take turns with OpenMP's threads")
    mode.add_argument("--race", metavar="REVISION", help="race it to its own PSNR")
    mode.add_argument(
        "--beside", metavar="REVISION", help="one run of it and one of ours, with the same keys"
    )
    mode.add_argument("--opensplat", metavar="BINARY", help="race it from start to exit")
    mode.add_argument("--gsplat", action="store_true", help="race its step on the same splats; needs a GPU")
    mode.add_argument(
        "--mipnerf360", metavar="FOLDER", type=Path, help="the nine scenes, at their usual sizes"
    )
    arguments = parser.parse_intermixed_args()
    revision = arguments.beside if arguments.race is None else arguments.race
    if arguments.plot and revision is None:
        parser.error("--plot needs --race or --beside")

    for number, row in enumerate(
        table_rows(arguments) if revision is None else race_rows(arguments, revision)
    ):
        if number == 0:
            print(f"| {' | '.join(row)} |\n{'|---' * len(row)}|")
        print(f"| {' | '.join(itertools.starmap(cell, row.items()))} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
