// Filling the leaves of the neighbour index, and summing them up at its nodes.
#include "tree.cuh"

// Copies the points into `leaves`. The last leaf is filled up with the last row.
//
// Threads
//   One thread per position.
template <typename T>
__global__ void fill_leaves(const T* __restrict__ values, const double* __restrict__ scales, int n,
                            int width, const int* __restrict__ rows, T* __restrict__ leaves) {
  const long long position = grid_thread();
  if (position - lane_index() >= n) return;
  const long long row = max(rows[min(position, n - 1ll)], 0);
  leaves += place_in_leaves(position, width);
  for (int column = 0; column < width; ++column) {
    const T value = values[row * width + column];
    leaves[column * LEAF] = scales ? T(widen(value) * scales[row]) : value;
  }
}

// From the summaries of 2^base rows each, makes those of the five levels above. The root has 2^top
// rows, and nodes lie `pitch` items apart. Each thread takes one summary, or at base 0 one row.
template <typename Item, typename OfPosition>
__device__ inline void fold_up(int n, int top, int base, Item* nodes, int pitch, Item nothing,
                               OfPosition of_position) {
  const long long item = grid_thread(), node = (1ll << (top - base)) + item;
  const bool real = item << base < n;
  Item value = !real ? nothing : base ? nodes[node * pitch] : of_position(item);
  for (int step = 1; step <= LEAF_BITS && base + step <= top; ++step) {
    value = join_across(value, 1 << (step - 1));
    if (real && base + step >= LEAF_BITS && item % (1 << step) == 0)
      nodes[(node >> step) * pitch] = value;
  }
}

// A Span for each column of each node.
template <typename T>
__global__ void fold_boxes(int n, int top, int base, const T* leaves, int width, T* boxes) {
  for (int column = 0; column < width; ++column)
    fold_up(n, top, base, (Span<T>*)boxes + column, width, {infinity(), -infinity()},
            [=](long long position) {
              const T value = leaves[place_in_leaves(position, width) + column * LEAF];
              return Span<T>{value, value};
            });
}

// The Span of each node's labels, leaving out negative ones. With none, `high` is negative.
__global__ void fold_labels(int n, int top, int base, const int* labels, int* spans) {
  const Span<int> nothing = {HIGHEST_INT, -1};
  fold_up(n, top, base, (Span<int>*)spans, 1, nothing, [=](long long position) {
    const int label = labels[position];
    return label < 0 ? nothing : Span<int>{label, label};
  });
}

__global__ void fold_weights(int n, int top, int base, const double* weights, double* totals) {
  fold_up(n, top, base, totals, 1, 0.0, [=](long long position) { return weights[position]; });
}
