// Blending on the CPU. One task draws one tile of 8 x 8 pixel blocks, and a block is one SIMD vector. A splat
// visits only the blocks that its ellipse touches and that are not yet opaque: one 64-bit mask. The forward
// pass records these masks, and the backward pass replays them.
#include "cpu/visits.h"
#include "math/composite_backward.h"

namespace splat {

struct BlendForward {
  Canvas canvas;
  Visits visits;
};

INLINE void blend_tile(const Canvas canvas, const Visits visits, int index) {
  const Tile tile(index, canvas.width, canvas.height);
  const int begin = canvas.ranges[2 * index], end = canvas.ranges[2 * index + 1];
  const float width = canvas.width;
  Composite blocks[kBlocks];
  for_each_bit(tile.blocks, [&](int block) { blocks[block].begin(canvas, Patch(tile, block)); });

  u64 open = tile.blocks;
  int visit = begin;
  for (int batch = begin; batch < end && open; batch += kLanes) {
    const int count = min(kLanes, end - batch);
    const int* rows = canvas.lists + batch;
    for (int i = kLanes; i < min(2 * kLanes, end - batch); ++i) prefetch_row(canvas, rows[i]);
    const Ellipse ellipses(
        gather<Footprint>([&](int lane) { return &row_of(canvas, rows[min(lane, count - 1)]).footprint.x; }),
        canvas.trim);
    Int halves[2];
    for (int half = 0; half < 2; ++half) {
      halves[half] = touched_blocks<8, 4, kBlockWidth, kBlockHeight>(
          ellipses, tile.left, tile.top + half * kTileHeight / 2, width);
    }

    // Many splats meet no open block, and no branch could predict which.
    const Mask meets =
        ((halves[0] & static_cast<int>(open)) | (halves[1] & static_cast<int>(open >> 32))) != 0;
    for_each_bit(bits_of(meets) & ((1u << count) - 1), [&](int lane) {
      const u64 touched =
          (static_cast<u32>(halves[0].v[lane]) | u64{static_cast<u32>(halves[1].v[lane])} << 32) & open;
      if (!touched) return;  // they closed during this batch
      visits.visited_rows[visit] = rows[lane];
      visits.visited_blocks[visit++] = touched;
      const TileSplat splat(row_of(canvas, rows[lane]), rows[lane], tile.left, tile.top);
      for_each_sample(blocks, touched, splat, width, [&](Composite& block, const Sample& sample) {
        if (__builtin_expect(!any(is_open(canvas, block.transmittance)), 0))
          open &= ~(u64{1} << (&block - blocks));
        block.add(splat, sample);
      });
    });
  }
  visits.visit_counts[index] = visit - begin;
  for_each_bit(tile.blocks, [&](int block) { blocks[block].finish(canvas, Patch(tile, block)); });
}

CPU_KERNEL(blend_forward, BlendForward) {
  parallel_for(pool, p.canvas.tiles, [&](i64 tile, int) { blend_tile(p.canvas, p.visits, tile); });
}

struct BlendBackward {
  Canvas canvas;
  Visits visits;
  CanvasGradient gradient;
  Slots slots;
  float* visit_gradients;  // [pairs, gradient_floats]: scratch
};

constexpr int kLiveQuads = ceil_div(kLiveFields, 4);

INLINE void write_sums(const Real (&sums)[4 * kLiveQuads], float* to) {
  float largest_score = 0.f;
  if constexpr (kAccum == AccumAxis::kMax) {
    for (int lane = 0; lane < kLanes; ++lane) largest_score = max(largest_score, sums[kScore].v[lane]);
  }
  store_sums(to, sums);
  if constexpr (kAccum == AccumAxis::kMax) to[kScore] = largest_score;
}

INLINE void backpropagate_tile(const BlendBackward p, int index) {
  const Canvas& canvas = p.canvas;
  const int begin = canvas.ranges[2 * index], end = begin + p.visits.visit_counts[index];
  if (begin == end) return;
  const Tile tile(index, canvas.width, canvas.height);
  const float width = canvas.width;
  const TileSlots slots(canvas, p.visits, p.slots, index);
  u64 visited = 0;
  for (int visit = begin; visit < end; ++visit) visited |= p.visits.visited_blocks[visit];
  CompositeGradient blocks[kBlocks];
  for_each_bit(visited, [&](int block) { blocks[block].begin(canvas, p.gradient, Patch(tile, block)); });

  const int* rows = p.visits.visited_rows;
  for (int visit = begin; visit < end; ++visit) {
    prefetch_row(canvas, rows[min(visit + 8, end - 1)]);
    const TileSplat splat(row_of(canvas, rows[visit]), rows[visit], tile.left, tile.top);
    float* const to = p.visit_gradients + slots.take(splat.row) * kGradientFloats;
    prefetch(to, 2 * kGradientFloats);  // for this group's coming visits
    Real sums[4 * kLiveQuads] = {};
    for_each_sample(blocks, p.visits.visited_blocks[visit], splat, width,
                    [&](CompositeGradient& block, const Sample& sample) { block.add(splat, sample, sums); });
    write_sums(sums, to);
  }
}

INLINE void add_sums(const float* from, float* to) {
  const float score_before = to[kScore];
  UNROLL
  for (int quad = 0; quad < kLiveQuads; ++quad) {
    reinterpret_cast<UnalignedQuad*>(to)[quad] += reinterpret_cast<const UnalignedQuad*>(from)[quad];
  }
  if constexpr (kAccum == AccumAxis::kMax) to[kScore] = max(score_before, from[kScore]);
}

CPU_KERNEL(blend_backward, BlendBackward) {
  parallel_for(pool, p.canvas.tiles, [&](i64 tile, int) { backpropagate_tile(p, tile); });
  float *const totals = p.gradient.row_gradients, *const sums = p.visit_gradients;
  for_each_slot(
      pool, p.canvas, p.visits, p.slots,
      [=](i64 first_row, i64 rows) {
        __builtin_memset(totals + first_row * kGradientFloats, 0, rows * sizeof(RowGradientOf<float>));
      },
      [=](i64 slot, i64 row) { add_sums(sums + slot * kGradientFloats, totals + row * kGradientFloats); });
}

}  // namespace splat
