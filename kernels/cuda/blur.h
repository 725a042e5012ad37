// One pass of SSIM's separable blur in a CUDA thread.
#pragma once

#include "math/ssim.h"

namespace splat {

// Blurs kMaps signals along one axis, for kRun consecutive outputs that share their loads.
// `load(i, values)` gives input i of kRun + 10, and `store(i, values)` takes output i of kRun.
template <int kMaps, int kRun, class Load, class Store>
INLINE void blur(Load load, Store store) {
  Real sums[kRun][kMaps];
  UNROLL
  for (int input = 0; input < kRun + kTaps - 1; ++input) {
    Real values[kMaps];
    load(input, values);
    UNROLL
    for (int output = 0; output < kRun; ++output) {
      const int tap = input - output;
      UNROLL
      for (int map = 0; map < kMaps; ++map) {
        if (tap == 0) sums[output][map] = window(tap) * values[map];
        if (tap > 0 && tap < kTaps) sums[output][map] += window(tap) * values[map];
      }
    }
  }
  UNROLL
  for (int output = 0; output < kRun; ++output) store(output, sums[output]);
}

}  // namespace splat
