// The sieve's part in Index.nearest().
#include "sieve.cuh"

// The half-precision copy of rows that are to be sifted.
//
// Threads
//   One warp per row.
template <typename T>  // double only
__global__ void pack_sifted(const double* __restrict__ points, int n, int d,
                            const double* __restrict__ origin, unsigned* __restrict__ directions,
                            float* __restrict__ polars) {
  if (grid_warp() < n) pack_point<1>(points, grid_warp(), d, origin, directions, (Polar*)polars);
}

// Adds the places that pass the cutoffs to the lines, in any order.
template <typename Tile>
__device__ inline void collect(Sieve sieve, Lines lines) {
  const auto add = [=](int query, int place, Bounds bounds) { lines.add(query, place, bounds); };
  sieve.run<Tile>([=](int query) { return lines.cutoffs[query]; }, add);
}

template <typename T>  // float only
__global__ void __launch_bounds__(THREADS, 2) sift_candidates(SIEVE_PARAMETERS, LINES_PARAMETERS) {
  collect<TensorTile>(SIEVE, LINES);
}

// For rows of up to four slabs, which stay in registers.
template <typename T>  // float only
__global__ void __launch_bounds__(THREADS, 3) sift_medium(SIEVE_PARAMETERS, LINES_PARAMETERS) {
  collect<StagedTensorTile<4, 32, true>>(SIEVE, LINES);
}

// The same for two slabs.
template <typename T>  // float only
__global__ void __launch_bounds__(THREADS, 4) sift_short(SIEVE_PARAMETERS, LINES_PARAMETERS) {
  collect<StagedTensorTile<2, 32, true>>(SIEVE, LINES);
}

// As sift_candidates, for the lightest links to other labels. `labels` is padded to whole tiles,
// and a place labelled -1 is not to be found.
template <typename T>  // float only
__global__ void __launch_bounds__(THREADS, 2)
    sift_links(SIEVE_PARAMETERS, LINES_PARAMETERS, const int* __restrict__ query_labels,
               const float* __restrict__ query_floors, const int* __restrict__ labels,
               const float* __restrict__ floors) {
  const auto lines = LINES;
  const auto add = [=](int query, int place, Bounds bounds) {
    const float floor = fmax(query_floors[query], floors[place]), slack = 8 * underflow_slack(d);
    bounds = {fmax(bounds.lower, floor * (1 - 0x1p-22f) - slack),
              fmax(bounds.upper, floor * (1 + 0x1p-22f) + slack)};
    if (labels[place] >= 0 && bounds.lower <= cutoffs[query]) lines.add(query, place, bounds);
  };
  SIEVE.run<TensorTile>([=](int query) { return cutoffs[query]; }, add, query_labels, labels);
}
