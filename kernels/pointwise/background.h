// A premultiplied photo over a plain background. One item is one pixel.
#pragma once

#include "pointwise/launch.h"

namespace splat {

struct OverBackground {
  const u8* photo;      // [3, count]
  const u8* alpha;      // [count]
  u8* opaque;           // [3, count]
  float background[3];  // from 0 to 1
  int count;
};

INLINE void run(const OverBackground& p, i64 pixel) {
  const float uncovered = 255 - p.alpha[pixel];
  UNROLL for (int channel = 0; channel < 3; ++channel) {
    const i64 index = i64{p.count} * channel + pixel;
    p.opaque[index] = min(p.photo[index] + to_int(uncovered * p.background[channel] + .5f), 255);
  }
}

ITEM_KERNEL(over_background, OverBackground)

}  // namespace splat
