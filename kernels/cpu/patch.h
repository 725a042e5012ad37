// A tile of 8 x 8 pixel blocks, and one block as a SIMD vector.
#pragma once

#include "cpu/quads.h"
#include "math/real.h"

namespace splat {

constexpr int kBlocks = 64, kBlockWidth = kTileWidth / 8, kBlockHeight = kTileHeight / 8;
static_assert(kBlockWidth * kBlockHeight == kLanes);

template <class Visit>
INLINE void for_each_bit(u64 bits, Visit visit) {
  for (; bits; bits &= bits - 1) visit(__builtin_ctzll(bits));
}

struct Tile {
  int left, top;  // px
  int image_width, image_height;
  u64 blocks;  // those that hold a pixel of the image, one bit each, row by row

  INLINE Tile(int index, int width, int height) : image_width(width), image_height(height) {
    const int across = ceil_div(width, kTileWidth);
    left = index % across * kTileWidth, top = index / across * kTileHeight;
    const int columns = min(8, ceil_div(width - left, kBlockWidth)),
              rows = min(8, ceil_div(height - top, kBlockHeight));
    blocks = (((u64{1} << columns) - 1) * 0x0101010101010101) >> 8 * (8 - rows);
  }
};

struct Patch {
  Real x, y;  // pixel centres, from the tile's corner
  Mask inside;

  INLINE Patch(const Tile& tile, int block) : stride_(tile.image_width), plane_(stride_ * tile.image_height) {
    const int left = block % 8 * kBlockWidth, top = block / 8 * kBlockHeight;
    x = to_real((lane_numbers() & (kBlockWidth - 1)) + left) + .5f;
    y = to_real((lane_numbers() >> kLog2<kBlockWidth>)+top) + .5f;
    inside = x < to_real(tile.image_width - tile.left) && y < to_real(tile.image_height - tile.top);
    whole_ = tile.left + left + kBlockWidth <= tile.image_width &&
             tile.top + top + kBlockHeight <= tile.image_height;
    corner_ = (tile.top + top) * stride_ + tile.left + left;
  }

  INLINE Real load(const float* planes, int plane) const {
    const float* corner = planes + plane * plane_ + corner_;
    if (!whole_) {
      Real value = 0.f;
      for_each_bit(bits_of(inside), [&](int lane) { value.v[lane] = corner[offset_of(lane)]; });
      return value;
    }
    if constexpr (kBlockWidth == 4) return load_quads([&](int line) { return corner + line * stride_; });
    return FloatVector{corner[0], corner[1], corner[stride_], corner[stride_ + 1]};
  }

  INLINE void store(float* planes, int plane, Real value) const {
    float* corner = planes + plane * plane_ + corner_;
    if (!whole_) {
      for_each_bit(bits_of(inside), [&](int lane) { corner[offset_of(lane)] = value.v[lane]; });
    } else if constexpr (kBlockWidth == 4) {
      store_quads(value, [&](int line) { return corner + line * stride_; });
    } else {
      UNROLL
      for (int lane = 0; lane < kLanes; ++lane) corner[offset_of(lane)] = value.v[lane];
    }
  }

 private:
  i64 stride_, plane_, corner_;
  bool whole_;

  INLINE i64 offset_of(int lane) const { return lane / kBlockWidth * stride_ + lane % kBlockWidth; }
};

}  // namespace splat
