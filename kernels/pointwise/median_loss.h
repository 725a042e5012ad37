// The gradient of weight · Σ |ln depth - ln median|, over the pixels that have a median. One lane takes one
// pixel.
#pragma once

#include "pointwise/launch.h"

namespace splat {

struct MedianLoss {
  const float* depth;      // [height, width]
  const float* median;     // [height, width]
  const bool* mask;        // [height, width] optional
  float* depth_gradient;   // [height, width]
  float* median_gradient;  // [height, width]
  float* terms;            // [height, width]: the weighted terms of the sum
  float weight;
  int width;
  int height;
  int count;  // pixels
};

INLINE void run(const MedianLoss& p, const Lanes& lanes) {
  const Real depth = lanes.load(p.depth), median = lanes.load(p.median), weight = p.weight;
  Mask defined = median > 0.f && depth > 0.f;
  if (p.mask) defined = defined && lanes.load(p.mask);
  // Where one splat decides both depths they differ only by rounding, whose sign means nothing.
  const Real gap = or_zero(defined, log(depth / median));
  const Real slope = or_zero(gap > 1e-5f, weight) - or_zero(gap < -1e-5f, weight);
  lanes.store(p.depth_gradient, or_zero(defined, slope / depth));
  lanes.store(p.median_gradient, or_zero(defined, -slope / median));
  lanes.store(p.terms, weight * abs(gap));
}

LANES_KERNEL(median_loss, MedianLoss)

}  // namespace splat
