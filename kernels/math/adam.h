// Adam with a step count per splat.
#pragma once

#include "math/real.h"

namespace splat {

struct Adam {
  static constexpr float kBeta1 = .9f, kBeta2 = .999f, kEpsilon = 1e-15f;
  static constexpr float kLogBeta1 = -.152003093445f, kLogBeta2 = -.00144341686967f;  // base 2

  Real first_correction, second_correction;

  // `step` counts from 1.
  INLINE explicit Adam(Real step)
      : first_correction(1.f / (1.f - exp2(step * kLogBeta1))),
        second_correction(1.f / sqrt(1.f - exp2(step * kLogBeta2))) {}

  // Updates the moments, and returns the step for a rate of 1. Plain Adam has `magnitude` equal to
  // `gradient`.
  INLINE Real direction(Real& m, Real& v, Real gradient, Real magnitude) const {
    m = kBeta1 * m + .1f * gradient;
    v = kBeta2 * v + .001f * magnitude * magnitude;
    return first_correction * m / (second_correction * sqrt(v) + kEpsilon);
  }
};

}  // namespace splat
