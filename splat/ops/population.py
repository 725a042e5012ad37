"""Reordering, copying and shaking splats, and the random numbers for it."""

import hashlib

from torch import Tensor

from splat.backend import Workspace
from splat.backend.modules import POPULATION
from splat.backend.variant import Axes
from splat.ops.project import Projection
from splat.ops.table import BUNDLE

_NO_AXES = Axes()


def random_key(*parts: int | str) -> int:
    """Hashes a seed, a step and a purpose into the key of a stream of random numbers."""
    return int.from_bytes(
        hashlib.blake2b(repr(parts).encode(), digest_size=4).digest(), "little", signed=True
    )


def draw_uniform(workspace: Workspace, key: int, count: int) -> Tensor:
    """Numbers in (0, 1). Number i depends on `key` and i alone, on every back end."""
    numbers = workspace.empty("uniform", count)
    workspace.launch(POPULATION, "draw_uniform", _NO_AXES, numbers=numbers, key=key, count=count)
    return numbers


def gather_splats(workspace: Workspace, bundled: Tensor, sources: Tensor) -> Tensor:
    """A new bundled tensor whose splat i is splat `sources[i]` of `bundled`, or zeros where that is negative."""
    bundles, fields = -(-len(sources) // BUNDLE), bundled.shape[1]
    gathered = bundled.new_empty(bundles, fields, BUNDLE)
    sizes = {"fields": fields, "splats": len(sources), "count": bundles * BUNDLE}
    workspace.launch(
        POPULATION, "gather_splats", _NO_AXES, old=bundled, sources=sources, gathered=gathered, **sizes
    )
    return gathered


def perturb(workspace: Workspace, projection: Projection, strength: float, key: int) -> None:
    """Adds strength · sigmoid(100 (0.005 - opacity)) · covariance · noise to the means of the seen splats."""
    table = projection.table
    sizes = {"views": len(projection.views), "bundles": table.bundles, "count": table.count}
    workspace.launch(
        POPULATION,
        "perturb",
        _NO_AXES,
        core=table.core,
        visible=projection.visible,
        strength=strength,
        key=key,
        **sizes,
    )
