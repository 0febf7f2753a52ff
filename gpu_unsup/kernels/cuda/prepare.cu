// What the screens read: an origin, packed rows, and rounded and packed centres.
#include "packing.cuh"

constexpr int PACKING_LANES = 8;

// A point amid the rows: per column, the mean of the `middle` ones of 32 evenly spaced rows, which
// outliers cannot move. Any origin gives the same labels; a central one gives few close calls.
//
// Threads
//   One warp per column, one lane per sampled row.
// Invariants
//   - Equal values are ranked by lane, so the ranks are 0 to 31.
template <typename T>
__global__ void find_origin(const T* X, long long n, int d, int middle, T* origin) {
  const long long column = grid_warp();
  if (column >= d) return;
  const T value = X[n * lane_index() / WARP * d + column];
  int rank = 0;
  for (int lane = 0; lane < WARP; ++lane) {
    const T other = __shfl_sync(ALL_LANES, value, lane);
    rank += other < value || (other == value && lane < lane_index());
  }
  const bool central = unsigned(rank - (WARP - middle) / 2) < middle;
  const T sum = lane_sum(central ? value : 0);
  if (lane_index() == 0) origin[column] = sum / middle;
}

// The half-precision copy of the rows.
//
// Threads
//   PACKING_LANES lanes per row, striding over the grid. Those past the end repeat the last row.
// Memory
//   Global     A row of over 64 columns is read twice, the second time from cache.
template <typename T>
__global__ void pack_rows(const T* __restrict__ X, int n, int d, const T* __restrict__ origin,
                          unsigned* __restrict__ directions, float* __restrict__ polars) {
  constexpr int ABREAST = WARP / PACKING_LANES;
  for (long long first = grid_warp() * ABREAST; first < n; first += grid_warps() * ABREAST) {
    const long long row = min(first + lane_index() / PACKING_LANES, n - 1ll);
    pack_point<2, PACKING_LANES>(X, row, d, origin, directions, (Polar*)polars);
  }
}

// Begins an assignment: rounds the centres to T, bounds their norms, packs them unless `origin` is
// null, and zeroes the queues' counters.
//
// Threads
//   One warp per centre, padded to a multiple of PACKED_CENTERS.
// Invariants
//   - norms[j] is the norm of the rounded centre to 1%, underflow aside.
//   - The padding is infinitely far away.
template <typename T>
__global__ void prepare_centers(const double* centers, int k, int d, T* rounded, T* norms,
                                const T* origin, unsigned* directions, float* polars, int* counters,
                                int n_counters) {
  for (int i = grid_thread(); i < n_counters; i += grid_threads()) counters[i] = 0;
  const long long center = grid_warp();

  T sq_norm = 0;
  for (int column = lane_index(); column < d; column += WARP) {
    const T value = center < k ? centers[center * d + column] : infinity();
    rounded[center * d + column] = value;
    sq_norm += value * value;
  }
  sq_norm = lane_sum(sq_norm);
  if (lane_index() == 0) norms[center] = sqrt(sq_norm);
  if (!origin) return;
  if (center < k) return pack_point<1>(centers, center, d, origin, directions, (Polar*)polars);
  const int n_pairs = slabs_for(d) * SLAB / 2;
  for (int pair = lane_index(); pair < n_pairs; pair += WARP)
    directions[center * n_pairs + pair] = 0;
  if (lane_index() == 0) ((Polar*)polars)[center] = {infinity(), 0};
}
