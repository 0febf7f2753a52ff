// Close calls, decided by float64 direct differences.
#include "shortlist.cuh"

struct Candidate {
  double sq_distance;
  int center;

  __device__ void keep_nearer(Candidate other) {
    const bool tied = other.sq_distance == sq_distance;
    if (tied ? other.center < center : other.sq_distance < sq_distance) *this = other;
  }
};

// One thread sums in column order, so a pair has the same distance whichever path brought it here.
template <typename T>
__device__ inline Candidate measure(const T* row, const double* centers, int center, int d) {
  const double* point = centers + (long long)center * d;
  double sum = 0;
#pragma unroll 8
  for (int column = 0; column < d; ++column) {
    const double gap = widen(row[column]) - point[column];
    sum = fma(gap, gap, sum);
  }
  return {sum, center};
}

template <typename T>
__device__ inline int duel(const T* row, const double* centers, int one, int other, int d) {
  Candidate nearest = measure(row, centers, one, d);
  nearest.keep_nearer(measure(row, centers, other, d));
  return nearest.center;
}

// Decides entries [start, stop) of both queues. Contract: NearestCenters.
//
// Threads
//   One thread per duel, then one warp per full scan with lanes dealing out the centres. Both
//   stride over the grid.
// Memory
//   Global     Each thread streams its own row and centre through L1.
// Invariants
//   - A row is in at most one queue, once, so each label has one writer.
template <typename T>
__global__ void settle(const T* __restrict__ X, int d, const double* __restrict__ centers, int k,
                       const int* rivals, const int* counts, const int* duels,
                       const int* for_full_scan, int start, int stop, int* labels) {
  const int n_duels = min(stop, counts[DUELS]), n_scans = min(stop, counts[FOR_FULL_SCAN]);
  for (long long entry = start + grid_thread(); entry < n_duels; entry += grid_threads()) {
    const long long row = duels[entry];
    labels[row] = duel(X + row * d, centers, labels[row], rivals[row], d);
  }
  for (long long entry = start + grid_warp(); entry < n_scans; entry += grid_warps()) {
    const long long row = for_full_scan[entry];
    Candidate nearest = {infinity(), 0};
    for (int center = lane_index(); center < k; center += WARP)
      nearest.keep_nearer(measure(X + row * d, centers, center, d));
    for (int bit = 1; bit < WARP; bit *= 2)
      nearest.keep_nearer({__shfl_xor_sync(ALL_LANES, nearest.sq_distance, bit),
                           __shfl_xor_sync(ALL_LANES, nearest.center, bit)});
    if (lane_index() == 0) labels[row] = nearest.center;
  }
}

// Joins the labels from a later group of centres, which starts at `first`, to those so far.
//
// Threads
//   One thread per row.
template <typename T>
__global__ void join_labels(const T* __restrict__ X, int n, int d,
                            const double* __restrict__ centers, int first, const int* later,
                            int* labels) {
  const long long row = grid_thread();
  if (row < n) labels[row] = duel(X + row * d, centers, labels[row], first + later[row], d);
}
