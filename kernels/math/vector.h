// Small vectors over any scalar: float, Real, or a dual number.
#pragma once

#include "math/real.h"

namespace splat {

template <class T>
struct Vector2 {
  T x, y;
};

template <class T>
struct Vector3 {
  T x, y, z;
};

using Vec2 = Vector2<Real>;
using Vec3 = Vector3<Real>;

INLINE Vec2 operator+(Vec2 a, Vec2 b) { return {a.x + b.x, a.y + b.y}; }
INLINE Vec2 operator-(Vec2 a, Vec2 b) { return {a.x - b.x, a.y - b.y}; }
INLINE Vec2 operator*(Real s, Vec2 a) { return {s * a.x, s * a.y}; }
INLINE Real dot(Vec2 a, Vec2 b) { return a.x * b.x + a.y * b.y; }
INLINE Real cross(Vec2 a, Vec2 b) { return a.x * b.y - a.y * b.x; }
INLINE Vec2 select(Mask mask, Vec2 a, Vec2 b) { return {select(mask, a.x, b.x), select(mask, a.y, b.y)}; }

// The x with x.x a + x.y b = target.
INLINE Vec2 solve(Vec2 a, Vec2 b, Vec2 target) {
  return (1.f / cross(a, b)) * Vec2{cross(target, b), cross(a, target)};
}

INLINE Vec3 operator+(Vec3 a, Vec3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
INLINE Vec3 operator-(Vec3 a, Vec3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
INLINE Vec3 operator*(Real s, Vec3 a) { return {s * a.x, s * a.y, s * a.z}; }
INLINE void operator+=(Vec3& a, Vec3 b) { a = a + b; }
INLINE Real dot(Vec3 a, Vec3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
INLINE Real length(Vec3 a) { return sqrt(dot(a, a)); }
INLINE Vec3 cross(Vec3 a, Vec3 b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}
INLINE Vec3 select(Mask mask, Vec3 a, Vec3 b) {
  return {select(mask, a.x, b.x), select(mask, a.y, b.y), select(mask, a.z, b.z)};
}
INLINE Vec3 or_zero(Mask mask, Vec3 a) { return select(mask, a, Vec3{}); }
INLINE Vec3 broadcast(Vector3<float> a) { return {a.x, a.y, a.z}; }

// Three vectors as the rows of a matrix times a vector, and as its columns.
INLINE Vec3 dot_each(const Vec3 (&rows)[3], Vec3 a) {
  return {dot(rows[0], a), dot(rows[1], a), dot(rows[2], a)};
}
INLINE Vec3 combine(const Vec3 (&columns)[3], Vec3 a) {
  return a.x * columns[0] + a.y * columns[1] + a.z * columns[2];
}

}  // namespace splat
