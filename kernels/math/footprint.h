// The ellipse of pixels that a splat can reach, and the tiles and pixel blocks that it touches.
#pragma once

#include "math/real.h"

namespace splat {

constexpr float kLogMinAlpha = -7.99435343686f;   // log2(1 / 255)
constexpr float kWhiteningScale = .84932180029f;  // sqrt(log2(e) / 2)

// Records move as float4 on CUDA. One number, because GCC heeds only the last of two `alignas` on a struct.
template <class T>
constexpr unsigned kRecordAlignment = alignof(T) > 16 ? alignof(T) : 16;

// The head of every row. The conic is kept as its triangular factor, which stays accurate for needles: at an
// offset (dx, dy) from the centre, u = ux dx + uy dy and v = vy dy, and alpha = 2^(log_opacity - u² - v²).
template <class T>
struct alignas(kRecordAlignment<T>) FootprintOf {
  T x, y;  // px
  T ux, uy, vy;
  T log_opacity;  // base 2
  T sort_depth;   // positive, so its bits order like an integer
  T distance;     // from the camera; for a per-ray splat, in the splat's standard deviations
};
using Footprint = FootprintOf<Real>;

// NaNs make an empty one, since `clamp` turns them into its lower limit.
struct Interval {
  Real low, high;
};

// `count` cells of a row or column, from `first` on. On a panorama, columns continue past the seam.
struct Cells {
  Int first, count;
};

// The cells of `kSize` pixels that hold a pixel centre inside `interval`, on a side of `pixels`.
template <int kSize>
INLINE Cells cells_of(Interval interval, float pixels) {
  constexpr int kShift = kLog2<kSize>;
  const Int first = 0 - to_int(floor(clamp(.5f - interval.low, -pixels, 0.f)));
  const Int end = to_int(clamp(interval.high + .5f, 0.f, pixels)), cell = first >> kShift;
  return {cell, select(first < end, ((end + (kSize - 1)) >> kShift) - cell, Int(0))};
}

template <int kSize>
INLINE Cells columns_of(Interval interval, float width) {
  if constexpr (!kWraps) return cells_of<kSize>(interval, width);
  // The last column may be narrower than the others, so the part beyond the seam is counted on its own.
  const Real length = clamp(interval.high - interval.low, -1.f, width);
  const Real low = wrap(clamp(interval.low, -4.f * width, 4.f * width) - .5f * width, width) + .5f * width;
  const Cells before = cells_of<kSize>({low, low + length}, width);
  const Cells after = cells_of<kSize>({low - width, low - width + length}, width);
  return {select(before.count > 0, before.first, after.first),
          min(before.count + after.count, Int(ceil_div(static_cast<int>(width), kSize)))};
}

constexpr float kSlack = 1e-3f;  // for rounding

// Where alpha reaches 2^(trim - slack) / 255. Trimming stops at half of the splat's peak: a faint splat that
// is not drawn gets no gradient, and could never recover.
struct Ellipse {
  Real x, y;
  Real half_width, half_height;
  Real shear;   // the middle of the chord at dy lies at dx = shear dy,
  Real aspect;  // and the chord's half length is aspect sqrt(half_height² - dy²)
  Real rightmost_dy;

  Ellipse() = default;
  INLINE explicit Ellipse(const Footprint& footprint, float trim = 0.f, float slack = kSlack)
      : x(footprint.x), y(footprint.y) {
    const Real inverse_ux = 1.f / footprint.ux;
    shear = -footprint.uy * inverse_ux;
    aspect = footprint.vy * inverse_ux;
    const Real whole = max(footprint.log_opacity - kLogMinAlpha + slack, 0.f);
    half_height = sqrt(max(whole - trim, min(whole, 1.f))) / footprint.vy;
    const Real stretch = sqrt(shear * shear + aspect * aspect);
    half_width = half_height * stretch;
    rightmost_dy = .999998f * half_height * shear / stretch;  // inside, whatever the rounding
  }

  INLINE Interval horizontal() const { return {x - half_width, x + half_width}; }
  INLINE Interval vertical() const { return {y - half_height, y + half_height}; }

  // The exact extent in x of the part between the pixel centres of `count` pixel rows from `top` on.
  // If the ellipse misses them, the chords are NaN.
  INLINE Interval across(Real top, int count) const {
    const Real low = top + .5f - y, high = top + (count - .5f) - y;
    const Real left = clamp(-rightmost_dy, low, high), right = clamp(rightmost_dy, low, high);
    return {x + shear * left - half_chord(left), x + shear * right + half_chord(right)};
  }

  INLINE Real half_chord(Real dy) const { return aspect * sqrt(half_height * half_height - dy * dy); }
};

// The tiles under an ellipse's bounding box.
struct TileBox {
  Cells columns, rows;

  INLINE TileBox(const Ellipse& ellipse, float width, float height)
      : columns(columns_of<kTileWidth>(ellipse.horizontal(), width)),
        rows(cells_of<kTileHeight>(ellipse.vertical(), height)) {}
};

// One bit, row by row, for each of kColumns x kRows pixel blocks from (left, top) on: set if the ellipse
// meets it.
template <int kColumns, int kRows, int kBlockWidth, int kBlockHeight>
INLINE Int touched_blocks(Ellipse ellipse, float left, float top, float image_width) {
  ellipse.x -= left, ellipse.y -= top;
  Int blocks = 0;
  UNROLL
  for (int row = 0; row < kRows; ++row) {
    const Interval span = ellipse.across(row * kBlockHeight, kBlockHeight);
    UNROLL
    for (int turn = -kWraps; turn <= kWraps; ++turn) {
      const Interval turned =
          turn ? Interval{span.low + turn * image_width, span.high + turn * image_width} : span;
      const Cells cells = cells_of<kBlockWidth>(turned, kColumns * kBlockWidth);
      blocks = blocks | (((Int(1) << cells.count) - 1) << cells.first) << (row * kColumns);
    }
  }
  return blocks;
}

}  // namespace splat
