// Moves between 8- or 16-bit integers in memory and a vector. GCC needs several steps for the portable forms.
#pragma once

#include "cpu/simd.h"

namespace splat {

template <class Code>
struct Codes {
  typedef Code Vector __attribute__((vector_size(sizeof(Code) * kLanes), aligned(1)));
  static constexpr bool kSigned = Code(-1) < 0, kBytes = sizeof(Code) == 1;
};

template <class Code>
INLINE Int widen(const Code* from) {
  const auto codes = *reinterpret_cast<const typename Codes<Code>::Vector*>(from);
#ifdef SPLAT_X86
  constexpr bool kSigned = Codes<Code>::kSigned;
  if constexpr (Codes<Code>::kBytes) {
    const auto* bytes = reinterpret_cast<const __m128i*>(from);
    const __m128i packed = kLanes == 8 ? _mm_loadl_epi64(bytes) : _mm_loadu_si128(bytes);
    return kSigned ? IntVector(SPLAT_X86(cvtepi8_epi32)(packed))
                   : IntVector(SPLAT_X86(cvtepu8_epi32)(packed));
  } else {
    typedef long long Half __attribute__((vector_size(2 * kLanes)));
    return kSigned ? IntVector(SPLAT_X86(cvtepi16_epi32)(Half(codes)))
                   : IntVector(SPLAT_X86(cvtepu16_epi32)(Half(codes)));
  }
#else
  return __builtin_convertvector(codes, IntVector);
#endif
}

// The sums of groups of 1, 2 or 4 consecutive bytes.
INLINE Int sum_bytes(const u8* from, int group) {
  if (group == 1) return widen(from);
  const Int words = group == 2 ? widen(reinterpret_cast<const u16*>(from))
                               : as_int(load(reinterpret_cast<const float*>(from)));
  const Int pairs = (words & 0xff00ff) + (words >> 8 & 0xff00ff);
  return group == 2 ? pairs : (pairs & 0xffff) + (pairs >> 16);
}

// Every lane must fit.
template <class Code>
INLINE void narrow(Code* to, Int value) {
#if defined(SPLAT_X86) && SPLAT_LANES == 8
  const __m128i low = _mm256_castsi256_si128(__m256i(value.v)),
                high = _mm256_extracti128_si256(__m256i(value.v), 1);
  const __m128i words = Codes<Code>::kSigned ? _mm_packs_epi32(low, high) : _mm_packus_epi32(low, high);
  if constexpr (Codes<Code>::kBytes) {
    const __m128i bytes =
        Codes<Code>::kSigned ? _mm_packs_epi16(words, words) : _mm_packus_epi16(words, words);
    _mm_storel_epi64(reinterpret_cast<__m128i*>(to), bytes);
  } else {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), words);
  }
#else
  using Vector = typename Codes<Code>::Vector;
  *reinterpret_cast<Vector*>(to) = __builtin_convertvector(value.v, Vector);
#endif
}

}  // namespace splat
