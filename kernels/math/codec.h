// Integer codes for `precision=light`. Zero is coded exactly, and rounding is stochastic, so it has no bias:
// `dither` is uniform in (0, 1).
#pragma once

#include "math/real.h"

namespace splat {

INLINE Int round_stochastically(Real x, Real dither) {
  const Real whole = floor(x);
  return to_int(whole + or_zero(x - whole > dither, 1.f));
}

// Signed values, as multiples of a power of two that a few of them share. `exponent` is that unit's float32
// exponent field, so it fits a byte.
template <int kBits>
struct SignedCodec {
  static constexpr float kLargest = (1 << (kBits - 1)) - 1;

  // The finest unit at which `magnitude` still fits.
  INLINE static Int exponent_for(Real magnitude) {
    return (as_int(min(magnitude * ((1.f + 0x1p-22f) / kLargest), 0x1p100f)) >> 23) + 1;
  }
  INLINE static Int encode(Real x, Int exponent, Real dither) {
    return round_stochastically(clamp(x * as_real((254 - exponent) << 23), -kLargest, kLargest), dither);
  }
  INLINE static Real decode(Int code, Int exponent) { return to_real(code) * as_real(exponent << 23); }
};

// Ratios of at least 1, on a logarithmic scale. A float's bits are its log2 interpolated linearly between
// powers of two, so this takes no logarithm, and rounding is unbiased in the ratio itself.
template <int kBits>
struct RatioCodec {
  static constexpr int kPerOctave = kBits == 8 ? 5 : 1024;  // up to 2^51 and 2^64
  static constexpr int kOne = 0x3f800000;

  INLINE static Int encode(Real ratio, Real dither) {
    const Real position = to_real(as_int(clamp(ratio, 1.f, 0x1p64f)) - kOne) * (kPerOctave * 0x1p-23f);
    return round_stochastically(min(position, static_cast<float>((1 << kBits) - 1)), dither);
  }
  INLINE static Real decode(Int code) {
    return as_real(to_int(to_real(code) * (0x1p23f / kPerOctave)) + kOne);
  }
};

}  // namespace splat
