// The CPU side of pointwise/launch.h. cuda/lanes.h describes each operation.
#pragma once

#include "cpu/codes.h"
#include "cpu/parallel.h"
#include "cpu/quads.h"

namespace splat {

// Where the records of a vector's lanes lie among those of a bundle's `set`, in floats. No lane branches,
// because membership is unpredictable.
template <class Record>
struct Packed {
  static constexpr int kFloats = sizeof(Record) / sizeof(Real);
  static constexpr u32 kAllLanes = (1u << kLanes) - 1;
  u32 members;
  i64 start;

  INLINE Packed(u32 set, int offset)
      : members(set >> offset & kAllLanes), start(popcount(set & ((1u << offset) - 1)) * kFloats) {}

  INLINE bool is_full() const { return members == kAllLanes; }
  INLINE i64 if_full(int lane) const { return start + lane * kFloats; }

  // The lane's own record, or else a member's.
  INLINE i64 nearest(int lane) const {
    return start + i64{popcount(members & (members - 1) & ((2u << lane) - 1))} * kFloats;
  }

  INLINE void prefetch_next(const float* first) const {
    UNROLL
    for (int i = 0; i < kLanes * kFloats; i += 16)
      prefetch<Cache::kSecond>(first, start + 2 * kBundle * kFloats + i);
  }
};

struct Lanes {
  i64 bundle;
  int offset;  // of lane 0 in the bundle; one thread takes a bundle's vectors in rising order
  int used;    // lanes before the last item; may be negative or exceed kLanes
  Mask active;

  INLINE Lanes(i64 bundle, int offset, i64 count)
      : bundle(bundle),
        offset(offset),
        used(min(count - bundle * kBundle, i64{kBundle}) - offset),
        active(lane_numbers() < used) {}

  INLINE Int item() const { return lane_numbers() + static_cast<int>(bundle * kBundle + offset); }
  INLINE i64 first_item() const { return bundle * kBundle + offset; }

  INLINE Lanes over(int count) const { return {0, offset, count}; }

  INLINE Real load(const float* array) const {
    const float* from = array + bundle * kBundle + offset;
    if (used >= kLanes) return splat::load(from);
    return from_lanes<Real>([&](int lane) { return lane < used ? from[lane] : 0.f; });
  }
  INLINE Mask load(const bool* array) const {
    return from_lanes<Int>(
               [&](int lane) { return lane < used && array[bundle * kBundle + offset + lane]; }) != 0;
  }
  INLINE void store(float* array, Real value) const {
    float* to = array + bundle * kBundle + offset;
    if (used >= kLanes) return splat::store(to, value);
    for (int lane = 0; lane < used; ++lane) to[lane] = value.v[lane];
  }

  INLINE Int load(const u8* array, int group = 1) const {
    const u8* from = array + (bundle * kBundle + offset) * group;
    prefetch<Cache::kSecond>(from, 1024);
    if (used >= kLanes && (group == 1 || group == 2 || group == 4)) return sum_bytes(from, group);
    return from_lanes<Int>([&](int lane) {
      int sum = 0;
      for (int i = 0; lane < used && i < group; ++i) sum += from[lane * group + i];
      return sum;
    });
  }
  INLINE void store(u8* array, Int value) const {
    u8* to = array + bundle * kBundle + offset;
    if (used >= kLanes) return narrow(to, value);
    for (int lane = 0; lane < used; ++lane) to[lane] = value.v[lane];
  }

  INLINE Real load(const float* table, int fields, int field) const {
    return splat::load(read_ahead(table, fields, field));
  }
  INLINE void store(float* table, int fields, int field, Real value, Mask mask) const {
    float* to = field_of(table, fields, field);
    splat::store(to, select(mask, value, splat::load(to)));
  }

  template <class Code>
  INLINE Int load(const Code* table, int fields, int field) const {
    return widen(read_ahead(table, fields, field));
  }
  template <class Code>
  INLINE void store(Code* table, int fields, int field, Int value, Mask mask) const {
    Code* to = field_of(table, fields, field);
    narrow(to, select(mask, value, widen(to)));
  }

