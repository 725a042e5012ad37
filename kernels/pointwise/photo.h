// Photos as the loss takes them: over a background, and at a smaller size. One lane makes one pixel.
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

INLINE void run(const OverBackground& p, const Lanes& lanes) {
  const Real uncovered = to_real(255 - lanes.load(p.alpha));
  UNROLL
  for (int channel = 0; channel < 3; ++channel) {
    const i64 plane = i64{p.count} * channel;
    const Int added = to_int(uncovered * p.background[channel] + .5f);
    lanes.store(p.opaque + plane, min(lanes.load(p.photo + plane) + added, Int(255)));
  }
}

LANES_KERNEL(over_background, OverBackground)

// Averages squares of `factor` pixels, and drops what is left over at the right and the bottom.
struct Shrink {
  const u8* photo;   // [3, height, width]
  const u8* alpha;   // [height, width] optional
  const bool* mask;  // [height, width] optional
  u8* small_photo;   // [3, height // factor, width // factor]
  u8* small_alpha;   // [height // factor, width // factor] optional
  bool* small_mask;  // [height // factor, width // factor] optional: true where the whole square is
  int width;
  int height;
  int factor;
  int count;  // of the small photo's pixels, with each line padded to whole bundles
};

INLINE void shrink_by(int factor, const Shrink& p, const Lanes& lanes) {
  const int columns = p.width / factor, bundles = ceil_div(columns, kBundle), area = factor * factor;
  const int line = static_cast<int>(lanes.bundle) / bundles,
            left = static_cast<int>(lanes.bundle) % bundles * kBundle;
  const Lanes pixels = lanes.over(columns - left);
  if (!any(pixels.active)) return;
  const i64 from = (i64{line} * p.width + left) * factor, to = i64{line} * columns + left;
  const auto sum = [&](const u8* plane) {
    Int total = 0;
    for (int y = 0; y < factor; ++y) total = total + pixels.load(plane + from + y * p.width, factor);
    return total;
  };
  // The extra half keeps the rounded quotient away from whole numbers.
  const auto mean = [&](const u8* plane) {
    return to_int((to_real(sum(plane) + area / 2) + .5f) * (1.f / area));
  };
  const i64 size = i64{p.height} * p.width, small_size = i64{p.height / factor} * columns;
  for (int i = 0; i < 3; ++i) pixels.store(p.small_photo + i * small_size + to, mean(p.photo + i * size));
  if (p.alpha) pixels.store(p.small_alpha + to, mean(p.alpha));
  if (p.mask) {
    const Mask whole = sum(reinterpret_cast<const u8*>(p.mask)) == area;
    pixels.store(reinterpret_cast<u8*>(p.small_mask) + to, select(whole, Int(1), Int(0)));
  }
}

// The usual factors are compiled apart, with their loops unrolled.
INLINE void run(const Shrink& p, const Lanes& lanes) {
  if (p.factor == 2) return shrink_by(2, p, lanes);
  if (p.factor == 4) return shrink_by(4, p, lanes);
  shrink_by(p.factor, p, lanes);
}

LANES_KERNEL(shrink, Shrink)

}  // namespace splat
