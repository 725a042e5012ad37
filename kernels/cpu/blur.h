// SSIM's separable blur of several maps on the CPU, a few lines at a time.
#pragma once

#include "math/ssim.h"

namespace splat {

constexpr int kRun = 6;  // lines per vertical blur, which share their loads

// The window is symmetric, and some processors add beside their multiplying.
INLINE Real weighted_sum(const Real* taps) {
  Real sum = window(kRadius) * taps[kRadius];
  UNROLL
  for (int tap = 0; tap < kRadius; ++tap) sum += window(tap) * (taps[tap] + taps[kTaps - 1 - tap]);
  return sum;
}

// The vectors from `line + kTap` on. One of 16 lanes straddles two cache lines, so shuffles take half the
// work.
template <int kTap = 0>
INLINE void load_taps(const float* line, Real* taps) {
  taps[kTap] = load(line + kTap);
#ifdef SPLAT_AVX512
  if constexpr (kTap % 2 == 0 && kTap > 0) {
    taps[kTap] =
        FloatVector(_mm512_alignr_epi32(__m512i(load(line + kLanes).v), __m512i(load(line).v), kTap));
  }
#endif
  if constexpr (kTap + 1 < kTaps) load_taps<kTap + 1>(line, taps);
}

// Blurs `rows` x `columns` outputs. `input(map, row, column)` counts from 5 above and left of them, and
// `output(row, column, values)` takes all maps. Vectors and runs go past the ends.
template <int kMaps, int kStride, class Input, class Output>
INLINE void blur_2d(int rows, int columns, Input input, Output output) {
  alignas(Real) float lines[kRun][kMaps][kStride];
  const int padded = ceil_div(columns + 2 * kRadius, kLanes) * kLanes;
  for (auto& maps : lines) {
    for (float* line : maps) store(line + padded, 0.f);
  }
  for (int row = 0; row < rows; row += kRun) {
    for (int column = 0; column < padded; column += kLanes) {
      UNROLL
      for (int map = 0; map < kMaps; ++map) {
        Real taps[kRun + kTaps - 1];
        UNROLL
        for (int i = 0; i < kRun + kTaps - 1; ++i) taps[i] = input(map, row + i, column);
        UNROLL
        for (int i = 0; i < kRun; ++i) store(lines[i][map] + column, weighted_sum(taps + i));
      }
    }
    for (int line = 0; line < min(kRun, rows - row); ++line) {
      struct Blurred {
        Real values[kMaps];
      };
      const auto across = [&](int column) {
        Blurred blurred;
        UNROLL
        for (int map = 0; map < kMaps; ++map) {
          Real taps[kTaps];
          load_taps(lines[line][map] + column, taps);
          blurred.values[map] = weighted_sum(taps);
        }
        return blurred;
      };
      // An output is a long chain of dependent operations, so the next one's blur goes before it.
      Blurred current = across(0);
      int column = 0;
      for (; column + kLanes < columns; column += kLanes) {
        const Blurred ahead = across(column + kLanes);
        output(row + line, column, current.values);
        current = ahead;
      }
      output(row + line, column, current.values);
    }
  }
}

}  // namespace splat
