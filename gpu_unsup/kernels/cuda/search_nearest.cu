// Contract: Index.nearest().
#include "neighbor_list.cuh"
#include "traversal.cuh"

template <typename T>
struct Nearest {
  static constexpr bool SHRINKS = true;
  static constexpr int INSERTION_STEPS = 4 * Query<T>::WAIT_STEPS;

  Search<T>& search;
  int k, skips_own;
  const Span<int>* row_spans;
  double* distances;
  long long* neighbors;
  struct State {
  } state;

  __device__ auto list() const {
    auto measure = [&query = search](int row) { return query.exact(row); };
    const long long start = search.slot() * k;
    return NeighborList<T, decltype(measure)>{distances + start, neighbors + start, k,
                                              search.margin, measure};
  }

  __device__ void begin() const { list().clear(); }
  __device__ Span<T> root() const { return list().worst_root(); }
  __device__ bool wants(Node) const { return true; }
  __device__ bool settles(Node, bool) const { return false; }

  // A tie goes to the lowest row, which is what passes over a mass of equal ones.
  __device__ bool admits(double reduced, Node node) const {
    return list().would_take(row_spans[node.index].low, reduced);
  }

  __device__ void take(int leaf, Hits hits) const {
    for (unsigned left = hits.maybe; left; left &= left - 1) {
      const int position = leaf * LEAF + lowest_bit(left);
      if (skips_own && position == search.position) continue;
      if (list().offer(search.tree.rows[position], [&] { return search.screen(position); }))
        search.steps += INSERTION_STEPS;
    }
  }

  // Parts are merged by their reduced distances.
  __device__ void end() const {
    list().finish(search.schedule.parts == 1 ? search.metric : SQEUCLIDEAN);
    search.steps += k * INSERTION_STEPS;
  }
};

template <typename T>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS<T>)
    search_nearest(SEARCH_PARAMETERS, int k, int skips_own, const int* row_spans, double* distances,
                   long long* neighbors) {
  auto search = SEARCH;
  search.run(Nearest<T>{search, k, skips_own, (const Span<int>*)row_spans, distances, neighbors});
}

// Joins the sorted lists that the parts of the tree gave each query.
//
// Threads
//   One thread per query.
__global__ void merge_nearest(const double* part_distances, const long long* part_neighbors, int m,
                              int parts, int k, int metric, double* distances,
                              long long* neighbors) {
  const long long query = grid_thread();
  if (query >= m) return;
  long long at;
  auto measure = [&](int) { return part_distances[at]; };
  const NeighborList<double, decltype(measure)> list = {distances + query * k, neighbors + query * k,
                                                        k, {}, measure};
  list.clear();
  for (long long part = query * parts; part < (query + 1) * parts; ++part)
    for (at = part * k; at < (part + 1) * k; ++at)
      if (!list.offer(part_neighbors[at], [] { return 0.0; })) break;
  list.finish(metric);
}
