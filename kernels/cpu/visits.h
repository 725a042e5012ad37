// Which splats met which pixel blocks: the forward blend records this, and later passes replay it.
#pragma once

#include "cpu/parallel.h"
#include "cpu/patch.h"
#include "math/canvas.h"

namespace splat {

// The entries of each tile's list that the forward pass blended, moved to the front of the tile's range.
struct Visits {
  int* visit_counts;    // [tiles]
  int* visited_rows;    // [pairs]
  u64* visited_blocks;  // [pairs]
};

INLINE const RowOf<float>& row_of(const Canvas& canvas, int row) {
  return reinterpret_cast<const RowOf<float>*>(canvas.rows)[row];
}

// A row may straddle two cache lines.
INLINE void prefetch_row(const Canvas& canvas, int row) {
  prefetch(canvas.rows, i64{row} * kRowFloats), prefetch(canvas.rows, i64{row + 1} * kRowFloats - 1);
}

// Calls `add(block, sample)` for each touched block. One block is a long chain of dependent operations, so
// the next block's sample is started first: the core then always has two chains to choose from.
template <class Block, class Add>
INLINE void for_each_sample(Block* blocks, u64 touched, const TileSplat& splat, float width, Add add) {
  Block* block = blocks + __builtin_ctzll(touched);
  Sample sample = block->sample(splat, width);
  for_each_bit(touched & (touched - 1), [&](u64 next) {
    const Sample ahead = blocks[next].sample(splat, width);
    add(*block, sample);
    block = blocks + next, sample = ahead;
  });
  add(*block, sample);
}

// A backward pass leaves each visit's sums in a slot, and then adds up each row's slots in tile order. That
// needs no atomics, and does not depend on which thread drew which tile. A task takes one group of
// consecutive rows, so each tile keeps its slots in the order of the groups.
struct Slots {
  int* slot_rows;   // [pairs]: scratch
  int* group_ends;  // [tiles, 64]: scratch
};

// A group has 2^shift rows: at least 256, and as few as `kMost` groups allow.
struct RowGroups {
  static constexpr int kMost = 64;
  int shift, count;

  INLINE explicit RowGroups(int rows)
      : shift(32 - __builtin_clz(rows / kMost | 255)), count(ceil_div(rows, 1 << shift)) {}
};

// Hands out one tile's slots. All of them must be taken.
class TileSlots {
 public:
  INLINE TileSlots(const Canvas& canvas, const Visits& visits, const Slots& slots, int tile)
      : rows_(slots.slot_rows),
        next_(slots.group_ends + i64{tile} * RowGroups::kMost),
        groups_(canvas.row_count) {
    const int begin = canvas.ranges[2 * tile], end = begin + visits.visit_counts[tile];
    int sizes[RowGroups::kMost] = {};
    for (int visit = begin; visit < end; ++visit) ++sizes[visits.visited_rows[visit] >> groups_.shift];
    for (int group = 0, slot = begin; group < groups_.count; slot += sizes[group++]) next_[group] = slot;
  }

  INLINE i64 take(int row) const {
    const int slot = next_[row >> groups_.shift]++;
    rows_[slot] = row;
    return slot;
  }

 private:
  int *rows_, *next_;
  RowGroups groups_;
};

// For each group of rows, calls `start(first_row, rows)` and then `add(slot, row)` for all of its slots.
template <class Start, class Add>
void for_each_slot(const Pool& pool, const Canvas& canvas, const Visits& visits, const Slots& slots,
                   Start start, Add add) {
  const RowGroups groups(canvas.row_count);
  parallel_for(pool, groups.count, [=](i64 group, int) {
    const i64 first_row = group << groups.shift;
    start(first_row, min(i64{1} << groups.shift, canvas.row_count - first_row));
    for (i64 tile = 0; tile < canvas.tiles; ++tile) {
      if (!visits.visit_counts[tile]) continue;
      const int* const end = slots.group_ends + tile * RowGroups::kMost + group;
      for (i64 slot = group ? end[-1] : canvas.ranges[2 * tile], last = *end; slot < last; ++slot) {
        add(slot, i64{slots.slot_rows[slot]});
      }
    }
  });
}

}  // namespace splat
