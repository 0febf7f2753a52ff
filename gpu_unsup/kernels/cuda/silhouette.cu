// Mean distances to clusters. `codes`, `order` and `offsets` are those of `Members`.
#include "direct_tile.cuh"
#include "metric.cuh"

// Sums a row's distances cluster by cluster, over `count` positions in `order` from `base`.
// Between launches, `running` holds the sum over the cluster that is not finished.
template <typename Tile>
struct ClusterSums {
  using T = typename Tile::Value;
  struct State {
    T sum, excess;  // Kahan's summation, which spares float32 rows any float64.
    T own, other;
    int cluster, end;
  };

  const int* codes;  // Of the launch's rows, as are the three outputs.
  const long long* offsets;
  int k, first_cluster, base, count, metric;
  T *running, *own, *other;

  __device__ State begin(TileRow row) const {
    const T sum = quad_lane() == 0 ? running[row.index] : 0;
    const int end = offsets[first_cluster + 1];
    return {sum, 0, own[row.index], other[row.index], first_cluster, end};
  }

  __device__ void take(State& state, TileRow row, int first, const T (&values)[Tile::SLOTS]) const {
    T distances[Tile::SLOTS];
#pragma unroll
    for (int slot = 0; slot < Tile::SLOTS; ++slot)
      distances[slot] = reported_distance(values[slot], metric);

    const int stop = min(Tile::CENTERS, count - first);
    for (int from = 0, to; from < stop; from = to) {
      to = min(state.end - base - first, stop);
      T term = -state.excess;
#pragma unroll
      for (int slot = 0; slot < Tile::SLOTS; ++slot)
        if (from <= center_in(slot) && center_in(slot) < to) term += distances[slot];
      const T sum = state.sum + term;
      state.excess = (sum - state.sum) - term;
      state.sum = sum;
      if (base + first + to == state.end) finish_cluster(state, row);
    }
  }

  __device__ void finish_cluster(State& state, TileRow row) const {
    const T mean = gather(state).sum / T(state.end - int(offsets[state.cluster]));
    if (codes[row.index] == state.cluster) state.own = mean;
    else state.other = min(state.other, mean);
    state.sum = state.excess = 0;
    ++state.cluster;
    state.end = offsets[min(state.cluster + 1, k)];
  }

  __device__ State gather(State state) const {
    state.sum = lane_sum(state.sum - state.excess, 1, QUAD);
    return state;
  }

  __device__ void end(const State& state, TileRow row) const {
    if (!row.real) return;
    running[row.index] = state.sum;
    own[row.index] = state.own;
    other[row.index] = state.other;
  }
};

template <typename Step, typename T>
__device__ inline void sweep_clusters(const T* X, int d, int start, int stop, const int* codes,
                                      const long long* order, const long long* offsets, int k,
                                      int base, int count, int metric, T* running, T* own,
                                      T* other) {
  using Tile = DirectTile<T, 8, Step>;
  __shared__ typename Tile::Stage stage;
  Tile tile{stage, X + (long long)start * d, X, {count, order + base}, d};
  ClusterSums<Tile> sums{codes + start, offsets, k, codes[order[base]], base, count, metric,
                         running + start, own + start, other + start};
  sweep(tile, {stop - start, nullptr}, count, sums);
}

// Takes the rows from `start` to `stop` through `count` positions of `order`, from `base`.
// Contract: mean_distances(), for every metric but Manhattan.
//
// Threads
//   Blocks stride over tiles of 128 rows, and visit all those positions for each, 32 at a time.
// Memory
//   As DirectTile.
// Invariants
//   - Clusters end at the same place for every thread, so a warp never parts around a shuffle.
template <typename T>
__global__ void __launch_bounds__(THREADS)
    sum_clusters(const T* X, int d, int start, int stop, const int* codes, const long long* order,
                 const long long* offsets, int k, int base, int count, int metric, T* running,
                 T* own, T* other) {
  sweep_clusters<SquaredGap>(X, d, start, stop, codes, order, offsets, k, base, count, metric,
                             running, own, other);
}

// As sum_clusters.
template <typename T>
__global__ void __launch_bounds__(THREADS)
    sum_clusters_manhattan(const T* X, int d, int start, int stop, const int* codes,
                           const long long* order, const long long* offsets, int k, int base,
                           int count, int metric, T* running, T* own, T* other) {
  sweep_clusters<AbsoluteGap>(X, d, start, stop, codes, order, offsets, k, base, count, MANHATTAN,
                              running, own, other);
}

// Contract: mean_given_distances(). `codes` are those of the m rows.
//
// Threads
//   One warp per row, which takes the clusters in turn.
template <typename T>
__global__ void average_given(long long first_block, const T* __restrict__ distances, int m, int n,
                              const int* codes, const long long* order, const long long* offsets,
                              int k, double* own, double* other) {
  const long long row = grid_warp(first_block);
  if (row >= m) return;
  double least = infinity();
  for (int cluster = 0; cluster < k; ++cluster) {
    const long long begin = offsets[cluster], end = offsets[cluster + 1];
    double sum = 0;
    for (long long at = begin + lane_index(); at < end; at += WARP)
      sum += widen(distances[row * n + order[at]]);
    const double mean = lane_sum(sum) / (end - begin);
    if (cluster != codes[row]) least = min(least, mean);
    else if (lane_index() == 0) own[row] = mean;
  }
  if (lane_index() == 0) other[row] = least;
}
