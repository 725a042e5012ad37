// What torch does well on a GPU, and on a CPU with one thread or after a wait for the stream: sorting, and
// running sums.
#include "cpu/parallel.h"

namespace splat {

constexpr int kDigits = 256;

// A stable radix sort, a byte at a time, of `codes` in rising order or of `scores` in falling order.
struct Argsort {
  const u64* codes;     // [count] optional
  const float* scores;  // [count] optional
  i64* order;           // [count]
  u64* keys;            // [2, count]: scratch
  int* indices;         // [2, count]: scratch
  int* counters;        // [parts, 256]: scratch
  int bytes;            // of a code or a score
  int parts;
  int count;
};

// As in torch, NaN is the highest score, and the two zeros are equal.
INLINE u32 falling_key(float score) {
  const u32 bits = as_int(score), size = bits & 0x7FFFFFFF;
  return size > 0x7F800000 ? 0 : bits >> 31 ? 0x80000000 + size : 0x80000000 - size;
}

// One pass, from `key(i)` and `index(i)` to `place(position, key, index)`.
template <class Key, class Index, class Place>
void sort_by_byte(const Argsort& p, const Pool& pool, int byte, Key key, Index index, Place place) {
  const auto for_each_item = [&](auto with_counter) {
    parallel_for(pool, p.parts, [&](i64 part, int) {
      int* const counters = p.counters + part * kDigits;
      const Range items(p.count, part, p.parts);
      for (i64 i = items.begin; i < items.end; ++i) with_counter(counters[key(i) >> 8 * byte & 0xFF], i);
    });
  };
  __builtin_memset(p.counters, 0, p.parts * kDigits * sizeof(int));
  for_each_item([](int& count, i64) { ++count; });
  for (int digit = 0, total = 0; digit < kDigits; ++digit) {
    for (int part = 0; part < p.parts; ++part) {
      int& counter = p.counters[part * kDigits + digit];
      total += counter, counter = total - counter;
    }
  }
  for_each_item([=](int& next, i64 i) { place(next++, key(i), index(i)); });
}

CPU_KERNEL(argsort, Argsort) {
  for (int byte = 0; byte < p.bytes; ++byte) {
    const i64 from = byte % 2 * i64{p.count}, to = p.count - from;
    const auto key = [=, keys = byte ? p.keys + from : p.codes, scores = p.scores](i64 i) -> u64 {
      return keys ? keys[i] : falling_key(scores[i]);
    };
    const auto index = [=, indices = p.indices + from](i64 i) -> int { return byte ? indices[i] : i; };
    if (byte + 1 == p.bytes)
      return sort_by_byte(p, pool, byte, key, index,
                          [order = p.order](int at, u64, int i) { order[at] = i; });
    sort_by_byte(p, pool, byte, key, index,
                 [keys = p.keys + to, indices = p.indices + to](int at, u64 k, int i) {
                   keys[at] = k, indices[at] = i;
                 });
  }
}

struct RunningSum {
  i64* numbers;  // [count]
  int count;
};

CPU_KERNEL(running_sum, RunningSum) {
  i64 total = 0;
  for (i64 *number = p.numbers, *const end = number + p.count; number < end; ++number)
    *number = total += *number;
}

}  // namespace splat
