"""Sorts and running sums."""

import torch
from torch import Tensor

from splat.arithmetic import ceil_div
from splat.backend import Workspace, backend_for
from splat.backend.modules import ORDER, SORT
from splat.backend.variant import BinVariant

_PER_BLOCK = 4096
_VARIANTS = {torch.int16: BinVariant(key_bytes=2), torch.int32: BinVariant(key_bytes=4)}


def argsort_codes(codes: Tensor, bits: int) -> Tensor:
    """Stable and rising, for int64 that are below 2 ** `bits` and not negative."""
    if backend_for(codes.device).target.kind == "cuda":
        return codes.argsort(stable=True)
    return _argsort_on_cpu("codes", codes, ceil_div(bits, 8))


def rank_scores(scores: Tensor) -> Tensor:
    """`argsort(descending=True, stable=True)` of float32, which torch does ten times slower on a CPU."""
    if backend_for(scores.device).target.kind == "cuda":
        return scores.argsort(descending=True, stable=True)
    return _argsort_on_cpu("scores", scores, 4)


def _argsort_on_cpu(name: str, values: Tensor, size: int) -> Tensor:
    backend, count = backend_for(values.device), len(values)
    parts = min(4 * backend.threads, 1 + count // _PER_BLOCK)
    tensors = {
        name: values,
        "order": values.new_empty(count, dtype=torch.int64),
        "keys": values.new_empty(2, count, dtype=torch.int64),
        "indices": values.new_empty(2, count, dtype=torch.int32),
        "counters": values.new_empty(parts, 256, dtype=torch.int32),
    }
    backend.launch(ORDER, "argsort", bytes=size, **tensors)
    return tensors["order"]


def running_sum_(workspace: Workspace, numbers: Tensor) -> None:
    """In place, for int64. As a kernel, it does not wait for the CPU's stream."""
    if workspace.backend.target.kind == "cuda":
        numbers.cumsum_(0)
    else:
        workspace.launch(ORDER, "running_sum", numbers=numbers)


def radix_sort(
    workspace: Workspace,
    name: str,
    keys: Tensor,
    values: Tensor | None,
    bits: int,
    length: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """On CUDA. Sorts pairs stably by the low `bits` of their unsigned keys, and may overwrite its inputs.

    Without `values`, each key carries its index. `length` is a one-element tensor that says how many of the
    pairs are real, so that the host need not know.
    """
    variant, capacity = _VARIANTS[keys.dtype], keys.shape[0]
    blocks, passes = ceil_div(capacity, _PER_BLOCK), max(1, ceil_div(bits, 8))
    state = workspace.zeros(f"{name}_state", passes, 2 + blocks, 256, dtype=torch.int32)
    common = {"length": length, "state": state, "blocks": blocks}
    workspace.launch(SORT, "count_digits", variant, blocks, keys=keys, **common)

    other_keys = workspace.empty(f"{name}_spare_keys", capacity, dtype=keys.dtype)
    other_values = workspace.empty(f"{name}_spare_values", capacity, dtype=torch.int32)
    buffer = workspace.empty(f"{name}_values", capacity, dtype=torch.int32) if values is None else values
    for index in range(passes):
        pairs = {"keys": keys, "values": values, "sorted_keys": other_keys, "sorted_values": other_values}
        workspace.launch(SORT, "sort_pass", variant, blocks, digit_index=index, **pairs, **common)
        keys, other_keys = other_keys, keys
        buffer, other_values = other_values, buffer
        values = buffer
    return keys, buffer
