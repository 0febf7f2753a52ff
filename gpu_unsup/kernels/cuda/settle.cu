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

// The same winner as `duel`, found by `width` lanes with loads that coalesce. The warp calls it.
template <typename T>
__device__ inline int duel_abreast(const T* row, const double* centers, int one, int other, int d,
                                   int width) {
  const double *first = centers + (long long)one * d, *second = centers + (long long)other * d;
  double to_first = 0, to_second = 0;
#pragma unroll 8
  for (int column = lane_index() % width; column < d; column += width) {
    const double value = widen(row[column]);
    to_first = fma(value - first[column], value - first[column], to_first);
    to_second = fma(value - second[column], value - second[column], to_second);
  }
  to_first = lane_sum(to_first, 1, width), to_second = lane_sum(to_second, 1, width);
  // More than the order of the terms, and their underflow, can change the difference.
  const double doubt = (d + 8) * 0x1p-51 * (to_first + to_second) + 0x1p-1000;
  if (fabs(to_first - to_second) <= doubt) return duel(row, centers, one, other, d);
  return to_first < to_second ? one : other;
}

// Decides entries [start, stop) of both queues. Contract: NearestCenters.
//
// Threads
//   A lane for every 8 columns of a duel, then one warp per full scan with lanes dealing out the
//   centres. Both stride over the grid.
// Invariants
//   - A row is in at most one queue, once, so each label has one writer.
template <typename T>
__global__ void settle(const T* __restrict__ X, int d, const double* __restrict__ centers, int k,
                       int* labels, int* places, int room, int start, int stop) {
  const Queues queues{places, room};
  const int *duels = queues.rows(DUELS), *rivals = queues.rivals();
  const int n_duels = min(stop, queues.count(DUELS));
  const int n_scans = min(stop, queues.count(FOR_FULL_SCAN));
  const int width = lanes_for(ceil_div(d, 8)), abreast = WARP / width;
  for (long long first = start + grid_warp() * abreast; first < n_duels;
       first += grid_warps() * abreast) {
    const long long entry = first + lane_index() / width, row = duels[min(entry, n_duels - 1ll)];
    const int label = duel_abreast(X + row * d, centers, labels[row], rivals[row], d, width);
    if (entry < n_duels && lane_index() % width == 0) labels[row] = label;
  }
  for (long long entry = start + grid_warp(); entry < n_scans; entry += grid_warps()) {
    const long long row = queues.rows(FOR_FULL_SCAN)[entry];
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
