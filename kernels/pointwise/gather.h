// Reorders a bundled table of any element type. One lane takes one splat.
#pragma once

#include "pointwise/launch.h"

namespace splat {

using Element = Conditional<kElementBytes == 1, u8, Conditional<kElementBytes == 2, u16, u32>>;

// Splat i of `gathered` becomes splat sources[i] of `old`, or zeros where that is negative or i is padding.
struct GatherSplats {
  const Element* old;  // [_, fields, 32]: not empty
  const i64* sources;  // [splats]
  Element* gathered;   // [count // 32, fields, 32]
  int fields;
  int splats;
  int count;  // splats, rounded up to whole bundles
};

INLINE void run(const GatherSplats& p, const Lanes& lanes) {
  const auto start = [&](i64 splat) { return splat / kBundle * p.fields * kBundle + splat % kBundle; };
  const i64 first = lanes.first_item();
  const Element* from[SPLAT_LANES];
  Element kept[SPLAT_LANES];
  for (int i = 0; i < SPLAT_LANES; ++i) {
    const i64 source = first + i < p.splats ? p.sources[first + i] : -1;
    from[i] = p.old + (source < 0 ? 0 : start(source)), kept[i] = -(source >= 0);
  }
  Element* __restrict__ to = p.gathered + start(first);
  for (int field = 0; field < p.fields; ++field) {
#if !SPLAT_CUDA
    prefetch(from[0], (p.fields + field) * kBundle);  // most splats keep their order
#endif
    UNROLL
    for (int i = 0; i < SPLAT_LANES; ++i) to[field * kBundle + i] = from[i][field * kBundle] & kept[i];
  }
}

LANES_KERNEL(gather_splats, GatherSplats)

}  // namespace splat
