// `Scalar`: float or double, as the variant says.
#pragma once

#include "math/platform.h"

namespace splat {

using Scalar = Conditional<kScalarBytes == 4, float, double>;

#if SPLAT_CUDA
INLINE double min(double a, double b) { return fmin(a, b); }
INLINE double max(double a, double b) { return fmax(a, b); }
#else
INLINE double min(double a, double b) { return a < b ? a : b; }
INLINE double max(double a, double b) { return a > b ? a : b; }
#endif

INLINE Scalar infinity() { return as_real(0x7f800000); }

// sum + x², rounded alike at every call. Left to itself, a compiler may fuse one call and not the next.
#if defined(__CUDACC_VER_MAJOR__)
INLINE float add_square(float sum, float x) { return fmaf(x, x, sum); }
INLINE double add_square(double sum, double x) { return fma(x, x, sum); }
#elif defined(__FMA__) || defined(__aarch64__)
INLINE float add_square(float sum, float x) { return __builtin_fmaf(x, x, sum); }
INLINE double add_square(double sum, double x) { return __builtin_fma(x, x, sum); }
#else
INLINE Scalar add_square(Scalar sum, Scalar x) { return sum + x * x; }
#endif

}  // namespace splat
