// KNN through a k-d tree. One thread takes one query, and neighbouring threads take neighbouring queries.
//
// The search starts in the query's home leaf, which makes the bound tight at once, and climbs from there. It
// needs no stack: bit n of `trail` says that the sibling of the ancestor n levels up is still to be seen.
#pragma once

#include "math/nearest.h"
#include "pointwise/launch.h"

namespace splat {

struct SearchTree {
  Tree tree;
  const Scalar* query;  // [clouds, items, 3]
  const int* homes;     // [clouds, items] optional: without it, item i is point i of the leaves
  const int* rows;      // [clouds, items]: where each item's results go; past the last query, nowhere
  Scalar* distances;    // [clouds, queries, k]
  i64* indices;         // [clouds, queries, k]
  int items;
  int queries;
  int k;
  int count;  // clouds × items
};

struct Walk {
  const Box* boxes;
  const Scalar* query;
  u32 first_leaf, node, trail;

  // No point under the node ranks before this.
  INLINE Neighbour bound(u32 number) const {
    const Box box = boxes[number];
    return {box.squared_distance(query), box.least_index};
  }

  // Moves to the next leaf that could hold a point that beats `worst`, if there is one.
  INLINE bool advance(Neighbour worst) {
    while (trail) {
      const int levels = lowest_bit(trail);
      node = node >> levels ^ 1;
      trail = trail >> levels ^ 1;
      for (Neighbour nearer = bound(node); nearer < worst;) {
        if (node >= first_leaf) return true;
        const Neighbour left = bound(2 * node), right = bound(2 * node + 1);
        const bool go_right = right < left;
        nearer = either(go_right, right, left);
        node = 2 * node + go_right;
        trail = 2 * trail + (either(go_right, left, right) < worst);
      }
    }
    return false;
  }
};

INLINE void run(const SearchTree& p, i64 item) {
  if (p.rows[item] >= p.queries) return;
  const int cloud = static_cast<int>(item) / p.items;
  const i64 start = (i64{cloud} * p.queries + p.rows[item]) * p.k;
  const Scalar query[3] = {p.query[3 * item], p.query[3 * item + 1], p.query[3 * item + 2]};
#if !SPLAT_CUDA
  // Result rows lie all over memory; they arrive while the search runs.
  __builtin_prefetch(p.distances + start, 1), __builtin_prefetch(p.indices + start, 1);
#endif
  Nearest nearest({p.distances + start, p.indices + start, p.k});

  const u32 first_leaf = p.tree.first_leaf;
  const u32 home = p.homes ? p.homes[item] : (item - cloud * p.items) / kLeaf;
  Walk walk{p.tree.boxes_of(cloud), query, first_leaf, first_leaf + home, first_leaf - 1};
  do {
    const int leaf = walk.node - first_leaf;
    const int* indices = p.tree.indices_of(cloud, leaf);
    scan_leaf(
        nearest, p.tree.rows_of(cloud, leaf), 3, [&](int axis) { return query[axis]; },
        [&](int i) { return indices[i]; });
  } while (walk.advance(nearest.worst()));
  nearest.finish();
}

ITEM_KERNEL(search_tree, SearchTree)

}  // namespace splat