  INLINE Mask member_of(u32 set) const { return mask_of(set >> offset); }

  template <class Record>
  INLINE Record load_packed(const float* first, u32 set) const {
    const Packed<Record> packed(set, offset);
    if (!packed.members) return {};
    packed.prefetch_next(first);
    if (packed.is_full()) return gather<Record>([&](int lane) { return first + packed.if_full(lane); });
    Record record = gather<Record>([&](int lane) { return first + packed.nearest(lane); });
    UNROLL
    for (int i = 0; i < packed.kFloats; ++i) {
      Real& field = reinterpret_cast<Real*>(&record)[i];
      field = select(member_of(set), field, Real(0.f));
    }
    return record;
  }
  template <class Record>
  INLINE void store_packed(float* first, u32 set, const Record& record) const {
    const Packed<Record> packed(set, offset);
    packed.prefetch_next(first);
    if (packed.is_full()) return scatter(record, [&](int lane) { return first + packed.if_full(lane); });
    float discarded[packed.kFloats];
    scatter(record, [&](int lane) {
      float* const choices[] = {discarded, first + packed.nearest(lane)};
      return choices[packed.members >> lane & 1];
    });
  }

  INLINE Real load_at(const float* array, Int index) const {
    return from_lanes<Real>([&](int lane) { return array[index.v[lane]]; });
  }
  template <class Record>
  INLINE Record load_record_at(const float* records, Int index) const {
    return gather<Record>(
        [&](int lane) { return records + i64{index.v[lane]} * (sizeof(Record) / sizeof(Real)); });
  }

  INLINE void write_set(u32& set, i64& size, Mask mask) const {
    set = (offset ? set : 0) | bits_of(mask) << offset;
    size = popcount(set);
  }
  INLINE void write_sum(i64& sum, Int value) const {
    i64 total = offset ? sum : 0;
    for (int lane = 0; lane < kLanes; ++lane) total += value.v[lane];
    sum = total;
  }
  INLINE void write_sum(float& sum, Real value) const { sum = (offset ? sum : 0.f) + sum_lanes(value); }

 private:
  // The constant comes last, or GCC keeps an address for every field, on the stack.
  template <class T>
  INLINE T* field_of(T* table, int fields, int field) const {
    return table + (bundle * fields * kBundle + offset) + field * kBundle;
  }

  // Where a field lies. The next bundle's is fetched meanwhile: a step reads more streams than the hardware
  // can follow.
  template <class T>
  INLINE const T* read_ahead(const T* table, int fields, int field) const {
    const T* own = field_of(table, fields, field);
    prefetch<Cache::kSecond>(own, fields * kBundle);
    return own;
  }
};

constexpr int kItemsPerTask = 512;

template <class Params>
void run_items(const Params& params, const Pool& pool) {
  parallel_for(pool, ceil_div<i64>(params.count, kItemsPerTask), [&](i64 task, int) {
    const Params p = params;  // a local copy cannot alias the outputs, so it stays in registers
    const i64 end = min((task + 1) * kItemsPerTask, i64{p.count});
    for (i64 item = task * kItemsPerTask; item < end; ++item) run(p, item);
  });
}

template <class Params>
void run_lanes(const Params& params, const Pool& pool) {
  parallel_for(pool, ceil_div<i64>(params.count, kItemsPerTask), [&](i64 task, int) {
    const Params p = params;
    const i64 end = ceil_div(min((task + 1) * kItemsPerTask, i64{p.count}), kBundle) * kBundle;
    for (i64 item = task * kItemsPerTask; item < end; item += kLanes) {
      run(p, Lanes(item / kBundle, item % kBundle, p.count));
    }
  });
}

}  // namespace splat

#define ITEM_KERNEL(name, Params) \
  CPU_KERNEL(name, Params) { run_items(p, pool); }

#define LANES_KERNEL(name, Params) \
  CPU_KERNEL(name, Params) { run_lanes(p, pool); }
