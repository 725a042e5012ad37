"""Finds the files that a model names, after they have moved between systems or been converted."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from splat.errors import UserError

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp", ".ppm", ".pgm")


def decode_name(raw: bytes) -> str:
    """Programs store a name's bytes as the system gave them: UTF-8, or a code page on Windows."""
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.decode("cp1252", errors="replace")


def relative_name(name: str) -> str:
    """With forward slashes, and no drive, root or `..`: outputs are named after photos."""
    parts = re.split(r"[/\\]", re.sub(r"^[A-Za-z]:(?=[/\\])", "", name))
    return "/".join(part for part in parts if part not in ("", ".", ".."))


def listing(folder: Path) -> dict[str, Path]:
    """A folder's entries by name; none if there is no such folder."""
    try:
        return {decode_name(os.fsencode(path.name)): path for path in sorted(folder.iterdir())}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise UserError(f"{folder} cannot be read: {error.strerror}") from error


def entry(folder: Path, relative: str) -> Path | None:
    """The file or folder at `relative`, whatever the case of its letters."""
    for part in PurePosixPath(relative).parts:
        if os.path.exists(folder / part):  # noqa: PTH110 (Path.exists raises on an overlong name)
            folder /= part
        elif alike := [path for name, path in listing(folder).items() if _folded(name) == _folded(part)]:
            folder = alike[0]
        else:
            return None
    return folder


def match_photos(folder: Path, names: Iterable[str]) -> dict[str, Path]:
    """The file under `folder` for each relative name that has one."""
    paths = {name: PurePosixPath(name) for name in names}
    uses = Counter(path.name for path in paths.values())
    groups = defaultdict(list)
    for name, path in paths.items():
        groups[str(path.parent)].append(name)
    found: dict[str, Path] = {}
    for parent, group in groups.items():
        subfolder = entry(folder, parent)
        if subfolder is None:  # a path from another machine: the last part is enough if it is unique
            subfolder, group = folder, [name for name in group if uses[paths[name].name] == 1]
        found |= _match_in(subfolder, {paths[name].name: name for name in group})
    return found


def count_photos(folders: Iterable[Path]) -> int:
    return sum(_is_photo(name) for folder in folders for name in listing(folder))


def _match_in(folder: Path, wanted: dict[str, str]) -> dict[str, Path]:
    """Matches exactly, then in any case, then with any suffix. No file serves two names."""
    entries = listing(folder)
    found = {name: entries.pop(name) for name in wanted if name in entries}
    for key in (_folded, lambda name: _folded(PurePosixPath(name).stem)):
        alike = defaultdict(list)
        for name in filter(_is_photo, entries):
            alike[key(name)].append(name)
        for name in sorted(wanted.keys() - found.keys()):
            files = alike[key(name)]
            if len(files) > 1:
                raise UserError(f"{wanted[name]} could be {' or '.join(files)} in {folder}; keep only one")
            if files and files[0] not in entries:
                raise UserError(
                    f"{folder / files[0]} fits two of the model's names; rename it to one of them"
                )
            if files:
                found[name] = entries.pop(files[0])
    return {wanted[name]: path for name, path in found.items()}


def _is_photo(name: str) -> bool:
    return name.lower().endswith(PHOTO_SUFFIXES) and not name.startswith(".")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()  # macOS stores é as two characters
