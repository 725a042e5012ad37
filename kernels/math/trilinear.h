// Trilinear interpolation on the integer lattice. Bits 0, 1 and 2 of a corner's number step along x, y and z.
#pragma once

#include "math/vector.h"

namespace splat {

struct Trilinear {
  Int x, y, z;  // of corner 0
  Vec3 fraction;

  // `position` must not be negative.
  INLINE explicit Trilinear(Vec3 position)
      : x(to_int(position.x)),
        y(to_int(position.y)),
        z(to_int(position.z)),
        fraction(position - Vec3{to_real(x), to_real(y), to_real(z)}) {}

  INLINE Real weight(int corner) const {
    const auto along = [&](int bit, Real t) { return corner & bit ? t : 1.f - t; };
    return along(1, fraction.x) * along(2, fraction.y) * along(4, fraction.z);
  }

  INLINE Real value(const Real (&v)[8]) const {
    return mix(bilinear(v[0], v[1], v[2], v[3], fraction.x, fraction.y),
               bilinear(v[4], v[5], v[6], v[7], fraction.x, fraction.y), fraction.z);
  }

  INLINE Vec3 gradient(const Real (&v)[8]) const {
    return {bilinear(v[1] - v[0], v[3] - v[2], v[5] - v[4], v[7] - v[6], fraction.y, fraction.z),
            bilinear(v[2] - v[0], v[3] - v[1], v[6] - v[4], v[7] - v[5], fraction.x, fraction.z),
            bilinear(v[4] - v[0], v[5] - v[1], v[6] - v[2], v[7] - v[3], fraction.x, fraction.y)};
  }

 private:
  static INLINE Real mix(Real a, Real b, Real t) { return a + t * (b - a); }
  static INLINE Real bilinear(Real a, Real b, Real c, Real d, Real s, Real t) {
    return mix(mix(a, b, s), mix(c, d, s), t);
  }
};

}  // namespace splat
