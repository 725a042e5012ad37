// Optional changes to Adam's step.
#pragma once

#include "math/ellipsoid.h"
#include "math/footprint.h"
#include "math/sh.h"
#include "math/srgb.h"

namespace splat {

constexpr bool kMeanRule = kScaleAgnostic && !kLean, kOwnAxes = kScaleAgnostic && kLean;

// The lean method's rates are for a splat that is drawn in every second step. Like a whole run, one that has
// fewer steps takes larger ones.
INLINE Real rarity_gain(Real drawn, float steps) {
  constexpr float kPrior = 5.f, kMost = 4.f;  // a splat starts as if drawn in 5 of 10 steps
  return min(sqrt((.5f * steps + kPrior) / (drawn + kPrior)), kMost);
}

// The lean method's scale-agnostic means. Adam works along the splat's own axes, so that the steep gradient
// across a flat splat does not slow its sliding, and steps by a share of the width that the views see.
// `resolution` is Σ (pixels per unit length)² over those views.
INLINE Vec3 along_own_axes(const Ellipsoid& splat, Real resolution, const Real* steps) {
  const Real blur = .3f / resolution;  // the dilation on the screen
  const auto length = [&](int i) { return steps[i] * sqrt(splat.scales[i] * splat.scales[i] + blur); };
  return combine(splat.directions, {length(0), length(1), length(2)});
}

// Plain Adam's scale-agnostic means. The first moment takes the gradient times the splat's extent, and the
// second takes it times the angle that the splat subtends. Their ratio is then a length that grows with the
// distance to the camera, so near and far splats move alike on the screen and no scene scale is needed.
struct MeanRule {
  const Ellipsoid& splat;
  Real reach;  // standard deviations, to where alpha is 1/255

  INLINE explicit MeanRule(const Ellipsoid& splat)
      : splat(splat), reach(sqrt(2.f * kLn2 * max(splat.log_opacity - kLogMinAlpha, 0.f))) {}

  INLINE Vec3 for_first_moment(Vec3 gradient) const {
    const Vec3 axes[3] = {splat.axis(0), splat.axis(1), splat.axis(2)};
    return reach * combine(axes, dot_each(splat.directions, gradient));
  }

  // For one view's gradient; a step's views add up.
  INLINE Vec3 for_second_moment(Vec3 gradient, Real distance) const {
    const Real r = reach * max(splat.scales[0], max(splat.scales[1], splat.scales[2]));
    return (.6f * r / (max(distance, r) + sqrt(max(distance * distance - r * r, 0.f)))) * gradient;
  }
};

// A trust region for one channel of a splat that holds linear light. Steps are taken in the square root of
// the colour, which is close to how it is seen, and are capped so that opaque splats change slowly.
struct ColorRule {
  static constexpr float kFloor = 1.f / 255, kMidRoot = .70711765549f;  // a, and sqrt(1/2 + a²)

  Real color;  // the mean over directions
  Real gradient_gain, base_limit, band_limit;

  ColorRule() = default;
  INLINE ColorRule(Real base, Real opacity, float radius)
      : color(kShC0 * base + .5f),
        gradient_gain(1.f / srgb_slope(color)),
        base_limit(kShC0 * sqrt(2.f * radius / opacity)),
        band_limit(base_limit * sqrt(2.f * max(color, kFloor * kFloor))) {}

  INLINE Real band_step(Real step) const { return clamp(step, -band_limit, band_limit); }

  // What to subtract from the base coefficient, for Adam's step in the root's units.
  INLINE Real base_step(Real step) const {
    const Real root = select(color > 0.f, sqrt(color + kFloor * kFloor), kFloor + color * (.5f / kFloor));
    const Real moved = root - clamp(step, -base_limit, base_limit) * (.5f * kShC0 / kMidRoot);
    const Real moved_color = (moved - kFloor) * select(moved > kFloor, moved + kFloor, Real(2.f * kFloor));
    return (color - moved_color) * (1.f / kShC0);
  }
};

}  // namespace splat
