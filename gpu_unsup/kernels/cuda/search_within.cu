// Contracts: Index.weigh_within(), list_within() and lowest_within(). Weights and labels come in
// order of position.
#include "traversal.cuh"

template <typename T>
struct Weigh : Within<T> {
  using Within<T>::search;
  struct State {
    double total;
    long long is_enough;  // Spares each node a float64 comparison.
  };
  const double *weights, *node_weights;
  double enough;
  double* totals;
  State state;

  __device__ void begin() { state = {}; }
  __device__ void end() const { totals[search.slot()] = state.total; }
  __device__ bool wants(Node) const { return !state.is_enough; }
  __device__ void add(double weight) { state.is_enough = (state.total += weight) >= enough; }

  __device__ bool settles(Node node, bool is_inside) {
    if (!is_inside) return false;
    const long long left = search.tree.count - node.first_leaf * LEAF;
    add(weights ? node_weights[node.index] : min((long long)LEAF << node.height, left));
    return true;
  }

  __device__ void take(int leaf, Hits hits) {
    unsigned inside = hits.sure;
    for (unsigned left = hits.maybe & ~hits.sure; left; left &= left - 1)
      inside |= unsigned(this->holds(leaf, lowest_bit(left), hits)) << lowest_bit(left);
    if (!weights && inside) add(__popc(inside));
    for (; weights && inside; inside &= inside - 1) add(weights[leaf * LEAF + lowest_bit(inside)]);
  }
};

template <typename T>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS<T>)
    search_weights(SEARCH_PARAMETERS, double limit, const double* weights,
                   const double* node_weights, double enough, double* totals) {
  auto search = SEARCH;
  search.run(Weigh<T>{{search, limit}, weights, node_weights, enough, totals});
}

template <typename T>
struct List : Within<T> {
  using Within<T>::search;
  using State = long long;  // Where the next row goes.
  const long long* offsets;
  double* distances;
  long long* neighbors;
  State state;

  __device__ void begin() { state = offsets[search.slot()]; }
  __device__ void end() const {}
  __device__ bool wants(Node) const { return true; }
  __device__ bool settles(Node, bool) const { return false; }

  __device__ void take(int leaf, Hits hits) {
    for (unsigned left = hits.maybe; left; left &= left - 1) {
      const int row = search.tree.rows[leaf * LEAF + lowest_bit(left)];
      const double reduced = search.exact(row);
      if (reduced > this->limit) continue;
      distances[state] = reported_distance(reduced, search.metric);
      neighbors[state++] = row;
    }
  }
};

template <typename T>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS<T>)
    search_lists(SEARCH_PARAMETERS, double limit, const long long* offsets, double* distances,
                 long long* neighbors) {
  auto search = SEARCH;
  search.run(List<T>{{search, limit}, offsets, distances, neighbors});
}

template <typename T>
struct Lowest : Within<T> {
  using Within<T>::search;
  using State = unsigned;  // So that -1, for none, is the highest.
  const int* labels;
  const Span<int>* label_spans;
  unsigned* lowest;
  State state;

  __device__ void begin() { state = ~0u; }
  __device__ void end() const { atomicMin(lowest + search.row, state); }

  __device__ bool wants(Node node) const {
    const Span<int> span = label_spans[node.index];
    return span.high >= 0 && unsigned(span.low) < state;
  }

  __device__ bool settles(Node node, bool is_inside) {
    if (is_inside) state = label_spans[node.index].low;
    return is_inside;
  }

  __device__ void take(int leaf, Hits hits) {
    for (unsigned left = hits.maybe; left; left &= left - 1) {
      const unsigned label = labels[leaf * LEAF + lowest_bit(left)];
      if (label < state && this->holds(leaf, lowest_bit(left), hits)) state = label;
    }
  }
};

// `lowest` begins as -1.
template <typename T>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS<T>)
    search_labels(SEARCH_PARAMETERS, double limit, const int* labels, const int* label_spans,
                  int* lowest) {
  auto search = SEARCH;
  search.run(Lowest<T>{{search, limit}, labels, (const Span<int>*)label_spans, (unsigned*)lowest});
}

// Counts as TILES the leaves that a search would scan, if it knew its limit from the start:
// `limit`, or else the distance to each query's `farthest` row.
//
// Threads
//   Warps stride over the tasks of `Search`, but only test the leaves' boxes.
template <typename T>
__global__ void count_leaves(SEARCH_PARAMETERS, double limit, const long long* farthest) {
  auto search = SEARCH;
  unsigned long long tiles = 0;
  for (int task = grid_warp(); task < ceil_div(m, LEAF) * parts; task += grid_warps()) {
    search.turn_to(task / parts);
    const T root = sqrt(farthest ? search.exact(farthest[search.row]) : limit);
    const T reach = search.reach({root, root}).box;
    const int stop = min((task % parts + 1) * span, (n - 1) / LEAF + 1);
    for (int leaf = task % parts * span; leaf < stop; ++leaf)
      tiles += !!__ballot_sync(ALL_LANES, search.screen_box((1 << levels) + leaf).low <= reach);
  }
  if (lane_index() == 0) atomicAdd(counters + TILES, tiles);
}
