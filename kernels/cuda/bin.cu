// Rows to tile lists on CUDA. The rows are sorted by depth; `emit_pairs` writes, in that order, one (tile,
// row) pair for each tile that an ellipse meets; a stable sort by tile alone finishes the lists, and
// `find_ranges` cuts them and queues the tiles by length.
#include "cuda/look_back.h"
#include "cuda/queue.h"
#include "math/footprint.h"

namespace splat {

using Key = Conditional<kKeyBytes == 2, u16, u32>;
constexpr int kWarps = 8;

struct EmitPairs {
  const float* rows;  // [row_count, row_floats]
  const int* order;   // [row_count]: front to back
  Key* pair_tiles;    // [capacity]
  int* pair_rows;     // [capacity]
  u32* state;         // [2 + blocks]: zero at first. The number of pairs, a ticket counter, look-back words
  float trim;         // as the blend's
  int width;
  int height;
  int row_count;
  int row_floats;
  int capacity;
  int blocks;  // one per 256 rows
};

struct Candidate {
  Ellipse ellipse;
  int row;
  int top;  // its first line of tiles
};

// The tiles that an ellipse meets in one line of tiles. Counting and writing must agree to the last bit, and
// only a single compiled copy guarantees that.
__device__ __noinline__ Cells span_of(const Ellipse& ellipse, int line, float width) {
  return columns_of<kTileWidth>(ellipse.across(line * kTileHeight, kTileHeight), width);
}

// The warp deals the spans of its 32 candidates out evenly, however their sizes differ, and calls
// `visit(candidate, line, span)` on every lane. Spans come in order of depth; surplus lanes get empty ones.
template <class Visit>
INLINE void for_each_span(const Candidate* candidates, u32 lines, float width, Visit visit) {
  const u32 end = warp_inclusive_scan(lines), total = shuffle(end, kWarp - 1);
  for (u32 batch = 0; batch < total; batch += kWarp) {
    const u32 index = batch + lane_id();
    const int owner = warp_search(end, index);
    const int line = candidates[owner].top + (index - shuffle(end - lines, owner));
    visit(candidates[owner], line,
          index < total ? span_of(candidates[owner].ellipse, line, width) : Cells{0, 0});
  }
}

// A thread loads one row. After that the warp shares all work, and each of its stores is 32 consecutive
// pairs.
CUDA_KERNEL(emit_pairs, EmitPairs, 256, 4) {
  __shared__ Candidate all_candidates[kWarps][kWarp];
  __shared__ u32 totals[kWarps], block_start;
  const int ticket = take_ticket(p.state + 1), index = ticket * blockDim.x + threadIdx.x;
  Candidate* const candidates = all_candidates[warp_id()];

  const int row = p.order[min(index, p.row_count - 1)];
  const Ellipse ellipse(Footprint(*reinterpret_cast<const Footprint*>(p.rows + i64{row} * p.row_floats)),
                        p.trim);
  const Cells vertical = cells_of<kTileHeight>(ellipse.vertical(), p.height);
  const u32 lines = index < p.row_count ? vertical.count : 0;
  candidates[lane_id()] = {ellipse, row, vertical.first};
  __syncwarp();

  u32 count = 0;
  for_each_span(candidates, lines, p.width, [&](const Candidate&, int, Cells span) { count += span.count; });
  const u32 before = block_exclusive_scan(count, totals);
  if (warp_id() == kWarps - 1) {
    const u32 in_block = shuffle(before + count, kWarp - 1);
    const u32 earlier = LookBack{p.state + 2, 1, ticket}.scan_by_warp(in_block);
    if (lane_id() == 0) {
      block_start = earlier;
      if (ticket == p.blocks - 1) p.state[0] = min(static_cast<int>(earlier + in_block), p.capacity);
    }
  }
  __syncthreads();

  const int across = ceil_div(p.width, kTileWidth);
  u32 start = block_start + shuffle(before, 0);
  for_each_span(candidates, lines, p.width, [&](const Candidate& candidate, int line, Cells span) {
    const u32 end = warp_inclusive_scan(span.count), total = shuffle(end, kWarp - 1);
    const int column_base = span.first - static_cast<int>(end - span.count), own_row = candidate.row;
    for (u32 batch = 0; batch < total; batch += kWarp) {
      const int pair = batch + lane_id(), owner = warp_search(end, pair);
      const int column = shuffle(column_base, owner) + pair, pair_line = shuffle(line, owner);
      const int pair_row = shuffle(own_row, owner);
      if (pair < total && start + pair < p.capacity) {  // the capacity comes from another kernel's rounding
        p.pair_tiles[start + pair] =
            pair_line * across + (kWraps && column >= across ? column - across : column);
        p.pair_rows[start + pair] = pair_row;
      }
    }
    start += total;
  });
}

struct FindRanges {
  const Key* pair_tiles;  // [capacity]: sorted
  const u32* length;      // [1]
  int* ranges;            // [tiles, 2]
  int* tile_queue_sizes;  // [16]: zero at first
  int* tile_queue;        // [16, tiles]
  int capacity;
  int tiles;
};

// A thread finds both ends of one tile's list by bisection.
CUDA_KERNEL(find_ranges, FindRanges, 128, 4) {
  const int tile = thread_id(), count = *p.length;
  if (tile >= p.tiles) return;
  const auto in_tile_below = [&](int pair, int bound) {
    return pair < count && static_cast<int>(p.pair_tiles[pair]) < bound;
  };
  int begin = 0, end = 0;
  for (int step = 1 << bit_length(count) >> 1; step > 0; step /= 2) {
    if (in_tile_below(begin + step - 1, tile)) begin += step;
    if (in_tile_below(end + step - 1, tile + 1)) end += step;
  }
  p.ranges[2 * tile] = begin, p.ranges[2 * tile + 1] = end;
  Queue<int>{p.tile_queue_sizes, p.tile_queue, p.tiles}.add(bit_length(end - begin), tile);
}

}  // namespace splat
