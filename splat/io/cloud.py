"""A point cloud's PLY. plyfile takes text a row at a time, and reads faces too: too slow for big scans."""

import os
import warnings
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from splat.errors import UserError
from splat.io.files import open_input, open_text
from splat.io.limits import check_limit
from splat.io.model import Points

_MAX_HEADER = 1 << 16  # bytes
_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES |= {"float": "f4", "double": "f8"}
_TYPES |= {np.dtype(code).name: code for code in _TYPES.values()}  # uint8, float32 and so on
_COLORS = (("red", "green", "blue"), ("r", "g", "b"), ("diffuse_red", "diffuse_green", "diffuse_blue"))
_GREY = 128


class _Header(NamedTuple):
    is_text: bool
    lines: int
    vertices: int
    row: np.dtype[np.void]
    is_alone: bool  # no other element has rows


def read_cloud(path: Path) -> Points:
    """Points without colours are grey."""
    try:
        with open_input(path) as file:
            header = _read_header(file)
            check_limit(path, header.vertices, "points")
            columns = _read_text(path, header) if header.is_text else _read_binary(file, header)
    except UserError:
        raise
    except ValueError as error:
        raise UserError(
            f"{path} is damaged, or not a point cloud: {error}; copy or export it again"
        ) from None
    with np.errstate(invalid="ignore"):  # widening a signalling NaN
        positions = np.stack([columns[axis] for axis in "xyz"], axis=1, dtype=np.float64)
        return Points(positions, _colors(columns, header))


def _read_header(file: BinaryIO) -> _Header:
    lines = file.read(_MAX_HEADER).splitlines(keepends=True)
    words = [line.decode("utf-8-sig", "replace").lower().split() for line in lines[:1000]]
    if words[:1] != [["ply"]] or ["end_header"] not in words:
        raise ValueError("it has no PLY header")
    end = words.index(["end_header"]) + 1
    file.seek(sum(map(len, lines[:end])))

    order: str | None = None
    elements: list[tuple[str, int]] = []
    fields = []
    for number, line in enumerate(words[1 : end - 1], 2):
        match line:
            case [] | ["comment" | "obj_info", *_]:
                pass
            case ["format", name, _] if name in _BYTE_ORDERS:
                order = _BYTE_ORDERS[name]
            case ["element", name, count] if count.isdecimal():
                elements.append((name, int(count)))
            case ["property", *_] if len(elements) > 1:
                pass
            case ["property", kind, name] if kind in _TYPES and elements:
                fields.append((name, f"{order or '='}{_TYPES[kind]}"))
            case _:
                raise ValueError(f"line {number} is {' '.join(line)[:60]!r}")
    if order is None or not elements or elements[0][0] != "vertex" or not set("xyz") <= dict(fields).keys():
        raise ValueError("it does not start with a format, and vertices that have x, y and z")
    is_alone = not any(count for _, count in elements[1:])
    return _Header(order == "", end, elements[0][1], np.dtype(fields), is_alone)


def _read_binary(file: BinaryIO, header: _Header) -> dict[str, NDArray[Any]]:
    left, needed = os.fstat(file.fileno()).st_size - file.tell(), header.vertices * header.row.itemsize
    # Some writers end with a newline. Anything else left over means that the rows are not what they seem.
    rows = file.read(needed) if left >= needed else b""
    if left < needed or (header.is_alone and file.read(3) not in (b"", b"\n", b"\r\n")):
        raise ValueError(f"its {header.vertices} points take {needed} bytes, but {left} follow the header")
    table = np.frombuffer(rows, header.row)
    return {name: table[name] for name in header.row.names or ()}


def _read_text(path: Path, header: _Header) -> dict[str, NDArray[Any]]:
    names = header.row.names or ()
    with open_text(path) as file, warnings.catch_warnings(action="ignore"):  # numpy warns if it is empty
        lines = filter(str.strip, islice(file, header.lines, None))
        try:
            table = np.loadtxt(islice(lines, header.vertices + header.is_alone), ndmin=2, comments=None)
        except ValueError as error:
            raise ValueError(str(error).partition(";")[0].rstrip(".")[:200]) from None
    table = table if table.size else table.reshape(0, len(names))
    if table.shape != (header.vertices, len(names)):
        raise ValueError(
            f"it does not hold the {header.vertices} rows of {len(names)} numbers that it counts"
        )
    return dict(zip(names, table.T, strict=True))


def _colors(columns: dict[str, NDArray[Any]], header: _Header) -> NDArray[np.uint8]:
    names = next((names for names in _COLORS if set(names) <= columns.keys()), None)
    if names is None:
        return np.full((header.vertices, 3), _GREY, np.uint8)
    levels = np.nan_to_num(np.stack([columns[name] for name in names], axis=1, dtype=np.float64))
    levels = levels.clip(0, 65535)
    kind, peak = header.row[names[0]], levels.max(initial=0)
    if kind.kind == "f" and peak < 2:
        levels *= 255
    elif kind.itemsize == 2 and peak > 255:
        levels /= 257
    return levels.round().clip(0, 255).astype(np.uint8)
