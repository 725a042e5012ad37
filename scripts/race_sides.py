"""The two sides of a race: copies of this project's source, which train through their own `splat train`."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from splat.backend.cache import cache_folder
from splat.errors import UserError

CHECKOUT = Path(__file__).parents[1]
ERROR_LINES = 8  # shown of a failed run's output


@dataclass(frozen=True)
class Run:
    steps: int
    psnr: float
    ssim: float
    seconds: float
    split: str  # of the photos, in the words of the run's report


@dataclass(frozen=True)
class Side:
    name: str
    commit: str
    source: Path

    def __post_init__(self) -> None:
        """Without a package of its own, Python would silently run the installed one."""
        probe = self._python("-c", "from importlib.util import find_spec; print(find_spec('splat').origin)")
        if not Path(probe.stdout.rstrip("\n")).is_relative_to(self.source):
            raise UserError(f"{self.name} has no `splat` package that Python would import")

    def train(self, keys: Mapping[str, str]) -> Run:
        """A run that added to the cache is made again, since it may have built a kernel within a step."""
        entries = set(cache_folder().glob("*"))
        run = self._train(keys)
        return run if set(cache_folder().glob("*")) <= entries else self._train(keys)

    def _train(self, keys: Mapping[str, str]) -> Run:
        words = ["splat", "train", *(f"{key}={value}" for key, value in keys.items())]
        command = f"`{' '.join(words)}` of {self.name}"
        with tempfile.TemporaryDirectory() as folder:
            result, file = self._python("-m", *words, f"output={folder}"), Path(folder, "metrics.json")
            if result.returncode or not file.exists():
                outcome = f"ended with status {result.returncode}" if result.returncode else "left no metrics"
                last_lines = result.stderr.splitlines()[-ERROR_LINES:]
                raise UserError("\n".join([f"{command} {outcome}", *last_lines]))
            metrics = json.loads(file.read_text())
        if metrics["psnr"] is None:
            raise UserError(f"{command} held out no photo, so it has no score; give test_every=8")
        split = "".join(re.findall(r"[\d,]+ to train on, [\d,]+ held out", result.stdout))
        return Run(metrics["steps"], metrics["psnr"], metrics["ssim"], metrics["train_seconds"], split)

    def _python(self, *words: str) -> subprocess.CompletedProcess[str]:
        """-P keeps the current folder, which may be a checkout, from coming before the source."""
        path = os.pathsep.join(filter(None, (str(self.source), os.getenv("PYTHONPATH"))))
        environment = os.environ | {"PYTHONPATH": path}
        return subprocess.run(
            [sys.executable, "-P", *words], env=environment, capture_output=True, text=True, errors="replace"
        )


def unpack_revision(revision: str, folder: Path) -> Side:
    commit = _git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    if commit is None:
        raise UserError(
            f"git finds no commit {revision} in {CHECKOUT}; a shallow clone needs `git fetch --unshallow`"
        )
    archive = folder.with_suffix(".zip")
    subprocess.run(["git", "-C", CHECKOUT, "archive", "--output", archive, commit], check=True)
    shutil.unpack_archive(archive, folder)
    return Side(revision, commit, folder)


def copy_checkout(folder: Path) -> Side:
    """With uncommitted changes. As a copy, it stays the same if the checkout is edited during a race."""
    for part in ("splat", "kernels", "configs"):
        shutil.copytree(CHECKOUT / part, folder / part)
    return Side("this version", _git("describe", "--always", "--dirty") or "", folder)


def _git(*words: str) -> str | None:
    if not shutil.which("git"):
        raise UserError("racing a revision needs git")
    result = subprocess.run(["git", "-C", CHECKOUT, *words], capture_output=True, text=True)
    return None if result.returncode else result.stdout.strip()
