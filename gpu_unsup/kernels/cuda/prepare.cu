// What the screens read: an origin, packed rows, and rounded and packed centres.
#include "packing.cuh"
#include "shortlist.cuh"

// A point amid the rows: per column, the mean of the middle half of 32 evenly spaced rows, which a
// few outliers cannot move. Any origin gives the same labels; a central one gives few close calls.
//
// Threads
//   One warp per column, one lane per sampled row.
// Invariants
//   - Equal values are ranked by lane, so the ranks are 0 to 31.
template <typename T>  // float only
__global__ void find_origin(const T* X, long long n, int d, float* origin) {
  const long long column = grid_warp();
  if (column >= d) return;
  const T value = X[n * lane_index() / WARP * d + column];
  int rank = 0;
  for (int lane = 0; lane < WARP; ++lane) {
    const T other = __shfl_sync(ALL_LANES, value, lane);
    rank += other < value || (other == value && lane < lane_index());
  }
  const bool central = rank >= WARP / 4 && rank < 3 * WARP / 4;
  const T sum = lane_sum(central ? value : 0);
  if (lane_index() == 0) origin[column] = sum / (WARP / 2);
}

// The half-precision copy of the rows.
//
// Threads
//   One warp per row, striding over the grid.
// Memory
//   Global     A row is read twice, the second time from cache, and half its size is written.
template <typename T>  // float only
__global__ void pack_rows(const T* __restrict__ X, int n, int d, const float* __restrict__ origin,
                          unsigned* __restrict__ directions, float* __restrict__ polars) {
  for (long long row = grid_warp(); row < n; row += grid_warps())
    pack_point<2>(X, row, d, origin, directions, (Polar*)polars);
}

// Begins an assignment: rounds the centres to T, bounds their norms, packs them unless `origin` is
// null, and empties the queues.
//
// Threads
//   One warp per centre.
// Invariants
//   - norms[j] is the norm of the rounded centre to 1%, underflow aside.
//   - The Polars that pad the last tile are infinitely far away.
template <typename T>
__global__ void prepare_centers(const double* centers, int k, int d, T* rounded, T* norms,
                                const float* origin, unsigned* directions, float* polars,
                                int* counts) {
  if (grid_thread() < QUEUES) counts[grid_thread()] = 0;
  const long long center = grid_warp();
  if (center >= k) return;

  T sq_norm = 0;
  for (int column = lane_index(); column < d; column += WARP) {
    const T value = centers[center * d + column];
    rounded[center * d + column] = value;
    sq_norm += value * value;
  }
  sq_norm = lane_sum(sq_norm);
  if (lane_index() == 0) norms[center] = sqrt(sq_norm);
  if (!origin) return;
  pack_point<1>(centers, center, d, origin, directions, (Polar*)polars);
  if (center == 0)
    for (int extra = k + lane_index(); extra <= ((k - 1) | (PACKED_CENTERS - 1)); extra += WARP)
      ((Polar*)polars)[extra] = {infinity(), 0};
}
