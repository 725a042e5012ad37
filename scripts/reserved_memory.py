"""Follows a run that grows to a million splats in a model of torch's CUDA allocator. Needs no GPU.

    python scripts/reserved_memory.py [--control] [KEY=VALUE ...]

All Python of `splat.train` runs as it would for a GPU, on 16 photos of 1.6 Mpx, without a step's kernels.
The keys are training's. `--control` gives tables no room to grow, and never empties the cache. The status
is 1 if the reserved peak is over 1.5 times the allocated one.
"""

import argparse
import sys

from typed_keys import typed_keys

from tests.fake_cuda.growth import grow

WIDTH, PHOTOS, LIMIT = 1536, 16, 1.5


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--control", action="store_true")
    parser.add_argument("keys", nargs="*", metavar="KEY=VALUE")
    arguments = parser.parse_args()
    given = typed_keys(arguments.keys)
    keys = {"max_splats": 1_000_000, "steps": 3000, **given}
    metrics, memory = grow(WIDTH, PHOTOS, control=arguments.control, **keys)

    allocated, reserved = metrics["peak_memory_bytes"], metrics["peak_reserved_bytes"]
    row = {
        "Splats": f"{metrics['splats']:,}",
        "Allocated MiB": f"{allocated / 2**20:,.0f}",
        "Reserved MiB": f"{reserved / 2**20:,.0f}",
        "Ratio": f"{reserved / allocated:.2f}",
        "cudaMalloc": str(memory.allocator.cuda_mallocs),
        "cudaFree": str(memory.allocator.cuda_frees),
        "Looks at the statistics": str(memory.queries),
    }
    for cells in (row, ["---"] * len(row), row.values()):
        print(f"| {' | '.join(cells)} |")
    return int(reserved > LIMIT * allocated)


if __name__ == "__main__":
    sys.exit(main())
