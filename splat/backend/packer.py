"""Checks a kernel's arguments against its parameter struct, and packs them."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import torch
from torch import Tensor

from splat.arithmetic import ceil_div
from splat.backend.signature import DTYPES, StructLayout

Packer = Callable[[Mapping[str, Any]], bytes]  # takes the struct's members by name


class _AnySize:
    def __eq__(self, other: object) -> bool:
        return True

    def __repr__(self) -> str:
        return "any"


def make_packer(
    layout: StructLayout, constants: Mapping[str, Any], aliases: Mapping[str, str], device: torch.device
) -> Packer:
    """Writes the checks of one entry point and variant out as a function.

    A step checks about a hundred tensors. Looping over their rules took a third of the host's time.
    """

    def refuse(
        name: str, tensor: Tensor | None, dtype: torch.dtype | None, shape: tuple[Any, ...]
    ) -> NoReturn:
        wanted = f"contiguous {dtype} {shape} on {device}" if dtype else "None in this variant"
        raise ValueError(f"{layout.name}: {name} must be {wanted}, but is {_describe(tensor)}")

    def refuse_names(given: Mapping[str, Any]) -> NoReturn:
        raise ValueError(f"{layout.name} has no member {', '.join(given.keys() - names)}")

    pointers = {p.name: p for p in layout.pointers if not p.condition or constants[p.condition]}
    sizes = {  # where a number that was left out is read
        size: f"{name}.shape[{axis}]"
        for name, pointer in reversed(pointers.items())
        if not pointer.optional
        for axis, size in enumerate(re.sub(r"\(.*?\)", "", pointer.shape).split(", "))
    }
    values = {}
    lines = ["if not _names.issuperset(_given): _refuse_names(_given)"]
    lines += [f"{pointer.name} = _given.get('{pointer.name}')" for pointer in layout.pointers]
    for name, slot, length in layout.numbers:
        values[slot] = f"*{name}" if length else name
        if name in sizes:
            lines.append(f"try: {name} = _given['{name}'] if '{name}' in _given else {sizes[name]}")
            lines.append(f"except (AttributeError, IndexError): {name} = 0")  # the tensor is refused below
        else:
            lines.append(f"{name} = _given['{name}']")
        if length:
            lines.append(f"if len({name}) != {length}: raise ValueError('{name} takes {length} numbers')")
    for name, slot, element, shape, optional, *_ in layout.pointers:
        if name not in pointers:
            values[slot] = "0"
            lines.append(f"if {name} is not None: _refuse('{name}', {name}, None, ())")
            continue
        dtype = DTYPES[aliases.get(element, element)]
        place = "is_cpu" if device.type == "cpu" else f"is_cuda and {name}.get_device() == {device.index}"
        right = f"{name}.dtype is {dtype} and {name}.shape == ({shape},) and {name}.is_contiguous()"
        right = f"{optional} if {name} is None else {right} and {name}.{place}"
        lines.append(f"if not ({right}): _refuse('{name}', {name}, {dtype}, ({shape},))")
        values[slot] = f"0 if {name} is None else {name}.data_ptr()"
    lines.append(f"return _pack({', '.join(values[slot] for slot in sorted(values))})")

    names = {name for name, *_ in (*layout.numbers, *layout.pointers)}
    scope = {**constants, "torch": torch, "ceil_div": ceil_div, "_": _AnySize(), "_names": names}
    scope.update(_refuse=refuse, _refuse_names=refuse_names, _pack=layout.format.pack)
    exec("\n    ".join([f"def {layout.name}(_given):", *lines]), scope)
    return scope[layout.name]


def _describe(tensor: Tensor | None) -> str:
    if tensor is None:
        return "missing"
    layout = "contiguous" if tensor.is_contiguous() else "strided"
    return f"{layout} {tensor.dtype} {tuple(tensor.shape)} on {tensor.device}"
