"""Races this checkout against a git revision of this project. benchmark.py calls this.

The goal is the rival's held-out PSNR with the given keys, less 0.05 dB. Each side then gets its own shortest
run that reaches the goal, with the other keys unchanged; race_search.py has the rule. Without that search,
each side makes one run with the given keys. The ratio is our training time over the rival's.

The sides take turns, so that drift in the machine's speed hits both.
"""

import json
import math
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from race_plot import check_plot, plot
from race_search import first_steps, next_steps
from race_sides import Run, Side, copy_checkout, unpack_revision

from splat.errors import UserError

MARGIN = 0.05  # dB
WARM_UP_STEPS = 20
RIVAL, OURS = "rival", "ours"


@dataclass
class Heat:
    """One scene with one set of keys: a row of the table, and a panel of the plot."""

    labels: dict[str, str]  # the row's first columns
    keys: dict[str, str]  # as typed, with `data`
    goal: float | None = None
    runs: dict[str, list[Run]] = field(default_factory=lambda: {RIVAL: [], OURS: []})

    @property
    def steps(self) -> int:
        try:
            steps = float(self.keys["steps"])
        except (KeyError, ValueError):
            steps = 0
        if steps < 1 or not steps.is_integer():
            raise UserError("--race needs the length of the run that sets the goal, such as steps=3000")
        return int(steps)

    def reaches(self, run: Run) -> bool:
        return self.goal is None or run.psnr >= self.goal

    def result(self, side: str) -> Run:
        """The shortest run that reaches the goal, or else the best."""
        best = max(self.runs[side], key=lambda run: run.psnr)
        return min(filter(self.reaches, self.runs[side]), key=lambda run: run.steps, default=best)

    def ratio(self) -> float:
        ours = self.result(OURS)
        return ours.seconds / self.result(RIVAL).seconds if self.reaches(ours) else math.inf

    def row(self) -> dict[str, Any]:
        row: dict[str, Any] = {**self.labels} if self.goal is None else {**self.labels, "Goal": self.goal}
        for side, owner in (RIVAL, "Rival "), (OURS, "Our "):
            run = self.result(side)
            figures = {"steps": run.steps, "PSNR": run.psnr, "SSIM": run.ssim, "seconds": run.seconds}
            row |= {owner + name: figure for name, figure in figures.items()}
        return row | _ratio_cell(self.ratio())


@dataclass
class _Race:
    sides: dict[str, Side]
    heats: Sequence[Heat]
    record_file: Path | None

    def open(self, heat: Heat, search: bool) -> None:
        """A short run of each side, which builds its kernels and shows that it can score this scene."""
        if search:
            rival, ours = (self.train(heat, side, first_steps(heat.steps)) for side in self.sides)
        else:
            keys = heat.keys | {"steps": str(WARM_UP_STEPS)}
            rival, ours = (side.train(keys) for side in self.sides.values())
        if rival.split != ours.split:
            message = f"the scores of {heat.keys['data']} do not compare: the rival has {rival.split}, "
            message += f"and we have {ours.split}; test_every=8 splits the photos alike"
            if search:
                raise UserError(message)
            print(f"warning: {message}", file=sys.stderr)

    def search(self, heat: Heat) -> None:
        heat.goal = goal = self.train(heat, RIVAL, heat.steps).psnr - MARGIN
        turns = [OURS, RIVAL]
        while turns:
            side = turns.pop(0)
            if steps := next_steps(heat.steps, goal, {run.steps: run.psnr for run in heat.runs[side]}):
                self.train(heat, side, steps)
                turns.append(side)

    def train(self, heat: Heat, side: str, steps: int | None = None) -> Run:
        run = self.sides[side].train(heat.keys if steps is None else heat.keys | {"steps": str(steps)})
        heat.runs[side].append(run)
        self.save()
        figures = f"{run.steps:,} steps, {run.psnr:.2f} dB, {run.seconds:.1f} s"
        print(f"{' '.join(heat.labels.values())}, {self.sides[side].name}: {figures}", file=sys.stderr)
        return run

    def record(self) -> dict[str, Any]:
        sides = {key: {"name": side.name, "commit": side.commit} for key, side in self.sides.items()}
        return {"sides": sides, "heats": [asdict(heat) for heat in self.heats]}

    def save(self) -> None:
        if self.record_file:
            self.record_file.write_text(json.dumps(self.record(), indent=2))


def race_revision(
    revision: str, heats: Sequence[Heat], search: bool, record_file: Path | None, plot_file: Path | None
) -> Iterator[dict[str, Any]]:
    """Yields the table's rows. If we never reach a goal, its row has our best run, and "never" as ratio."""
    _check(heats, record_file, plot_file)
    with tempfile.TemporaryDirectory() as folder:
        rival = unpack_revision(revision, Path(folder, RIVAL))
        race = _Race({RIVAL: rival, OURS: copy_checkout(Path(folder, OURS))}, heats, record_file)
        for heat in heats:  # first, so that a bad scene or key does not end the race when it is nearly over
            race.open(heat, search)
        for heat in heats:
            if search:
                race.search(heat)
                race.save()
            else:
                for side in race.sides:
                    race.train(heat, side)
            yield heat.row()
    if len(heats) > 1:
        ratios, blank = [heat.ratio() for heat in heats], dict.fromkeys(heats[0].row())
        yield blank | {"Scene": "Median"} | _ratio_cell(statistics.median(ratios))
        yield blank | {"Scene": "Worst"} | _ratio_cell(max(ratios))
    if plot_file:
        plot(race.record(), plot_file)


def _check(heats: Sequence[Heat], record_file: Path | None, plot_file: Path | None) -> None:
    for heat in heats:
        if not Path(heat.keys["data"]).exists():
            raise UserError(f"the scene {heat.keys['data']} does not exist")
        if taken := heat.keys.keys() & {"output", "resume"}:
            raise UserError(f"a race starts each run afresh, in a temporary folder; leave out {min(taken)}")
    if plot_file:
        check_plot(plot_file)
    for file in filter(None, (record_file, plot_file)):
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.is_dir():
            raise UserError(f"{file} is a folder; name a file")


def _ratio_cell(ratio: float) -> dict[str, float | str]:
    return {"Ratio": "never" if math.isinf(ratio) else ratio}
