#include "common.cuh"
#include "metric.cuh"

// The distance from each row to each in its list. Contract: closest_listed(). `scales` may be null.
//
// Threads
//   One warp per pair, with rows taken in `order`, so that warps close in time share their reads.
// Invariants
//   - Products with the scales are rounded before they are subtracted, so equal rows are at 0.
template <typename T>
__global__ void measure_listed(long long first_block, const T* __restrict__ X, const double* scales,
                               long long n, int d, const long long* lists, int length,
                               const long long* order, int metric, double* out) {
  const long long pair = grid_warp(first_block);
  if (pair >= n * length) return;
  const long long row = order[pair / length], at = row * length + pair % length;
  const long long other = max(lists[at], 0LL);
  const double own_scale = scales ? scales[row] : 1, other_scale = scales ? scales[other] : 1;
  double sum = 0;
  for (int column = lane_index(); column < d; column += WARP) {
    const double gap = __dmul_rn(widen(X[row * d + column]), own_scale) -
                       __dmul_rn(widen(X[other * d + column]), other_scale);
    sum = fma(gap, gap, sum);
  }
  sum = lane_sum(sum);
  if (lane_index() == 0) out[at] = lists[at] < 0 ? widen(infinity()) : reported_distance(sum, metric);
}
