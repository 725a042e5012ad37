// `Real`, `Int` and `Mask`: one lane on CUDA, a SIMD vector on the CPU. Code written with them serves both.
// It branches only on `any(mask)`, and picks values with `select`.
#pragma once

#include "math/platform.h"

#if SPLAT_CUDA
namespace splat {
using Real = float;
using Int = int;
using Mask = bool;

INLINE float fast_exp2(float x) { return exp2(x); }
INLINE void sincospi(float x, float& sine, float& cosine) { sincospif(x, &sine, &cosine); }
}  // namespace splat
#else
#include "cpu/simd.h"
#include "cpu/simd_math.h"
#endif

namespace splat {

INLINE Real clamp(Real x, Real low, Real high) { return min(max(x, low), high); }
INLINE Real ceil(Real x) { return -floor(-x); }
INLINE Real exp(Real x) { return exp2(x * kLog2E); }
INLINE Real log(Real x) { return log2(x) * kLn2; }
INLINE Real sigmoid(Real x) { return 1.f / (1.f + exp(-x)); }
INLINE Mask is_finite(Real x) { return abs(x) < kHuge; }
INLINE Real or_zero(Mask mask, Real x) { return select(mask, x, Real(0.f)); }

// The representative of x modulo the period that lies in [-period / 2, period / 2).
INLINE Real wrap(Real x, float period) { return x - period * floor(x * (1.f / period) + .5f); }

}  // namespace splat
