// The sRGB curve, continued beyond [0, 1] by its two pieces.
#pragma once

#include "math/real.h"

namespace splat {

constexpr float kSrgbKnee = .0031308f, kSrgbToeSlope = 12.92f;

INLINE Real to_srgb(Real linear) {
  return select(linear > kSrgbKnee, 1.055f * exp2(log2(linear) * (1.f / 2.4f)) - .055f,
                kSrgbToeSlope * linear);
}

INLINE Real srgb_slope(Real linear) {
  return select(linear > kSrgbKnee, (1.055f / 2.4f) * exp2(log2(linear) * (1.f / 2.4f - 1.f)),
                Real(kSrgbToeSlope));
}

}  // namespace splat
