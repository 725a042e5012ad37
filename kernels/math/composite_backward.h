// The backward pass of composite.h, also front to back.
//
// Write the loss as Σ w_k f_k, where f_k is its slope in splat k's weight. Raising alpha_k adds T_k f_k, and
// scales all that lies behind by 1 / (1 - alpha_k). The part behind starts as the whole sum, which the
// outputs give, and loses one term per splat. So nothing is stored per splat and pixel, and T is recomputed
// as it was.
#pragma once

#include "math/composite.h"
#include "math/moments.h"

namespace splat {

constexpr bool kUsesDepth = kDepth || kMedian || kDistorts;

// How many of a row gradient's leading fields this variant fills.
constexpr int kLiveFields = kHasNormals                 ? kPlaneHeightGradient + !kPerRay
                            : kUsesDepth && !kPerRay    ? kDistanceGradient + 1
                            : kAccum == AccumAxis::kAvg ? kScoreWeight + 1
                                                        : kScore + kAccumulates;

struct CanvasGradient {
  const float* color_gradient;       // [3, height, width]
  const float* alpha_gradient;       // [height, width] optional
  const float* depth_gradient;       // [height, width] if depth
  const float* median_gradient;      // [height, width] if median
  const float* distortion_gradient;  // [height, width] if distorts
  const float* normal_gradient;      // [3, height, width] if has_normals
  const float* error_map;            // [height, width] if accumulates: not negative
  float* row_gradients;              // [row_count, gradient_floats]
};

struct CompositeGradient : PixelState {
  Real behind;
  Real by_color[3], by_normal[kNormalValues + !kNormalValues];
  Real error;
  Real by_depth, depth;                                           // the first over alpha
  Real by_spread, offset, means[kSpreadValues + !kSpreadValues];  // f gains offset + by_spread |v - means|²
  Real by_median, median_pull, median_fraction;                   // the pull acts until the median's splat
  Int median_row, row_before_median;

  template <class Patch>
  INLINE void begin(const Canvas& canvas, const CanvasGradient& gradient, const Patch& patch) {
    enter(canvas, patch);
    const Real alpha =
        kDepth || kDistorts || gradient.alpha_gradient ? patch.load(canvas.alpha, 0) : Real(0.f);
    const Real inverse_alpha = or_zero(alpha > 0.f, 1.f / alpha);
    behind = gradient.alpha_gradient ? (alpha - 1.f) * patch.load(gradient.alpha_gradient, 0) : Real(0.f);
    UNROLL
    for (int i = 0; i < 3; ++i) {
      by_color[i] = patch.load(gradient.color_gradient, i);
      behind += by_color[i] * patch.load(canvas.color, i);
    }
    UNROLL
    for (int i = 0; i < kNormalValues; ++i) {
      by_normal[i] = patch.load(gradient.normal_gradient, i);
      behind += by_normal[i] * patch.load(canvas.normal, i);
    }
    if constexpr (kAccumulates) error = patch.load(gradient.error_map, 0);
    if constexpr (kDepth) {
      by_depth = patch.load(gradient.depth_gradient, 0) * inverse_alpha;
      depth = patch.load(canvas.depth, 0);
    }
    if constexpr (kDistorts) {
      const Real by_distortion = patch.load(gradient.distortion_gradient, 0);
      const Real term = by_distortion * patch.load(canvas.distortion, 0);
      by_spread = by_distortion * alpha;
      offset = term * inverse_alpha;
      behind += 2.f * term;
      UNROLL
      for (int i = 0; i < kSpreadValues; ++i) means[i] = patch.load(canvas.saved, i);
    }
    if constexpr (kMedian) {
      by_median = patch.load(gradient.median_gradient, 0);
      median_pull = by_median * patch.load(canvas.saved, kMedianSlope);
      median_fraction = patch.load(canvas.saved, kMedianFraction);
      median_row = as_int(patch.load(canvas.saved, kMedianRow));
      row_before_median = as_int(patch.load(canvas.saved, kRowBeforeMedian));
    }
  }

