// What differs between NVRTC and a host compiler, and the scalar functions that both provide.
// NVRTC has no standard headers, so nothing under math/ includes one.
#pragma once

#if SPLAT_CUDA
#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define SPLAT_LIBM(name) ::name
#else
#define INLINE inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")
#define SPLAT_LIBM(name) __builtin_##name
#endif

namespace splat {

using i8 = signed char;
using i16 = short;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i64 = long long;

constexpr float kPi = 3.14159265359f;
constexpr float kLog2E = 1.44269504089f;
constexpr float kLn2 = 0.69314718056f;
constexpr float kHuge = 3e38f;

template <bool kCondition, class IfTrue, class IfFalse>
struct Choice {
  using Type = IfTrue;
};
template <class IfTrue, class IfFalse>
struct Choice<false, IfTrue, IfFalse> {
  using Type = IfFalse;
};
template <bool kCondition, class IfTrue, class IfFalse>
using Conditional = typename Choice<kCondition, IfTrue, IfFalse>::Type;

#if SPLAT_CUDA
INLINE float min(float a, float b) { return fminf(a, b); }
INLINE float max(float a, float b) { return fmaxf(a, b); }
INLINE int as_int(float x) { return __float_as_int(x); }
INLINE float as_real(int x) { return __int_as_float(x); }
INLINE int popcount(u32 x) { return __popc(x); }
#else
INLINE float min(float a, float b) { return a < b ? a : b; }
INLINE float max(float a, float b) { return a > b ? a : b; }
INLINE int as_int(float x) { return __builtin_bit_cast(int, x); }
INLINE float as_real(int x) { return __builtin_bit_cast(float, x); }
INLINE int popcount(u32 x) { return __builtin_popcount(x); }
#endif

INLINE int min(int a, int b) { return a < b ? a : b; }
INLINE int max(int a, int b) { return a > b ? a : b; }
INLINE i64 min(i64 a, i64 b) { return a < b ? a : b; }
INLINE float abs(float x) { return SPLAT_LIBM(fabsf)(x); }
INLINE float floor(float x) { return SPLAT_LIBM(floorf)(x); }
INLINE float sqrt(float x) { return SPLAT_LIBM(sqrtf)(x); }
INLINE float exp2(float x) { return SPLAT_LIBM(exp2f)(x); }
INLINE float log2(float x) { return SPLAT_LIBM(log2f)(x); }
INLINE float atan2(float y, float x) { return SPLAT_LIBM(atan2f)(y, x); }
INLINE int to_int(float x) { return static_cast<int>(x); }
INLINE float to_real(int x) { return static_cast<float>(x); }

INLINE int wrapping_multiply(int a, int b) { return static_cast<u32>(a) * static_cast<u32>(b); }

// The one-lane forms of the SIMD operations in cpu/simd.h.
INLINE bool any(bool mask) { return mask; }
INLINE float select(bool mask, float a, float b) { return mask ? a : b; }
INLINE int select(bool mask, int a, int b) { return mask ? a : b; }

template <int kPower>
constexpr int kLog2 = 1 + kLog2<kPower / 2>;
template <>
constexpr int kLog2<1> = 0;

template <class T>
INLINE constexpr T ceil_div(T a, int b) {
  return (a + b - 1) / b;
}

}  // namespace splat
