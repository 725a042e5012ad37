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
  lanes.store(p.core, kCoreFields, kMean, mean.x, seen);
  lanes.store(p.core, kCoreFields, kMean + 1, mean.y, seen);
  lanes.store(p.core, kCoreFields, kMean + 2, mean.z, seen);
}

LANES_KERNEL(perturb, Perturb)

}  // namespace splat
