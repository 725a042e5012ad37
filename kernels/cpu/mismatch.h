// Finds the part of a block of pixels in which the loss has anything to do.
#pragma once

#include "cpu/codes.h"
#include "math/ssim.h"

namespace splat {

struct Rectangle {
  int left, top, right, bottom;  // px; the last two are outside

  INLINE bool is_empty() const { return left >= right || top >= bottom; }

  INLINE Rectangle grown(int by, const Rectangle& within) const {
    return {max(left - by, within.left), max(top - by, within.top), min(right + by, within.right),
            min(bottom + by, within.bottom)};
  }
};

// Whether image and photo differ anywhere in `area`, which is at least a vector wide.
INLINE bool has_mismatch(const Comparison& p, Rectangle area) {
  const i64 plane = i64{p.width} * p.height;
  for (i64 y = area.top; y < area.bottom; ++y) {
    Mask found = mask_of(0);
    for (int x = area.left; x < area.right; x += kLanes) {
      const i64 index = y * p.width + min(x, area.right - kLanes);
      Mask differs = mask_of(0);
      UNROLL
      for (int channel = 0; channel < 3; ++channel) {
        const i64 own = index + channel * plane;
        prefetch<Cache::kSecond>(p.image, own + 4 * p.width),
            prefetch<Cache::kSecond>(p.photo, own + 4 * p.width);
        differs = differs || !matches(load(p.image + own), to_real(widen(p.photo + own)) * (1.f / 255));
      }
      found =
          found || (p.mask ? differs && widen(reinterpret_cast<const u8*>(p.mask) + index) != 0 : differs);
    }
    if (any(found)) return true;
  }
  return false;
}

// A rectangle in `block` that holds every pixel whose gradient a mismatch reaches. Its sides move inward
// until they meet one, which in most photos is at once.
INLINE Rectangle unsettled_part(const Comparison& p, Rectangle block) {
  Rectangle r = block.grown(2 * kRadius, {0, 0, p.width, p.height});
  if (r.right - r.left < kLanes) return block;
  while (!r.is_empty() && !has_mismatch(p, {r.left, r.top, r.right, r.top + 1})) ++r.top;
  if (r.is_empty()) return {block.left, block.top, block.left, block.top};
  while (!has_mismatch(p, {r.left, r.bottom - 1, r.right, r.bottom})) --r.bottom;
  const auto can_drop = [&](int x) {
    return r.right - r.left > kLanes && !has_mismatch(p, {x, r.top, x + kLanes, r.bottom});
  };
  while (can_drop(r.left)) r.left += kLanes;
  while (can_drop(r.right - kLanes)) r.right -= kLanes;
  return r.grown(2 * kRadius, block);
}

}  // namespace splat
