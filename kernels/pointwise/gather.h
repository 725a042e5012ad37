// Reorders a bundled table of any element type. One thread takes one splat.
#pragma once

#include "pointwise/launch.h"

namespace splat {

using Element = Conditional<kElementBytes == 1, u8, Conditional<kElementBytes == 2, u16, u32>>;

// Splat i of `gathered` becomes splat sources[i] of `old`, or zeros where that is negative or i is padding.
struct GatherSplats {
  const Element* old;  // [_, fields, 32]
  const i64* sources;  // [splats]
  Element* gathered;   // [count // 32, fields, 32]
  int fields;
  int splats;
  int count;  // splats, rounded up to whole bundles
};

INLINE void run(const GatherSplats& p, i64 item) {
  const auto start = [&](i64 splat) { return splat / kBundle * p.fields * kBundle + splat % kBundle; };
  const i64 source = item < p.splats ? p.sources[item] : -1;
  const Element* __restrict__ from = p.old + (source < 0 ? 0 : start(source));
  Element* __restrict__ to = p.gathered + start(item);
  for (int field = 0; field < p.fields; ++field) to[field * kBundle] = source < 0 ? 0 : from[field * kBundle];
}

ITEM_KERNEL(gather_splats, GatherSplats)

}  // namespace splat
