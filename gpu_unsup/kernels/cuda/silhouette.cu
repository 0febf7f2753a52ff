// Mean distances to clusters. `codes`, `order` and `offsets` are those of `Members`.
#include "direct_tile.cuh"
#include "metric.cuh"
#include "split_tile.cuh"

// The error that a sum of distances from tensor cores may have, relative to itself.
constexpr float SUM_TOLERANCE = 4e-6f;

// How a tile's value becomes a distance. `risk` sums what bounds the error.
struct DirectMeasure {
  static constexpr bool CANCELS = false;
  int metric;

  template <typename T>
  __device__ void add(T value, T, T& sum, T&) const {
    sum += reported_distance(value, metric);
  }
};

// An error of `slack` in a square is one of slack / 2 over the distance in its root.
struct SplitMeasure {
  static constexpr bool CANCELS = true;
  const SplitDistances& tile;
  float* risks;
  int* doubtful;

  __device__ void add(float value, float slack, float& sum, float& risk) const {
    const float square = fmax(value, slack), inverse = rsqrtf(square);
    sum = fma(square, inverse, sum);
    risk += inverse;
  }
};

// Sums a row's distances cluster by cluster, over `count` positions in `order` from `base`.
// Between launches, `running` holds the sum over the cluster that is not finished.
template <typename Tile, typename Measure>
struct ClusterSums {
  using T = typename Tile::Value;
  struct State {
    T sum, excess;  // Kahan's summation, which spares float32 rows any float64.
    T risk;
    int cluster;
  };

  Measure measure;
  const int* codes;
  const long long* offsets;
  int first_cluster, base, count;
  T *running, *own, *other;

  __device__ State begin(TileRow row) const {
    State state = {quad_lane() == 0 ? running[row.index] : 0, 0, 0, first_cluster};
    if constexpr (Measure::CANCELS) state.risk = quad_lane() == 0 ? measure.risks[row.index] : 0;
    return state;
  }

  __device__ void take(State& state, TileRow row, int first, const T (&values)[Tile::SLOTS]) const {
    const int stop = min(Tile::CENTERS, count - first);
    // Rows that cancel are numbered by position, and each one's distance to itself is left out.
    const int itself = Measure::CANCELS ? int(row.index) - base - first : -1;
    T slack = 0;
    if constexpr (Measure::CANCELS) slack = measure.tile.slack(row.index);
    for (int from = 0, to; from < stop; from = to) {
      const int end = int(offsets[state.cluster + 1]) - base - first;
      to = min(end, stop);
      T term = -state.excess, risk = 0;
      if (to - from == Tile::CENTERS && unsigned(itself) >= Tile::CENTERS) {
#pragma unroll
        for (int slot = 0; slot < Tile::SLOTS; ++slot)
          measure.add(values[slot], slack, term, risk);
      } else {
#pragma unroll
        for (int slot = 0; slot < Tile::SLOTS; ++slot)
          if (center_in(slot) != itself && from <= center_in(slot) && center_in(slot) < to)
            measure.add(values[slot], slack, term, risk);
      }
      const T sum = state.sum + term;
      state.excess = (sum - state.sum) - term;
      state.sum = sum;
      state.risk += risk;
      if (to == end) finish_cluster(state, row);
    }
  }

  __device__ void finish_cluster(State& state, TileRow row) const {
    const State whole = gather(state);
    if (row.real && quad_lane() == 0) {
      const T mean = whole.sum / T(int(offsets[state.cluster + 1] - offsets[state.cluster]));
      if (codes[row.index] == state.cluster) own[row.index] = mean;
      else other[row.index] = min(other[row.index], mean);
      if constexpr (Measure::CANCELS)
        if (whole.risk * measure.tile.slack(row.index) > 2 * SUM_TOLERANCE * whole.sum)
          measure.doubtful[row.index] = 1;
    }
    state.sum = state.excess = state.risk = 0;
    ++state.cluster;
  }

  __device__ State gather(State state) const {
    state.sum = lane_sum(state.sum - state.excess, 1, QUAD);
    if constexpr (Measure::CANCELS) state.risk = lane_sum(state.risk, 1, QUAD);
    return state;
  }

  __device__ void end(const State& state, TileRow row) const {
    if (!row.real) return;
    running[row.index] = state.sum;
    if constexpr (Measure::CANCELS) measure.risks[row.index] = state.risk;
  }
};

template <typename Step, typename T>
__device__ inline void sweep_clusters(const T* X, int d, const int* chosen, int n_chosen,
                                      const int* codes, const long long* order,
                                      const long long* offsets, int base, int count,
                                      int metric, T* running, T* own, T* other) {
  using Tile = DirectTile<T, 8, Step>;
  __shared__ typename Tile::Stage stage;
  Tile tile{stage, X, X, {count, order + base}, d};
  ClusterSums<Tile, DirectMeasure> sums{
      {metric}, codes, offsets, codes[order[base]], base, count, running, own, other};
  sweep(tile, {n_chosen, chosen}, count, sums);
}

// Takes the `chosen` rows through `count` positions of `order`, from `base`.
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
    sum_clusters(const T* X, int d, const int* chosen, int n_chosen, const int* codes,
                 const long long* order, const long long* offsets, int base, int count,
                 int metric, T* running, T* own, T* other) {
  sweep_clusters<SquaredGap>(X, d, chosen, n_chosen, codes, order, offsets, base, count, metric,
                             running, own, other);
}

// As sum_clusters.
template <typename T>
__global__ void __launch_bounds__(THREADS)
    sum_clusters_manhattan(const T* X, int d, const int* chosen, int n_chosen, const int* codes,
                           const long long* order, const long long* offsets, int base,
                           int count, int metric, T* running, T* own, T* other) {
  sweep_clusters<AbsoluteGap>(X, d, chosen, n_chosen, codes, order, offsets, base, count,
                              MANHATTAN, running, own, other);
}

// As sum_clusters, for Euclidean distances on tensor cores, from position `start` to `stop`. The
// points, their `codes` and the outputs are all in the order of the clusters. A row whose sum over
// some cluster may be off by more than SUM_TOLERANCE is marked `doubtful`.
//
// Threads
//   A block per 128 rows.
// Memory
//   As SplitTile.
__global__ void __launch_bounds__(THREADS, 2)
    sum_clusters_split(const unsigned* halves, const float* sizes, int steps, int start, int stop,
                       const int* codes, const long long* offsets, int base, int count,
                       float* running, float* risks, int* doubtful, float* own, float* other) {
  __shared__ SplitTile::Stages stages;
  __shared__ Size own_sizes[QUAD_ROWS][THREADS];
  const auto points = (const uint4*)halves;
  const auto all_sizes = (const Size*)sizes;
  SplitDistances tile{
      {stages, points, points, base, count, steps}, all_sizes, all_sizes, own_sizes};
  ClusterSums<SplitDistances, SplitMeasure> sums{
      {tile, risks, doubtful}, codes, offsets, codes[base], base, count, running, own, other};
  sweep_tile(tile, {stop, nullptr}, start + blockIdx.x * TILE_ROWS, count, sums);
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
