// The first step of tied moments; see kernels/tied.py. The layouts are those of moments.cu.
#include "runs.cuh"

// The columns that a thread of blend_gaps takes, and the shares that it loads before it waits.
constexpr int BLENDED_COLUMNS = 16;
constexpr int BLENDED_SHARES = 8;

// Writes each row's total share, and its blended gap: the mean of row - about[j] under its shares.
//
// Threads
//   One thread per row and BLENDED_COLUMNS columns; a warp takes 32 rows, and skips a component in
//   which none has a share.
// Invariants
//   - A row with one share gets exactly that gap, and so adds exactly no drift.
template <typename T>
__global__ void __launch_bounds__(THREADS)
    blend_gaps(long long first_block, const T* __restrict__ X, int n, int d,
               const T* __restrict__ shares, long long pitch, int k, const T* __restrict__ about,
               T* __restrict__ totals, T* __restrict__ blended) {
  constexpr int RUNS = BLENDED_COLUMNS / RUN<T>;
  const int strips = ceil_div(d, BLENDED_COLUMNS), runs = ceil_div(d, RUN<T>);
  const int first = grid_warp(first_block) % strips * RUNS, count = runs - first;
  const long long row = grid_warp(first_block) / strips * WARP + lane_index();
  if (row >= n) return;
  T total = 0;
#pragma unroll BLENDED_SHARES
  for (int component = 0; component < k; ++component) total += shares[component * pitch + row];
  if (first == 0) totals[row] = total;

  Run<T> values[RUNS] = {}, gaps[RUNS] = {};
#pragma unroll
  for (int i = 0; i < RUNS; ++i)
    if (i < count) values[i] = ((const Run<T>*)X)[row * runs + first + i];
  for (long long leader = 0; leader < k; leader += BLENDED_SHARES) {
    T loaded[BLENDED_SHARES];
#pragma unroll
    for (int j = 0; j < BLENDED_SHARES; ++j)
      loaded[j] = leader + j < k ? shares[(leader + j) * pitch + row] : 0;
#pragma unroll
    for (int j = 0; j < BLENDED_SHARES; ++j) {
      if (loaded[j] == 0) continue;
      const T fraction = loaded[j] / total;
#pragma unroll
      for (int i = 0; i < RUNS; ++i) {
        if (i >= count) break;
        const Run<T> point = ((const Run<T>*)about)[(leader + j) * runs + first + i];
#pragma unroll
        for (int c = 0; c < RUN<T>; ++c)
          gaps[i].at[c] = fma(fraction, values[i].at[c] - point.at[c], gaps[i].at[c]);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < RUNS; ++i)
    if (i < count) ((Run<T>*)blended)[row * runs + first + i] = gaps[i];
}
