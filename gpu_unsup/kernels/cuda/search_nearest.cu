// Contracts: Index.nearest() and nearest_in_cells().
#include "neighbor_list.cuh"
#include "traversal.cuh"

template <typename T>
struct Nearest {
  using State = int;  // How many places of the finished list have their exact distances.
  static constexpr bool SHRINKS = true;
  static constexpr int INSERTION_STEPS = 4 * Query<T>::WAIT_STEPS;
  static constexpr int MOST_HELPED = 8;

  Search<T>& search;
  int k, skips_own;
  const Span<int>* row_spans;
  const int* copies;  // How many lower rows equal the one at each position.
  const Span<int>* copy_spans;
  double* distances;
  long long* neighbors;
  State state;

  __device__ auto list() const {
    auto measure = [&query = search](int row) { return query.exact(row); };
    const long long start = search.slot() * k;
    return NeighborList<T, decltype(measure)>{distances + start, neighbors + start, k,
                                              search.margin, measure};
  }

  __device__ void begin() { list().clear(), state = 0; }
  __device__ Span<T> root() const { return list().worst_root(); }
  __device__ bool settles(Node, bool) const { return false; }

  // A row with k earlier copies, besides the query, is nobody's neighbour.
  __device__ bool may_be_listed(int n_copies) const { return n_copies < k + skips_own; }
  __device__ bool wants(Node node) const { return may_be_listed(copy_spans[node.index].low); }

  __device__ bool admits(double reduced, Node node) const {
    const auto worst = list().settled(0);
    return is_nearer(reduced, row_spans[node.index].low, worst.exact, worst.row);
  }

  // To a far outlier, all rows screen alike. Lest the warp wait while one lane measures each
  // exactly, the lanes measure a row each for it.
  __device__ unsigned thin_out(unsigned found, int own_position) const {
    unsigned crowded = __ballot_sync(ALL_LANES, found == ALL_LANES);
    if (__popc(crowded) > MOST_HELPED) return found;
    for (; crowded; crowded &= crowded - 1) {
      const int lane = lowest_bit(crowded), row = search.tree.rows[own_position];
      const auto worst = lane == lane_index() ? list().settled(0) : decltype(list().at(0)){};
      const double reduced = search.exact(__shfl_sync(ALL_LANES, search.row, lane), row);
      const double worst_reduced = __shfl_sync(ALL_LANES, worst.exact, lane);
      const int worst_row = __shfl_sync(ALL_LANES, worst.row, lane);
      const bool is_better = is_nearer(reduced, row, worst_reduced, worst_row);
      const unsigned better = __ballot_sync(ALL_LANES, is_better);
      if (lane == lane_index()) found = better;
    }
    return found;
  }

  __device__ void take(int leaf, Hits hits) const {
    const int own_position = min(leaf * LEAF + lane_index(), search.tree.count - 1);
    const unsigned listable = __ballot_sync(ALL_LANES, may_be_listed(copies[own_position]));
    for (unsigned left = thin_out(hits.maybe, own_position) & listable; left; left &= left - 1) {
      const int position = leaf * LEAF + lowest_bit(left), row = search.tree.rows[position];
      if (skips_own && row == search.row) continue;
      if (list().offer(row, [&] { return search.screen(position); }))
        search.steps += INSERTION_STEPS;
    }
  }

  __device__ bool prepares_end() {
    for (; state < k && !search.is_spent(); ++state) list().settled(state);
    return state == k;
  }

  // Parts are merged by their reduced distances.
  __device__ void end() const {
    list().sort(search.schedule.parts == 1 ? search.metric : SQEUCLIDEAN);
    search.steps += k * INSERTION_STEPS;
  }
};

template <typename T>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS<T>)
    search_nearest(SEARCH_PARAMETERS, int k, int skips_own, const int* row_spans, const int* copies,
                   const int* copy_spans, double* distances, long long* neighbors) {
  auto search = SEARCH;
  search.run(Nearest<T>{search, k, skips_own, (const Span<int>*)row_spans, copies,
                        (const Span<int>*)copy_spans, distances, neighbors});
}

// Each query goes on with its list in one cell. The tree's rows are in order of their own cells,
// which begin at `offsets`, and the queries in order of `cells`, so a warp's lanes mostly agree.
template <typename T>
struct InCell : Nearest<T> {
  using Nearest<T>::search;
  const int* cells;
  const long long* offsets;
  int is_first, is_last;

  __device__ void begin() {
    if (is_first) this->list().clear();
    this->state = is_last ? 0 : this->k;
  }

  // The cell's positions, counted from a leaf's first. `high` is past the end.
  __device__ Span<int> cell_from(int leaf) const {
    const long long* ends = offsets + cells[search.position];
    return {int(ends[0]) - leaf * LEAF, int(ends[1]) - leaf * LEAF};
  }

  __device__ bool wants(Node node) const {
    const Span<int> cell = cell_from(node.first_leaf);
    const int first = max(cell.low, 0);
    return first < cell.high && first / LEAF >> node.height == 0 && Nearest<T>::wants(node);
  }

  __device__ void take(int leaf, Hits hits) const {
    if (hits.maybe) {
      const Span<int> cell = cell_from(leaf);
      hits.maybe &= ALL_LANES << max(cell.low, 0) & ALL_LANES >> max(LEAF - cell.high, 0);
    }
    Nearest<T>::take(leaf, hits);
  }

  __device__ void end() const {
    if (is_last) Nearest<T>::end();
  }
};

template <typename T>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS<T>)
    search_cells(SEARCH_PARAMETERS, int k, const int* row_spans, const int* copies,
                 const int* copy_spans, double* distances, long long* neighbors, const int* cells,
                 const long long* offsets, int is_first, int is_last) {
  auto search = SEARCH;
  search.run(InCell<T>{{search, k, true, (const Span<int>*)row_spans, copies,
                        (const Span<int>*)copy_spans, distances, neighbors},
                       cells, offsets, is_first, is_last});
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
  distances += query * k, neighbors += query * k;
  const NeighborList<double, decltype(measure)> list = {distances, neighbors, k, {}, measure};
  list.clear();
  for (long long part = query * parts; part < (query + 1) * parts; ++part)
    for (at = part * k; at < (part + 1) * k; ++at)
      if (!list.offer(part_neighbors[at], [] { return 0.0; })) break;
  list.sort(metric);
}
