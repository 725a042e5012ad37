// Moves between records of floats in memory and one vector per field. A quad is a group of four lanes:
// shuffles within quads are cheap at every width, and loads and stores move whole ones.
#pragma once

#include "cpu/simd.h"

namespace splat {

using Quad = float __attribute__((vector_size(16)));
typedef Quad UnalignedQuad __attribute__((aligned(4)));
constexpr int kQuadsPerVector = kLanes / 4;

union Quads {
  FloatVector vector;
  Quad quad[kQuadsPerVector];
};

// The vector whose quad i lies at `address_of(i)`.
template <class AddressOf>
INLINE Real load_quads(AddressOf address_of) {
  const auto quad = [&](int i) { return Quad(*reinterpret_cast<const UnalignedQuad*>(address_of(i))); };
  // GCC joins quads on the stack, where a wide load has to wait for the narrow stores.
#if defined(SPLAT_AVX512)
  const __m512 low = _mm512_insertf32x4(_mm512_castps128_ps512(quad(0)), quad(1), 1);
  return FloatVector(_mm512_insertf32x4(_mm512_insertf32x4(low, quad(2), 2), quad(3), 3));
#elif defined(SPLAT_X86)
  return FloatVector(_mm256_insertf128_ps(_mm256_castps128_ps256(quad(0)), quad(1), 1));
#else
  Quads joined;
  UNROLL
  for (int i = 0; i < kQuadsPerVector; ++i) joined.quad[i] = quad(i);
  return joined.vector;
#endif
}

// Stores the first `count` quads.
template <class AddressOf>
INLINE void store_quads(Real value, AddressOf address_of, int count = kQuadsPerVector) {
  const Quads parts{value.v};
  UNROLL
  for (int i = 0; i < kQuadsPerVector; ++i) {
    if (i < count) *reinterpret_cast<UnalignedQuad*>(address_of(i)) = parts.quad[i];
  }
}

// Lane i of the result is lane `Pattern::source(i)` of a and b, side by side.
template <class Pattern, int... kSources>
INLINE Real shuffle(Real a, Real b) {
  if constexpr (sizeof...(kSources) < kLanes) {
    return shuffle<Pattern, kSources..., Pattern::source(sizeof...(kSources))>(a, b);
  } else {
#ifdef __clang__
    return __builtin_shufflevector(a.v, b.v, kSources...);
#else
    return __builtin_shuffle(a.v, b.v, IntVector{kSources...});
#endif
  }
}

// In each quad, the even or the odd lanes of a, and then those of b.
template <int kOdd>
struct AlternateLanes {
  static constexpr int source(int lane) { return lane / 4 * 4 + lane % 2 * 2 + kOdd + lane / 2 % 2 * kLanes; }
};

// The even or the odd quads of a, and then those of b.
template <int kOdd>
struct AlternateQuads {
  static constexpr int source(int lane) { return (lane / 4 * 2 + kOdd) * 4 + lane % 4; }
};

// The lanes of a and b in turn: the first half of that sequence, or the second.
template <int kHalf>
struct Interleave {
  static constexpr int source(int lane) { return (kHalf * kLanes + lane) / 2 + lane % 2 * kLanes; }
};

// Transposes each 4 x 4 matrix that the quads at one place make.
INLINE void transpose_quads(Real* rows) {
  using Even = AlternateLanes<0>;
  using Odd = AlternateLanes<1>;
  const Real even01 = shuffle<Even>(rows[0], rows[1]), odd01 = shuffle<Odd>(rows[0], rows[1]);
  const Real even23 = shuffle<Even>(rows[2], rows[3]), odd23 = shuffle<Odd>(rows[2], rows[3]);
  rows[0] = shuffle<Even>(even01, even23), rows[1] = shuffle<Even>(odd01, odd23);
  rows[2] = shuffle<Odd>(even01, even23), rows[3] = shuffle<Odd>(odd01, odd23);
}

// A struct of Reals whose lane i holds the floats at `address_of(i)`.
template <class Record, class AddressOf>
INLINE Record gather(AddressOf address_of) {
  constexpr int kFields = sizeof(Record) / sizeof(Real);
  static_assert(kFields % 4 == 0, "records are padded to whole quads");
  Real fields[kFields];
  UNROLL
  for (int i = 0; i < 4; ++i) {
    const float* from[kQuadsPerVector];
    UNROLL
    for (int quad = 0; quad < kQuadsPerVector; ++quad) from[quad] = address_of(4 * quad + i);
    UNROLL
    for (int field = 0; field < kFields; field += 4) {
      fields[field + i] = load_quads([&](int quad) { return from[quad] + field; });
    }
  }
  UNROLL
  for (int field = 0; field < kFields; field += 4) transpose_quads(fields + field);
  return __builtin_bit_cast(Record, fields);
}

// The inverse of `gather`.
template <class Record, class AddressOf>
INLINE void scatter(const Record& record, AddressOf address_of) {
  constexpr int kFields = sizeof(Record) / sizeof(Real);
  static_assert(kFields % 4 == 0, "records are padded to whole quads");
  Real fields[kFields];
  UNROLL
  for (int field = 0; field < kFields; ++field) fields[field] = reinterpret_cast<const Real*>(&record)[field];
  UNROLL
  for (int field = 0; field < kFields; field += 4) transpose_quads(fields + field);
  UNROLL
  for (int lane = 0; lane < kLanes; ++lane) {
    auto* const to = reinterpret_cast<UnalignedQuad*>(address_of(lane));
    UNROLL
    for (int i = 0; i < kFields / 4; ++i) to[i] = Quads{fields[4 * i + lane % 4].v}.quad[lane / 4];
  }
}

template <template <int> class Alternate>
INLINE Real add_neighbours(Real a, Real b) {
  return shuffle<Alternate<0>>(a, b) + shuffle<Alternate<1>>(a, b);
}

// Stores each vector's sum over its lanes. Every step adds neighbours, and so packs two vectors into one.
template <int kCount>
INLINE void store_sums(float* to, const Real (&values)[kCount]) {
  static_assert(kCount % 4 == 0);
  const auto lanes = add_neighbours<AlternateLanes>, quads = add_neighbours<AlternateQuads>;
  UNROLL
  for (int first = 0; first < kCount; first += kLanes) {
    Real sums[4];
    UNROLL
    for (int i = 0; i < 4; ++i) {
      const Real* const four = values + min(first + 4 * i, kCount - 4);
      sums[i] = lanes(lanes(four[0], four[1]), lanes(four[2], four[3]));
    }
    if constexpr (kLanes == 8) sums[0] = quads(sums[0], sums[1]);
    if constexpr (kLanes == 16) sums[0] = quads(quads(sums[0], sums[1]), quads(sums[2], sums[3]));
    store_quads(sums[0], [&](int quad) { return to + first + 4 * quad; }, (kCount - first) / 4);
  }
}

}  // namespace splat
