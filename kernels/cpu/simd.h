// Vectors of kLanes floats, integers and conditions, on the compiler's vector extensions.
// Intrinsics appear only where compilers miss the single instruction; every one has a portable form.
#pragma once

#include "math/platform.h"

#if SPLAT_LANES == 16 && defined(__AVX512DQ__)
#define SPLAT_X86(name) _mm512_##name
#define SPLAT_AVX512
#elif SPLAT_LANES == 8 && defined(__AVX2__)
#define SPLAT_X86(name) _mm256_##name
#endif
#ifdef SPLAT_X86
#include "cpu/x86.h"
#endif

namespace splat {

constexpr int kLanes = SPLAT_LANES;
using FloatVector = float __attribute__((vector_size(4 * kLanes)));
using IntVector = int __attribute__((vector_size(4 * kLanes)));
using WordVector = u32 __attribute__((vector_size(4 * kLanes)));

#ifdef SPLAT_AVX512
using MaskLanes = __mmask16;  // one bit for each lane
#else
using MaskLanes = IntVector;  // all ones or all zeros in each lane
#endif

struct Mask {
  MaskLanes v;
};

struct Real {
  FloatVector v;
  Real() = default;
  INLINE Real(FloatVector lanes) : v(lanes) {}
  INLINE Real(float x) : v(x - FloatVector{}) {}
};

// Arithmetic wraps around, as it does on the GPU.
struct Int {
  IntVector v;
  Int() = default;
  INLINE Int(IntVector lanes) : v(lanes) {}
  INLINE Int(int x) : v(x - IntVector{}) {}
};

#define SPLAT_REAL_OPERATOR(op)                                  \
  INLINE Real operator op(Real a, Real b) { return a.v op b.v; } \
  INLINE Real& operator op## = (Real & a, Real b) { return a = a op b; }
SPLAT_REAL_OPERATOR(+)
SPLAT_REAL_OPERATOR(-)
SPLAT_REAL_OPERATOR(*)
SPLAT_REAL_OPERATOR(/)

#define SPLAT_INT_OPERATOR(op) \
  INLINE Int operator op(Int a, Int b) { return IntVector(WordVector(a.v) op WordVector(b.v)); }
SPLAT_INT_OPERATOR(+)
SPLAT_INT_OPERATOR(-)
SPLAT_INT_OPERATOR(*)
SPLAT_INT_OPERATOR(&)
SPLAT_INT_OPERATOR(|)
SPLAT_INT_OPERATOR(^)
SPLAT_INT_OPERATOR(<<)

#if defined(SPLAT_AVX512)
INLINE Real select(Mask mask, Real a, Real b) { return FloatVector(_mm512_mask_blend_ps(mask.v, b.v, a.v)); }
INLINE Int select(Mask mask, Int a, Int b) {
  return IntVector(_mm512_mask_blend_epi32(mask.v, __m512i(b.v), __m512i(a.v)));
}
#elif defined(SPLAT_X86)
template <class Vector, class Relation>
INLINE Mask compare_lanes(Vector a, Vector b, Relation holds) {
  return {holds(a, b)};
}
INLINE Real select(Mask mask, Real a, Real b) { return mask.v ? a.v : b.v; }
INLINE Int select(Mask mask, Int a, Int b) { return mask.v ? a.v : b.v; }
#else
// GCC turns a comparison or a choice wider than the machine's vectors into one branch per lane.
template <class Vector, class Relation>
INLINE Mask compare_lanes(Vector a, Vector b, Relation holds) {
  typedef decltype(+a[0]) Part __attribute__((vector_size(16)));
  union {
    Vector whole;
    Part parts[kLanes / 4];
  } left{a}, right{b};
  UNROLL
  for (int i = 0; i < kLanes / 4; ++i) left.parts[i] = Part(holds(left.parts[i], right.parts[i]));
  return {IntVector(left.whole)};
}
INLINE Int select(Mask mask, Int a, Int b) { return (mask.v & a.v) | (~mask.v & b.v); }
INLINE Real select(Mask mask, Real a, Real b) {
  return FloatVector(select(mask, Int(IntVector(a.v)), Int(IntVector(b.v))).v);
}
#endif

#ifdef SPLAT_AVX512
// The low bits of a predicate for floats are that for integers.
#define SPLAT_COMPARISON(op, predicate)                                                         \
  INLINE Mask operator op(Real a, Real b) { return {_mm512_cmp_ps_mask(a.v, b.v, predicate)}; } \
  INLINE Mask operator op(Int a, Int b) {                                                       \
    return {_mm512_cmp_epi32_mask(__m512i(a.v), __m512i(b.v), predicate & 7)};                  \
  }
#else
#define SPLAT_COMPARE(op, T)                                               \
  INLINE Mask operator op(T a, T b) {                                      \
    return compare_lanes(a.v, b.v, [](auto x, auto y) { return x op y; }); \
  }
#define SPLAT_COMPARISON(op, predicate) SPLAT_COMPARE(op, Real) SPLAT_COMPARE(op, Int)
#endif
SPLAT_COMPARISON(<, _CMP_LT_OQ)
SPLAT_COMPARISON(<=, _CMP_LE_OQ)
SPLAT_COMPARISON(>, _CMP_GT_OQ)
SPLAT_COMPARISON(>=, _CMP_GE_OQ)
SPLAT_COMPARISON(==, _CMP_EQ_OQ)
SPLAT_COMPARISON(!=, _CMP_NEQ_UQ)

INLINE Real operator-(Real a) { return -a.v; }
INLINE Int operator>>(Int a, int bits) { return a.v >> bits; }
INLINE Int wrapping_multiply(Int a, Int b) { return a * b; }
INLINE Mask operator&&(Mask a, Mask b) { return {MaskLanes(a.v & b.v)}; }
INLINE Mask operator||(Mask a, Mask b) { return {MaskLanes(a.v | b.v)}; }
INLINE Mask operator!(Mask a) { return {MaskLanes(~a.v)}; }

INLINE Int as_int(Real x) { return IntVector(x.v); }
INLINE Real as_real(Int x) { return FloatVector(x.v); }
INLINE Int to_int(Real x) { return __builtin_convertvector(x.v, IntVector); }
INLINE Real to_real(Int x) { return __builtin_convertvector(x.v, FloatVector); }
INLINE Real abs(Real x) { return as_real(as_int(x) & 0x7fffffff); }
INLINE Int min(Int a, Int b) { return select(a < b, a, b); }
INLINE Int max(Int a, Int b) { return select(a > b, a, b); }

template <class Vector, class Function>
INLINE Vector from_lanes(Function value_of_lane) {
  Vector result;
  for (int lane = 0; lane < kLanes; ++lane) result.v[lane] = value_of_lane(lane);
  return result;
}

INLINE Int lane_numbers() {
  constexpr int kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  Int numbers;
  __builtin_memcpy(&numbers.v, kNumbers, sizeof numbers);
  return numbers;
}

#ifdef SPLAT_X86
INLINE Real min(Real a, Real b) { return FloatVector(SPLAT_X86(min_ps)(a.v, b.v)); }
INLINE Real max(Real a, Real b) { return FloatVector(SPLAT_X86(max_ps)(a.v, b.v)); }
INLINE Real sqrt(Real x) { return FloatVector(SPLAT_X86(sqrt_ps)(x.v)); }
INLINE Real floor(Real x) { return FloatVector(SPLAT_X86(floor_ps)(x.v)); }
#ifdef SPLAT_AVX512
INLINE u32 bits_of(Mask mask) { return mask.v; }
#else
INLINE u32 bits_of(Mask mask) { return _mm256_movemask_ps(__m256(mask.v)); }
#endif
INLINE bool any(Mask mask) { return bits_of(mask) != 0; }
#else
INLINE Real min(Real a, Real b) { return select(a < b, a, b); }
INLINE Real max(Real a, Real b) { return select(a > b, a, b); }
INLINE Real sqrt(Real x) {
  return from_lanes<Real>([&](int lane) { return sqrt(x.v[lane]); });
}
INLINE Real floor(Real x) {
#ifdef __aarch64__
  return from_lanes<Real>([&](int lane) { return floor(x.v[lane]); });  // compiles to one instruction
#else
  const Real whole = to_real(to_int(x));
  return select(abs(x) < 0x1p23f, select(whole > x, whole - 1.f, whole), x);
#endif
}
INLINE u32 bits_of(Mask mask) {
  u32 bits = 0;
  for (int lane = 0; lane < kLanes; ++lane) bits |= mask.v[lane] & (1 << lane);
  return bits;
}
INLINE bool any(Mask mask) {
  u64 words[kLanes / 2], merged = 0;
  __builtin_memcpy(words, &mask, sizeof mask);
  for (u64 word : words) merged |= word;
  return merged != 0;
}
#endif

INLINE Mask mask_of(u32 bits) { return (Int(bits) & (Int(1) << lane_numbers())) != 0; }

// Loads and stores need no alignment.
INLINE Real load(const float* from) {
  Real x;
  __builtin_memcpy(&x.v, from, sizeof x);
  return x;
}
INLINE void store(float* to, Real x) {
  typedef FloatVector Unaligned __attribute__((aligned(4)));  // Clang ignores this on an alias
  *reinterpret_cast<Unaligned*>(to) = x.v;
}

// The first cache can wait for only a few lines at once, so many are better fetched into the second.
enum class Cache { kFirst = 3, kSecond = 2 };

// The element may lie beyond the end of the array.
template <Cache kInto = Cache::kFirst, class T>
INLINE void prefetch(const T* array, i64 index) {
  const u64 address = reinterpret_cast<u64>(array) + index * sizeof(T);
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, static_cast<int>(kInto));
}

INLINE float sum_lanes(Real x) {
  float sum = 0.f;
  for (int lane = 0; lane < kLanes; ++lane) sum += x.v[lane];
  return sum;
}

}  // namespace splat
