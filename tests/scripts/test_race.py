"""The race against a revision: its search on made-up curves, and the rest on a repository of stand-ins."""

import importlib
import itertools
import json
import math
import random
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from splat.errors import UserError
from tests.scripts.running import SCRIPTS, run, table
from tests.scripts.test_peers import write_scene

# Gains 1 dB for each doubling of the steps, up to a limit. A step takes 10 ms, and a first run builds.
TRAINER = """
import json, math, os, sys
keys = dict(word.split("=", 1) for word in sys.argv[2:])
if "{name}" == keys.get("fail"):
    sys.exit("no such key")
built = os.path.join(os.environ["SPLAT_CACHE"], "{name}")
steps, build_seconds = int(float(keys["steps"])), 0 if os.path.exists(built) else 100
open(built, "w").close()
print("{name}", steps, keys.get("background"), file=open(keys["data"] + "/log", "a"))
print("Photos  7 to train on,", keys.get("{name}_held_out", 1), "held out, 0 skipped")
psnr = min(20 + math.log2(steps / {steps_to_20_db}), float(keys.get("{name}_limit", 20)))
psnr = None if keys.get("test_every") == "0" else psnr
metrics = dict(steps=steps, psnr=psnr, ssim=0.5, train_seconds=steps / 100 + build_seconds)
json.dump(metrics, open(keys["output"] + "/metrics.json", "w"))
"""


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    return importlib.import_module


@pytest.fixture
def searched(script):
    """The PSNR of each run that a search makes on a curve, by steps."""
    search = script("race_search")

    def searched(curve, goal, given=3000):
        psnr, steps = {}, search.first_steps(given)
        while steps:
            assert steps not in psnr
            psnr[steps] = curve(steps)
            steps = search.next_steps(given, goal, psnr)
        return psnr

    return searched


def shortest(psnr, goal):
    return min((steps for steps in psnr if psnr[steps] >= goal), default=None)


def saturating(steps):
    return 30 - (3000 / steps) ** 0.7


def overfitting(steps, peak=900):
    return 22 - 0.5 * math.log2(steps / peak) ** 2


def test_the_ladder_has_even_rungs_through_the_given_steps(script):
    ladder = script("race_search").ladder(3000)
    assert {750, 3000} < set(ladder) and (ladder[0], ladder[-1]) == (47, 6000)
    assert all(1.15 < upper / lower < 1.21 for lower, upper in itertools.pairwise(ladder))


@pytest.mark.parametrize("given", [1, 2, 7, 30, 3000])
@pytest.mark.parametrize("curve", [saturating, overfitting, lambda steps: overfitting(steps, 200)])
def test_the_search_finds_what_trying_every_rung_finds(script, searched, curve, given):
    every = {steps: curve(steps) for steps in script("race_search").ladder(given)}
    for goal in (*every.values(), max(every.values()) + 0.01):
        assert shortest(searched(curve, goal, given), goal) == shortest(every, goal)


@pytest.mark.parametrize("curve", [saturating, lambda steps: saturating(steps) - steps / 2000])
def test_noise_seldom_misleads_the_search_and_it_costs_less_than_climbing(script, searched, curve):
    generator, right, cost, climb = random.Random(0), 0, 0, 0
    for _ in range(200):
        every = {steps: generator.gauss(curve(steps), 0.1) for steps in script("race_search").ladder(3000)}
        goal = every[3000] - 0.05
        made, answer = searched(every.get, goal), shortest(every, goal)
        right += shortest(made, goal) == answer
        cost, climb = cost + sum(made), climb + sum(steps for steps in every if steps <= answer)
    assert right >= 180 and cost < 0.7 * climb


