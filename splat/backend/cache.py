"""The user cache: entries named by a digest of what made them, built under a lock, published by rename."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock

from splat.errors import UserError


def cache_folder() -> Path:
    if chosen := os.environ.get("SPLAT_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "splatlens"


def entry_path(name: str, key: Iterable[str], suffix: str = "") -> Path:
    digest = hashlib.sha256("\0".join(key).encode()).hexdigest()[:16]
    return cache_folder() / f"{name}-{digest}{suffix}"


@contextmanager
def publishing(entries: Iterable[Path]) -> Iterator[dict[Path, Path]]:
    """Yields a draft path for each entry that is missing, and publishes the drafts if the body succeeds.

    The locks are the operating system's, so a killed process releases them. Entries that exist are not
    locked, which lets a filled cache be read-only.
    """
    with ExitStack() as stack:
        drafts = {}
        for entry in sorted(set(entries)):  # one order in every process, so that none waits in a circle
            if not entry.exists():
                draft = stack.enter_context(_draft(entry))
                if not entry.exists():
                    drafts[entry] = draft
        yield drafts
        for entry, draft in drafts.items():
            draft.rename(entry)


def cached(name: str, key: Iterable[str], suffix: str, build: Callable[[Path], None]) -> Path:
    """The entry for `key`. If it is missing, `build` makes it, as a file or a folder, at the path given."""
    entry = entry_path(name, key, suffix)
    with publishing([entry]) as drafts:
        if drafts:
            build(drafts[entry])
    return entry


@contextmanager
def _draft(entry: Path) -> Iterator[Path]:
    work = entry.parent / "work"
    with ExitStack() as stack:
        try:
            work.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(work / f"{entry.name}.lock"))
            for abandoned in work.glob(f"{entry.name}.draft-*"):
                shutil.rmtree(abandoned, ignore_errors=True)
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix=f"{entry.name}.draft-", dir=work))
        except OSError as error:
            raise UserError(
                f"Cannot write to the cache {entry.parent} ({error.strerror}). "
                "Set SPLAT_CACHE to a writable folder."
            ) from error
        yield Path(folder) / entry.name
