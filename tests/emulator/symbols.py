"""Reads what ptxas would know about a kernel, its shared variables and launch bounds, from ELF files."""

import struct
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

SYMBOL_TABLE, RELOCATIONS, ZERO_FILLED = 2, 4, 8  # section types


class Section(NamedTuple):
    name_offset: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int


class Symbol(NamedTuple):
    section: int
    address: int
    size: int


class Elf:
    """A 64-bit object file or shared library of this machine."""

    def __init__(self, path: Path) -> None:
        self._data = path.read_bytes()
        start, stride, count, names = struct.unpack_from("=40xQ10xHHH", self._data)
        self._sections = [
            Section(*struct.unpack_from("=IIQQQQII", self._data, start + i * stride)) for i in range(count)
        ]
        self._section_names = self._sections[names]
        table = next(section for section in self._sections if section.type == SYMBOL_TABLE)
        strings = self._sections[table.link]
        rows = [(self._string(strings, row[0]), Symbol(*row[1:])) for row in self._rows(table, "=I2xHQQ")]
        self.symbols = dict(rows)

        self._references = defaultdict(set)  # section -> the sections whose addresses it uses
        for section in self._sections:
            if section.type == RELOCATIONS and not section.address:
                for (info,) in self._rows(section, "=8xQ8x"):
                    self._references[section.info].add(rows[info >> 32][1].section)

    def shared_variables(self, kernel: str) -> list[str]:
        """The zero-filled local statics that `kernel` can reach, given one section per symbol."""
        reached, frontier = set(), {self.symbols[kernel].section}
        while frontier:
            reached |= frontier
            frontier = {target for section in frontier for target in self._references[section]} - reached
        return [
            name
            for name, symbol in self.symbols.items()
            if name.startswith("_ZZ")  # the mangling of a name local to a function
            and symbol.section in reached
            and self._sections[symbol.section].type == ZERO_FILLED
        ]

    def launch_bounds(self, kernel: str) -> int | None:
        """The most threads that `kernel` is declared for, as `__launch_bounds__` in device.h records it."""
        section = self._sections[self.symbols[kernel].section]
        name = self._string(self._section_names, section.name_offset)
        return self.symbols[name.removeprefix(".text.")].size if name.startswith(".text.bounds_") else None

    def _rows(self, section: Section, layout: str) -> list[tuple[int, ...]]:
        return list(struct.iter_unpack(layout, self._data[section.offset : section.offset + section.size]))

    def _string(self, table: Section, offset: int) -> str:
        start = table.offset + offset
        return self._data[start : self._data.index(0, start)].decode()
