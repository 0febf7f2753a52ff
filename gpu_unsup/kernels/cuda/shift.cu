#include "common.cuh"

// Writes each block's share of the squared differences, and after those `first` and `second`.
// Contract: read_shift().
//
// Threads
//   Stride over the grid, which depends on `size` alone, since it orders the sums.
__global__ void measure_shift(const double* __restrict__ before, const double* __restrict__ after,
                              long long size, const double* first, const double* second,
                              int n_first, int n_second, double* summary) {
  for (long long i = grid_thread(); i < n_first + n_second; i += grid_threads())
    summary[gridDim.x + i] = i < n_first ? first[i] : second[i - n_first];
  double shift = 0;
#pragma unroll 4
  for (long long i = grid_thread(); i < size; i += grid_threads())
    shift = fma(after[i] - before[i], after[i] - before[i], shift);
  shift = block_sum(shift);
  if (threadIdx.x == 0) summary[blockIdx.x] = shift;
}
