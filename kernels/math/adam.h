// Adam with a step count per splat.
#pragma once

#include "math/real.h"

namespace splat {

struct Adam {
  static constexpr float kBeta1 = .9f, kBeta2 = .999f, kEpsilon = 1e-15f;
  static constexpr float kLogBeta1 = -.152003093445f, kLogBeta2 = -.00144341686967f;  // base 2
  // Cautious momentum overshoots less. The latest gradient has a share of its own, as in Nesterov's
  // method, and shortens a step that goes against it (after Liang et al. 2024).
  static constexpr float kLookAhead = .2f, kAgainst = .7f, kAlong = 1.18f;

  Real first_correction, second_correction;

  // `step` counts from 1.
  INLINE explicit Adam(Real step)
      : first_correction(1.f / (1.f - exp2(step * kLogBeta1))),
        second_correction(1.f / sqrt(1.f - exp2(step * kLogBeta2))) {}

  // Updates the moments, and returns the step for a rate of 1. Plain Adam has `magnitude` equal to
  // `gradient`.
  template <bool kCautious>
  INLINE Real direction(Real& m, Real& v, Real gradient, Real magnitude) const {
    m = kBeta1 * m + .1f * gradient;
    v = second_moment(v, magnitude);
    const Real mean = first_correction * m;
    if constexpr (!kCautious) return mean / root(v);
    const Real caution = select(m * gradient < 0.f, Real(kAgainst), Real(kAlong));
    return caution * (mean + kLookAhead * (gradient - mean)) / root(v);
  }

  INLINE static Real second_moment(Real before, Real magnitude) {
    return kBeta2 * before + .001f * magnitude * magnitude;
  }
  INLINE Real root(Real v) const { return second_correction * sqrt(v) + kEpsilon; }
};

}  // namespace splat
