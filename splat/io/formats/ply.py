"""Splats in the PLY layout of the original 3DGS, which every viewer reads."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import plyfile
import torch
from numpy.typing import NDArray
from torch import Tensor

from splat.errors import UserError
from splat.io.atomic import atomic_write
from splat.splats import MAX_SH_DEGREE, PRIMITIVES, Splats

_ROWS_AT_ONCE = 16384
_POSITION = ["x", "y", "z"]
_DC = [f"f_dc_{i}" for i in range(3)]
_SCALE = [f"scale_{i}" for i in range(3)]
_ROTATION = [f"rot_{i}" for i in range(4)]


class SplatFile(NamedTuple):
    splats: Splats
    offset: tuple[float, float, float] | None  # a splat's true position is its mean plus this


def save_splats(splats: Splats, path: str | Path, *, offset: Sequence[float] | Tensor | None = None) -> None:
    """Writes a binary PLY, atomically.

    `offset` is for a frame too far from the origin for float32. It is only recorded, in a header comment:
    a splat's true position is its mean plus the offset.
    """
    parts = (splats[start : start + _ROWS_AT_ONCE] for start in range(0, max(len(splats), 1), _ROWS_AT_ONCE))
    save_parts(parts, len(splats), path, offset)


def save_parts(
    parts: Iterator[Splats], count: int, path: str | Path, offset: Sequence[float] | Tensor | None
) -> None:
    """`save_splats` for `count` splats that come in one or more parts, never all in memory at once."""
    first = next(parts)
    rest = [f"f_rest_{i}" for i in range(3 * (first.sh.shape[1] - 1))]
    names = [*_POSITION, "nx", "ny", "nz", *_DC, *rest, "opacity", *_SCALE, *_ROTATION]
    header = ["ply", "format binary_little_endian 1.0", f"comment primitive {first.primitive}"]
    header += ["comment color linear"] * first.linear_light
    if offset is not None:
        x, y, z = map(float, offset)
        header.append(f"comment offset {x!r} {y!r} {z!r}")
    header += [f"element vertex {count}", *(f"property float {name}" for name in names), "end_header\n"]
    with atomic_write(path) as file, torch.no_grad():
        file.write("\n".join(header).encode())
        for part in (part.to("cpu", torch.float32) for part in chain([first], parts)):
            columns = [
                part.means,
                torch.zeros_like(part.means),
                part.sh[:, 0],
                part.sh[:, 1:].transpose(1, 2).flatten(1),  # all of red, then green, then blue
                part.opacity_logits[:, None],
                part.log_scales,
                part.rotations,
            ]
            file.write(torch.cat(columns, dim=1).numpy().astype("<f4", copy=False).tobytes())


def load_splats(path: str | Path) -> Splats:
    return read_splats(path).splats


def read_splats(path: str | Path) -> SplatFile:
    """Reads a splat PLY as float32 on the CPU. Rows that are not finite are dropped, with a warning."""
    ply = _read(Path(path))
    vertices = ply["vertex"].data if "vertex" in ply else np.empty(0, dtype=[])
    rest = _check_layout(path, vertices.dtype)
    # Naming the SH columns in our order undoes the file's channel-major one.
    sh = [*_DC, *(f"f_rest_{channel * rest + i}" for i in range(rest) for channel in range(3))]
    arrays = [_columns(vertices, names) for names in (_POSITION, _SCALE, _ROTATION, ["opacity"], sh)]

    finite = np.logical_and.reduce([np.isfinite(array).all(axis=1) for array in arrays])
    if not finite.all():
        warnings.warn(f"{path}: dropped {(~finite).sum()} of {len(finite)} splats: not finite", stacklevel=2)
        arrays = [array[finite] for array in arrays]
    means, log_scales, rotations, opacities, colors = map(torch.from_numpy, arrays)
    comments = [comment.split() for comment in ply.comments]
    primitive = next((name for name in PRIMITIVES if ["primitive", name] in comments), "3dgs")
    splats = Splats(
        means,
        log_scales,
        rotations,
        opacities[:, 0],
        colors.unflatten(1, (rest + 1, 3)),
        primitive,
        ["color", "linear"] in comments,
    )
    offsets = ((float(w[1]), float(w[2]), float(w[3])) for w in comments if len(w) == 4 and w[0] == "offset")
    return SplatFile(splats, next(offsets, None))


def _read(path: Path) -> plyfile.PlyData:
    try:
        with path.open("rb") as file:
            start = file.read(64)
        if start.startswith(b"version https://git-lfs"):
            problem = "is a Git LFS pointer; fetch the file itself with `git lfs pull`"
        elif not start.startswith(b"ply"):
            problem = "is not a PLY file"
        else:
            return plyfile.PlyData.read(str(path))
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    except (plyfile.PlyParseError, ValueError, OverflowError, MemoryError) as error:
        problem = f"is damaged ({error}); copy or export it again"
    raise UserError(f"{path} {problem}")


def _check_layout(path: str | Path, row: np.dtype) -> int:
    """Returns the number of SH coefficients per channel after the first."""
    names = {name for name in row.names or () if row[name].kind in "fiu"}
    if "packed_position" in names:
        raise UserError(f"{path} is a compressed PLY; convert it to the uncompressed layout")
    if names >= set(_POSITION) and not names & {*_DC, *_SCALE, *_ROTATION}:
        raise UserError(f"{path} is a plain point cloud or mesh, not splats: it has no scales or rotations")
    count = sum(name.startswith("f_rest_") for name in names)
    wanted = [*_POSITION, *_DC, "opacity", *_SCALE, *_ROTATION, *(f"f_rest_{i}" for i in range(count))]
    if missing := [name for name in wanted if name not in names]:
        raise UserError(f"{path} does not hold 3D Gaussian splats: it lacks {', '.join(missing)}")
    counts = [3 * ((degree + 1) ** 2 - 1) for degree in range(MAX_SH_DEGREE + 1)]
    if count not in counts:
        raise UserError(
            f"{path} has {count} f_rest properties; SH degrees 0 to {MAX_SH_DEGREE} have {counts}"
        )
    return count // 3


def _columns(vertices: NDArray[np.void], names: list[str]) -> NDArray[np.float32]:
    table = np.empty((len(vertices), len(names)), np.float32)
    for start in range(0, len(vertices), _ROWS_AT_ONCE):  # strided copies are quick while in the cache
        rows = slice(start, start + _ROWS_AT_ONCE)
        for column, name in enumerate(names):
            table[rows, column] = vertices[name][rows]
    return table
