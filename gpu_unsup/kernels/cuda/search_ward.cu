// Contract: nearest_clusters(), under Ward's method and in few columns.
#include "traversal.cuh"

// A pair's *cost* is its squared height: the centroids' squared distance times a weight, which
// grows with either size. So the smallest cluster under a node bounds the costs there.
struct Cheapest {
  struct State {
    double cost;
    int key;  // The query's number ^ its partner's
  };
  static constexpr bool SHRINKS = true;

  Search<double>& search;
  const double* sizes;  // By cluster, as are the results
  const Span<double>* size_spans;
  double* costs;
  int* keys;
  State state;

  __device__ double weight(double other_size) const {
    return 2 * sizes[search.row] * other_size / (sizes[search.row] + other_size);
  }

  __device__ void begin() { state = {infinity(), 0}; }

  // No node is surely in reach, so each that passes the screen is put to `admits`.
  __device__ Span<double> root() const { return {0, sqrt(state.cost / weight(size_spans[1].low))}; }
  __device__ bool wants(Node) const { return true; }
  __device__ bool settles(Node, bool) const { return false; }

  __device__ bool admits(double reduced, Node node) const {
    return reduced * weight(size_spans[node.index].low) <= state.cost;
  }

  __device__ void take(int leaf, Hits hits) {
    for (unsigned left = hits.maybe; left; left &= left - 1) {
      const int other = search.tree.rows[leaf * LEAF + lowest_bit(left)], key = search.row ^ other;
      const double cost = search.exact(other) * weight(sizes[other]);
      const bool is_better = cost < state.cost || (cost == state.cost && key < state.key);
      if (is_better && other != search.row) state = {cost, key};
    }
  }

  __device__ bool prepares_end() const { return true; }
  __device__ void end() const { costs[search.row] = state.cost, keys[search.row] = state.key; }
};

template <typename T>  // double only
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS<T>)
    search_ward(SEARCH_PARAMETERS, const double* sizes, const double* size_spans, double* costs,
                int* keys) {
  auto search = SEARCH;
  search.run(Cheapest{search, sizes, (const Span<double>*)size_spans, costs, keys});
}
