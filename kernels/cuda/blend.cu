// Blending on CUDA. A warp owns half of a 16 x 16 tile as four 8 x 4 pixel blocks, and a thread keeps one
// pixel of each block in registers. The warp takes 32 rows at a time: each lane tests one ellipse against the
// four blocks, and those that touch an open block are staged in shared memory. Which blocks a splat visits is
// then uniform over the warp, so nothing diverges and the two warps never wait for each other. The backward
// pass sums a splat's gradient over the blocks in registers, reduces it over the warp once, and adds it with
// one atomic instruction.
#include "cuda/warp.h"
#include "math/composite_backward.h"

namespace splat {

constexpr int kBlockWidth = 8, kBlockHeight = 4, kBlocks = 4, kWarpsPerTile = 2;
static_assert(kTileWidth == 2 * kBlockWidth && kTileHeight == kWarpsPerTile * 2 * kBlockHeight);

// A splat is one chain of dependent instructions, so only other warps hide its latency. The plain variants
// fit 64 and 72 registers; rays need up to 128, and the depth outputs more.
constexpr int kForwardResident = kUsesDepth ? 4 : kPerRay ? 8 : 16;
constexpr int kBackwardResident = kUsesDepth ? 4 : kPerRay ? 8 : 14;

struct HalfTile {
  int left, top;  // px

  INLINE explicit HalfTile(const Canvas& canvas) {
    const int across = ceil_div(canvas.width, kTileWidth);
    left = blockIdx.x % across * kTileWidth;
    top = blockIdx.x / across * kTileHeight + warp_id() * 2 * kBlockHeight;
  }
};

struct Patch {
  float x, y;  // the pixel's centre, from the half tile's corner
  bool inside;
  i64 index, plane_size;

  INLINE Patch(const Canvas& canvas, const HalfTile& half, int block) {
    const int column = block % 2 * kBlockWidth + lane_id() % kBlockWidth;
    const int row = block / 2 * kBlockHeight + lane_id() / kBlockWidth;
    x = column + .5f, y = row + .5f;
    inside = half.left + column < canvas.width && half.top + row < canvas.height;
    index = i64{half.top + row} * canvas.width + half.left + column;
    plane_size = i64{canvas.width} * canvas.height;
  }

  INLINE float load(const float* planes, int plane) const {
    return inside ? planes[plane * plane_size + index] : 0.f;
  }
  INLINE void store(float* planes, int plane, float value) const {
    if (inside) planes[plane * plane_size + index] = value;
  }
};

// Calls `visit(splat)`, front to back, for the tile's splats that touch a block in which a pixel is alive.
template <class Pixels, class Visit>
INLINE void for_each_splat(const Canvas& canvas, const HalfTile& half, const Pixels& pixels, Visit visit) {
  __shared__ TileSplat stages[kWarpsPerTile][kWarp];
  TileSplat* const stage = stages[warp_uniform(warp_id())];
  const int begin = canvas.ranges[2 * blockIdx.x], end = canvas.ranges[2 * blockIdx.x + 1];
  const auto row_at = [&](int entry) { return entry < end ? canvas.lists[entry] : -1; };

  int next_row = row_at(begin + lane_id());
  for (int batch = begin; batch < end; batch += kWarp) {
    u32 open = 0;
    UNROLL for (int block = 0; block < kBlocks; ++block) open |=
        __any_sync(kAllLanes, is_open(canvas, pixels[block].transmittance)) << block;
    if (!open) break;

    // The next batch's indices load during this one, which hides one of the two dependent reads.
    const int row = next_row;
    next_row = row_at(batch + kWarp + lane_id());
    const RowOf<float> from = reinterpret_cast<const RowOf<float>*>(canvas.rows)[max(row, 0)];
    const u32 touched = touched_blocks<2, 2, kBlockWidth, kBlockHeight>(Ellipse(from.footprint, canvas.trim),
                                                                        half.left, half.top, canvas.width);
    const u32 blocks = row < 0 ? 0 : touched & open;
    const u32 staged = ballot(blocks != 0);
    if (blocks) stage[popcount(staged & lanes_below())] = TileSplat(from, row, half.left, half.top, blocks);
    __syncwarp();
    for (int i = 0; i < popcount(staged); ++i) visit(TileSplat(stage[i]));
    __syncwarp();
  }
}

struct BlendForward {
  Canvas canvas;
};

CUDA_KERNEL(blend_forward, BlendForward, 64, kForwardResident) {
  const HalfTile half(p.canvas);
  Composite pixels[kBlocks];
  UNROLL for (int block = 0; block < kBlocks; ++block) pixels[block].begin(p.canvas,
                                                                           Patch(p.canvas, half, block));
  for_each_splat(p.canvas, half, pixels, [&](const TileSplat& splat) {
    UNROLL for (int block = 0; block < kBlocks; ++block) {
      if (splat.blocks >> block & 1) pixels[block].add(splat, pixels[block].sample(splat, p.canvas.width));
    }
  });
  UNROLL for (int block = 0; block < kBlocks; ++block) pixels[block].finish(p.canvas,
                                                                            Patch(p.canvas, half, block));
}

// `row_gradients` starts at zero.
struct BlendBackward {
  Canvas canvas;
  CanvasGradient gradient;
};

CUDA_KERNEL(blend_backward, BlendBackward, 64, kBackwardResident) {
  const HalfTile half(p.canvas);
  CompositeGradient pixels[kBlocks];
  UNROLL for (int block = 0; block < kBlocks; ++block) {
    pixels[block].begin(p.canvas, p.gradient, Patch(p.canvas, half, block));
  }
  const int lane = computed_once(lane_id()), field = computed_once(scattered_index<kLiveFields>());

  for_each_splat(p.canvas, half, pixels, [&](const TileSplat& splat) {
    float sums[kLiveFields] = {};
    UNROLL for (int block = 0; block < kBlocks; ++block) {
      if (splat.blocks >> block & 1)
        pixels[block].add(splat, pixels[block].sample(splat, p.canvas.width), sums);
    }
    UNROLL for (int i = 0; i < 3; ++i) sums[kColorGradient + i] =
        or_zero(splat.color[i] > 0.f, sums[kColorGradient + i]);

    float* const totals = p.gradient.row_gradients + i64{splat.row} * kGradientFloats;
    if constexpr (kAccum == AccumAxis::kMax) {
      // Floats that are not negative order like their bits.
      const float largest = warp_max(sums[kScore]);
      if (lane_id() == 0 && largest > 0.f)
        atomicMax(reinterpret_cast<int*>(totals + kScore), as_int(largest));
      sums[kScore] = 0.f;
    }
    const float sum = warp_sum_scattered<kLiveFields>(sums, lane);
    if (field >= 0 && sum != 0.f) atomicAdd(totals + field, sum);
  });
}

}  // namespace splat
