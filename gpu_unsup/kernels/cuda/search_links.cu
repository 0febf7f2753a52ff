// Contract: Components.shortest_links(). Arrays go by position, or by component.
//
// Each position keeps a weight and a target: its lightest link out of its component, or NO_TARGET
// and a lower bound. Either stays true as components merge, until the target is no outsider.
#include "traversal.cuh"

// The bits of a float64. They are in the order of the numbers, but for negative ones, which no link
// weighs. So atomics can take them, and comparing them is quick on any card.
using Weight = long long;
constexpr Weight NEVER = 0x7fffffffffffffffll;
constexpr int NO_TARGET = -1;

// Invariants
//   - Of equal links, a position keeps the first that it meets, and seeks no other.
//   - Lanes race to lower `bests`, which cuts off only heavier links, and the order of the leaves
//     does not depend on it. So each position with a component's lightest link finds the same one
//     on every run, whether it searches or remembers.
template <typename T>
struct Outward {
  struct State {
    Weight limit;  // Of the link to `target`, or else the component's best.
    int target, label;
  };
  static constexpr bool SHRINKS = true;

  Search<T>& search;
  const int* labels;
  const Span<int>* label_spans;
  const int* is_copy;
  const Weight* floors;
  const Span<Weight>* floor_spans;
  Weight* weights;
  int* targets;
  Weight* bests;
  State state;

  __device__ bool would_take(Weight weight) const {
    return weight < state.limit + (state.target == NO_TARGET);
  }
  __device__ bool may_improve() const { return would_take(weights[search.position]); }

  __device__ void begin() {
    const int target = targets[search.position];
    const Weight limit = target == NO_TARGET ? NEVER - 1 : weights[search.position];
    state = {limit, target, labels[search.position]};
  }

  __device__ Span<T> root_of_limit() const {
    const T root = sqrt(__longlong_as_double(state.limit));
    return {root, root};
  }

  // Also trades news with the component.
  __device__ Span<T> root() {
    if (state.label < 0) return {};
    Weight* shared = bests + state.label;
    const Weight best = peek(shared);
    if (state.limit < best) atomicMin(shared, state.limit);
    if (best < state.limit && may_improve()) state = {best, NO_TARGET, state.label};
    return root_of_limit();
  }

  __device__ bool wants(Node node) const {
    if (!may_improve() || !would_take(floor_spans[node.index].low)) return false;
    const Span<int> span = label_spans[node.index];
    return span.high >= 0 && (span.low != span.high || span.low != state.label);
  }

  __device__ bool admits(double reduced, Node) const {
    return would_take(__double_as_longlong(reduced));
  }
  __device__ bool settles(Node, bool) const { return false; }

  __device__ void take(int leaf, Hits hits) {
    const int position = min(leaf * LEAF + lane_index(), search.tree.count - 1);
    const unsigned copies = __ballot_sync(ALL_LANES, is_copy[position]);
    unsigned outsiders = 0;
    for (unsigned left = hits.maybe; left; left &= left - 1) {
      const int label = labels[leaf * LEAF + lowest_bit(left)];
      outsiders |= unsigned(label >= 0 && label != state.label) << lowest_bit(left);
    }
    // A copy of the outsider before it would only tie.
    unsigned left = outsiders & ~(outsiders << 1 & copies);
    T most = infinity();  // The screen spares most of a first leaf its exact distances.
    for (; left && may_improve(); left &= left - 1) {
      const int other = leaf * LEAF + lowest_bit(left);
      if (!would_take(floors[other]) || search.screen(other) > most) continue;
      const Weight reduced = __double_as_longlong(search.exact(search.tree.rows[other]));
      const Weight weight = max(reduced, max(floors[other], floors[search.position]));
      if (!would_take(weight)) continue;
      state = {weight, other, state.label};
      most = search.reach(root_of_limit()).pair;
    }
  }

  __device__ bool prepares_end() const { return true; }

  __device__ void end() const {
    Weight& weight = weights[search.position];
    weight = max(weight, state.limit + (state.target == NO_TARGET));
    targets[search.position] = state.target;
  }
};

// A fourth resident block would make it spill.
template <typename T>
__global__ void __launch_bounds__(THREADS, 3)
    search_links(SEARCH_PARAMETERS, const int* labels, const int* label_spans, const int* is_copy,
                 const double* floors, const double* floor_spans, double* weights, int* targets,
                 double* bests) {
  auto search = SEARCH;
  search.run(Outward<T>{search, labels, (const Span<int>*)label_spans, is_copy,
                        (const Weight*)floors, (const Span<Weight>*)floor_spans, (Weight*)weights,
                        targets, (Weight*)bests},
             true);
}

// After a merge, forgets the targets that are no outsiders, and lowers `bests` to the other links.
// `labels` gets the components, but -1 for a copy of the position before it in one component. Such
// a copy neither searches nor is found.
//
// Threads
//   One thread per position.
__global__ void review_links(const int* components, const int* is_copy, int n, int* labels,
                             double* weights, int* targets, double* bests) {
  const long long position = grid_thread();
  if (position >= n) return;
  const auto label_of = [=](int at) {
    return at && is_copy[at] && components[at] == components[at - 1] ? -1 : components[at];
  };
  const int own = labels[position] = label_of(position), target = targets[position];
  const int other = target == NO_TARGET ? -1 : label_of(target);
  Weight& weight = ((Weight*)weights)[position];
  if (own < 0) weight = NEVER;
  if (own < 0 || other < 0 || other == own)
    targets[position] = NO_TARGET;
  else if (weight < peek((Weight*)bests + own))
    atomicMin((Weight*)bests + own, weight);
}

// Lowers `chosen` to each component's first position that has its lightest link.
//
// Threads
//   One thread per position.
__global__ void choose_links(const int* components, const double* weights, const int* targets,
                             const double* bests, int n, int* chosen) {
  const long long position = grid_thread();
  if (position >= n || targets[position] == NO_TARGET) return;
  const int component = components[position];
  if (weights[position] == bests[component]) atomicMin(chosen + component, int(position));
}

// Threads
//   One thread per component. `sources` begins as the chosen positions.
__global__ void report_links(const int* components, const int* position_targets, const int* rows,
                             int count, int* sources, int* targets, int* reached) {
  const long long component = grid_thread();
  if (component >= count) return;
  const int source = sources[component], target = position_targets[source];
  sources[component] = rows[source];
  targets[component] = rows[target];
  reached[component] = components[target];
}
