// Contract: Index.connect(). It goes in rounds, each of which joins rows within larger subtrees.
// `labels` has each position's root as the round began, or -1 if it is no member.
#include "traversal.cuh"
#include "union_find.cuh"

// Invariants
//   - A pair is left to whichever row has the later position.
//   - Rows with one label are one component, so one pair in reach does for a whole node of them.
template <typename T>
struct Connect : Within<T> {
  using Within<T>::search;
  using State = int;  // A recent root of the query, or -1.
  UnionFind sets;
  const int* labels;
  const Span<int>* label_spans;
  State state;

  __device__ void begin() { state = labels[search.position]; }
  __device__ void end() const {}

  __device__ bool wants(Node node) const {
    if (state < 0 || node.first_leaf * LEAF >= search.position) return false;
    const Span<int> span = label_spans[node.index];
    return span.high >= 0 && (span.low != state || span.high != state);
  }

  __device__ bool is_joined_to(int label) {
    search.steps += Query<T>::WAIT_STEPS;
    if (label != state) label = sets.find(label);
    if (label != state) state = sets.find(state);
    return label == state;
  }

  __device__ bool settles(Node node, bool is_inside) {
    const Span<int> span = label_spans[node.index];
    if (span.low != span.high) return false;
    if (is_inside) state = sets.unite(state, span.low);
    return is_inside || is_joined_to(span.low);
  }

  __device__ void take(int leaf, Hits hits) {
    const int position = leaf * LEAF + lane_index();
    const int label = position < search.tree.count ? labels[position] : -1;
    const unsigned peers = __match_any_sync(ALL_LANES, label);
    unsigned left = hits.maybe & __ballot_sync(ALL_LANES, label >= 0);
    if (position == search.position) left &= (1u << lane_index()) - 1;
    while (__ballot_sync(ALL_LANES, left)) {
      const int slot = left ? lowest_bit(left) : 0;
      const int other = __shfl_sync(ALL_LANES, label, slot);
      const unsigned others = __shfl_sync(ALL_LANES, peers, slot);
      if (!left) continue;
      if (!is_joined_to(other)) {
        left &= left - 1;
        if (!this->holds(leaf, slot, hits)) continue;
        state = sets.unite(state, other);
      }
      left &= ~others;
    }
  }
};

template <typename T>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS<T>)
    search_components(SEARCH_PARAMETERS, double limit, int* parents, const int* labels,
                      const int* label_spans) {
  auto search = SEARCH;
  search.run(Connect<T>{{search, limit}, {parents, rows}, labels, (const Span<int>*)label_spans});
}

// Brings `labels` up to date. If `lowest` is not null, it gets each row's lowest fellow, or -1.
//
// Threads
//   One thread per position.
__global__ void label_components(int* parents, const int* rows, int n, int* labels, int* lowest) {
  const long long position = grid_thread();
  if (position >= n) return;
  int& label = labels[position];
  if (label >= 0) label = UnionFind{parents, rows}.find(label);
  if (lowest) lowest[rows[position]] = label < 0 ? -1 : rows[label];
}
