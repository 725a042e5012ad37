"""Reads a splat file of any format, which its content tells and not its name."""

import codecs
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from splat.errors import UserError
from splat.io.formats import compressed_ply, dot_splat, ply, spz
from splat.io.formats.elements import Ply
from splat.io.formats.stream import Arrays, Offset, Stream, finite, gather
from splat.splats import Splats


class SplatFile(NamedTuple):
    splats: Splats
    offset: Offset | None  # a splat's true position is its mean plus this


def load_splats(path: str | Path) -> Splats:
    """Reads a PLY, compressed PLY, SPZ or `.splat` file, as float32 on the CPU and in a PLY's axes.

    Splats that are not finite are dropped, with a warning. Another gives the offset of a scene that lies too
    far from the origin for float32: the means are then relative to it.
    """
    splats, offset = read_splats(path)
    if offset is not None:
        warnings.warn(f"{path}: add the offset {offset} to the means for true positions", stacklevel=2)
    return splats


def read_splats(path: str | Path) -> SplatFile:
    total, parts, offset = open_splats(path)
    first = next(parts)
    arrays = gather((Arrays.of(finite(part)) for part in chain([first], parts)), total)
    means, log_scales, rotations, logits, sh = map(torch.from_numpy, arrays)
    if len(means) < total:
        warnings.warn(f"{path}: dropped {total - len(means)} of {total} splats: not finite", stacklevel=3)
    return SplatFile(
        Splats(means, log_scales, rotations, logits, sh, first.primitive, first.linear_light), offset
    )


def open_splats(path: str | Path) -> Stream:
    """Checks the header now, and decodes the parts as they are taken. They may hold NaNs and infinities."""
    with _reading(path):
        stream = _open(Path(path))
    return stream._replace(parts=_guarded(path, stream.parts))


def _open(path: Path) -> Stream:
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is not a file; give a .ply, .spz or .splat file")
    with path.open("rb") as file:
        start = file.read(64)
    if start.removeprefix(codecs.BOM_UTF8).startswith((b"ply\n", b"ply\r", b"ply ")):
        container = Ply(path)
        return compressed_ply.read(container) if compressed_ply.holds(container) else ply.read(container)
    if start.startswith((spz.MAGIC, spz.GZIP_MAGIC)):
        return spz.read(path)
    if start.startswith(b"version https://git-lfs"):
        raise UserError(f"{path} is a Git LFS pointer; fetch the file itself with `git lfs pull`")
    if start.startswith(b"PK\x03\x04"):
        raise UserError(
            f"{path} is a zip archive, such as a checkpoint or a SOG file; export it to PLY first"
        )
    if dot_splat.holds(path):
        return dot_splat.read(path)
    raise UserError(f"{path} is {'' if start else 'empty, and so '}not a PLY, SPZ or .splat file")


def _guarded(path: str | Path, parts: Iterator[Splats]) -> Iterator[Splats]:
    while True:
        with _reading(path):  # not around the yield, where it would cover the caller's code
            part = next(parts, None)
        if part is None:
            return
        yield part


@contextmanager
def _reading(path: str | Path) -> Iterator[None]:
    """Keeps numpy quiet about numbers that are not finite, because those splats are counted later."""
    try:
        with np.errstate(all="ignore"):
            yield
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}") from error
