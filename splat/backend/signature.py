"""Reads each kernel's parameter struct from its C++ declaration.

A member stands on a line of its own. The comment on a pointer starts with its tensor's shape, in terms of the
struct's integers and the variant's constants, with `_` for any size. After the shape, `optional` allows a
null pointer, and `if <constant>` asks for a tensor exactly when that constant is true:

    const float* rays;  // [3, height, width] if per_ray

Members of nested structs are passed by their own names. An integer that is a whole size of a required tensor
may be left out: it is read from the first such tensor, and the others must agree. A pointwise
kernel's `count` is also its grid, and is always given.
"""

import re
import struct
from typing import NamedTuple

import torch

_SCALARS = {"int": "i", "u32": "I", "i64": "q", "u64": "Q", "float": "f", "double": "d"}
# Torch has few operations for wide unsigned types, so signed ones of the same size hold them.
DTYPES = {
    "bool": torch.bool,
    "i8": torch.int8,
    "u8": torch.uint8,
    "i16": torch.int16,
    "u16": torch.int16,
    "int": torch.int32,
    "u32": torch.int32,
    "i64": torch.int64,
    "u64": torch.int64,
    "float": torch.float32,
    "double": torch.float64,
    "Camera": torch.float32,
}
_ENTRY = re.compile(r"^(CPU|CUDA|ITEM|LANES|SCATTER)_KERNEL\((\w+), (\w+)(?:, (\d+), \w+)?\)", re.MULTILINE)
_MEMBER = re.compile(r"  (const )?(\w+)(\*?) (\w+)(?:\[(\d+)\])?; *(?:// (.*))?")
_SHAPE = re.compile(r"\[(.*?)\](?: (optional)| if (\w+))?")
POINTWISE_THREADS = 128  # as in cuda/lanes.h


class Pointer(NamedTuple):
    name: str
    slot: int  # among the packed values
    element: str  # the C++ type
    shape: str
    optional: bool
    condition: str | None
    const: bool


class StructLayout:
    """A struct's members, at the offsets that a C++ compiler gives them."""

    def __init__(self, name: str, source: str) -> None:
        self.name = name
        self.pointers: list[Pointer] = []
        self.numbers: list[tuple[str, int, int]] = []  # name, first slot, array length or 0
        self.slots = 0
        self.format = struct.Struct(self._append(name, source, "@"))

    def _append(self, name: str, source: str, format: str) -> str:
        body = re.search(rf"(?ms)^struct (?:alignas\(\d+\) )?{name} {{\n(.*?)^}};", source)
        assert body, f"no struct {name}"
        for match in filter(None, map(_MEMBER.fullmatch, body[1].splitlines())):
            const, kind, pointer, member, length, comment = match.groups()
            if not pointer and kind not in _SCALARS:  # a struct; each holds a pointer, so it aligns as one
                format = self._append(kind, source, format + "0P")
                continue
            code = "P" if pointer else _SCALARS[kind]
            format += f"{length or 1}{code}"
            if pointer:
                shape = _SHAPE.match(comment or "")
                assert shape, f"{name}::{member} states no shape"
                rule = shape[1], bool(shape[2]), shape[3]
                self.pointers.append(Pointer(member, self.slots, kind, *rule, const=bool(const)))
            else:
                self.numbers.append((member, self.slots, int(length or 0)))
            self.slots += int(length or 1)
        return format + ("0P" if self.pointers else "")

    def assertion(self) -> str:
        """C++ that compiles only if this is the struct's true size."""
        return f'static_assert(sizeof(splat::{self.name}) == {self.format.size}, "{self.name} was misread");'


class Entry(NamedTuple):
    name: str
    layout: StructLayout
    pointwise: bool  # one thread for each of its `count` items
    threads: int  # per CUDA block


def parse_entries(source: str) -> dict[str, Entry]:
    return {
        name: Entry(
            name, StructLayout(params, source), kind not in ("CPU", "CUDA"), int(threads or POINTWISE_THREADS)
        )
        for kind, name, params, threads in _ENTRY.findall(source)
    }
