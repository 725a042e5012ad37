// Rows to tile lists on the CPU: a radix sort by depth, then one more counting pass that deals the sorted
// rows out to the tiles under their bounding boxes. The blend makes the exact test, per pixel block.
#include "cpu/parallel.h"
#include "cpu/quads.h"
#include "math/footprint.h"

namespace splat {

struct Bin {
  const float* rows;  // [row_count, row_floats]
  int* ranges;        // [tiles, 2]
  int* lists;         // [pairs]
  u64* keys;          // [2, row_count]: scratch
  u64* boxes;         // [row_count]: scratch
  int* counts;        // [parts, buckets]: scratch
  float trim;         // as the blend's
  int width;
  int height;
  int tiles;
  int row_count;
  int row_floats;
  int pairs;
  int parts;
  int buckets;  // at least `tiles` and 2048
};

constexpr int kDigitBits = 11;

struct Box {
  u16 left, columns, top, rows;  // tiles
};

// A stable counting sort. `buckets_of(i, emit)` calls `emit(bucket, value)` any number of times for item i,
// and `place(position, value)` stores the result. Afterwards the last part's counts are the ends of the
// buckets.
template <class BucketsOf, class Place>
void counting_sort(const Bin& p, const Pool& pool, int buckets, BucketsOf buckets_of, Place place) {
  const auto for_each_item = [&](auto with_counter) {
    parallel_for(pool, p.parts, [&](i64 part, int) {
      int* const counters = p.counts + part * p.buckets;
      const Range items(p.row_count, part, p.parts);
      for (i64 item = items.begin; item < items.end; ++item) {
        buckets_of(item, [&](int bucket, u64 value) { with_counter(counters[bucket], value); });
      }
    });
  };
  for (i64 part = 0; part < p.parts; ++part)
    __builtin_memset(p.counts + part * p.buckets, 0, buckets * sizeof(int));
  for_each_item([](int& count, u64) { ++count; });
  for (int bucket = 0, total = 0; bucket < buckets; ++bucket) {
    for (i64 part = 0; part < p.parts; ++part) {
      int& counter = p.counts[part * p.buckets + bucket];
      total += counter;
      counter = total - counter;
    }
  }
  for_each_item([&](int& next, u64 value) { place(next++, value); });
}

// A key is the row's sort depth above its index.
INLINE void write_keys_and_boxes(const Bin& p, Range rows) {
  for (i64 first = rows.begin; first < rows.end; first += kLanes) {
    const int count = min(rows.end - first, i64{kLanes});
    const auto footprint =
        gather<Footprint>([&](int lane) { return p.rows + (first + min(lane, count - 1)) * p.row_floats; });
    const TileBox box(Ellipse(footprint, p.trim), p.width, p.height);
    for (int lane = 0; lane < count; ++lane) {
      p.keys[first + lane] =
          u64{static_cast<u32>(as_int(footprint.sort_depth.v[lane]))} << 32 | (first + lane);
      p.boxes[first + lane] =
          __builtin_bit_cast(u64, Box{u16(box.columns.first.v[lane]), u16(box.columns.count.v[lane]),
                                      u16(box.rows.first.v[lane]), u16(box.rows.count.v[lane])});
    }
  }
}

CPU_KERNEL(bin, Bin) {
  parallel_for(pool, p.parts,
               [&](i64 part, int) { write_keys_and_boxes(p, Range(p.row_count, part, p.parts)); });

  u64 *keys = p.keys, *spare = p.keys + p.row_count;
  for (int shift = 32; shift < 64; shift += kDigitBits) {
    counting_sort(
        p, pool, 1 << kDigitBits,
        [=](i64 i, auto emit) { emit(keys[i] >> shift & ((1 << kDigitBits) - 1), keys[i]); },
        [=](int position, u64 key) { spare[position] = key; });
    u64* const sorted = spare;
    spare = keys, keys = sorted;
  }

  const int across = ceil_div(p.width, kTileWidth);
  const auto tiles_of = [=, boxes = p.boxes, last = i64{p.row_count} - 1](i64 i, auto emit) {
    prefetch(boxes, static_cast<u32>(keys[min(i + 8, last)]));
    const u32 row = keys[i];
    const Box box = __builtin_bit_cast(Box, boxes[row]);
    // One flat loop costs one mispredicted branch per row; a nested one costs one per line of tiles.
    for (int left = box.rows * box.columns, line = box.top * across, column = 0; left > 0; --left) {
      const int x = box.left + column;
      emit(line + (kWraps && x >= across ? x - across : x), row);
      const bool line_ends = ++column == box.columns;
      line += line_ends * across, column *= !line_ends;
    }
  };
  counting_sort(p, pool, p.tiles, tiles_of, [lists = p.lists, pairs = p.pairs](int position, u64 row) {
    if (position < pairs)
      lists[position] = row;  // `pairs` is a bound from another kernel, with its own rounding
  });

  const int* ends = p.counts + i64{p.parts - 1} * p.buckets;
  for (int tile = 0; tile < p.tiles; ++tile) {
    p.ranges[2 * tile] = tile ? p.ranges[2 * tile - 1] : 0;
    p.ranges[2 * tile + 1] = min(ends[tile], p.pairs);
  }
}

}  // namespace splat
