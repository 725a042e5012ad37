// Kernels for densification. One lane or thread takes one splat.
#pragma once

#include "math/ellipsoid.h"
#include "math/random.h"

namespace splat {

struct DrawUniform {
  float* numbers;  // [count]
  int key;
  int count;
};

INLINE void run(const DrawUniform& p, const Lanes& lanes) {
  lanes.store(p.numbers, Random(p.key, lanes.item()).uniform());
}

LANES_KERNEL(draw_uniform, DrawUniform)

// Each splat's opacity, or -1 if any of its parameters is not finite.
struct CheckSplats {
  const float* core;  // [bundles, 14, 32]
  const float* sh;    // [bundles, sh_fields, 32] optional: the codes of light precision are always finite
  float* opacities;   // [count]
  int sh_fields;
  int bundles;
  int count;
};

INLINE void run(const CheckSplats& p, const Lanes& lanes) {
  Real sum = 0.f;
  UNROLL
  for (int field = 0; field < kCoreFields; ++field) sum += lanes.load(p.core, kCoreFields, field);
  for (int field = 0; p.sh && field < p.sh_fields; ++field) sum += lanes.load(p.sh, p.sh_fields, field);
  const Real opacity = sigmoid(lanes.load(p.core, kCoreFields, kOpacityLogit));
  lanes.store(p.opacities, select(is_finite(sum), opacity, Real(-1.f)));
}

LANES_KERNEL(check_splats, CheckSplats)

// 48 bits for each mean. Space is first contracted, so that far splats do not use up the resolution.
struct MortonCodes {
  const float* table;  // [_, fields, 32]: the first three are the mean
  u64* codes;          // [count]
  int fields;
  int count;
};

// Puts two zeros before each of 16 bits.
INLINE u64 spread_bits(u64 bits) {
  bits = (bits | bits << 16) & 0xFF0000FF;
  bits = (bits | bits << 8) & 0xF00F00F00F;
  bits = (bits | bits << 4) & 0xC30C30C30C3;
  return (bits | bits << 2) & 0x249249249249;
}

INLINE void run(const MortonCodes& p, i64 item) {
  u64 code = 0;
  UNROLL
  for (int axis = 0; axis < 3; ++axis) {
    const float x = p.table[(item / kBundle * p.fields + axis) * kBundle + item % kBundle];
    const float contracted = abs(x) < 1e30f ? x / (1.f + abs(x)) : 0.f;
    code |= spread_bits(to_int((contracted + 1.f) * 32767.5f)) << axis;
  }
  p.codes[item] = code;
}

ITEM_KERNEL(morton_codes, MortonCodes)

// Lays the copies of `parents` end to end. One thread finds the family of one new splat.
struct FindFamilies {
  const i64* parents;  // [families]
  const i64* ends;     // [families]: the running sum of their numbers of copies
  i64* sources;        // [splats]: each one's parent
  i64* unchanged;      // [splats]: the same for an only copy, and -1 for others
  float* size;         // [count // 32, 1, 32]: of the family; 0 in the padding
  float* member;       // [count // 32, 1, 32]: the place in it
  int families;
  int splats;
  int count;  // splats, rounded up to whole bundles
};

INLINE void run(const FindFamilies& p, i64 item) {
  if (item >= p.splats) {
    p.size[item] = p.member[item] = 0.f;
    return;
  }
  int family = 0;
  for (int left = p.families; left > 1; left -= left / 2)
    family += (p.ends[family + left / 2 - 1] <= item) * (left / 2);
  const i64 begin = family ? p.ends[family - 1] : 0, size = p.ends[family] - begin;
  p.sources[item] = p.parents[family];
  p.unchanged[item] = size > 1 ? -1 : p.parents[family];
  p.size[item] = size, p.member[item] = item - begin;
}

ITEM_KERNEL(find_families, FindFamilies)

INLINE void store_mean(const Lanes& lanes, float* core, Vec3 mean, Mask mask) {
  lanes.store(core, kCoreFields, kMean, mean.x, mask);
  lanes.store(core, kCoreFields, kMean + 1, mean.y, mask);
  lanes.store(core, kCoreFields, kMean + 2, mean.z, mask);
}

struct Displace {
  float* core;           // [bundles, 14, 32]
  const float* offsets;  // [bundles, 3, 32]: in standard deviations, along each splat's own axes
  int bundles;
  int count;
};

INLINE void run(const Displace& p, const Lanes& lanes) {
  const Vec3 offset = load_vec3(lanes, p.offsets, 3, 0);
  const Ellipsoid splat = Shape(lanes, p.core).ellipsoid();
  const Vec3 axes[3] = {splat.axis(0), splat.axis(1), splat.axis(2)};
  store_mean(lanes, p.core, splat.center + combine(axes, offset), lanes.active && dot(offset, offset) > 0.f);
}

LANES_KERNEL(displace, Displace)

// The exploration term of MCMC (Kheradmand et al. 2024): faint splats that a view saw take a random step.
struct Perturb {
  float* core;         // [bundles, 14, 32]
  const u32* visible;  // [views, bundles]
  float strength;
  int key;
  int views;
  int bundles;
  int count;
};

INLINE void run(const Perturb& p, const Lanes& lanes) {
  const Mask seen = lanes.member_of(seen_by_any_view(p.visible, p.views, p.bundles, lanes));
  if (!any(seen)) return;

  const Shape shape(lanes, p.core);
  const Ellipsoid splat = shape.ellipsoid();
  Random random(p.key, lanes.item());
  const Vec2 first = random.normals(), second = random.normals();
  const Vec3 axes[3] = {splat.axis(0), splat.axis(1), splat.axis(2)};
  const Real gain = p.strength * sigmoid(100.f * (.005f - shape.opacity));
  const Vec3 mean = shape.mean + gain * combine(axes, dot_each(axes, {first.x, first.y, second.x}));
  store_mean(lanes, p.core, mean, seen);
}

LANES_KERNEL(perturb, Perturb)

}  // namespace splat
