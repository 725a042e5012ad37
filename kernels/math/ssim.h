// L1 and SSIM between an image x and a photo y, with an 11 x 11 Gaussian window and zeros beyond the border.
//
// SSIM at a pixel depends on four window means: of x, y, x² + y² and x y. Its slopes in three of them,
// blurred by the same window, give the gradient. Both blurs are separable.
#pragma once

#include "math/real.h"

namespace splat {

constexpr int kRadius = 5, kTaps = 2 * kRadius + 1, kMeans = 4, kSlopes = 3;

// Where the mask is false, both images count as black and add no loss.
struct Comparison {
  const float* image;  // [3, height, width]
  const u8* photo;     // [3, height, width]
  const bool* mask;    // [height, width] optional
  float* gradient;     // [3, height, width]: of l1_weight Σ |x - y| - ssim_weight Σ SSIM
  float* error_map;    // [height, width]: (1 - the channels' mean contrast-structure term)⁴
  float* sums;         // [blocks, 2]: Σ |x - y| and Σ SSIM over each block of pixels
  float l1_weight;
  float ssim_weight;
  int width;
  int height;
  int blocks;
};

// σ = 1.5. A function, because device code cannot index a constant host array.
INLINE constexpr float window(int tap) {
  const int d = tap < kRadius ? kRadius - tap : tap - kRadius;
  return d == 0   ? .266011725f
         : d == 1 ? .213005538f
         : d == 2 ? .109360690f
         : d == 3 ? .0360007721f
         : d == 4 ? .00759875814f
                  : .00102838008f;
}

// What each of the four means is of.
INLINE Real product(int mean, Real x, Real y) {
  return mean == 0 ? x : mean == 1 ? y : mean == 2 ? x * x + y * y : x * y;
}

// Equal but for rounding, as a background is. Where this holds all around a pixel, SSIM is 1 and the gradient
// 0.
INLINE Mask matches(Real x, Real y) { return abs(x - y) < 1e-6f; }

struct Similarity {
  Real ssim, contrast_structure;
  Real slopes[kSlopes];  // in the means of x, x² + y² and x y

  INLINE explicit Similarity(const Real* means) {
    constexpr float kC1 = .01f * .01f, kC2 = .03f * .03f;
    const Real x = means[0], y = means[1], squares = x * x + y * y, both = x * y;
    const Real inverse_brightness = 1.f / (squares + kC1),
               inverse_variance = 1.f / (means[2] - squares + kC2);
    const Real luminance = (2.f * both + kC1) * inverse_brightness;
    contrast_structure = (2.f * (means[3] - both) + kC2) * inverse_variance;
    ssim = luminance * contrast_structure;
    slopes[1] = -ssim * inverse_variance;
    slopes[2] = 2.f * luminance * inverse_variance;
    slopes[0] = 2.f * contrast_structure * (y - luminance * x) * inverse_brightness - 2.f * x * slopes[1] -
                y * slopes[2];
  }
};

INLINE Real loss_gradient(const Comparison& p, Real x, Real y, const Real* blurred_slopes) {
  const Real by_l1 = or_zero(x > y, p.l1_weight) - or_zero(x < y, p.l1_weight);
  return by_l1 - p.ssim_weight * (blurred_slopes[0] + 2.f * x * blurred_slopes[1] + y * blurred_slopes[2]);
}

INLINE Real error_of(Real contrast_structure_sum) {
  const Real lack = 1.f - contrast_structure_sum * (1.f / 3);
  return (lack * lack) * (lack * lack);
}

}  // namespace splat
