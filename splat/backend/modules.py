"""The kernel modules, and the translation unit that instantiates one for a variant."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal

from splat.backend.signature import Entry, parse_entries
from splat.backend.variant import Axes, BinVariant, GatherVariant, GridVariant, KnnVariant, Variant
from splat.resources import resource_folder

Kind = Literal["cpu", "cuda"]
KERNELS = resource_folder("kernels")


@dataclass(frozen=True)
class Target:
    """What a back end fixes for all of its kernels."""

    kind: Kind
    lanes: int  # of a `Real`
    tile: tuple[int, int]  # width and height in pixels


@dataclass(frozen=True, eq=False)
class Module:
    """Kernels that compile together. `sources` are relative to kernels/."""

    name: str
    variant_type: type[Axes]
    sources: dict[Kind, str]

    def unit(self, target: Target, variant: Axes) -> "Unit":
        values = tuple((name, getattr(variant, name)) for name in self.constant_names(target.kind))
        return Unit(self, target, values)

    def constant_names(self, kind: Kind) -> list[str]:
        words = _words(self.sources[kind])
        return [name for name in self.variant_type.constant_names() if f"k{_camel(name)}" in words]

    def axes(self, kind: Kind) -> list[str]:
        """The axes whose value changes the compiled code."""
        names = self.constant_names(kind)

        def units(axis: str) -> set[tuple[Any, ...]]:
            return {tuple(getattr(v, name) for name in names) for v in self.variant_type.combinations([axis])}

        return [axis for axis in self.variant_type.axes() if len(units(axis)) > 1]


@dataclass(frozen=True)
class Unit:
    module: Module
    target: Target
    constants: tuple[tuple[str, Any], ...]

    @property
    def path(self) -> str:
        return self.module.sources[self.target.kind]

    @property
    def entries(self) -> dict[str, Entry]:
        return _entries(self.path)

    @property
    def key(self) -> str:
        """Changes with the variant and with every file that it includes."""
        return hashlib.sha256((self.source + expanded_source(self.path)).encode()).hexdigest()

    @cached_property
    def source(self) -> str:
        width, height = self.target.tile
        return "\n".join([
            f"#define SPLAT_CUDA {int(self.target.kind == 'cuda')}",
            f"#define SPLAT_LANES {self.target.lanes}",
            "namespace splat {",
            f"[[maybe_unused]] constexpr int kTileWidth = {width}, kTileHeight = {height};",
            *self._declarations(),
            "}",
            f'#include "{self.path}"',
            *(entry.layout.assertion() for entry in self.entries.values()),
            "",
        ])  # fmt: skip

    def _declarations(self) -> Iterator[str]:
        for name, value in self.constants:
            constant = _camel(name)
            if isinstance(value, str):
                choices = ", ".join(f"k{_camel(choice)}" for choice in self.module.variant_type.axes()[name])
                yield f"enum class {constant}Axis {{ {choices} }};"
                yield f"constexpr auto k{constant} = {constant}Axis::k{_camel(value)};"
            else:
                yield f"constexpr {type(value).__name__} k{constant} = {str(value).lower()};"


def _camel(name: str) -> str:
    return "".join(word.capitalize() for word in name.split("_"))


@cache
def expanded_source(path: str) -> str:
    """A file after all that it includes, each file once."""
    texts: dict[str, str] = {}

    def read(name: str) -> None:
        text = (KERNELS / name).read_text(encoding="utf-8")
        for included in re.findall(r'^#include "(.+)"', text, re.MULTILINE):
            if included not in texts:
                read(included)
        texts[name] = text

    read(path)
    return "\n".join(texts.values())


@cache
def _words(path: str) -> set[str]:
    return set(re.findall(r"\w+", re.sub("//.*", "", expanded_source(path))))


@cache
def _entries(path: str) -> dict[str, Entry]:
    return parse_entries(expanded_source(path))


MODULES: list[Module] = []


def _module(name: str, variant_type: type[Axes], **sources: Any) -> Module:
    pointwise = f"pointwise/{name}.h"
    MODULES.append(Module(name, variant_type, sources or {"cpu": pointwise, "cuda": pointwise}))  # type: ignore[arg-type]
    return MODULES[-1]


TEAM = _module("team", Axes, cpu="cpu/team.cpp")
PROJECT = _module("project", Variant)
PROJECT_BACKWARD = _module("project_backward", Variant)
STEP = _module("step", Variant)
APPLY = _module("apply", Variant)
LENS = _module("lens", Variant)
BLEND = _module("blend", Variant, cpu="cpu/blend.cpp", cuda="cuda/blend.cu")
FEATURES = _module("features", Variant, cpu="cpu/features.cpp", cuda="cuda/features.cu")
BIN = _module("bin", BinVariant, cpu="cpu/bin.cpp", cuda="cuda/bin.cu")
SORT = _module("sort", BinVariant, cuda="cuda/sort.cu")
ORDER = _module("order", Axes, cpu="cpu/order.cpp")
LOSS = _module("loss", Axes, cpu="cpu/loss.cpp", cuda="cuda/loss.cu")
CURVES = _module("curves", Axes)
MEDIAN_LOSS = _module("median_loss", Axes)
NORMAL_LOSS = _module("normal_loss", Axes)
DEPTH_LOSS = _module("depth_loss", Axes)
PHOTO = _module("photo", Axes)
DISTRACTORS = _module("distractors", Axes)
BILATERAL = _module("bilateral", Axes)
COLOR_MATRIX = _module("color_matrix", Axes)
VIGNETTING = _module("vignetting", Axes)
PER_PHOTO = _module("per_photo", Axes)
SRGB = _module("srgb", Axes)
GATHER = _module("gather", GatherVariant)
POPULATION = _module("population", Axes)
KD_ORDER = _module("kd_order", KnnVariant, cpu="cpu/kd_order.cpp", cuda="cuda/kd_order.cu")
KD_BOXES = _module("kd_boxes", KnnVariant)
KNN_SEARCH = _module("knn_search", KnnVariant)
KNN_SCAN = _module("knn_scan", KnnVariant)
KNN_BACKWARD = _module("knn_backward", KnnVariant)
HASH_GRID = _module("hash_grid", GridVariant)
VOLUME = _module("volume", Axes)
SKY = _module("sky", Axes)
FREE_SPACE = _module("free_space", Axes)
FUSION = _module("fusion", Variant)
