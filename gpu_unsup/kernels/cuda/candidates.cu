// From lines of candidates to the result of Index.nearest().
#include "candidates.cuh"

// Threads
//   One warp per query.
__global__ void trim_candidates(int m, int k, LINES_PARAMETERS) {
  const long long query = grid_warp();
  if (query >= m) return;
  int count = counts[query];
  float cutoff = cutoffs[query];
  if (count > room)
    cutoff = -infinity();
  else if (count >= k)
    LINES[query].trim(k, count, cutoff);
  if (lane_index() == 0) cutoffs[query] = cutoff, counts[query] = count;
}

// Measures the candidates exactly, and reports the k nearest, or -1 for a query that was given up.
// With `skips_own`, a query may not have the row of its own number in `query_rows`. If there are
// floors, a pair is at least as far as both of its own.
//
// Threads
//   One warp per query, and a lane per candidate, which finds its rank by counting.
template <typename T>
__global__ void settle_candidates(long long first_block, const T* values, const double* scales,
                                  int n, int stride, const T* query_values,
                                  const double* query_scales, const int* query_rows, int m, int d,
                                  int metric, int k, int skips_own, LINES_PARAMETERS,
                                  const double* floors, const double* query_floors,
                                  double* distances, long long* neighbors) {
  const long long query = grid_warp(first_block);
  if (query >= m) return;
  const long long own = query_rows[query];
  const int count = counts[query];
  if (own < 0) return;
  if (count > room || count < k) {
    neighbors[own * k] = -1;
    return;
  }
  const Points<T> queries = {query_values, query_scales}, others = {values, scales};
  int* rows = places + query * room;
  double* exacts = all_bounds + query * room;
  for (int i = lane_index(); i < count; i += WARP) {
    const int row = rows[i] = Scatter{n, stride}.row_at(rows[i]);
    double reduced = exact_distance<true>(queries, own, others, row, d, metric);
    if (floors) reduced = fmax(reduced, fmax(floors[row], query_floors[own]));
    exacts[i] = skips_own && row == own ? widen(infinity()) : reduced;
  }
  __syncwarp();  // The candidates are measured.
  for (int i = lane_index(); i < count; i += WARP) {
    const long long key = __double_as_longlong(exacts[i]);  // Quick to compare on any card.
    const int row = rows[i];
    int rank = 0;
#pragma unroll 4
    for (int j = 0; j < count; ++j) rank += __double_as_longlong(exacts[j]) < key + (rows[j] < row);
    if (rank >= k) continue;
    distances[own * k + rank] = reported_distance(exacts[i], metric);
    neighbors[own * k + rank] = row;
  }
}
