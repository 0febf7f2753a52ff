#include "common.cuh"

// Both kernels deal the rows to `strands` in turn, and give a thread one column of one strand.
// Neighbouring threads then read neighbouring addresses however few the columns, and a column's
// parameters stay in registers.

// Rows whose loads are all issued before any is waited for.
constexpr int ROWS_AHEAD = 8;

// Calls `take(row, value)` down one column of a strand.
template <typename T, typename Take>
__device__ inline void walk_strand(const T* __restrict__ column, long long first, long long n,
                                   long long d, long long strands, Take take) {
  for (; first < n; first += ROWS_AHEAD * strands) {
    T values[ROWS_AHEAD];
#pragma unroll
    for (int i = 0; i < ROWS_AHEAD; ++i) values[i] = column[min(first + i * strands, n - 1) * d];
#pragma unroll
    for (int i = 0; i < ROWS_AHEAD; ++i)
      if (first + i * strands < n) take(first + i * strands, values[i]);
  }
}

// Each strand's share of the three sums, in `partials` of shape (3, strands, d).
// Contract: column_sums().
template <typename T>
__global__ void sum_columns(const T* __restrict__ X, long long n, long long d,
                            const double* __restrict__ weights, const double* __restrict__ about,
                            long long strands, double* __restrict__ partials) {
  const long long thread = grid_thread(), column = thread % d;
  if (thread >= strands * d) return;
  const double origin = about[column];
  double total = 0, first = 0, second = 0;
  walk_strand(X + column, thread / d, n, d, strands, [&](long long row, T value) {
    const bool present = value == value;
    const double weight = weights ? weights[row] : 1.0;
    const double gap = present ? widen(value) - origin : 0.0;
    total += present ? weight : 0.0;
    first += weight * gap;
    second += weight * gap * gap;
  });
  partials[thread] = total;
  partials[strands * d + thread] = first;
  partials[2 * strands * d + thread] = second;
}

// Maps the n x width rectangle at `corner` of X into `out`, or into `wide` if `out` is null.
// Raises `worst` to 1 for a NaN and to 2 for an infinity. Contract: Rescaler.fill().
template <typename T>
__global__ void rescale_columns(const T* __restrict__ X, long long corner, long long d, long long n,
                                long long width, const double* __restrict__ before,
                                const double* __restrict__ factor, const double* __restrict__ after,
                                long long strands, T* __restrict__ out, double* __restrict__ wide,
                                int* worst) {
  const long long thread = grid_thread(), column = thread % width, own = corner % d + column;
  if (thread >= strands * width) return;
  const double origin = before[own], unit = factor[own], offset = after[own];
  int found = 0;
  walk_strand(X + corner + column, thread / width, n, d, strands, [&](long long row, T value) {
    if (value - value != 0) found = max(found, value == value ? 2 : 1);
    const double mapped = (widen(value) - origin) * unit + offset;
    if (out) out[row * width + column] = T(mapped);
    else wide[row * width + column] = mapped;
  });
  if (found) atomicMax(worst, found);
}
