"""How evenly the CUDA backward blend fills a GPU, by a list schedule of the emulator's counts."""

import heapq

import numpy as np
from numpy.typing import NDArray

MULTIPROCESSORS, SCHEDULERS = 132, 4  # of an H100; each scheduler issues one warp's instruction at a time
# Machine instructions of the default variant for sm_90, by `nvdisasm -c` on the cached kernels.bin.
PER_BLOCK, PER_VISIT, PER_BATCH = 36, 82, 165
LOADING, FINDING, RESUMING = 310, 68, 31  # a warp's pixels, its segment in the queue, and the state at a cut


def imbalance(jobs: NDArray[np.int64], workers: int) -> float:
    """When the last job ends if each goes, in order, to the first free worker; 1 is perfect balance."""
    ends = [0] * workers
    for job in jobs.tolist():
        heapq.heapreplace(ends, ends[0] + job)
    return max(ends) * workers / sum(ends)


def compare_schedules(counts: np.ndarray, segments: NDArray[np.int32], tiles: int) -> dict[str, list[str]]:
    """Whole lists in image order, beside the launch as it was.

    `counts` is the launch's, for each block and warp. `segments` has the `Segment` of each warp that got one.
    """
    warps = counts.ravel()[: len(segments)]
    # A visit is 12 shuffles, and a batch 5 votes. Starting takes fewer shuffles than a visit, and one vote.
    walks = (
        PER_BLOCK * (warps["exp2_lanes"] // 32)
        + PER_VISIT * (warps["shuffles"] // 12)
        + PER_BATCH * ((warps["votes"] - 1) // 5)
    )
    half_tiles, _, _, cuts = segments.T
    whole, split = np.full(2 * tiles, LOADING), np.full(counts.size, FINDING)
    np.add.at(whole, half_tiles, walks)
    split[: len(segments)] += LOADING + RESUMING * (cuts >= 0) + walks

    both, schedulers = (whole, split), MULTIPROCESSORS * SCHEDULERS
    return {
        "Warps with work": [f"{np.count_nonzero(work > LOADING):,}" for work in both],
        "Instructions": [f"{work.sum():,}" for work in both],
        f"Blocks on {MULTIPROCESSORS} multiprocessors: end, over perfect balance": [
            f"{imbalance(work.reshape(-1, 2).sum(1), MULTIPROCESSORS):.2f}" for work in both
        ],
        f"Warps on their {schedulers} schedulers: likewise": [
            f"{imbalance(work, schedulers):.2f}" for work in both
        ],
    }
