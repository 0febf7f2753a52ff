// The tuned metrics, numbered as in `_core/metric.py`. `kernels/space.py` defines the terms.
enum Metric { EUCLIDEAN, SQEUCLIDEAN, COSINE, HAVERSINE, MANHATTAN };

// The distance that is reported for a reduced one.
template <typename T>
__device__ inline T reported_distance(T reduced, int metric) {
  if (metric == EUCLIDEAN) return sqrt(reduced);
  if (metric == COSINE) return fmin(reduced / 2, T(2));
  if (metric == HAVERSINE) return 2 * asin(fmin(sqrt(reduced) / 2, T(1)));
  return reduced;
}
