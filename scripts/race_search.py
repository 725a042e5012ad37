"""Finds the shortest run that reaches a PSNR. Both sides of a race get this search, on the same ladder.

The ladder's rungs are 19% apart, four to a doubling, from 1/64 of the given steps to twice them. The search
starts at a quarter of the given steps, and halves them until a run misses the goal. From the longest miss it
then climbs one rung for each 0.15 dB that is missing, at least one and at most six, but stays below any run
that has reached the goal. It ends when the rung under the shortest such run is a miss.

It comes from below because short runs are cheap, and because PSNR is noisy and may fall in long runs, where
bisection would settle on a later crossing. Before it gives up, it has tried the top rung, and the rungs on
both sides of the best run.
"""

from collections.abc import Mapping

RUNGS_PER_DOUBLING = 4
DOUBLINGS_BELOW, DOUBLINGS_ABOVE = 6, 1  # the given steps
DB_PER_RUNG = 0.15  # about what a rung gains near the goal
MAX_CLIMB = 6  # rungs


def ladder(given: int) -> list[int]:
    rungs = range(-DOUBLINGS_BELOW * RUNGS_PER_DOUBLING, DOUBLINGS_ABOVE * RUNGS_PER_DOUBLING + 1)
    return sorted({max(round(given * 2 ** (rung / RUNGS_PER_DOUBLING)), 1) for rung in rungs})


def first_steps(given: int) -> int:
    return max(round(given / 4), 1)


def next_steps(given: int, goal: float, psnr_by_steps: Mapping[int, float]) -> int | None:
    """The next run to make after these, which include `first_steps`; None when the search is over."""
    steps = ladder(given)
    psnr = {steps.index(count): score for count, score in psnr_by_steps.items()}
    reached = min((rung for rung in psnr if psnr[rung] >= goal), default=len(steps))
    missed = max((rung for rung in psnr if rung < reached), default=None)
    if missed is None:
        return steps[max(reached - RUNGS_PER_DOUBLING, 0)] if reached else None
    if missed + 1 < reached:
        climb = min(max(int((goal - psnr[missed]) / DB_PER_RUNG), 1), MAX_CLIMB)
        return steps[min(missed + climb, reached - 1)]
    if reached < len(steps):
        return None
    best = max(psnr, key=psnr.__getitem__)
    untried = (rung for rung in (best - 1, best + 1) if rung in range(len(steps)) and rung not in psnr)
    return next((steps[rung] for rung in untried), None)
