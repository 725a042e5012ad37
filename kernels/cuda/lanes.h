// The CUDA side of pointwise/launch.h: one thread per item.
#pragma once

#include "cuda/warp.h"

namespace splat {

struct Lanes {
  i64 bundle;
  bool active;  // false past the last item

  INLINE Int item() const { return bundle * kBundle + lane_id(); }
  INLINE i64 first_item() const { return item(); }  // of this thread's SPLAT_LANES

  // The same lanes as the first bundle of another list, of `count` items.
  INLINE Lanes over(int count) const { return {0, lane_id() < count}; }

  // One value per item, in a plain array.
  INLINE Real load(const float* array) const { return active ? array[bundle * kBundle + lane_id()] : 0.f; }
  INLINE Mask load(const bool* array) const { return active && array[bundle * kBundle + lane_id()]; }
  INLINE void store(float* array, Real value) const {
    if (active) array[bundle * kBundle + lane_id()] = value;
  }

  // Bytes, in a plain array. Each item has `group` consecutive ones, and gets their sum.
  INLINE Int load(const u8* array, int group = 1) const {
    int sum = 0;
    for (int i = 0; active && i < group; ++i) sum += array[(bundle * kBundle + lane_id()) * group + i];
    return sum;
  }
  INLINE void store(u8* array, Int value) const {
    if (active) array[bundle * kBundle + lane_id()] = value;
  }

  // One field of a bundled table.
  INLINE Real load(const float* table, int fields, int field) const {
    return table[(bundle * fields + field) * kBundle + lane_id()];
  }
  INLINE void store(float* table, int fields, int field, Real value, Mask mask) const {
    if (mask) table[(bundle * fields + field) * kBundle + lane_id()] = value;
  }

  template <class Code>
  INLINE Int load(const Code* table, int fields, int field) const {
    return table[(bundle * fields + field) * kBundle + lane_id()];
  }
  template <class Code>
  INLINE void store(Code* table, int fields, int field, Int value, Mask mask) const {
    if (mask) table[(bundle * fields + field) * kBundle + lane_id()] = value;
  }

  // A set of the bundle's items, as one bit each.
  INLINE Mask member_of(u32 set) const { return set >> lane_id() & 1; }

  // Packed records: the members of `set` own consecutive records, starting at `first`. Others read zeros.
  template <class Record>
  INLINE Record load_packed(const float* first, u32 set) const {
    static_assert(alignof(Record) == 16, "records move as float4");
    return member_of(set) ? reinterpret_cast<const Record*>(first)[popcount(set & lanes_below())] : Record{};
  }
  template <class Record>
  INLINE void store_packed(float* first, u32 set, const Record& record) const {
    static_assert(alignof(Record) == 16, "records move as float4");
    if (member_of(set)) reinterpret_cast<Record*>(first)[popcount(set & lanes_below())] = record;
  }

  // Any element or record of an array. Every lane's index must be valid.
  INLINE Real load_at(const float* array, Int index) const { return array[index]; }
  template <class Record>
  INLINE Record load_record_at(const float* records, Int index) const {
    static_assert(alignof(Record) == 16, "records move as float4");
    return reinterpret_cast<const Record*>(records)[index];
  }

  // One result per bundle. Every lane of the bundle must make these calls.
  INLINE void write_set(u32& set, i64& size, Mask mask) const {
    const u32 members = ballot(mask);
    if (lane_id() == 0) set = members, size = popcount(members);
  }
  INLINE void write_sum(i64& sum, Int value) const {
    const i64 total = warp_sum(value);
    if (lane_id() == 0) sum = total;
  }
  INLINE void write_sum(float& sum, Real value) const {
    const float total = warp_sum(value);
    if (lane_id() == 0) sum = total;
  }
};

}  // namespace splat

// Two blocks leave a thread all 255 registers. Small kernels take few anyway, and the large ones hide latency
// by keeping dozens of loads in flight, not by occupancy.
#define POINTWISE_KERNEL(name, Params) CUDA_KERNEL(name, Params, 128, 2)

#define ITEM_KERNEL(name, Params)                   \
  POINTWISE_KERNEL(name, Params) {                  \
    if (thread_id() < p.count) run(p, thread_id()); \
  }

#define LANES_KERNEL(name, Params)                                                \
  POINTWISE_KERNEL(name, Params) {                                                \
    const i64 bundle = thread_id() / kBundle;                                     \
    if (bundle * kBundle < p.count) run(p, Lanes{bundle, thread_id() < p.count}); \
  }
