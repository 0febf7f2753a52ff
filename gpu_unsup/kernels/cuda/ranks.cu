#include "common.cuh"

// Contract: ranks_in_lines(). `columns` has `size` entries, k for each line of n values.
//
// Threads
//   One warp per entry. Neighbouring warps read the same line, mostly from the cache.
template <typename T>
__global__ void count_ranks(long long first_block, const T* __restrict__ values, int n,
                            const long long* columns, long long size, int k, long long* ranks) {
  const long long entry = grid_warp(first_block);
  if (entry >= size) return;
  const T* line = values + entry / k * n;
  const long long column = columns[entry];
  const T chosen = line[column];
  int rank = 0;
  for (long long at = lane_index(); at < n; at += WARP)
    rank += at < column ? line[at] <= chosen : line[at] < chosen;
  rank = lane_sum(rank);
  if (lane_index() == 0) ranks[entry] = rank;
}
