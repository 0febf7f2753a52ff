// Distances that are reported to the user.
#include "direct_tile.cuh"
#include "row_distance.cuh"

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
struct StoreRoots {
  using T = typename Tile::Value;
  struct State {};

  T* out;
  long long pitch;
  int k;

  __device__ State begin(TileRow) const { return {}; }
  __device__ void take(State&, TileRow row, int first, const T (&values)[Tile::SLOTS]) const {
#pragma unroll
    for (int slot = 0; slot < Tile::SLOTS; ++slot) {
      const int center = first + center_in(slot);
      if (row.real && center < k) out[row.index * pitch + center] = sqrt(values[slot]);
    }
  }
  __device__ State gather(State) const { return {}; }
  __device__ void end(const State&, TileRow) const {}
};

// Fills k columns of `distances`, from `first`; a row of it has `pitch`. Contract:
// distances_to_all().
//
// Threads
//   Blocks stride over tiles of 128 rows, and visit all centres for each, 32 at a time.
// Memory
//   As DirectTile. A quad stores four neighbouring distances together.
template <typename T>
__global__ void __launch_bounds__(THREADS)
    measure_all(const T* X, int n, int d, const T* centers, int k, int first, long long pitch,
                T* distances) {
  using Tile = DirectTile<T, 8>;
  __shared__ typename Tile::Stage stage;
  Tile tile{stage, X, centers, {k, nullptr}, d};
  StoreRoots<Tile> store{distances + first, pitch, k};
  sweep(tile, {n, nullptr}, k, store);
}
