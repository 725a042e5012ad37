"""How much memory a run will need, how much it can have, and how much it took."""

import os
import re
import resource
import sys
from pathlib import Path
from typing import NamedTuple

import torch

from splat.backend.variant import Variant
from splat.config.training import TrainOptions
from splat.errors import UserError
from splat.model.population import Population
from splat.ops.table import BUNDLE, Table

# Typical of real scenes; the benchmark's table of sizes sets the estimate beside the measured peak.
VISIBLE_SHARE = 0.6  # of the splats, in one view
PAIRS_PER_ROW = {"cpu": 2.5, "cuda": 8}  # GPUs have smaller tiles, and are given larger photos
DENSIFY_BYTES = 110  # per splat, of ranks, indices and offsets
PIXEL_BYTES = 100  # planes, their gradients, and evaluation
MEMORY_SHARE = 0.85  # of what is free, since the estimate is for a typical scene


class Estimate(NamedTuple):
    """In bytes."""

    state_per_splat: int
    peak_per_splat: int
    fixed: int

    def total(self, splats: int) -> int:
        return self.fixed + self.peak_per_splat * splats


def estimate(
    variant: Variant, device: torch.device, pixels: int, batch: int, in_passes: bool, ranks: int = 1
) -> Estimate:
    """What training adds to a rank's memory once the photos are loaded, by the splats of its shard."""
    one_bundle = Table.zeros(BUNDLE, variant.sh_degree, variant.precision, torch.device("cpu"))
    sizes = [tensor.nbytes // BUNDLE for tensor in Population.of(one_bundle, variant.lean).tensors()]
    state = sum(sizes) + 4 * (variant.primitive == "mip")

    row_bytes, gradient_bytes = 4 * variant.row_floats, 4 * variant.gradient_floats
    sort_bytes, pair_bytes = (24, 12) if device.type == "cuda" else (12, 24 + gradient_bytes)
    rendering = VISIBLE_SHARE * (
        (batch + (ranks > 1)) * (row_bytes + gradient_bytes)
        + sort_bytes
        + PAIRS_PER_ROW[device.type] * pair_bytes
    )
    rendering *= ranks  # a rank holds the rows of whole views, however small its shard
    gradients = in_passes * (one_bundle.core.nbytes + one_bundle.sh.nbytes) / BUNDLE / (1 + variant.light)
    # The buffers of a step are released before densification, which copies one tensor at a time.
    peak = state + round(max(rendering + gradients, max(sizes) + DENSIFY_BYTES))
    return Estimate(state, peak, PIXEL_BYTES * pixels)


def max_splats_for(
    options: TrainOptions, wanted: int, needs: Estimate, available: int, ranks: int, notes: list[str]
) -> int:
    """`wanted`, or as many as fit in what is `available` to each rank.

    A number that the user gave stands, with a warning if it may not fit.
    """
    fitting = ranks * (max(int(MEMORY_SHARE * available) - needs.fixed, 0) // needs.peak_per_splat)
    if (options.init.count or 0) * needs.state_per_splat > ranks * available:
        raise UserError(
            f"init.count={options.init.count} cannot fit in the {available / 2**30:.1f} GiB that are free; "
            f"lower it to about {fitting:,}"
        )
    wanted = options.max_splats or max(wanted, options.init.count or 0)
    if wanted <= fitting:
        return wanted
    if options.max_splats or options.init.count:
        cure = "Lower max_splats, or use precision=light"
        notes.append(f"Warning: memory may run out; about {fitting:,} splats fit. {cure}.")
        return wanted
    if fitting < 1000:
        raise UserError(f"the {available / 2**30:.1f} GiB that are free cannot hold a step; raise downscale")
    notes.append(f"max_splats is {fitting:,}, not the preset's {wanted:,}, to fit the free memory.")
    return fitting


def prefer_huge_pages() -> None:
    """For programs to call before their first tensor; it is not a library's place to.

    Torch then asks Linux to back large CPU tensors with huge pages. At ten million splats, page faults
    otherwise take half of a densification.
    """
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def available_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    free = _number_in("/proc/meminfo", r"MemAvailable: *(\d+)")
    limits = [1024 * free if free else os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2]
    if container := _number_in("/sys/fs/cgroup/memory.max", r"(\d+)"):
        limits.append(container - _number_in("/sys/fs/cgroup/memory.stat", r"\banon (\d+)"))
    if (address_space := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        limits.append(address_space - 1024 * _number_in("/proc/self/status", r"VmSize:\s*(\d+)"))
    return min(limits)


def peak_memory(device: torch.device) -> int:
    """In bytes: the tensors' on a GPU, and the whole process's on the CPU."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def peak_reserved(device: torch.device) -> int | None:
    """In bytes: what torch has held of a GPU, its cache of freed tensors included."""
    return torch.cuda.max_memory_reserved(device) if device.type == "cuda" else None


def _number_in(path: str, pattern: str) -> int:
    try:
        match = re.search(pattern, Path(path).read_text())
    except OSError:
        return 0
    return int(match[1]) if match else 0
