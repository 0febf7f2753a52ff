// Distances between wide rows, from their dot products. Contract: distances_between().
#include "common.cuh"
#include "metric.cuh"

// A squared distance has lost three bits if the squared lengths add up to this many times as much.
constexpr int MOST_CANCELLED = 8;
// Columns that a lane adds up before they join its sum, as in DirectTile.
constexpr int LANE_DEPTH = 16;

// By direct differences. The whole warp calls it.
template <typename T>
__device__ inline T sq_distance_abreast(const T* __restrict__ one, const T* __restrict__ other,
                                        int d) {
  T sum = 0;
  for (int first = lane_index(); first < d; first += LANE_DEPTH * WARP) {
    T part = 0;
#pragma unroll 8
    for (int column = first; column < min(d, first + LANE_DEPTH * WARP); column += WARP)
      part = fma(one[column] - other[column], one[column] - other[column], part);
    sum += part;
  }
  return lane_sum(sum);
}

// Whether each of some scattered pairs would cancel about `origin`.
//
// Threads
//   One warp per pair, in a grid that is full.
template <typename T>
__global__ void sample_cancelling(const T* X, int n, int d, const T* centers, int k,
                                  const T* origin, bool* cancels) {
  // Steps of two unrelated irrational shares of the way round fall in with no period of the rows.
  const unsigned pair = grid_warp() + 1;
  const T* row = X + (pair * 0xc13fa9a9u * (long long)n >> 32) * d;
  const T* center = centers + (pair * 0x91e10da5u * (long long)k >> 32) * d;
  const T squares = sq_distance_abreast(row, origin, d) + sq_distance_abreast(center, origin, d);
  const T sq_distance = sq_distance_abreast(row, center, d);
  if (lane_index() == 0) cancels[pair - 1] = MOST_CANCELLED * sq_distance < squares;
}

// Turns the n x k dot products of shifted rows and centres, which have these squared lengths,
// into their distances. A pair that cancels is measured again in `X` and `centers`.
//
// Threads
//   One warp per row and 32 centres. It takes the pairs that cancel in turn.
template <typename T>
__global__ void finish_distances(long long first_block, const T* X, int n, int d, const T* centers,
                                 int k, const T* __restrict__ row_squares,
                                 const T* __restrict__ center_squares, int metric, T* products) {
  const unsigned warp = grid_warp(first_block), across = ceil_div(k, WARP);
  const long long row = warp / across, first = warp % across * WARP;
  if (row >= n) return;
  const long long center = min(first + lane_index(), k - 1ll);
  const bool real = center == first + lane_index();
  T& own = products[row * k + center];
  const T squares = row_squares[row] + center_squares[center];
  T sq_distance = real ? fma(T(-2), own, squares) : squares;
  unsigned left = __ballot_sync(ALL_LANES, MOST_CANCELLED * sq_distance < squares);
  for (; left; left &= left - 1) {
    const int lane = __ffs(left) - 1;
    const T direct = sq_distance_abreast(X + row * d, centers + (first + lane) * d, d);
    if (lane == lane_index()) sq_distance = direct;
  }
  if (real) own = reported_distance(sq_distance, metric);
}