@pytest.fixture
def race(script, tmp_path, monkeypatch):
    """Races in a repository whose commit needs 800 steps for 20 dB, and whose working tree needs 200."""
    if not shutil.which("git"):
        pytest.skip("needs git")
    root = tmp_path / "project"
    for folder in (root / "splat", root / "kernels", root / "configs", tmp_path / "cache"):
        folder.mkdir(parents=True)
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    (root / "README").touch()
    for words in ("init", "add .", "commit --message Empty", "tag empty"):
        subprocess.run([*git, *words.split()], cwd=root, check=True)
    (root / "splat/__init__.py").touch()
    (root / "splat/__main__.py").write_text(TRAINER.format(name="old", steps_to_20_db=800))
    for words in ("add .", "commit --message Old"):
        subprocess.run([*git, *words.split()], cwd=root, check=True)
    (root / "splat/__main__.py").write_text(TRAINER.format(name="new", steps_to_20_db=200))
    monkeypatch.setattr(script("race_sides"), "CHECKOUT", root)
    monkeypatch.setenv("SPLAT_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(root)  # from where `python -m splat` would take the working tree for both
    module = script("race")

    def race(*key_sets, revision="HEAD", search=True, plot=None):
        heats = [module.Heat({"Scene": "a$b$"}, {"data": str(tmp_path), **keys}) for keys in key_sets]
        return list(module.race_revision(revision, heats, search, tmp_path / "race.json", plot))

    return race


def log(folder):
    return [line.split() for line in (folder / "log").read_text().splitlines()]


def test_each_side_gets_its_shortest_run_to_the_rivals_score(race, tmp_path):
    (row,) = race({"steps": "1.6e3", "background": "000000"})
    assert list(row.values()) == ["a$b$", 19.95, 800, 20, 0.5, 8, 200, 20, 0.5, 2, 0.25]
    names, steps, backgrounds = zip(*log(tmp_path), strict=True)
    assert names[:9] == ("old", "old", "new", "new", "old", "new", "old", "new", "old")  # twice if it built
    assert set(backgrounds) == {"000000"}
    (heat,) = json.loads((tmp_path / "race.json").read_text())["heats"]
    saved = [run for runs in heat["runs"].values() for run in runs]
    assert len(saved) == len(steps) - 2 and all(run["seconds"] == run["steps"] / 100 for run in saved)


def test_a_goal_that_is_never_reached_is_the_worst(race):
    first, never, _, median, worst = race({"steps": "4"}, {"steps": "4", "new_limit": "12"}, {"steps": "2"})
    assert (never["Our PSNR"], never["Ratio"]) == (12, "never")
    assert (first["Ratio"], median["Ratio"], worst["Ratio"]) == (0.25, 0.5, "never")
    assert list(first) == list(worst)


def test_side_by_side_is_one_run_each_after_a_warm_up(race, tmp_path):
    (row,) = race({"steps": "400"}, search=False)
    assert list(row.values()) == ["a$b$", 400, 19, 0.5, 4, 400, 20, 0.5, 4, 1]
    assert [line[:2] for line in log(tmp_path) if line[1] != "20"] == [["old", "400"], ["new", "400"]]


def test_scores_on_different_photos_stop_a_race_and_are_flagged_side_by_side(race, capsys):
    keys, message = (
        {"steps": "4", "old_held_out": "1,200"},
        "1,200 held out, and we have 7 to train on, 1 held",
    )
    with pytest.raises(UserError, match=message):
        race(keys)
    assert race(keys, search=False) and message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("revision", "keys", "message"),
    [
        ("nowhere", {}, "no commit nowhere"),
        ("empty", {}, "empty has no `splat` package"),
        ("HEAD", {"fail": "old"}, "fail=old` of HEAD ended with status 1\nno such key"),
        ("HEAD", {"test_every": "0"}, "held out no photo"),
        ("HEAD", {"steps": "many"}, "such as steps=3000"),
        ("HEAD", {"data": "missing"}, "missing does not exist"),
        ("HEAD", {"resume": "run"}, "leave out resume"),
    ],
)
def test_a_race_that_cannot_start_says_why_and_keeps_the_last_record(race, tmp_path, revision, keys, message):
    (tmp_path / "race.json").write_text("earlier")
    with pytest.raises(UserError, match=message):
        race({"steps": "800", **keys}, revision=revision)
    assert (tmp_path / "race.json").read_text() == "earlier"


def test_a_missing_matplotlib_is_noticed_before_training(race, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(UserError, match="needs matplotlib"):
        race({"steps": "800"}, plot=tmp_path / "race.svg")
    assert not (tmp_path / "log").exists()


def test_the_record_redraws_the_plot_also_of_a_broken_race(race, script, tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")

    def redrawn():
        monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "race.json"), str(tmp_path / "again.svg")])
        script("race_plot").main()
        return (tmp_path / "again.svg").read_text()

    race({"steps": "4"}, plot=tmp_path / "images/race.svg")
    picture = redrawn()
    assert picture == (tmp_path / "images/race.svg").read_text()
    assert {"a$b$", "HEAD", "this version", "goal"} < set(ElementTree.fromstring(picture).itertext())
    with pytest.raises(UserError, match="of this version ended"):
        race({"steps": "800", "fail": "new"}, {"steps": "800"})
    assert redrawn().count("a$b$") == 1


@pytest.mark.slow
def test_the_last_commit_trains_beside_the_checkout(tmp_path):
    if not (SCRIPTS.parent / ".git").exists():
        pytest.skip("needs a clone")
    keys = "device=cpu", "steps=10", "max_splats=900"
    (row,) = table(run("benchmark.py", write_scene(tmp_path / "scene"), *keys, "--beside", "HEAD"))
    assert (row["Rival steps"], row["Our steps"]) == ("10", "10")
    assert float(row["Rival PSNR"]) == pytest.approx(float(row["Our PSNR"]), abs=3)
