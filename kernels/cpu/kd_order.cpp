// Puts points in the order of a k-d tree's leaves, by quickselect. A node of 2^n places gives the first half
// of them to the points that come first along its widest axis, with ties going to the lower index.
#include "cpu/parallel.h"
#include "math/kd_tree.h"

namespace splat {

struct alignas(16) Point {
  Scalar x[3];
  int index;

  INLINE bool before(const Point& other, int axis) const {
    return (x[axis] < other.x[axis]) | ((x[axis] == other.x[axis]) & (index < other.index));
  }
};

INLINE void exchange(Point& a, Point& b) {
  const Point held = a;
  a = b;
  b = held;
}

// Moves the `rank` first points along the axis to the front.
inline void select_first(Point* points, int count, int rank, int axis) {
  u64 state = count;
  const auto draw = [&] {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return points + ((state >> 32) * count >> 32);
  };
  while (rank > 0 && rank < count) {
    if (count < 256) {
      Point *a = draw(), *b = draw(), *c = draw();
      const bool rising = a->before(*b, axis);
      Point* const median = rising == b->before(*c, axis) ? b : rising == a->before(*c, axis) ? c : a;
      exchange(*median, points[count - 1]);
    } else {
      // As Floyd and Rivest do: a sample puts the pivot just past the rank, so two passes leave little.
      const int samples = 2 * to_int(sqrt(to_real(count))), margin = to_int(sqrt(to_real(samples))) / 2;
      const int place = i64{rank} * samples / count + (2 * rank < count ? margin : -margin);
      for (int i = 0; i < samples; ++i) exchange(points[i], *draw());
      select_first(points, samples, place, axis);
      select_first(points + place, samples - place, 1, axis);
      exchange(points[place], points[count - 1]);
    }

    // Every point is swapped, because a branch here would be a coin toss.
    const Point pivot = points[count - 1];
    int lower = 0;
    for (int i = 0; i < count - 1; ++i) {
      const bool first = points[i].before(pivot, axis);
      exchange(points[i], points[lower]);
      lower += first;
    }
    exchange(points[lower], points[count - 1]);
    if (rank <= lower) {
      count = lower;
    } else {
      points += lower + 1, count -= lower + 1, rank -= lower + 1;
    }
  }
}

// Splits a node of `places` that starts at `points`, and those under it that have more than `least` places.
inline void split(Point* points, int available, int places, int least) {
  if (places <= least || available <= kLeaf) return;
  const int count = min(available, places), half = places / 2;
  if (count > half) {
    Box box = Box::empty();
    for (const Point* p = points; p < points + count; ++p) {
      box.include({{p->x[0], p->x[1], p->x[2]}, 0, {p->x[0], p->x[1], p->x[2]}});
    }
    select_first(points, count, half, box.widest_axis());
    split(points + half, count - half, half, least);
  }
  split(points, count, half, least);
}

struct OrderPoints {
  const Scalar* points;  // [clouds, size, 3]
  const int* present;    // [clouds]: how many of the points are finite
  Scalar* scratch;       // [clouds, size, 4]
  int* order;            // [clouds, size]
  int clouds;
  int size;
  int places;  // of the root
};

CPU_KERNEL(order_points, OrderPoints) {
  Point* const sorted = reinterpret_cast<Point*>(p.scratch);
  parallel_for(pool, p.clouds, [&](i64 cloud, int) {
    i64 next[2] = {cloud * p.size, cloud * p.size + p.present[cloud]};
    for (int i = 0; i < p.size; ++i) {
      const Scalar* x = p.points + 3 * (cloud * p.size + i);
      sorted[next[x[0] == infinity()]++] = {{x[0], x[1], x[2]}, i};
    }
  });

  // Level by level until every thread has several subtrees, and then depth first, within the cache.
  for (int places = p.places, least = places; least > kLeaf; places = least) {
    const i64 nodes = ceil_div(p.size, places);
    least = p.clouds * nodes >= 8 * pool.threads ? kLeaf : places / 2;
    parallel_for(pool, p.clouds * nodes, [&](i64 task, int) {
      const i64 cloud = task / nodes, first = task % nodes * places;
      split(sorted + cloud * p.size + first, p.present[cloud] - first, places, least);
    });
  }

  parallel_for(pool, pool.threads, [&](i64 part, int) {
    const Range range(i64{p.clouds} * p.size, part, pool.threads);
    for (i64 i = range.begin; i < range.end; ++i) p.order[i] = sorted[i].index;
  });
}

}  // namespace splat
