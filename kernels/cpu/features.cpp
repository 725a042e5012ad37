// Blending feature channels on the CPU. One task takes one tile and one chunk of channels, and replays the
// visits that the colour's blend recorded.
#include "math/features.h"

#include "cpu/visits.h"

namespace splat {

// Calls `add(visit, splat, features)` for the tile's visits, front to back.
template <class Add>
INLINE void replay(const Canvas& canvas, const Visits& visits, int index, const Tile& tile,
                   ChunkColumn column, Add add) {
  const int begin = canvas.ranges[2 * index], end = begin + visits.visit_counts[index];
  for (int visit = begin; visit < end; ++visit) {
    const int row = visits.visited_rows[visit], coming = visits.visited_rows[min(visit + 4, end - 1)];
    prefetch_row(canvas, coming), prefetch(&column.of(coming), 0);
    add(visit, TileSplat(row_of(canvas, row), row, tile.left, tile.top), FeatureChunk(column.of(row)));
  }
}

struct FeaturesForward {
  Canvas canvas;
  Visits visits;
  Features all;
};

INLINE void blend_chunk(const FeaturesForward& p, int index, int chunk) {
  const Tile tile(index, p.canvas.width, p.canvas.height);
  const float width = p.canvas.width;
  FeatureComposite blocks[kBlocks];
  for_each_bit(tile.blocks, [&](int block) { blocks[block].begin(p.canvas, Patch(tile, block)); });
  replay(p.canvas, p.visits, index, tile, p.all.column(chunk),
         [&](int visit, const TileSplat& splat, const FeatureChunk& features) {
           for_each_sample(
               blocks, p.visits.visited_blocks[visit], splat, width,
               [&](FeatureComposite& block, const Sample& sample) { block.add(features, sample); });
         });
  for_each_bit(tile.blocks, [&](int block) { blocks[block].finish(p.all, chunk, Patch(tile, block)); });
}

CPU_KERNEL(features_forward, FeaturesForward) {
  parallel_for(pool, i64{p.canvas.tiles} * p.all.chunks,
               [&](i64 task, int) { blend_chunk(p, task % p.canvas.tiles, task / p.canvas.tiles); });
}

struct FeaturesBackward {
  Canvas canvas;
  Visits visits;
  Features all;
  FeaturesGradient gradient;
  Slots slots;
  float* visit_sums;  // [pairs, feature_chunk + gradient_floats]: scratch
};

constexpr int kSumQuads = ceil_div(kFeatureSums, 4), kVisitFloats = kFeatureChunk + kGradientFloats;

INLINE void backpropagate_chunk(const FeaturesBackward& p, int index, int chunk) {
  if (!p.visits.visit_counts[index]) return;
  const Tile tile(index, p.canvas.width, p.canvas.height);
  const float width = p.canvas.width;
  const TileSlots slots(p.canvas, p.visits, p.slots, index);
  FeatureCompositeGradient blocks[kBlocks];
  for_each_bit(tile.blocks, [&](int block) {
    blocks[block].begin(p.canvas, p.all, p.gradient, chunk, Patch(tile, block));
  });
  replay(p.canvas, p.visits, index, tile, p.all.column(chunk),
         [&](int visit, const TileSplat& splat, const FeatureChunk& features) {
           Real sums[4 * kSumQuads] = {};
           for_each_sample(blocks, p.visits.visited_blocks[visit], splat, width,
                           [&](FeatureCompositeGradient& block, const Sample& sample) {
                             block.add(splat, features, sample, sums);
                           });
           store_sums(p.visit_sums + slots.take(splat.row) * kVisitFloats, sums);
         });
}

INLINE void add_to_row(const FeaturesBackward& p, int chunk, i64 slot, i64 row) {
  const float* __restrict from = p.visit_sums + slot * kVisitFloats;
  float* __restrict channels =
      p.gradient.row_feature_gradients + (row * p.all.chunks + chunk) * kFeatureChunk;
  float* __restrict moments = p.gradient.row_gradients + row * kGradientFloats + kZerothMoment;
  for (int i = 0; i < kFeatureChunk; ++i) channels[i] += from[i];
  for (int i = 0; i < kMoments; ++i) moments[i] += from[kFeatureChunk + i];
}

// One chunk after another, so that the scratch does not grow with the channels.
CPU_KERNEL(features_backward, FeaturesBackward) {
  for (int chunk = 0; chunk < p.all.chunks; ++chunk) {
    parallel_for(pool, p.canvas.tiles, [&](i64 tile, int) { backpropagate_chunk(p, tile, chunk); });
    for_each_slot(
        pool, p.canvas, p.visits, p.slots, [](i64, i64) {},
        [&](i64 slot, i64 row) { add_to_row(p, chunk, slot, row); });
  }
}

}  // namespace splat
