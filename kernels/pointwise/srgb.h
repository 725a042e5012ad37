// An image in linear light to sRGB, and its gradient back. One lane takes one value.
#pragma once

#include "math/srgb.h"
#include "pointwise/launch.h"

namespace splat {

struct EncodeSrgb {
  const float* linear;  // [count]
  float* encoded;       // [count]
  int count;
};

INLINE void run(const EncodeSrgb& p, const Lanes& lanes) {
  lanes.store(p.encoded, to_srgb(lanes.load(p.linear)));
}

LANES_KERNEL(encode_srgb, EncodeSrgb)

struct EncodeSrgbBackward {
  const float* linear;      // [count]
  const float* by_encoded;  // [count]
  float* by_linear;         // [count]
  int count;
};

INLINE void run(const EncodeSrgbBackward& p, const Lanes& lanes) {
  lanes.store(p.by_linear, lanes.load(p.by_encoded) * srgb_slope(lanes.load(p.linear)));
}

LANES_KERNEL(encode_srgb_backward, EncodeSrgbBackward)

}  // namespace splat
