// Means of grouped rows: a sum per segment, then a sum of those, each in a fixed order.
// A line of `partials` holds a segment's d sums and then its weight. Contract: ClusterMeans.
#include "grouping.cuh"

// Members whose offsets and weights a warp stages at a time.
constexpr int STRETCH = 256;
// Terms that a lane adds in the data's type before it carries them to float64.
constexpr int SHORT_SUM = 8;

// Sums weight * (row - anchor) over each segment. The anchor is a member, so the terms are no
// larger than the cluster, whatever its offset, and equal rows give zero.
//
// Threads
//   One warp per segment and strip of 32 columns. For narrower data, its lanes take several rows
//   at once. Warps beyond the last segment return at once.
// Memory
//   Registers  At most 80, for six blocks to a multiprocessor; left to choose, ptxas spills.
//   Shared     A stretch's row offsets, and its weights as fractions of its largest, which T can
//              hold whatever their scale.
//   Global     Each row is read once, SHORT_SUM loads in flight per lane.
template <typename T>
__global__ void __launch_bounds__(THREADS, 6)
    sum_segments(const T* __restrict__ X, int d, const double* weights, long long segment_rows,
                 const unsigned long long* cursors, const int* segment_labels,
                 const long long* clusters, const long long* members, double* partials) {
  __shared__ long long staged_starts[WARPS][STRETCH];
  __shared__ T staged_shares[WARPS][STRETCH];
  long long* starts = staged_starts[warp_index()];
  T* shares = staged_shares[warp_index()];

  const int strips = (d + WARP - 1) / WARP, width = lanes_for(d), abreast = WARP / width;
  const long long index = grid_warp() / strips;
  if (index >= (long long)cursors[SEGMENTS]) return;
  const Segment segment(index, segment_rows, segment_labels, clusters, members);
  const int column = grid_warp() % strips * WARP + lane_index() % width;
  const T* values = X + min(column, d - 1);
  const T anchor = values[segment.anchor * d];

  double sum = 0, weight = 0;
  for (long long first = 0; first < segment.size; first += STRETCH) {
    const long long* rows = segment.rows + first;
    const int count = min((long long)STRETCH, segment.size - first);
    double heaviest = weights ? 0 : 1;
    if (weights) {
      for (int i = lane_index(); i < count; i += WARP) {
        heaviest = max(heaviest, weights[rows[i]]);
        weight += weights[rows[i]];
      }
      for (int bit = 1; bit < WARP; bit *= 2)
        heaviest = max(heaviest, __shfl_xor_sync(ALL_LANES, heaviest, bit));
    }
    __syncwarp();  // The last stretch has been read.
#pragma unroll
    for (int i = lane_index(); i < STRETCH; i += WARP) {  // The anchor pads it, and adds zero.
      starts[i] = (i < count ? rows[i] : segment.anchor) * d;
      shares[i] = weights && i < count ? T(weights[rows[i]] / heaviest) : 1;
    }
    __syncwarp();  // This stretch is staged.

    for (int i = lane_index() / width; i < count; i += SHORT_SUM * abreast) {
      T short_sum = 0;
#pragma unroll
      for (int term = 0; term < SHORT_SUM; ++term) {
        const int at = i + term * abreast;
        short_sum = fma(shares[at], values[starts[at]] - anchor, short_sum);
      }
      sum = fma(heaviest, widen(short_sum), sum);
    }
  }
  sum = lane_sum(sum, width);
  weight = weights ? lane_sum(weight) : segment.size;
  double* line = partials + index * (d + 1);
  if (lane_index() < width && column < d) line[column] = sum;
  if (lane_index() == 0 && column == 0) line[d] = weight;
}

// Adds members [start, stop) of each segment of CSR rows to `partials`, which begins at zero.
//
// Threads
//   One warp per segment, a row at a time, with lanes dealing out its stored values. Each lane
//   looks up one of the next 32 rows, so those reads overlap.
// Invariants
//   - A row's columns are distinct, and __syncwarp parts the rows, so no update is lost.
template <typename T>
__global__ void sum_csr_segments(const T* __restrict__ data, const int* __restrict__ indices,
                                 const long long* indptr, int d, const double* weights,
                                 long long start, long long stop, long long segment_rows,
                                 const unsigned long long* cursors, const int* segment_labels,
                                 const long long* clusters, const long long* members,
                                 double* partials) {
  if (grid_warp() >= (long long)cursors[SEGMENTS]) return;
  const Segment segment(grid_warp(), segment_rows, segment_labels, clusters, members);
  double* line = partials + grid_warp() * (d + 1);
  stop = min(stop, segment.size);

  double total_weight = line[d];
  for (long long first = start; first < stop; first += WARP) {
    const long long row = segment.rows[min(first + lane_index(), stop - 1)];
    const long long own_begin = indptr[row], own_end = indptr[row + 1];
    const double own_weight = weights ? weights[row] : 1;
    for (int turn = 0; turn < min((long long)WARP, stop - first); ++turn) {
      const long long begin = __shfl_sync(ALL_LANES, own_begin, turn);
      const long long end = __shfl_sync(ALL_LANES, own_end, turn);
      const double weight = __shfl_sync(ALL_LANES, own_weight, turn);
      for (long long i = begin + lane_index(); i < end; i += WARP)
        line[indices[i]] += weight * widen(data[i]);
      total_weight += weight;
      __syncwarp();  // This row is added.
    }
  }
  if (lane_index() == 0 && start < stop) line[d] = total_weight;
}

// Adds up each cluster's segments and divides. X supplies the anchors, and is null for CSR rows.
//
// Threads
//   One block per cluster and strip of 32 columns; threads that share a column deal out the
//   segments.
template <typename T>
__global__ void finish_means(const T* X, int d, long long segment_rows, const long long* clusters,
                             const long long* members, const double* __restrict__ partials,
                             double* means, double* weights) {
  const int strips = (d + WARP - 1) / WARP, width = lanes_for(d);
  const long long label = blockIdx.x / strips;
  const int column = blockIdx.x % strips * WARP + threadIdx.x % width;
  const Cluster cluster = ((const Cluster*)clusters)[label];
  const long long n_segments = segments_for(cluster.size, segment_rows);

  double sum = 0, weight = 0;
#pragma unroll 4
  for (long long segment = threadIdx.x / width; segment < n_segments; segment += THREADS / width) {
    const double* line = partials + (cluster.first_segment + segment) * (d + 1);
    sum += line[min(column, d - 1)];
    weight += line[d];
  }
  sum = block_sum(sum, width);
  weight = block_sum(weight, width);

  if (threadIdx.x >= width || column >= d) return;
  double mean = 0;
  if (cluster.size > 0)
    mean = sum / weight + (X ? widen(X[members[cluster.first_member] * d + column]) : 0);
  means[label * d + column] = mean;
  if (column == 0) weights[label] = weight;
}
