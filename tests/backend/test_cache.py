import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from splat.backend import cache
from splat.backend.build import build
from splat.backend.cache import cached
from splat.backend.cpu import CpuBackend, cpu_toolchain
from splat.backend.modules import MEDIAN_LOSS
from splat.backend.variant import Axes
from splat.errors import UserError


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    folder = tmp_path / "a $cache: 'é' (1)"
    monkeypatch.setenv("SPLAT_CACHE", str(folder))
    return folder


def test_racing_builders_build_once():
    builds = []

    def make(path):
        builds.append(path)
        time.sleep(0.1)
        path.write_text("whole")

    with ThreadPoolExecutor(4) as pool:
        texts = list(pool.map(lambda _: cached("entry", ["key"], ".txt", make).read_text(), range(4)))
    assert (texts, len(builds)) == (["whole"] * 4, 1)
    assert cached("entry", ["ke", "y"], ".txt", lambda path: path.write_text("other")).read_text() == "other"


def test_a_killed_build_leaves_no_entry_and_no_lock(folder):
    dies = "lambda path: (path.write_text('half'), os.kill(os.getpid(), 9))"
    program = f"import os, runpy; runpy.run_path({cache.__file__!r})['cached']('entry', [], '', {dies})"
    assert subprocess.run([sys.executable, "-c", program]).returncode == -9
    assert cached("entry", [], "", lambda path: path.write_text("whole")).read_text() == "whole"
    assert not list(folder.glob("work/*.draft-*"))


def test_an_unwritable_cache_names_the_cure(folder):
    folder.write_text("a file where the folder should be")
    with pytest.raises(UserError, match="Set SPLAT_CACHE"):
        cached("entry", [], "", print)


def test_a_build_is_announced_once_and_reused(capsys, folder):
    for _ in range(2):
        CpuBackend().prepare([(MEDIAN_LOSS, Axes())])
    assert capsys.readouterr().err == "Building cpu kernels on first use: median_loss\n"
    assert len(list(folder.glob("median_loss-*/kernels.bin"))) == 1


def test_a_failed_build_shows_the_compilers_words_and_caches_nothing(folder):
    toolchain = cpu_toolchain()
    broken = replace(toolchain, command=(*toolchain.command, "--no-such-flag"))
    with pytest.raises(UserError, match="no-such-flag"):
        build(broken, [MEDIAN_LOSS.unit(toolchain.target, Axes())])
    assert not list(folder.glob("median_loss-*"))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("CXX", "no-such-compiler", "CXX=no-such-compiler was not found. Install GCC"),
        ("PATH", "", r"need a C\+\+ compiler"),
        ("CXX", "false", "false does not work"),
        ("SPLAT_CPU_LANES", "5", "choose from 4, 8, 16"),
    ],
)
def test_a_bad_toolchain_names_the_cure(monkeypatch, name, value, message):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv(name, value)
    with pytest.raises(UserError, match=message):
        cpu_toolchain()
