// Kernels for densification. One lane or thread takes one splat.
#pragma once

#include "math/ellipsoid.h"
#include "math/random.h"

namespace splat {

// Splat i of `gathered` becomes splat sources[i] of `old`, or zeros where that is negative or i is padding.
struct GatherSplats {
  const float* old;    // [_, fields, 32]
  const i64* sources;  // [splats]
  float* gathered;     // [count // 32, fields, 32]
  int fields;
  int splats;
  int count;  // splats, rounded up to whole bundles
};

INLINE void run(const GatherSplats& p, i64 item) {
  const auto start = [&](i64 splat) { return splat / kBundle * p.fields * kBundle + splat % kBundle; };
  const i64 source = item < p.splats ? p.sources[item] : -1;
  const float* __restrict__ from = p.old + (source < 0 ? 0 : start(source));
  float* __restrict__ to = p.gathered + start(item);
  for (int field = 0; field < p.fields; ++field)
    to[field * kBundle] = source < 0 ? 0.f : from[field * kBundle];
}

ITEM_KERNEL(gather_splats, GatherSplats)

struct DrawUniform {
  float* numbers;  // [count]
  int key;
  int count;
};

INLINE void run(const DrawUniform& p, const Lanes& lanes) {
  lanes.store(p.numbers, Random(p.key, lanes.item()).uniform());
}

LANES_KERNEL(draw_uniform, DrawUniform)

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
  u32 set = 0;
  for (int view = 0; view < p.views; ++view) set |= p.visible[i64{view} * p.bundles + lanes.bundle];
  const Mask seen = lanes.member_of(set);
  if (!any(seen)) return;

  const Shape shape(lanes, p.core);
  const Ellipsoid splat = shape.ellipsoid();
  Random random(p.key, lanes.item());
  const Vec2 first = random.normals(), second = random.normals();
  const Vec3 axes[3] = {splat.axis(0), splat.axis(1), splat.axis(2)};
  const Real gain = p.strength * sigmoid(100.f * (.005f - shape.opacity));
  const Vec3 mean = shape.mean + gain * combine(axes, dot_each(axes, {first.x, first.y, second.x}));
  lanes.store(p.core, kCoreFields, kMean, mean.x, seen);
  lanes.store(p.core, kCoreFields, kMean + 1, mean.y, seen);
  lanes.store(p.core, kCoreFields, kMean + 2, mean.z, seen);
}

LANES_KERNEL(perturb, Perturb)

}  // namespace splat
