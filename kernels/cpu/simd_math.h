// Transcendental functions on SIMD vectors. Each reduces its argument and evaluates a polynomial.
#pragma once

#include "cpu/simd.h"

namespace splat {

INLINE Real polynomial(Real, float constant) { return constant; }

template <class... Higher>
INLINE Real polynomial(Real x, float constant, Higher... higher) {
  return polynomial(x, higher...) * x + constant;
}

// 2^x from a polynomial for 2^f on [-1/2, 1/2]. Adding 1.5 * 2^23 rounds x and leaves it in the low bits.
template <class... Coefficients>
INLINE Real exp2_with(Real x, Coefficients... coefficients) {
  const Real shifted = x + 0x1.8p23f;
  return as_real(as_int(polynomial(x - (shifted - 0x1.8p23f), coefficients...)) + (as_int(shifted) << 23));
}

// Within 3e-6 for |x| < 120, and meaningless outside.
INLINE Real fast_exp2(Real x) {
#if defined(SPLAT_AVX512)
  // One register holds 2^(i / 16) for all i. What is left of x is then so small that a parabola will do:
  // .2411 ((r + 23/16)² + 2.081), whose factor goes into the table, and whose shift into the rounding.
  const FloatVector powers =
      .2411125217f * FloatVector{1.f,         1.04427378f, 1.09050773f, 1.13878863f, 1.18920712f, 1.24185781f,
                                 1.29683955f, 1.35425555f, 1.41421356f, 1.47682615f, 1.54221083f, 1.61049033f,
                                 1.68179283f, 1.75625216f, 1.83400809f, 1.91520656f};
  const Int table = as_int(powers) - (lane_numbers() << 19);
  const Real sixteenths = x + 0x1.8p19f, rest = x - (sixteenths - (0x1.8p19f + 23.f / 16));
  const Int entry = IntVector(_mm512_permutexvar_epi32(__m512i(sixteenths.v), __m512i(table.v)));
  return as_real(entry + (as_int(sixteenths) << 19)) * (rest * rest + 2.0810337642f);
#else
  return exp2_with(x, 1.f, .693124193f, .240240986f, .0559064256f, .00958285469f);
#endif
}

// Within 2e-7. Saturates at 2^±126, and keeps NaN.
INLINE Real exp2(Real x) {
  const Real power = exp2_with(min(max(x, -126.f), 126.f), 1.f, .693147203f, .240226479f, .0555033247f,
                               .00961843737f, .00133988744f, .000153533598f);
  return select(x == x, power, x);
}

// For positive normal numbers; zero gives -127. The series of artanh, about a mantissa in [√½, √2).
INLINE Real log2(Real x) {
  const Int exponent = (as_int(x) - as_int(.70710678f)) >> 23;
  const Real mantissa = as_real(as_int(x) - (exponent << 23));
  const Real s = (mantissa - 1.f) / (mantissa + 1.f);
  return to_real(exponent) + (2.f * kLog2E) * s * polynomial(s * s, 1.f, 1.f / 3, 1.f / 5, 1.f / 7, 1.f / 9);
}

// Folds the angle into [-π/8, π/8], where the series of arctan converges quickly.
INLINE Real atan2(Real y, Real x) {
  const Real small = min(abs(x), abs(y)), large = max(max(abs(x), abs(y)), 1e-37f);
  const Mask turned = small > .41421356f * large;
  const Real t = select(turned, small - large, small) / select(turned, small + large, large);
  Real angle =
      t * polynomial(t * t, 1.f, -1.f / 3, 1.f / 5, -1.f / 7, 1.f / 9, -1.f / 11, 1.f / 13, -1.f / 15);
  angle = select(turned, angle + kPi / 4, angle);
  angle = select(abs(y) > abs(x), kPi / 2 - angle, angle);
  angle = select(x < 0.f, kPi - angle, angle);
  return select(y < 0.f, -angle, angle);
}

// sin(πx) and cos(πx), from their series on [-π/2, π/2].
INLINE void sincospi(Real x, Real& sine, Real& cosine) {
  const Real turns = floor(x + .5f), t = (x - turns) * kPi;
  const Real sign = as_real((to_int(turns) << 31) | as_int(1.f));
  sine = sign * t * polynomial(t * t, 1.f, -1.f / 6, 1.f / 120, -1.f / 5040, 1.f / 362880, -1.f / 39916800);
  cosine =
      sign * polynomial(t * t, 1.f, -.5f, 1.f / 24, -1.f / 720, 1.f / 40320, -1.f / 3628800, 1.f / 479001600);
}

}  // namespace splat