  // After `begin`, steps past all the splats that `Composite::save` had seen: Σ w f follows from their sums.
  template <class Prefix>
  INLINE void skip(const Prefix& prefix) {
    transmittance = prefix.load(kPrefixTransmittance);
    const Real weight = 1.f - transmittance;
    UNROLL
    for (int i = 0; i < 3; ++i) behind -= by_color[i] * prefix.load(kPrefixColor + i);
    UNROLL
    for (int i = 0; i < kNormalValues; ++i) behind -= by_normal[i] * prefix.load(kPrefixNormal + i);
    if constexpr (kDepth) behind -= by_depth * (prefix.load(kPrefixDepth) - weight * depth);
    if constexpr (kDistorts) behind -= weight * offset + by_spread * prefix.load(kPrefixSpread);
    UNROLL
    for (int i = 0; i < kSpreadValues; ++i) {
      const Real deviation = prefix.load(kPrefixMeans + i) - means[i];
      behind -= by_spread * weight * deviation * deviation;
    }
    if constexpr (kMedian) median_pull = or_zero(transmittance >= .5f, median_pull);
  }

  // Adds this pixel's share of the splat's row gradient to `sums`, and steps past the splat.
  INLINE void add(const TileSplat& splat, const Sample& sample, Real* sums) {
    const Real w = sample.alpha * transmittance;
    Real f = by_color[0] * splat.color[0] + by_color[1] * splat.color[1] + by_color[2] * splat.color[2];
    UNROLL
    for (int i = 0; i < 3; ++i) sums[kColorGradient + i] += w * by_color[i];
    UNROLL
    for (int i = 0; i < kNormalValues; ++i) {
      f += by_normal[i] * splat.normal(i);
      sums[kNormalGradient + i] += w * by_normal[i];
    }

    Real by_sample_depth = 0.f;
    if constexpr (kDepth) {
      f += by_depth * (sample.depth - depth);
      by_sample_depth += w * by_depth;
    }
    if constexpr (kDistorts) f += offset;
    UNROLL
    for (int i = 0; i < kSpreadValues; ++i) {
      const Real deviation = spread_value(i, splat, sample) - means[i],
                 by_value = 2.f * w * by_spread * deviation;
      f += by_spread * deviation * deviation;
      if (i == 0) by_sample_depth += by_value / sample.depth;
      if (i > 0) sums[(kSpreadsNormals ? kNormalGradient : kColorGradient) + i - 1] += by_value;
    }

    const Real own = w * f;
    behind -= own;
    Real shaded = behind;
    if constexpr (kMedian) shaded += step_median(splat, by_sample_depth);
    const Real by_log_alpha = log_alpha_slope(sample, own, shaded);
    transmittance -= w;

    if constexpr (kUsesDepth && kHasNormals && !kPerRay) add_plane_gradient(sample, by_sample_depth, sums);
    add_moments<kUsesDepth>(splat, sample, by_log_alpha, by_sample_depth, sums);
    if constexpr (kAccum == AccumAxis::kMax) sums[kScore] = max(sums[kScore], error * w);
    if constexpr (kAccum == AccumAxis::kSum || kAccum == AccumAxis::kAvg) sums[kScore] += error * w;
    if constexpr (kAccum == AccumAxis::kAvg) sums[kScoreWeight] += w;
  }

 private:
  // Leaves in `by_depth` what the centre's distance gets: all of it where the plane was out of reach.
  INLINE void add_plane_gradient(const Sample& sample, Real& by_depth, Real* sums) const {
    const Real by_height = by_depth * sample.by_height, by_facing = by_height * sample.depth;
    sums[kPlaneHeightGradient] += by_height;
    sums[kNormalGradient] += by_facing * pixel.ray.x;
    sums[kNormalGradient + 1] += by_facing * pixel.ray.y;
    sums[kNormalGradient + 2] += by_facing * pixel.ray.z;
    by_depth = or_zero(sample.by_height == 0.f, by_depth);
  }

  // Returns the loss's slope, through the median, in the logarithm of this splat's 1 - alpha.
  INLINE Real step_median(const TileSplat& splat, Real& by_sample_depth) {
    const Mask at_median = median_row == splat.row;
    by_sample_depth += by_median * (or_zero(at_median, median_fraction) +
                                    or_zero(row_before_median == splat.row, 1.f - median_fraction));
    const Real pull = select(at_median, median_pull * median_fraction, median_pull);
    median_pull = or_zero(!at_median, median_pull);
    return pull;
  }
};

}  // namespace splat
