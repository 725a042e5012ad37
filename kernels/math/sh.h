// Real spherical harmonics, with the order and signs of 3DGS PLY files.
#pragma once

#include "math/vector.h"

namespace splat {

constexpr float kShC0 = .28209479177f;

// Calls `visit(k, Y_k(d))` for the unit direction d and 1 <= k < (degree + 1)², where degree <= kMaxDegree.
template <int kMaxDegree, class T, class Visit>
INLINE void for_each_harmonic(const Vector3<T>& d, int degree, Visit visit) {
  if (kMaxDegree < 1 || degree < 1) return;
  visit(1, -.48860251190f * d.y);
  visit(2, .48860251190f * d.z);
  visit(3, -.48860251190f * d.x);

  // cos_m and sin_m are the real and imaginary parts of (x + iy)^m.
  if (kMaxDegree < 2 || degree < 2) return;
  const T zz = d.z * d.z, cos2 = d.x * d.x - d.y * d.y, sin2 = 2.f * (d.x * d.y);
  const T p21 = -1.09254843059f * d.z;
  visit(4, .54627421530f * sin2);
  visit(5, p21 * d.y);
  visit(6, .94617469576f * zz + -.31539156525f);
  visit(7, p21 * d.x);
  visit(8, .54627421530f * cos2);

  if (kMaxDegree < 3 || degree < 3) return;
  const T cos3 = d.x * cos2 - d.y * sin2, sin3 = d.x * sin2 + d.y * cos2;
  const T p31 = -2.28522899732f * zz + .45704579946f, p32 = 1.44530572132f * d.z;
  visit(9, -.59004358993f * sin3);
  visit(10, p32 * sin2);
  visit(11, p31 * d.y);
  visit(12, d.z * (1.86588166295f * zz + -1.11952899777f));
  visit(13, p31 * d.x);
  visit(14, p32 * cos2);
  visit(15, -.59004358993f * cos3);

  if (kMaxDegree < 4 || degree < 4) return;
  const T cos4 = d.x * cos3 - d.y * sin3, sin4 = d.x * sin3 + d.y * cos3;
  const T p41 = d.z * (-4.68332580490f * zz + 2.00713963067f), p42 = 3.31161143515f * zz + -.47308734788f;
  const T p43 = -1.77013076978f * d.z;
  visit(16, .62583573545f * sin4);
  visit(17, p43 * sin3);
  visit(18, p42 * sin2);
  visit(19, p41 * d.y);
  visit(20, zz * (3.70249414203f * zz + -3.17356640746f) + .31735664075f);
  visit(21, p41 * d.x);
  visit(22, p42 * cos2);
  visit(23, p43 * cos3);
  visit(24, .62583573545f * cos4);
}

}  // namespace splat
