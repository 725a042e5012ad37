"""Draws a race again, without training: held-out PSNR against training time, with a panel for each scene.

    python scripts/race_plot.py race.json race.svg

The JSON is what `benchmark.py --race REVISION --json` saves after every run. Each dot is a whole run, and a
ring marks each side's shortest that reaches the goal.
"""

import argparse
import json
import math
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from splat.errors import UserError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SUFFIXES = ".svg", ".png"
COLUMNS, PANEL_INCHES = 3, (3.0, 2.3)
# Middle tones on a clear ground, so that one file suits light and dark pages.
INK, COLORS = "#7d8590", {"rival": "#d9730d", "ours": "#2f81f7"}
STYLE: dict[Any, Any] = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), INK),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon", "text.parse_math"), False),
    "font.sans-serif": ["DejaVu Sans"],  # an SVG repeats this list for every label
    "savefig.transparent": True,
    "savefig.dpi": 150,
    "svg.fonttype": "none",  # text as text, which keeps the file small
    "svg.hashsalt": "race",  # the same runs give the same file
}


def check_plot(file: Path) -> None:
    if file.suffix not in SUFFIXES:
        raise UserError(f"the plot {file} must end in {' or '.join(SUFFIXES)}")
    if not find_spec("matplotlib"):
        raise UserError("the plot needs matplotlib: pip install matplotlib")


def plot(record: dict[str, Any], file: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    heats = [heat for heat in record["heats"] if any(heat["runs"].values())]
    columns, rows = min(len(heats), COLUMNS), math.ceil(len(heats) / COLUMNS)
    with rc_context(STYLE):
        size = PANEL_INCHES[0] * columns + 1, PANEL_INCHES[1] * rows + 0.6
        figure = Figure(size, layout="constrained")
        for number, heat in enumerate(heats, 1):
            _draw_panel(figure.add_subplot(rows, columns, number), heat, record["sides"])
        lines, names = figure.axes[0].get_legend_handles_labels()
        figure.legend(lines, names, loc="outside upper center", ncols=len(lines))
        figure.supxlabel("Training seconds", size="medium")
        figure.supylabel("Held-out PSNR, dB", size="medium")
        figure.savefig(file, metadata={"Date": None})


def _draw_panel(axes: "Axes", heat: dict[str, Any], sides: dict[str, Any]) -> None:
    from matplotlib.ticker import LogLocator, NullLocator

    goal = heat["goal"]
    for side, color in COLORS.items():
        runs = sorted(heat["runs"][side], key=lambda run: run["steps"])
        seconds, psnr = [run["seconds"] for run in runs], [run["psnr"] for run in runs]
        axes.plot(seconds, psnr, "o-", color=color, markersize=3.5, label=sides[side]["name"])
        if goal is not None and (first := next((run for run in runs if run["psnr"] >= goal), None)):
            axes.plot(first["seconds"], first["psnr"], "o", color=color, markersize=10, fillstyle="none")
    if goal is not None:
        axes.axhline(goal, color=INK, linestyle="--", linewidth=1, label="goal", zorder=1)
    labels = (value if key == "Scene" else f"{key}={value}" for key, value in heat["labels"].items())
    axes.set_title(" ".join(labels), size="medium")
    axes.set_xscale("log")
    axes.margins(0.1)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=10))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter("{x:g}")
    axes.locator_params("y", nbins=5, steps=(1, 2, 5, 10))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("record", metavar="JSON", type=Path)
    parser.add_argument("plot", metavar="SVG|PNG", type=Path)
    arguments = parser.parse_args()
    check_plot(arguments.plot)
    try:
        record = json.loads(arguments.record.read_bytes())
    except ValueError:
        record = None
    if not isinstance(record, dict) or "heats" not in record:
        raise UserError(f"{arguments.record} is not the JSON of `benchmark.py --race` or `--beside`")
    arguments.plot.parent.mkdir(parents=True, exist_ok=True)
    plot(record, arguments.plot)


if __name__ == "__main__":
    try:
        main()
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
