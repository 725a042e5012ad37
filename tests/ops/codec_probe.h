// Sends numbers through the codecs of math/codec.h and back.
#pragma once

#include "math/codec.h"
#include "math/random.h"
#include "pointwise/launch.h"

namespace splat {

struct RoundTrip {
  const float* values;   // [count]
  const float* largest;  // [count]: what the signed codec takes its unit from
  float* results;        // [4, count]: signed in 8 and 16 bits, then ratios in 8 and 16
  int key;
  int count;
};

template <int kBits>
INLINE void probe(const RoundTrip& p, const Lanes& lanes, int slot) {
  const Real x = lanes.load(p.values), dither = Random(p.key, lanes.item()).uniform();
  const Int exponent = SignedCodec<kBits>::exponent_for(lanes.load(p.largest));
  const Int code = SignedCodec<kBits>::encode(x, exponent, dither),
            ratio = RatioCodec<kBits>::encode(x, dither);
  constexpr int kLargest = (1 << (kBits - 1)) - 1;
  const Mask fits =
      code >= -kLargest && code <= kLargest && exponent < 256 && ratio >= 0 && ratio < (1 << kBits);
  lanes.store(p.results + slot * p.count,
              select(fits, SignedCodec<kBits>::decode(code, exponent), Real(kHuge)));
  lanes.store(p.results + (2 + slot) * p.count, RatioCodec<kBits>::decode(ratio));
}

INLINE void run(const RoundTrip& p, const Lanes& lanes) {
  probe<8>(p, lanes, 0);
  probe<16>(p, lanes, 1);
}

LANES_KERNEL(round_trip, RoundTrip)

}  // namespace splat
