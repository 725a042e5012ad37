// One splat at one pixel.
#pragma once

#include "math/row.h"

namespace splat {

constexpr float kMaxAlpha = .99f;
constexpr float kMinTransmittance = 1e-4f;

// A row as the pixel loop reads it: relative to the corner of the pixels being drawn, and ordered so that the
// common variants load only the first 48 bytes.
struct alignas(16) TileSplat {
  float ux, uy, u0, vy;
  float v0, log_opacity;
  u32 blocks;  // CUDA: the warp's pixel blocks that it touches
  int row;
  float color[3];
  float distance;  // per ray: squared
  float x;
  float extra[kExtraFields];

  TileSplat() = default;
  INLINE TileSplat(const RowOf<float>& from, int row, float left, float top, u32 blocks = 0)
      : blocks(blocks), row(row) {
    const FootprintOf<float>& f = from.footprint;
    ux = f.ux, uy = f.uy, vy = f.vy, log_opacity = f.log_opacity;
    x = f.x - left;
    u0 = uy * (top - f.y) - (kWraps ? 0.f : ux * x);
    v0 = vy * (top - f.y);
    distance = kPerRay ? f.distance * f.distance : f.distance;
    UNROLL
    for (int i = 0; i < 3; ++i) color[i] = from.color[i];
    UNROLL
    for (int i = 0; i < kExtraFields; ++i) extra[i] = from.extra[i];
  }

  INLINE float normal(int i) const { return extra[kHasNormals ? kNormal + i : 0]; }
};

struct Pixel {
  Real x, y;  // of its centre, from the same corner
  Vec3 ray;   // per ray, or with normals
};

struct Sample {
  Mask hit;
  Real alpha;                      // zero without a hit
  Real depth;                      // distance along the ray; positive even without a hit
  Real offset[kOffsetDimensions];  // whitened, from the centre
  Real by_depth[3];                // per ray: the ray in the splat's frame, over its squared length
  Real by_height;  // on a plane: the depth's slope in the plane's height, or 0 if it is out of reach

  INLINE Sample(const TileSplat& splat, const Pixel& pixel, Mask alive, float image_width) {
    const Real u = splat.ux * (kWraps ? wrap(pixel.x - splat.x, image_width) : pixel.x) +
                   (splat.uy * pixel.y + splat.u0);
    const Real v = splat.vy * pixel.y + splat.v0;
    Real exponent = splat.log_opacity - v * v - u * u;
    hit = alive && exponent >= kLogMinAlpha;
    if constexpr (kPerRay) {
      exponent = meet_ray(splat, pixel.ray);
    } else {
      offset[0] = u, offset[1] = v;
      depth = splat.distance;
      if constexpr (kHasNormals) meet_plane(splat, pixel.ray);
    }
    alpha = or_zero(hit, min(fast_exp2(exponent), kMaxAlpha));
  }

 private:
  // A ray that grazes the plane meets it far from the splat, or never, so the depth is held within reach.
  INLINE void meet_plane(const TileSplat& splat, const Vec3& ray) {
    const float reach = splat.extra[kHasNormals ? kPlaneReach : 0];
    const float nearest = splat.distance - min(reach, .9f * splat.distance),
                farthest = splat.distance + reach;
    const Real facing = -splat.normal(0) * ray.x - splat.normal(1) * ray.y - splat.normal(2) * ray.z;
    const Real inverse = 1.f / max(facing, 1e-12f),
               exact = splat.extra[kHasNormals ? kPlaneHeight : 0] * inverse;
    depth = clamp(exact, nearest, farthest);
    by_height = or_zero(depth == exact, inverse);
  }

  // Finds the ray's closest approach, where the camera is at (0, 0, -1). Returns log2 of alpha there.
  INLINE Real meet_ray(const TileSplat& splat, const Vec3& ray) {
    Real b[3];
    UNROLL
    for (int i = 0; i < 3; ++i) {
      const float* row = splat.extra + (kPerRay ? kFrame + 3 * i : 0);
      b[i] = row[0] * ray.x + row[1] * ray.y + row[2] * ray.z;
    }
    const Real sideways = b[0] * b[0] + (b[1] * b[1] + 1e-30f), inverse = 1.f / (sideways + b[2] * b[2]);
    const Real t = b[2] * inverse, miss = sideways * inverse;
    const Real exponent = splat.log_opacity - (.5f * kLog2E * splat.distance) * miss;
    hit = hit && exponent >= kLogMinAlpha && t > 0.f;
    depth = select(hit, t, Real(1.f));
    offset[0] = t * b[0], offset[1] = t * b[1], offset[kOffsetDimensions - 1] = -miss;
    UNROLL
    for (int i = 0; i < 3; ++i) by_depth[i] = b[i] * inverse;
    return exponent;
  }
};

}  // namespace splat
