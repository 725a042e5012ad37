// From the loss's slope in one sample to the geometric fields of a row's gradient, which math/row.h defines.
#pragma once

#include "math/sample.h"

namespace splat {

// The loss's slope in ln alpha. `own` is the splat's own term of the loss, and `shaded` the sum of the terms
// that its 1 - alpha scales.
INLINE Real log_alpha_slope(const Sample& sample, Real own, Real shaded) {
  return or_zero(sample.alpha < kMaxAlpha, own - shaded * (sample.alpha / (1.f - sample.alpha)));
}

// `g` is that slope, and `by_depth` the slope in the sample's depth. `sums` is indexed by `GradientField`.
template <bool kWithDepth>
INLINE void add_moments(const TileSplat& splat, const Sample& sample, Real g, Real by_depth, Real* sums) {
  sums[kZerothMoment] += g;
  if constexpr (kPerRay) g *= splat.distance;  // offsets are in units of the camera's distance
  if constexpr (kWithDepth && !kPerRay) sums[kDistanceGradient] += by_depth;
  UNROLL
  for (int i = 0; i < kOffsetDimensions; ++i) {
    Real first = g * sample.offset[i];
    if constexpr (kWithDepth && kPerRay) first += by_depth * sample.by_depth[i];
    sums[kFirstMoment + i] += first;
    UNROLL
    for (int j = 0; j <= i; ++j) {
      Real& second = sums[kSecondMoment + i * (i + 1) / 2 + j];
      second += first * sample.offset[j];
      if constexpr (kWithDepth && kPerRay) second += by_depth * sample.by_depth[j] * sample.offset[i];
    }
  }
}

}  // namespace splat
