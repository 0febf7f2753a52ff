// A lane's query, and the ways to measure it against the index: screens in T, and exact sums.
// docs/cuda_index.md proves the margins.
#include "direct_tile.cuh"
#include "metric.cuh"
#include "tree.cuh"

// Rows in a k-d order. `values` and `scales` are the Space's, by row; the rest go by position.
// Queries may leave positions idle, with a row of -1, but not the first of a leaf.
template <typename T>
struct Points {
  const T* values;
  const double* scales;
  const int* rows;
  const T* leaves;
  int count;
};

// Either of the square roots of a pair's screened and exact distance is at most `above` the other.
template <typename T>
struct Margin {
  T growth, slack;

  __device__ T above(T root) const { return growth * (root + slack); }
  __device__ T below(T root) const { return root / growth - slack; }
};

// What screened values tell of an exact limit: a pair or a box beyond its threshold is beyond the
// limit, and a pair up to `sure` is within it.
template <typename T>
struct Reach {
  T pair, box, sure;
};

// The rows of a leaf that may be within a Reach, and those of them that surely are.
struct Hits {
  unsigned maybe, sure;
};

__device__ inline int lowest_bit(unsigned bits) { return __ffs(bits) - 1; }

__device__ inline double add_exactly(double gap, double sum, int metric) {
  return __dadd_rn(sum, metric == MANHATTAN ? fabs(gap) : __dmul_rn(gap, gap));
}

// The exact reduced distance of kernels/space.py, by one thread. Vectors take more registers.
template <bool IN_VECTORS, typename T>
__device__ inline double exact_distance(const Points<T>& queries, long long query,
                                        const Points<T>& others, long long row, int d,
                                        int metric = EUCLIDEAN) {
  const T *own = queries.values + query * d, *other = others.values + row * d;
  double sum = 0;
  const auto add = [&](T own_value, T other_value) {
    double x = widen(own_value), c = widen(other_value);
    if (queries.scales) x = __dmul_rn(x, queries.scales[query]);
    if (others.scales) c = __dmul_rn(c, others.scales[row]);
    sum = add_exactly(x - c, sum, metric);
  };
  int column = 0;
  using Piece = Vector<T, 16 / sizeof(T)>;
  if (IN_VECTORS && ((unsigned long long)own | (unsigned long long)other) % sizeof(Piece) == 0) {
    constexpr int LENGTH = sizeof(Piece) / sizeof(T);
#pragma unroll 4
    for (; column + LENGTH <= d; column += LENGTH) {
      const Piece x = *(const Piece*)(own + column), c = *(const Piece*)(other + column);
#pragma unroll
      for (int i = 0; i < LENGTH; ++i) add(x.at[i], c.at[i]);
    }
  }
#pragma unroll(IN_VECTORS ? 4 : 2)
  for (; column < d; ++column) add(own[column], other[column]);
  return sum;
}

template <typename T>
struct Query {
  // Work is counted in steps, as in launching.py. One that waits for memory is worth several.
  static constexpr int WAIT_STEPS = 64, FLOAT64_STEPS = sizeof(T) == 4 ? 80 : 2;

  Points<T> tree, queries;
  int d, metric;
  Margin<T> margin;
  // Boxes have `width` Spans. They bound the columns themselves if `guides` is null. Otherwise
  // they bound coordinates along axes, which `guides` has for the queries, to within `pads`.
  const Span<T>* boxes;
  int width;
  const T *guides, *pads;

  int position, row;
  bool real;
  float steps;

  __device__ void turn_to(int group) {
    position = group * LEAF + lane_index();
    row = queries.rows[min(position, queries.count - 1)];
    real = lane_index() < queries.count - group * LEAF && row >= 0;
  }

  // For a limit whose square root lies in `root`.
  __device__ Reach<T> reach(Span<T> root) const {
    const T pair = margin.above(root.high), sure = margin.below(root.low);
    const T box = pads ? margin.above(root.high + pads[row]) : pair;
    return {pair * pair, box * box, sure > 0 ? sure * sure : -1};
  }

  __device__ T add(T x, T c, T sum) const {
    return metric == MANHATTAN ? AbsoluteGap::add(x, c, sum) : SquaredGap::add(x, c, sum);
  }

