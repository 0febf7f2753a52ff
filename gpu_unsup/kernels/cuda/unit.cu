#include "common.cuh"

// Contract: unit_rows(). A row's values run from its entry in `starts` to the next. One of `unit`
// and `wide_unit` takes the quotients, and the other is null; or both are null.
//
// Threads
//   One warp per row.
template <typename T>
__global__ void divide_by_lengths(long long first_block, const T* __restrict__ values,
                                  const long long* starts, int n, T* unit, double* wide_unit,
                                  double* lengths) {
  const long long row = grid_warp(first_block);
  if (row >= n) return;
  const long long begin = starts[row] + lane_index(), end = starts[row + 1];
  double squares = 0;
  for (long long at = begin; at < end; at += WARP)
    squares = fma(widen(values[at]), widen(values[at]), squares);
  const double length = sqrt(lane_sum(squares));
  for (long long at = begin; at < end && (unit || wide_unit); at += WARP) {
    const double quotient = widen(values[at]) / (length > 0 ? length : 1);
    if (unit) unit[at] = quotient;
    else wide_unit[at] = quotient;
  }
  if (lane_index() == 0) lengths[row] = length;
}
