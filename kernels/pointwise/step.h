// The projection's backward pass fused with the optimiser, so that no gradient buffer exists.
// One lane takes one splat. Splats that no view sees, or with the lean method draws, are neither read nor
// written.
#pragma once

#include "pointwise/backpropagate.h"
#include "pointwise/descent.h"

namespace splat {

struct Step {
  Backward backward;
  Optimizer optimizer;
  int count;
};

INLINE void run(const Step& p, const Lanes& lanes) {
  const Cloud& cloud = p.backward.cloud;
  const u32 set = seen_by_any_view(cloud.visible, cloud.views, cloud.bundles, lanes);
  Mask seen = lanes.member_of(kLean ? 0 : set);
  for (int view = 0; kLean && set && view < cloud.views; ++view)
    seen = seen || is_drawn(load_row_gradient(p.backward, lanes, view));
  if (kCameraGradient ? set == 0 : !any(seen)) return;  // sums over a bundle need all of its lanes

  const ColorGradient color = color_backward(p.backward, lanes);
  const Descent descent(p.optimizer, lanes, seen, cloud.core, color.coefficients);
  for_each_band(cloud.active_degree,
                [&](auto band) { descent.step_band(cloud.bands(), band, color.coefficients + 3); });
  const Shape shape(lanes, cloud.core);
  descent.step_core(shape, core_backward(p.backward, lanes, shape, color));
}

LANES_KERNEL(step, Step)

}  // namespace splat
