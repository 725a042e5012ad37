// Rows to tile lists on the CPU. A counting sort deals the rows out to the tiles under their bounding boxes,
// and each list is then sorted by depth. Rows come in Morton order, so both steps stay within the cache. The
// blend makes the exact test, per pixel block.
#include "cpu/parallel.h"
#include "cpu/quads.h"
#include "math/footprint.h"

namespace splat {

struct Bin {
  const float* rows;  // [row_count, row_floats]
  int* ranges;        // [tiles, 2]
  int* lists;         // [pairs]
  int* unsorted;      // [pairs + 1]: scratch
  u32* depths;        // [row_count]: scratch
  u64* boxes;         // [row_count]: scratch
  int* counts;        // [parts + 1, tiles + 1]: scratch
  float trim;         // as the blend's
  int width;
  int height;
  int tiles;
  int row_count;
  int row_floats;
  int pairs;
  int parts;

  // One for each tile, and a last one for the rows that meet none.
  INLINE int* counters(i64 part) const { return counts + part * (tiles + 1); }
};

struct Box {
  int first;                     // the tile at its top left
  u16 more_columns, more_lines;  // beside that one's
};

INLINE void write_depths_and_boxes(const Bin& p, i64 first, int count) {
  const auto footprint =
      gather<Footprint>([&](int lane) { return p.rows + (first + min(lane, count - 1)) * p.row_floats; });
  const auto [columns, lines] = TileBox(Ellipse(footprint, p.trim), p.width, p.height);
  const Mask meets = columns.count > 0 && lines.count > 0;
  const Real tile =
      as_real(select(meets, lines.first * ceil_div(p.width, kTileWidth) + columns.first, p.tiles));
  const Real size = or_zero(meets, as_real((columns.count - 1) | (lines.count - 1) << 16));
  const Real boxes[] = {shuffle<Interleave<0>>(tile, size), shuffle<Interleave<1>>(tile, size)};
  __builtin_memcpy(p.depths + first, &footprint.sort_depth, count * sizeof(u32));
  __builtin_memcpy(p.boxes + first, boxes, count * sizeof(Box));
}

// Steps the counter of each tile in each row's box, and calls `emit(row, count)` with what it was before.
template <class Emit>
INLINE void count_pairs(const Bin& p, int part, Emit emit) {
  const Range rows(p.row_count, part, p.parts);
  const i64 across = ceil_div(p.width, kTileWidth);
  int* const counters = p.counters(part);
  for (i64 row = rows.begin; row < rows.end; ++row) {
    const Box box = reinterpret_cast<const Box*>(p.boxes)[row];
    const int to_seam = kWraps ? across - box.first % across : 0;
    const auto column = [&](i64 i) { return kWraps && i >= to_seam ? i - across : i; };
    int* line = counters + box.first;
    if ((box.more_columns | box.more_lines) <= 1) {
      // No branch could predict one, two or four tiles. Corners that coincide do the same thing twice.
      const i64 right = column(box.more_columns), below = box.more_lines * across;
      int* const corners[] = {line, line + right, line + below, line + below + right};
      const int before[] = {*corners[0], *corners[1], *corners[2], *corners[3]};
      UNROLL
      for (int i = 0; i < 4; ++i) *corners[i] = before[i] + 1, emit(row, before[i]);
      continue;
    }
    // One flat loop costs one mispredicted branch per row; a nested one costs one per line of tiles.
    for (int left = (box.more_lines + 1) * (box.more_columns + 1), i = 0; left > 0; --left) {
      emit(row, line[column(i)]++);
      const bool line_ends = i++ == box.more_columns;
      line += line_ends * across, i *= !line_ends;
    }
  }
}

// Sets the ranges, and turns each part's counts into the places in the lists at which it starts.
INLINE void place_lists(const Bin p) {
  int* const next = p.counters(p.parts);
  __builtin_memset(next, 0, p.tiles * sizeof(int));
  for (int part = 0; part < p.parts; ++part) {
    int* const counts = p.counters(part);
    for (int tile = 0; tile < p.tiles; ++tile) next[tile] += counts[tile];
    counts[p.tiles] = p.pairs;
  }
  for (int tile = 0, total = 0; tile < p.tiles; ++tile) {
    const int begin = total;
    total += next[tile], next[tile] = begin;
    // `pairs` is a bound from another kernel, with its own rounding.
    p.ranges[2 * tile] = min(begin, p.pairs), p.ranges[2 * tile + 1] = min(total, p.pairs);
  }
  for (int part = 0; part < p.parts; ++part) {
    int* const counts = p.counters(part);
    for (int tile = 0; tile < p.tiles; ++tile) {
      const int begin = next[tile];
      next[tile] += counts[tile], counts[tile] = begin;
    }
  }
}

// A stable radix sort in three passes, whose digits are as narrow as this list's range of depths allows.
// It overwrites `from`.
INLINE void sort_by_depth(const u32* depths, int* from, int* to, int count) {
  constexpr int kPasses = 3;
  u32 nearest = ~0u, farthest = 0;
  for (int i = 0; i < count; ++i) {
    const u32 depth = depths[from[i]];
    nearest = depth < nearest ? depth : nearest, farthest = depth > farthest ? depth : farthest;
  }
  const int bits = ceil_div(32 - __builtin_clz((farthest - nearest) | 1), kPasses), digits = 1 << bits;
  const auto digit = [=](int row, int pass) { return (depths[row] - nearest) >> pass * bits & (digits - 1); };

  using Counts = int __attribute__((vector_size(16)));  // one for each pass
  Counts places[1 << ceil_div(32, kPasses)], total = {};
  const auto place = [&](int row, int pass) -> int& {
    return reinterpret_cast<int*>(places + digit(row, pass))[pass];
  };
  __builtin_memset(places, 0, digits * sizeof(Counts));
  for (int i = 0; i < count; ++i) {
    int &low = place(from[i], 0), &middle = place(from[i], 1), &high = place(from[i], 2);  // one load for all
    ++low, ++middle, ++high;
  }
  for (int i = 0; i < digits; ++i) total += places[i], places[i] = total - places[i];
  UNROLL
  for (int pass = 0; pass < kPasses; ++pass) {
    const int* const source = pass % 2 ? to : from;
    int* const target = pass % 2 ? from : to;
    for (int i = 0; i < count; ++i) {
      const int row = source[i];
      target[place(row, pass)++] = row;
    }
  }
}

INLINE void count_part(const Bin p, int part) {
  constexpr int kRowsAhead = 64, kLineFloats = 16;
  const Range rows(p.row_count, part, p.parts);
  i64 first = rows.begin;
  for (; first + kLanes <= rows.end; first += kLanes) {
    for (int i = 0; i < kLanes * p.row_floats; i += kLineFloats) {
      prefetch<Cache::kSecond>(p.rows, (first + kRowsAhead) * p.row_floats + i);
    }
    write_depths_and_boxes(p, first, kLanes);
  }
  if (first < rows.end) write_depths_and_boxes(p, first, rows.end - first);
  __builtin_memset(p.counters(part), 0, (p.tiles + 1) * sizeof(int));
  count_pairs(p, part, [](int, int) {});
}

INLINE void deal_part(const Bin p, int part) {
  count_pairs(p, part, [&](int row, int place) { p.unsorted[min(place, p.pairs)] = row; });
}

CPU_KERNEL(bin, Bin) {
  parallel_for(pool, p.parts, [&](i64 part, int) { count_part(p, part); });
  place_lists(p);
  parallel_for(pool, p.parts, [&](i64 part, int) { deal_part(p, part); });
  parallel_for(pool, p.tiles, [&](i64 tile, int) {
    const int begin = p.ranges[2 * tile], count = p.ranges[2 * tile + 1] - begin;
    if (count) sort_by_depth(p.depths, p.unsorted + begin, p.lists + begin, count);
  });
}

}  // namespace splat
