// Distances that are reported to the user.
#include "direct_tile.cuh"
#include "metric.cuh"
#include "row_distance.cuh"

// The centres that one block of measure_all visits.
constexpr int BLOCK_CENTERS = 256;
constexpr int WIDE_ENOUGH_TO_MIRROR = 48;

// Writes each float64 value as a sum of two of type T.
//
// Threads
//   One thread per value.
template <typename T>  // float only
__global__ void split_centers(const double* centers, long long size, T* high, T* low) {
  const long long i = grid_thread();
  if (i >= size) return;
  const T rounded = centers[i];
  high[i] = rounded;
  low[i] = centers[i] - rounded;
}

// Contract: sq_distances_to_assigned(). `low` is null where T holds the centres.
//
// Threads
//   One thread per row, working in groups as own_sq_distance says.
// Invariants
//   - No value of T is nearer to a centre than `high` is, so |low| is at most the gap, and the
//     gap is right to a few roundings of itself.
template <typename T>
__global__ void measure_assigned(const T* __restrict__ X, long long n, int d,
                                 const T* __restrict__ high, const T* __restrict__ low,
                                 const int* __restrict__ labels, double* sq_distances) {
  const long long own = grid_thread();
  const T sum = own_sq_distance<T>(own - lane_index(), own < n, d, [=](long long row, int column) {
    const long long at = (long long)labels[row] * d + column;
    return (X[row * d + column] - high[at]) - (low ? low[at] : 0);
  });
  if (own < n) sq_distances[own] = sum;
}

template <typename Tile>
struct StoreDistances {
  using T = typename Tile::Value;
  struct State {};

  T* out;
  long long pitch;
  int k, metric;
  T* mirror;  // Null, or where the transpose goes.

  __device__ State begin(TileRow) const { return {}; }
  __device__ void take(State&, TileRow row, int first, const T (&values)[Tile::SLOTS]) const {
#pragma unroll
    for (int slot = 0; slot < Tile::SLOTS; ++slot) {
      const int center = first + center_in(slot);
      if (!row.real || center >= k) continue;
      const T distance = reported_distance(values[slot], metric);
      out[row.index * pitch + center] = distance;
      if (mirror) mirror[center * pitch + row.index] = distance;
    }
  }
  __device__ State gather(State) const { return {}; }
  __device__ void end(const State&, TileRow) const {}
};

template <typename Step, typename T>
__device__ inline void measure_patch(long long first_block, const T* X, int n, int d,
                                     const T* centers, int k, int metric, T* distances) {
  using Tile = DirectTile<T, 8, Step>;
  __shared__ typename Tile::Stage stage;
  const long long block = first_block + blockIdx.x, across = (k - 1) / BLOCK_CENTERS + 1;
  const long long row = block / across * TILE_ROWS, center = block % across * BLOCK_CENTERS;
  const int count = min(BLOCK_CENTERS, int(k - center));
  // Among wide rows themselves, patches above the diagonal also fill in those below it.
  const bool is_symmetric = centers == X && k == n && d >= WIDE_ENOUGH_TO_MIRROR;
  if (is_symmetric && center + BLOCK_CENTERS <= row) return;
  T* mirror = is_symmetric && center > row ? distances + center * k + row : nullptr;
  Tile tile{stage, X + row * d, centers + center * d, {count, nullptr}, d};
  StoreDistances<Tile> store{distances + row * k + center, k, count, metric, mirror};
  sweep_tile(tile, {int(n - row), nullptr}, 0, count, store);
}

// Contract: distances_to_all(), for every metric but Manhattan.
//
// Threads
//   A block takes 128 rows and BLOCK_CENTERS centres, so a short, wide result fills the card too.
// Memory
//   As DirectTile. A quad stores four neighbouring distances together.
template <typename T>
__global__ void __launch_bounds__(THREADS)
    measure_all(long long first_block, const T* X, int n, int d, const T* centers, int k,
                int metric, T* distances) {
  measure_patch<SquaredGap>(first_block, X, n, d, centers, k, metric, distances);
}

// As measure_all.
template <typename T>
__global__ void __launch_bounds__(THREADS)
    measure_all_manhattan(long long first_block, const T* X, int n, int d, const T* centers, int k,
                          int metric, T* distances) {
  measure_patch<AbsoluteGap>(first_block, X, n, d, centers, k, MANHATTAN, distances);
}
