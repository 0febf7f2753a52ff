// Products with a kernel matrix that is never stored.
#include "direct_tile.cuh"

// A launch takes this many bytes of each point's row of the vectors.
constexpr int VECTOR_BYTES = 64;

// Numbered as in `kernels/gram.py`.
enum Kind { RBF, POLY, SIGMOID };

template <typename T>
struct Formula {
  int kind;
  T gamma, coef0, degree;
  int whole_degree;  // -1 if the degree is not whole.

  __device__ T operator()(SquaredGap, T sq_distance) const { return exp(-gamma * sq_distance); }

  __device__ T operator()(Product, T product) const {
    T base = fma(gamma, product, coef0);
    if (kind == SIGMOID) return tanh(base);
    if (whole_degree < 0) return exp(degree * log(base));
    T power = 1;
    for (int bits = whole_degree; bits; bits /= 2, base *= base)
      if (bits % 2) power *= base;
    return power;
  }
};

template <typename T, typename Step>
struct AddProducts {
  static constexpr int WIDTH = VECTOR_BYTES / sizeof(T);
  using Tile = DirectTile<T, 4, Step>;
  using State = Vector<T, WIDTH>;

  Formula<T> formula;
  const State* __restrict__ vectors;
  int n_points;
  double* out;

  __device__ State begin(TileRow) const { return {}; }

  __device__ void take(State& sums, TileRow, int first, const T (&values)[Tile::SLOTS]) const {
#pragma unroll
    for (int slot = 0; slot < Tile::SLOTS; ++slot) {
      const int point = first + center_in(slot);
      const T value = point < n_points ? formula(Step{}, values[slot]) : 0;
      const State vector = vectors[min(point, n_points - 1)];
#pragma unroll
      for (int i = 0; i < WIDTH; ++i) sums.at[i] = fma(value, vector.at[i], sums.at[i]);
    }
  }

  __device__ State gather(State sums) const {
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) sums.at[i] = lane_sum(sums.at[i], 1, QUAD);
    return sums;
  }

  __device__ void end(const State& sums, TileRow row) const {
    if (!row.real) return;
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) out[row.index * WIDTH + i] += sums.at[i];
  }
};

template <typename T, typename Step>
__device__ inline void add_products(const T* X, int m, int d, const T* points, int n,
                                    Formula<T> formula, const T* vectors, double* out) {
  using Reduction = AddProducts<T, Step>;
  __shared__ typename Reduction::Tile::Stage stage;
  typename Reduction::Tile tile{stage, X, points, {n, nullptr}, d};
  Reduction reduction{formula, (const typename Reduction::State*)vectors, n, out};
  sweep(tile, {m, nullptr}, n, reduction);
}

// Adds K(X, points) @ vectors to `out`, for "rbf". Contract: kernel_times().
//
// Threads
//   Blocks stride over tiles of 128 rows, and visit all points for each, 16 at a time.
// Memory
//   As DirectTile. A row of `vectors` has VECTOR_BYTES, read in 128-bit loads that a warp's quads
//   share, and a row of `out` has as many values. A thread keeps four rows' sums in registers.
// Invariants
//   - Each row of `out` has one writer, and launches add to it in the host's order.
template <typename T>
__global__ void __launch_bounds__(THREADS)
    add_rbf_products(const T* X, int m, int d, const T* points, int n, T gamma, const T* vectors,
                     double* out) {
  add_products<T, SquaredGap>(X, m, d, points, n, {RBF, gamma}, vectors, out);
}

// The same for the kernels that are functions of a dot product.
template <typename T>
__global__ void __launch_bounds__(THREADS)
    add_dot_products(const T* X, int m, int d, const T* points, int n, int kind, T gamma, T coef0,
                     T degree, int whole_degree, const T* vectors, double* out) {
  const Formula<T> formula{kind, gamma, coef0, degree, whole_degree};
  add_products<T, Product>(X, m, d, points, n, formula, vectors, out);
}
