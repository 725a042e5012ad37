// The projection's backward pass into float32 gradients. One lane takes one splat.
#pragma once

#include "pointwise/backpropagate.h"

namespace splat {

struct ProjectBackward {
  Backward backward;
  float* core_gradient;  // [bundles, 14, 32]; only splats that a view sees are written
  float* sh_gradient;    // [bundles, sh_fields, 32]
  int count;
};

INLINE void run(const ProjectBackward& p, const Lanes& lanes) {
  const u32 set = seen_by_any_view(p.backward.cloud, lanes);
  if (set == 0) return;
  const Mask seen = lanes.member_of(set);

  const ColorGradient color = color_backward(p.backward, lanes);
  UNROLL for (int i = 0; i < kShFields; ++i)
      lanes.store(p.sh_gradient, kShFields, i, color.coefficients[3 + i], seen);

  const Shape shape(lanes, p.backward.cloud.core);
  EllipsoidGradient gradient = shape_backward(p.backward, lanes, shape, [](const auto&...) {});
  gradient.center += color.mean;
  Real fields[kCoreFields];
  shape.backward(gradient, fields);
  UNROLL for (int i = 0; i < 3; ++i) fields[kBaseColor + i] = color.coefficients[i];
  UNROLL for (int i = 0; i < kCoreFields; ++i) lanes.store(p.core_gradient, kCoreFields, i, fields[i], seen);
}

LANES_KERNEL(project_backward, ProjectBackward)

}  // namespace splat
