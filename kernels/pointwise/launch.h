// Turns a function of one item into a CUDA kernel or a parallel CPU loop over `p.count` items.
//
//   ITEM_KERNEL(name, Params)    calls run(const Params&, i64 item), in plain scalar code.
//   LANES_KERNEL(name, Params)   calls run(const Params&, const Lanes&), in `Real` code.
//
// Lanes work on bundles of 32 consecutive items: a warp on CUDA, a few vectors in turn on the CPU. A bundled
// table has the shape [bundles, fields, 32], so that one field of a bundle is one coalesced or vector load.
#pragma once

#include "math/real.h"

namespace splat {
constexpr int kBundle = 32;
}

#if SPLAT_CUDA
#include "cuda/lanes.h"
#else
#include "cpu/lanes.h"
#endif

namespace splat {

// The union of a bundle's sets in a [views, bundles] table.
INLINE u32 seen_by_any_view(const u32* sets, int views, int bundles, const Lanes& lanes) {
  u32 seen = 0;
  for (int view = 0; view < views; ++view) seen |= sets[i64{view} * bundles + lanes.bundle];
  return seen;
}

}  // namespace splat
