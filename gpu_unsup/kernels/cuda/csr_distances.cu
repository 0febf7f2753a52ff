// Squared distances from CSR rows to dense centres, in float64. Contract: CsrDistances.
// Each kernel takes the n rows that `indptr` begins, and `cancelled` is the contract's CANCELLED.
#include "common.cuh"

// A sum of rounded squares to twice float64's digits: `low` collects what `high` rounds away.
struct Squares {
  double high, low;

  __device__ void add(double value) {
    const double square = __dmul_rn(value, value), sum = high + square, taken = sum - high;
    low += (high - (sum - taken)) + (square - taken);
    high = sum;
  }
};

// Writes each centre's squared norm, as Squares, and its count of nonzero values.
//
// Threads
//   One block per centre, so equal centres get equal bits.
// Invariants
//   - The threads' high parts are cut to a grid on which they add up without rounding.
__global__ void summarise_centers(const double* __restrict__ centers, int d, double* sq_norms,
                                  int* n_nonzero) {
  const double* center = centers + (long long)blockIdx.x * d;
  Squares own = {};
  int count = 0;
#pragma unroll 8
  for (long long column = threadIdx.x; column < d; column += THREADS) {
    own.add(center[column]);
    count += center[column] != 0;
  }
  const double grid = 2 * block_sum(own.high), cut = (own.high + grid) - grid;
  const Squares squares = {block_sum(cut), block_sum(own.low + (own.high - cut))};
  count = block_sum(count);
  if (threadIdx.x == 0) ((Squares*)sq_norms)[blockIdx.x] = squares, n_nonzero[blockIdx.x] = count;
}

struct Expansion {
  double distance;
  bool doubtful;
};

// One row's distances. A thread sums each in the row's order.
template <typename T>
struct CsrRow {
  const T* data;
  const int* indices;
  long long begin, end;
  const double* centers;
  const double* sq_norms;
  const int* n_nonzero;
  int d;
  double cancelled;

  // `table` holds the k centres transposed, so that neighbouring threads read neighbouring values.
  __device__ Expansion expand(const double* table, long long k, int center) const {
    double product = 0, sq_norm = 0;
    for (long long i = begin; i < end; ++i) {
      const double value = widen(data[i]);
      product = fma(value, __ldg(table + indices[i] * k + center), product);
      sq_norm = fma(value, value, sq_norm);
    }
    const Squares whole = ((const Squares*)sq_norms)[center];
    const double distance = fma(-2.0, product, (whole.high + whole.low) + sq_norm);
    return {distance, distance < cancelled * sq_norm};
  }

  // Direct differences on the row's own columns, plus the centre's squares on the others.
  __device__ double direct(int center) const {
    const double* values = centers + (long long)center * d;
    double gaps = 0;
    Squares covered = {};
    int n_covered = 0;
    for (long long i = begin; i < end; ++i) {
      const double value = values[indices[i]], gap = widen(data[i]) - value;
      gaps = fma(gap, gap, gaps), n_covered += value != 0;
      covered.add(value);
    }
    if (n_covered == n_nonzero[center]) return gaps;
    const Squares whole = ((const Squares*)sq_norms)[center];
    const double others = (whole.high - covered.high) + (whole.low - covered.low);
    return others > 0 ? gaps + others : gaps;
  }
};

// Fills n columns of `distances`, (k, pitch), from `first`.
//
// Threads
//   One thread per pair. Neighbours share a row, and so each stored value.
template <typename T>
__global__ void measure_csr(const T* data, const int* indices, const long long* indptr, int n,
                            int d, const double* centers, const double* sq_norms,
                            const int* n_nonzero, double cancelled, const double* table, int k,
                            long long first, long long pitch, double* distances) {
  const long long index = grid_thread() / k;
  const int center = grid_thread() % k;
  if (index >= n) return;
  const CsrRow<T> row{data,     indices,   indptr[index], indptr[index + 1], centers,
                      sq_norms, n_nonzero, d,             cancelled};
  const Expansion pair = row.expand(table, k, center);
  distances[center * pitch + first + index] = pair.doubtful ? row.direct(center) : pair.distance;
}

// Writes each row's closest centre.
//
// Threads
//   lanes_for(k) lanes per row deal out the centres. Lanes past the last row repeat it.
// Invariants
//   - A lone doubtful distance is the smallest, whatever its last digits. So only a row with
//     several goes round again, by direct differences.
template <typename T>
__global__ void label_csr(const T* data, const int* indices, const long long* indptr, int n, int d,
                          const double* centers, const double* sq_norms, const int* n_nonzero,
                          double cancelled, const double* table, int k, int* labels) {
  const int width = lanes_for(k), member = lane_index() % width;
  const long long index = min(grid_thread() / width, n - 1LL);
  const CsrRow<T> row{data,     indices,   indptr[index], indptr[index + 1], centers,
                      sq_norms, n_nonzero, d,             cancelled};
  double least;
  int label;
  auto search = [&](bool redo) {
    int n_doubtful = 0;
    least = infinity(), label = 0;
    for (int center = member; center < k; center += width) {
      Expansion pair = row.expand(table, k, center);
      if (pair.doubtful && redo) pair.distance = row.direct(center);
      if (pair.distance < least) least = pair.distance, label = center;
      n_doubtful += pair.doubtful;
    }
    return n_doubtful;
  };
  if (lane_sum(search(false), 1, width) > 1) search(true);

  for (int bit = 1; bit < width; bit *= 2) {
    const double rival = __shfl_xor_sync(ALL_LANES, least, bit);
    const int rival_label = __shfl_xor_sync(ALL_LANES, label, bit);
    if (rival < least || (rival == least && rival_label < label))
      least = rival, label = rival_label;
  }
  if (grid_thread() == index * width) labels[index] = label;
}

// Contract: sq_distances_to_assigned().
//
// Threads
//   One thread per row.
template <typename T>
__global__ void measure_csr_assigned(const T* data, const int* indices, const long long* indptr,
                                     int n, int d, const double* centers, const double* sq_norms,
                                     const int* n_nonzero, double cancelled, const int* labels,
                                     double* sq_distances) {
  const long long index = grid_thread();
  if (index >= n) return;
  const CsrRow<T> row{data,     indices,   indptr[index], indptr[index + 1], centers,
                      sq_norms, n_nonzero, d,             cancelled};
  sq_distances[index] = row.direct(labels[index]);
}
