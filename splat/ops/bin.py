"""Rows to one front-to-back list per tile."""

from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from splat.arithmetic import ceil_div
from splat.backend import Workspace
from splat.backend.modules import BIN
from splat.backend.variant import BinVariant, Variant
from splat.ops.project import Rows
from splat.ops.sort import radix_sort

QUEUE_WEIGHTS = 16  # as in cuda/queue.h
_SORT_DEPTH = 6  # its column in a row
_bin_variant = cache(BinVariant)


class TileLists(NamedTuple):
    ranges: Tensor  # (tiles, 2): each tile's begin and end in `lists`; tiles go row by row
    lists: Tensor  # (pairs,): row numbers. Equal depths keep the order of their rows
    queue: dict[str, Tensor]  # on CUDA, the tiles by the length of their lists: see cuda/queue.h


def bin_rows(
    workspace: Workspace, variant: Variant, rows: Rows, width: int, height: int, trim: float = 0.0
) -> TileLists:
    """`trim` is that of the blend's shortcuts."""
    tile_width, tile_height = workspace.backend.target.tile
    tiles = ceil_div(width, tile_width) * ceil_div(height, tile_height)
    bin_on = _bin_on_cpu if workspace.backend.target.kind == "cpu" else _bin_on_cuda
    image = {"rows": rows.values, "trim": trim, "width": width, "height": height}
    return bin_on(workspace, _bin_variant(variant.wraps, 2 if tiles <= 2**16 else 4), rows, tiles, image)


def _bin_on_cpu(
    workspace: Workspace, variant: BinVariant, rows: Rows, tiles: int, image: dict[str, Any]
) -> TileLists:
    ranges = workspace.empty("ranges", tiles, 2, dtype=torch.int32)
    lists = workspace.empty("lists", rows.pairs, dtype=torch.int32)
    if not rows.pairs:
        return TileLists(ranges.zero_(), lists, {})
    count = rows.values.shape[0]
    parts = min(4 * workspace.backend.threads, 1 + count // 4096)  # several each, for unequal cores
    parts = min(parts, 1 + rows.pairs // (4 * tiles))  # one thread adds up their counts of every tile
    scratch = {
        "unsorted": workspace.empty("bin_unsorted", rows.pairs + 1, dtype=torch.int32),
        "depths": workspace.empty("bin_depths", count, dtype=torch.int32),
        "boxes": workspace.empty("bin_boxes", count, dtype=torch.int64),
        "counts": workspace.empty("bin_counts", parts + 1, tiles + 1, dtype=torch.int32),
    }
    workspace.launch(BIN, "bin", variant, ranges=ranges, lists=lists, parts=parts, **scratch, **image)
    return TileLists(ranges, lists, {})


def _bin_on_cuda(
    workspace: Workspace, variant: BinVariant, rows: Rows, tiles: int, image: dict[str, Any]
) -> TileLists:
    count, capacity = rows.values.shape[0], rows.pairs
    blocks, key_type = ceil_div(count, 256), torch.int16 if variant.key_bytes == 2 else torch.int32
    counters = workspace.zeros("bin_counters", QUEUE_WEIGHTS + 2 + blocks, dtype=torch.int32)
    queue_sizes, state = counters.split_with_sizes([QUEUE_WEIGHTS, 2 + blocks])
    keys = workspace.empty("pair_tiles", capacity, dtype=key_type)
    lists, length = workspace.empty("lists", capacity, dtype=torch.int32), state[:1]
    if capacity:
        depths = workspace.empty("depths", count).copy_(rows.values.select(1, _SORT_DEPTH))
        _, order = radix_sort(workspace, "depth", depths.view(torch.int32), None, bits=32)
        pairs = {"order": order, "pair_tiles": keys, "pair_rows": lists, "state": state}
        workspace.launch(BIN, "emit_pairs", variant, blocks, blocks=blocks, **pairs, **image)
        keys, lists = radix_sort(workspace, "tile", keys, lists, (tiles - 1).bit_length(), length)

    ranges = workspace.empty("ranges", tiles, 2, dtype=torch.int32)
    queue = {
        "tile_queue_sizes": queue_sizes,
        "tile_queue": workspace.empty("tile_queue", QUEUE_WEIGHTS, tiles, dtype=torch.int32),
    }
    tensors = {"pair_tiles": keys, "length": length, "ranges": ranges}
    workspace.launch(BIN, "find_ranges", variant, ceil_div(tiles, 128), **tensors, **queue)
    return TileLists(ranges, lists, queue)
