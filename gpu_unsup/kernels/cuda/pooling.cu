// Contract: pool_distances(), which launches this once for each axis.
#include "common.cuh"

// Folds the middle axis of `values`, of shape (outer, length, inner), into `n_runs` runs.
//
// Threads
//   One thread per result. Neighbours differ along `inner`, or else in their run.
__global__ void fold_runs(long long first_block, const double* __restrict__ values, int outer,
                          int length, int inner, const long long* offsets, const double* weights,
                          int n_runs, int largest, double* out) {
  const long long own = first_block * THREADS + grid_thread();
  const long long slab = own / inner / n_runs, run = own / inner % n_runs;
  if (slab >= outer) return;
  const double* line = values + slab * length * inner + own % inner;
  double pooled = 0;
  for (long long at = offsets[run]; at < offsets[run + 1]; ++at)
    pooled = largest ? fmax(pooled, line[at * inner]) : fma(weights[at], line[at * inner], pooled);
  out[own] = pooled;
}
