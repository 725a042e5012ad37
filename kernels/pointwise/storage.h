// Bundled tables at this variant's precision: float32, or integer codes with one scale per splat and
// attribute. A splat's codes depend on no other splat, so unseen ones are never rewritten and copies are
// exact.
#pragma once

#include "math/adam.h"
#include "math/codec.h"
#include "math/ellipsoid.h"

namespace splat {

constexpr bool kQuantised = kLight;
using Fine = Conditional<kQuantised, i16, float>;
using Coarse = Conditional<kQuantised, i8, float>;
using FineRatio = Conditional<kQuantised, u16, float>;
using CoarseRatio = Conditional<kQuantised, u8, float>;

// Consecutive fields that share a scale, and which of a table's scales that is.
template <int kFirstField, int kFieldCount, int kScaleIndex>
struct Attribute {
  static constexpr int kFirst = kFirstField, kCount = kFieldCount, kScale = kScaleIndex;
};

constexpr int kCoreAttributes = 5;
using BaseColor = Attribute<kBaseColor, 3, 4>;

template <class Visit>
INLINE void for_each_core_attribute(Visit visit) {
  visit(Attribute<kMean, 3, 0>{});
  visit(Attribute<kLogScale, 3, 1>{});
  visit(Attribute<kRotation, 4, 2>{});
  visit(Attribute<kOpacityLogit, 1, 3>{});
  visit(BaseColor{});
}

// The attributes of the `sh` table are its bands, from 1 up to `degree`.
template <int kBand = 1, class Visit>
INLINE void for_each_band(int degree, Visit visit) {
  if constexpr (kBand <= kShDegree) {
    if (kBand > degree) return;
    visit(Attribute<3 * (kBand * kBand - 1), 3 * (2 * kBand + 1), kBand - 1>{});
    for_each_band<kBand + 1>(degree, visit);
  }
}

// Signed values. `load` and `store` take an array of all the table's fields, and touch one attribute's part.
template <class Code>
struct Values {
  static constexpr bool kCoded = sizeof(Code) < sizeof(float);
  using Codec = SignedCodec<kCoded ? 8 * sizeof(Code) : 8>;

  Code* codes;
  int fields;
  u8* exponents = nullptr;
  int scales = 0;

  INLINE Real load_field(const Lanes& lanes, int field, int scale) const {
    if constexpr (kCoded) {
      return Codec::decode(lanes.load(codes, fields, field), lanes.load(exponents, scales, scale));
    } else {
      return lanes.load(codes, fields, field);
    }
  }

  template <class Part>
  INLINE void load(const Lanes& lanes, Part, Real* values) const {
    UNROLL
    for (int i = Part::kFirst; i < Part::kFirst + Part::kCount; ++i)
      values[i] = load_field(lanes, i, Part::kScale);
  }

  template <class Part>
  INLINE void store(const Lanes& lanes, Part, const Real* values, Mask mask, Real dither) const {
    constexpr int kEnd = Part::kFirst + Part::kCount;
    if constexpr (kCoded) {
      Real largest = 0.f;
      UNROLL
      for (int i = Part::kFirst; i < kEnd; ++i) largest = max(abs(values[i]), largest);
      const Int exponent = Codec::exponent_for(largest);
      lanes.store(exponents, scales, Part::kScale, exponent, mask);
      UNROLL
      for (int i = Part::kFirst; i < kEnd; ++i) {
        lanes.store(codes, fields, i, Codec::encode(values[i], exponent, dither), mask);
      }
    } else {
      UNROLL
      for (int i = Part::kFirst; i < kEnd; ++i) lanes.store(codes, fields, i, values[i], mask);
    }
  }
};

// One number for each kind of code that a step rounds, so that their errors are independent.
struct Dither {
  Real value, first, second;
};

// Adam's moments m and v. Coded, they are m / (√v + ε) and (√v + ε) / ε: the first is nearly the step itself,
// so a coarse second does not change the step's size.
template <class First, class Second>
struct MomentTable {
  static constexpr bool kCoded = Values<First>::kCoded;
  using Codec = RatioCodec<kCoded ? 8 * sizeof(Second) : 8>;

  Values<First> first;
  Second* second;

  template <class Part>
  INLINE void load(const Lanes& lanes, Part part, Real* m, Real* v) const {
    first.load(lanes, part, m);
    UNROLL
    for (int i = Part::kFirst; i < Part::kFirst + Part::kCount; ++i) {
      if constexpr (kCoded) {
        const Real ratio = Codec::decode(lanes.load(second, first.fields, i)),
                   root = Adam::kEpsilon * (ratio - 1.f);
        m[i] *= Adam::kEpsilon * ratio;
        v[i] = root * root;
      } else {
        v[i] = lanes.load(second, first.fields, i);
      }
    }
  }

  // Overwrites `m`.
  template <class Part>
  INLINE void store(const Lanes& lanes, Part part, Real* m, const Real* v, Mask mask,
                    const Dither& dither) const {
    UNROLL
    for (int i = Part::kFirst; i < Part::kFirst + Part::kCount; ++i) {
      if constexpr (kCoded) {
        const Real root = sqrt(v[i]);
        m[i] /= root + Adam::kEpsilon;
        lanes.store(second, first.fields, i,
                    Codec::encode(root * (1.f / Adam::kEpsilon) + 1.f, dither.second), mask);
      } else {
        lanes.store(second, first.fields, i, v[i], mask);
      }
    }
    first.store(lanes, part, m, mask, dither.first);
  }
};

}  // namespace splat