  __device__ T screen(int other_position) {
    const T* own = queries.leaves + place_in_leaves(position, d);
    const T* other = tree.leaves + place_in_leaves(other_position, d);
    T sum = 0;
    for (int column = 0; column < d; ++column)
      sum = add(own[column * LEAF], other[column * LEAF], sum);
    steps += WAIT_STEPS + 4.0f * d;
    return sum;
  }

  __device__ double exact(int other_row) { return exact(row, other_row); }
  __device__ double exact(int query_row, int other_row) {
    steps += WAIT_STEPS + float(FLOAT64_STEPS) * d;
    return exact_distance<false>(queries, query_row, tree, other_row, d, metric);
  }

  // Calls visit(x, spans) with each of the query's coordinates, and the bounds on it of NODES
  // consecutive nodes. Columns go a few at a time, padded with zeros, so their loads overlap.
  template <int NODES = 1, typename Visit>
  __device__ void along_box(int node, Visit visit) const {
    constexpr int TOGETHER = 16 / sizeof(T);
    const T* own = (guides ? guides : queries.leaves) + place_in_leaves(position, width);
    const Span<T>* box = boxes + (long long)node * width;
#pragma unroll 1
    for (int left = width; left > 0; left -= TOGETHER, own += TOGETHER * LEAF, box += TOGETHER) {
      T x[TOGETHER] = {};
      Span<T> spans[TOGETHER][NODES] = {};
#pragma unroll
      for (int i = 0; i < TOGETHER; ++i)
        if (i < left) {
          x[i] = own[i * LEAF];
          for (int j = 0; j < NODES; ++j) spans[i][j] = box[j * width + i];
        }
#pragma unroll
      for (int i = 0; i < TOGETHER; ++i) visit(x[i], spans[i]);
    }
  }

  // The screened distances to a node's nearest point and farthest corner.
  __device__ Span<T> screen_box(int node) const {
    Span<T> sums = {};
    along_box(node, [&](T x, const Span<T>* span) {
      const T below = span->low - x, above = x - span->high;
      sums.low = add(fmax(fmax(below, above), T(0)), 0, sums.low);
      sums.high = add(fmin(below, above), 0, sums.high);
    });
    return sums;
  }

  // The lanes whose `leaf` may be in reach of some query of the group, for boxes on the columns.
  // The whole warp calls it.
  __device__ unsigned leaves_in_reach(int leaf, int levels, Reach<T> reach) const {
    const int last_leaf = (tree.count - 1) / LEAF;
    const Span<T>* box = boxes + ((1ll << levels) + min(leaf, last_leaf)) * width;
    const T* own = queries.leaves + place_in_leaves(position, width);
    T sum = 0;
#pragma unroll 1
    for (int column = 0; column < width; ++column) {
      const Span<T> bounds = box[column];
      T low = own[column * LEAF], high = low;
      for (int bit = 1; bit < WARP; bit *= 2) {
        low = fmin(low, __shfl_xor_sync(ALL_LANES, low, bit));
        high = fmax(high, __shfl_xor_sync(ALL_LANES, high, bit));
      }
      sum = add(fmax(fmax(bounds.low - high, low - bounds.high), T(0)), 0, sum);
    }
    const T most = __shfl_sync(ALL_LANES, reach.box, 0);
    return __ballot_sync(ALL_LANES, leaf <= last_leaf && sum <= most);
  }

  // As screen_box but exact, for boxes on the columns. Rounding is monotonic, so these bound every
  // row's.
  __device__ Span<double> exact_box(int node) {
    Span<double> sums = {};
    along_box(node, [&](T x, const Span<T>* span) {
      const double below = widen(span->low) - widen(x), above = widen(x) - widen(span->high);
      sums.low = add_exactly(fmax(fmax(below, above), 0.0), sums.low, metric);
      sums.high = add_exactly(fmin(below, above), sums.high, metric);
    });
    steps += 2.0f * FLOAT64_STEPS * d;
    return sums;
  }

  // A difference of squares, factored so that it keeps its sign however far away the query is.
  __device__ bool is_nearer_to_sibling(int node) const {
    T saving = 0;
    along_box<2>(node, [&](T x, const Span<T>* span) {
      const T own = fmin(fmax(x, span->low), span->high);
      const T sibling = fmin(fmax(x, span[1].low), span[1].high);
      saving = fma(sibling - own, (x - own) + (x - sibling), saving);
    });
    return saving > 0;
  }
};
