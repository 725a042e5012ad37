// The gradient of KNN's squared distances. One thread takes one coordinate of one query; a group is a cloud.
#pragma once

#include "math/scalar.h"
#include "pointwise/scatter.h"

namespace splat {

struct KnnBackward {
  const Scalar* query;              // [groups, queries, dims]
  const Scalar* points;             // [groups, size, dims]
  const i64* indices;               // [groups, queries, k]
  const Scalar* distance_gradient;  // [groups, queries, k]
  Scalar* query_gradient;           // [groups, queries, dims]
  Scalar* point_gradient;           // [groups, size, dims] optional: zero at first
  int groups;
  int queries;
  int size;
  int dims;
  int k;
  int count;  // groups × queries × dims
};

INLINE void run(const KnnBackward& p, int cloud, int item) {
  const i64 row = i64{cloud} * p.queries + item / p.dims;
  const int dim = item % p.dims;
  const Scalar x = p.query[row * p.dims + dim];
  Scalar sum = 0;
  for (i64 pair = row * p.k; pair < (row + 1) * p.k && p.indices[pair] >= 0; ++pair) {
    const i64 other = (i64{cloud} * p.size + p.indices[pair]) * p.dims + dim;
    const Scalar pull = 2 * p.distance_gradient[pair] * (x - p.points[other]);
    sum += pull;
    if (p.point_gradient) accumulate(p.point_gradient + other, -pull);
  }
  p.query_gradient[row * p.dims + dim] = sum;
}

SCATTER_KERNEL(knn_backward, KnnBackward)

}  // namespace splat
