// Contract: precision_factors().
//
// Cholesky's elimination, applied to a covariance stacked on the identity, leaves L above and the
// wanted factor, L's inverse transposed, below. The two triangles share one square: what lies under
// the diagonal of `factors` is L's until finish_factors clears it.
#include "common.cuh"

// Columns eliminated by one launch.
constexpr int PIVOTS = 32;

// Finishes the columns from `first`, up to PIVOTS of them, in every row, and notes a failed pivot.
//
// Threads
//   A block's first PIVOTS threads take the pivots' own rows of L. Every block of a matrix repeats
//   those, so that none waits for another. Each other thread takes one row of the square.
// Memory
//   Registers  The row's values in these columns.
//   Shared     Each column of the pivots' rows, as it stands when its turn comes.
// Invariants
//   - Only earlier columns of `factors` are read, and only these are written.
//   - After a failed pivot the matrix holds junk, which reaches no other matrix.
__global__ void __launch_bounds__(THREADS, 2)
    eliminate_panel(long long first_block, const double* __restrict__ covariances, int d, int first,
                    double tolerance, double* factors, int* failed) {
  __shared__ double pivot_columns[PIVOTS][PIVOTS];
  const int blocks = ceil_div(d, THREADS - PIVOTS), count = min(PIVOTS, d - first);
  const long long matrix = (first_block + blockIdx.x) / blocks;
  const int block = (first_block + blockIdx.x) % blocks, thread = threadIdx.x;
  const double* covariance = covariances + matrix * d * d;
  double* square = factors + matrix * d * d;

  const bool is_pivot = thread < PIVOTS;
  const long long row = is_pivot ? first + thread : block * (THREADS - PIVOTS) + thread - PIVOTS;
  const bool is_lower = is_pivot || row >= first + count;
  double values[PIVOTS] = {};
  if (row < d) {
#pragma unroll
    for (int i = 0; i < PIVOTS; ++i)
      if (i < count) values[i] = is_lower ? covariance[row * d + first + i] : row == first + i;
    for (int column = 0; column < first; ++column) {
      if (!is_lower && column < row) continue;
      const double own = square[row * d + column];
      const double* earlier = square + (long long)first * d + column;
#pragma unroll
      for (int i = 0; i < PIVOTS; ++i, earlier += d)
        if (i < count) values[i] = fma(-own, *earlier, values[i]);
    }
  }

  bool fails = false;
#pragma unroll
  for (int i = 0; i < PIVOTS; ++i) {
    if (i >= count) break;
    if (is_pivot) pivot_columns[i][thread] = values[i];
    __syncthreads();  // This pivot's column is written.
    const double pivot = pivot_columns[i][i], scale = 1 / sqrt(pivot);
    fails |= !(pivot > tolerance * covariance[(first + i) * (d + 1LL)]);
    values[i] *= scale;
    const double multiple = values[i] * scale;
#pragma unroll
    for (int later = i + 1; later < PIVOTS; ++later)
      values[later] = fma(-multiple, pivot_columns[i][later], values[later]);
  }

  if (block == 0 && thread == 0) failed[matrix] = fails || (first > 0 && failed[matrix]);
  if (is_pivot || row >= d) return;
#pragma unroll
  for (int i = 0; i < PIVOTS; ++i)
    if (i < count) square[row * d + first + i] = values[i];
}

// Clears what lies under the diagonal, and all of a matrix that failed.
//
// Threads
//   One thread per value.
__global__ void finish_factors(const int* failed, long long size, int d, double* factors) {
  const long long index = grid_thread(), line = index / d;
  if (index < size && (index % d < line % d || failed[line / d])) factors[index] = 0;
}
