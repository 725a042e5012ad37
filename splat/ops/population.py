"""Reordering, copying and shaking splats, and the random numbers for it."""

import hashlib
from typing import NamedTuple

import torch
from torch import Tensor

from splat.arithmetic import ceil_div
from splat.backend import Workspace, backend_for
from splat.backend.modules import GATHER, POPULATION
from splat.backend.variant import GatherVariant
from splat.ops.sort import argsort_codes
from splat.ops.table import BUNDLE, Table


class Families(NamedTuple):
    """For each splat after `resample`, bundled as (bundles, 1, 32)."""

    size: Tensor  # how many splats have the same source; 0 in the padding
    member: Tensor  # which of them this is, from 0


def random_key(*parts: int | str) -> int:
    """Hashes a seed, a step and a purpose into the key of a stream of random numbers."""
    digest = hashlib.blake2b(repr(parts).encode(), digest_size=4).digest()
    return int.from_bytes(digest, "little", signed=True)


def draw_uniform(workspace: Workspace, key: int, count: int) -> Tensor:
    """Numbers in (0, 1). Number i depends on `key` and i alone, on every back end."""
    numbers = workspace.empty("uniform", count)
    workspace.launch(POPULATION, "draw_uniform", numbers=numbers, key=key, count=count)
    return numbers


def checked_opacities(table: Table) -> Tensor:
    """Each splat's opacity, or -1 if any of its parameters is not finite."""
    sh, opacities = table.sh if table.precision == "full" else None, table.core.new_empty(table.count)
    arguments = {"core": table.core, "sh": sh, "sh_fields": table.sh.shape[1], "opacities": opacities}
    backend_for(opacities.device).launch(POPULATION, "check_splats", count=table.count, **arguments)
    return opacities


def morton_order(bundled: Tensor, count: int) -> Tensor:
    """Of the points that are the first three fields."""
    codes = bundled.new_empty(count, dtype=torch.int64)
    backend_for(codes.device).launch(POPULATION, "morton_codes", table=bundled, codes=codes, count=count)
    return argsort_codes(codes, bits=48)


def find_families(workspace: Workspace, sources: Tensor, order: Tensor) -> tuple[Tensor, Tensor, Families]:
    """Puts `sources` in `order`, which names every old splat once.

    Returns them, the same with -1 for those that occur more than once, and their families.
    """
    count, bundles = len(sources), ceil_div(len(sources), BUNDLE)
    copies = torch.zeros_like(order).scatter_add_(0, sources, sources.new_ones(1).expand(count))
    families = Families(*sources.new_empty(2, bundles, 1, BUNDLE, dtype=torch.float32))
    ordered, unchanged = sources.new_empty(2, count)
    given = {"parents": order, "ends": copies.gather(0, order).cumsum_(0)}
    found = {"sources": ordered, "unchanged": unchanged, **families._asdict()}
    workspace.launch(POPULATION, "find_families", count=bundles * BUNDLE, **given, **found)
    return ordered, unchanged, families


def gather_splats(workspace: Workspace, bundled: Tensor, sources: Tensor, capacity: int = 0) -> Tensor:
    """A new bundled tensor whose splat i is splat `sources[i]` of `bundled`, or zeros for a negative one.

    Its storage has room for `capacity` splats at least.
    """
    bundles, fields = ceil_div(len(sources), BUNDLE), bundled.shape[1]
    gathered = bundled.new_empty(max(bundles, ceil_div(capacity, BUNDLE)), fields, BUNDLE)[:bundles]
    if not bundled.numel():
        return gathered.zero_()
    size = bundled.element_size()
    bits = {1: torch.uint8, 2: torch.int16, 4: torch.int32}[size]
    tables = {"old": bundled.view(bits), "sources": sources, "gathered": gathered.view(bits)}
    workspace.launch(GATHER, "gather_splats", GatherVariant(size), count=bundles * BUNDLE, **tables)
    return gathered


def displace(table: Table, offsets: Tensor) -> None:
    """Moves each splat by (bundles, 3, 32) standard deviations along its own axes."""
    tensors = {"core": table.core, "offsets": offsets.contiguous()}
    backend_for(offsets.device).launch(POPULATION, "displace", count=table.count, **tensors)


def perturb(workspace: Workspace, table: Table, visible: Tensor, strength: float, key: int) -> None:
    """Adds strength · sigmoid(100 (0.005 - opacity)) · covariance · noise to the means that a view saw."""
    tensors = {"core": table.core, "visible": visible}
    workspace.launch(POPULATION, "perturb", strength=strength, key=key, count=table.count, **tensors)
