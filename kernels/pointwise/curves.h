// What the photometric loss logs about a view. In torch these take thirty calls, each on cold caches.
#pragma once

#include "pointwise/launch.h"

namespace splat {

// One thread takes a column of samples, which lie `stride` pixels apart both ways.
struct SampleErrors {
  const float* image;  // [3, height, width]
  const u8* photo;     // [3, height, width]
  const bool* mask;    // [height, width] optional
  float* errors;       // [count, 2]: the sum of the squared errors, and their number
  int stride;
  int height;
  int width;
  int count;
};

INLINE void run(const SampleErrors& p, i64 column) {
  const i64 plane = i64{p.height} * p.width;
  float sum = 0.f, values = 0.f;
  for (i64 pixel = column * p.stride; pixel < plane; pixel += p.stride * p.width) {
    if (p.mask && !p.mask[pixel]) continue;
    UNROLL
    for (int channel = 0; channel < 3; ++channel) {
      const i64 at = channel * plane + pixel;
      const float error = min(max(p.image[at], 0.f), 1.f) - p.photo[at] * (1.f / 255);
      sum += error * error, values += 1.f;
    }
  }
  p.errors[2 * column] = sum, p.errors[2 * column + 1] = values;
}

ITEM_KERNEL(sample_errors, SampleErrors)

// One thread adds it all up.
struct SumCurves {
  const float* sums;    // [blocks, 2]: of |image - photo| and of SSIM, from the loss
  const float* errors;  // [columns, 2]
  float* curves;        // [4]: `Curves` of splat/ops/curves.py
  float per_value;
  float ssim_share;
  int blocks;
  int columns;
  int count;
};

INLINE float column_sum(const float* pairs, int count) {
  double sum = 0;
  for (int i = 0; i < count; ++i) sum += pairs[2 * i];
  return sum;
}

INLINE void run(const SumCurves& p, i64) {
  const float l1 = p.per_value * column_sum(p.sums, p.blocks);
  const float dissimilarity = 1.f - p.per_value * column_sum(p.sums + 1, p.blocks);
  const float error = column_sum(p.errors, p.columns) / max(column_sum(p.errors + 1, p.columns), 1.f);
  p.curves[0] = l1 + p.ssim_share * (dissimilarity - l1);
  p.curves[1] = l1, p.curves[2] = dissimilarity;
  p.curves[3] = -3.0103f * log2(max(error, 1e-10f));
}

ITEM_KERNEL(sum_curves, SumCurves)

}  // namespace splat
