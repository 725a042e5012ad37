// The splats and cameras of one pass, as all projection kernels take them.
#pragma once

#include "math/primitive.h"
#include "math/sh.h"

namespace splat {

struct Cloud {
  const Camera* cameras;  // [views, 32]
  float* core;            // [bundles, 14, 32]
  float* sh;              // [bundles, sh_fields, 32]: coefficients from 1 on, three channels each
  const float* low_pass;  // [count] optional: the variance of mip's 3D filter
  u32* visible;           // [views, bundles]: one bit per splat
  int views;
  int bundles;
  int active_degree;  // higher SH bands are neither read nor trained
};

INLINE Ellipsoid load_ellipsoid(const Cloud& cloud, const Lanes& lanes, const Shape& shape) {
  if (kMip && cloud.low_pass) return low_pass(shape.ellipsoid(), lanes.load(cloud.low_pass));
  return shape.ellipsoid();
}

INLINE u32& visible_set(const Cloud& cloud, const Lanes& lanes, int view) {
  return cloud.visible[i64{view} * cloud.bundles + lanes.bundle];
}

// Rows are packed by view, then by splat. `ends` is the running count of rows after each view's bundles.
INLINE i64 first_row(const Cloud& cloud, const Lanes& lanes, int view, const i64* ends) {
  return ends[i64{view} * cloud.bundles + lanes.bundle] - popcount(visible_set(cloud, lanes, view));
}

INLINE Vec3 load_sh(const Cloud& cloud, const Lanes& lanes, int k) {
  return load_vec3(lanes, cloud.sh, kShFields, 3 * (k - 1));
}

}  // namespace splat
