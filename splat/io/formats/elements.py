"""The PLY container: a header, then a table of numbers for each element.

plyfile reads text a number at a time and holds each table whole, which millions of splats cannot afford.
"""

import codecs
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from splat.io.formats.stream import Array, check_count, damaged, slices

_MAX_HEADER, _MAX_LINE = 1 << 20, 1 << 16  # bytes
_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {
    **{"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"},
    **{"int8": "i1", "uint8": "u1", "int16": "i2", "uint16": "u2", "int32": "i4", "uint32": "u4"},
    **{"half": "f2", "float": "f4", "double": "f8", "float16": "f2", "float32": "f4", "float64": "f8"},
}


@dataclass
class Element:
    count: int = 0
    types: dict[str, str] = field(default_factory=dict)  # numpy's code for each property
    has_lists: bool = False  # then its rows have no fixed size


class Ply:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.encoding = ""
        self.comments: list[list[str]] = []
        self.elements: dict[str, Element] = {}
        with path.open("rb") as file:
            while (line := file.readline(_MAX_HEADER)).strip() != b"end_header":
                if not line or file.tell() > _MAX_HEADER:
                    raise damaged(path, "its header does not end")
                self._parse(line.removeprefix(codecs.BOM_UTF8).decode(errors="replace").split())
            self._start = file.tell()
        if not self.encoding:
            raise damaged(path, "its header names no format")

    def _parse(self, words: list[str]) -> None:
        current = next(reversed(self.elements.values()), None)
        match words:
            case [] | ["ply"] | ["obj_info", *_]:
                pass
            case ["comment", *comment]:
                self.comments.append(comment)
            case ["format", encoding, _] if encoding in _ORDERS:
                self.encoding = encoding
            case ["element", name, n] if n.isdecimal() and len(n) < 20 and name not in self.elements:
                self.elements[name] = Element(int(n))
            case ["property", "list", _, _, _] if current:
                current.has_lists = True
            case ["property", kind, name] if current and kind in _TYPES and name not in current.types:
                current.types[name] = _TYPES[kind]
            case _:
                raise damaged(self.path, f"its header has the line {' '.join(words)[:60]!r}")

    def rows(self, name: str) -> Iterator[Array]:
        """An element's rows as records, in parts. Its count is checked against the file's size at once."""
        element = self.elements[name]
        check_count(self.path, element.count)
        before = [self.elements[other] for other in takewhile(lambda other: other != name, self.elements)]
        if any(table.has_lists and table.count for table in (*before, element)):
            raise damaged(self.path, f"there are lists in or before its {name} element")
        self._check_size()
        if self.encoding == "ascii":
            return self._text_rows(element, sum(table.count for table in before))
        return self._binary_rows(element, self._start + self._size(before))

    def _check_size(self) -> None:
        found, declared = self.path.stat().st_size - self._start, self._size(self.elements.values())
        exact = self.encoding != "ascii" and not any(e.has_lists and e.count for e in self.elements.values())
        if found < declared or (exact and found > declared + len("\r\n")):
            raise damaged(self.path, f"it has {found:,} bytes of data, and its header implies {declared:,}")

    def _size(self, elements: Iterable[Element]) -> int:
        """In bytes; for text, the least that it can be."""
        if self.encoding == "ascii":
            return sum(element.count * len(element.types) for element in elements)
        return sum(element.count * self._record(element).itemsize for element in elements)

    def _record(self, element: Element) -> np.dtype:
        return np.dtype([(name, _ORDERS[self.encoding] + code) for name, code in element.types.items()])

    def _binary_rows(self, element: Element, start: int) -> Iterator[Array]:
        record = self._record(element)
        with self.path.open("rb") as file:
            file.seek(start)
            for part in slices(element.count):
                rows = np.empty(part.stop - part.start, record)
                if file.readinto(rows.view(np.uint8).data) < rows.nbytes:
                    raise damaged(self.path, "it changed while it was read")
                yield rows

    def _text_rows(self, element: Element, skipped: int) -> Iterator[Array]:
        record = np.dtype([(name, "f8") for name in element.types])
        with self.path.open("rb") as file:
            file.seek(self._start)
            lines = filter(bytes.strip, iter(partial(file.readline, _MAX_LINE), b""))
            passed = sum(1 for _ in islice(lines, min(skipped, self.path.stat().st_size)))
            for part in slices(element.count):
                # Windows prints a NaN as -nan(ind).
                text = [line.replace(b"(ind)", b"") for line in islice(lines, part.stop - part.start)]
                passed += len(text)
                try:
                    yield np.loadtxt(text, record, comments=None, ndmin=1) if text else np.empty(0, record)
                except ValueError as error:
                    cause = f"a line of its data is not {len(element.types)} numbers"
                    raise damaged(self.path, cause) from error
                if passed < skipped + part.stop:
                    break
            found, declared = passed + sum(1 for _ in lines), sum(e.count for e in self.elements.values())
        if found != declared:
            raise damaged(self.path, f"it has {found:,} lines of data, and its header implies {declared:,}")


def columns(rows: Array, names: Iterable[str]) -> Array:
    """(rows, names), in a type that holds them all."""
    found = [rows[name] for name in names]
    return np.stack(found).T if found else np.empty((len(rows), 0))


def make_header(comments: Iterable[str], elements: Mapping[str, tuple[int, str, Iterable[str]]]) -> bytes:
    """Of a binary file. Each element has a count, one type, and the names of its properties."""
    lines = ["ply", "format binary_little_endian 1.0", *(f"comment {comment}" for comment in comments)]
    for element, (count, kind, names) in elements.items():
        lines += [f"element {element} {count}", *(f"property {kind} {name}" for name in names)]
    return "\n".join([*lines, "end_header\n"]).encode()
