// The tree's part in Index.nearest(), where lines of candidates do instead of heaps.
#include "candidates.cuh"
#include "traversal.cuh"

// Bounds and cutoffs are on the square roots of exact distances, and places are rows.
template <typename T>
struct Collect {
  struct State {
    int count;
    float cutoff;
  };
  static constexpr bool SHRINKS = true;

  Search<T>& search;
  int k;
  const int* copies;  // As in search_nearest.cu.
  const Span<int>* copy_spans;
  Lines lines;
  State state;

  __device__ void begin() { state = {0, infinity()}; }
  __device__ Span<T> root() const { return {state.cutoff, state.cutoff}; }
  __device__ bool admits(double, Node) const { return true; }
  __device__ bool settles(Node, bool) const { return false; }
  __device__ bool prepares_end() const { return true; }

  __device__ bool wants(Node node) const {
    return state.count <= lines.room && copy_spans[node.index].low < k;
  }

  __device__ Bounds bounds_of(int position) const {
    const T root = sqrt(search.screen(position));
    const float lower = search.margin.below(root), upper = search.margin.above(root);
    return {lower * (1 - 0x1p-22f) - 0x1p-120f, upper * (1 + 0x1p-22f) + 0x1p-120f};
  }

  // A line always has room for one more leaf.
  __device__ void take(int leaf, Hits hits) {
    const int own_position = min(leaf * LEAF + lane_index(), search.tree.count - 1);
    const unsigned taken = hits.maybe & __ballot_sync(ALL_LANES, copies[own_position] < k);
    for (unsigned left = taken; left; left &= left - 1) {
      const int position = leaf * LEAF + lowest_bit(left);
      lines[search.position].put(state.count++, search.tree.rows[position], bounds_of(position));
    }
    __syncwarp();  // The lines have this leaf's rows.
    const bool is_due = taken && state.count >= (state.cutoff < infinity() ? 2 * k : k);
    for (unsigned due = __ballot_sync(ALL_LANES, is_due); due; due &= due - 1) {
      const int lane = lowest_bit(due);
      int count = __shfl_sync(ALL_LANES, state.count, lane);
      float cutoff = __shfl_sync(ALL_LANES, state.cutoff, lane);
      search.steps += 16 * Query<T>::WAIT_STEPS + count;
      lines[search.position - lane_index() + lane].trim(k, count, cutoff);
      if (count + LEAF > lines.room) count = lines.room + 1;
      if (lane == lane_index()) state = {count, cutoff};
    }
  }

  __device__ void end() const {
    lines.counts[search.position] = state.count, lines.cutoffs[search.position] = state.cutoff;
  }
};

// `room` is at least 2k + LEAF.
template <typename T>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS<T>)
    search_candidates(SEARCH_PARAMETERS, int k, const int* copies, const int* copy_spans,
                      LINES_PARAMETERS) {
  auto search = SEARCH;
  search.run(Collect<T>{search, k, copies, (const Span<int>*)copy_spans, LINES});
}
