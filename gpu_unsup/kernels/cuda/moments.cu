// Moments of a batch of rows under its shares, (k, pitch), which are zero for a pair left out.
//
// Rows and points are padded with zeros to whole 128-bit runs. A lane's cell is the set of sums
// that it keeps in registers. The batch is cut into segments of `segment_rows`, and each has a slot
// of `partials` to itself, which it adds to batch after batch. `partials` is (slots, k, sums in a
// cell, cells): a cell's count, then its first moments, then its second ones.
#include "moment_cells.cuh"

// A ProductCell is 8 float32 columns square, or 4 float64 ones.
constexpr int SIDE_BYTES = 32;
// A ColumnCell is 4 float32 components, or 2 float64 ones, by 4 columns.
constexpr int GROUP_BYTES = 16;
constexpr int CELL_COLUMNS = 4;
// The most blocks of sum_squares that fit a multiprocessor's registers without spills.
template <typename T>
#if __CUDA_ARCH__ < 1000
constexpr int SQUARING_BLOCKS = sizeof(T) == 4 ? 4 : 3;
#else
constexpr int SQUARING_BLOCKS = 3;
#endif

// Several components by CELL_COLUMNS columns. The second sum is of share * gap^2, or if TIED, of
// share * (gap - the row's blended gap).
template <typename T, bool TIED>
struct ColumnCell {
  static constexpr int COMPONENTS = GROUP_BYTES / sizeof(T), SUMS = 1 + 2 * CELL_COLUMNS;
  using Own = Columns<T, CELL_COLUMNS>;
  struct Loaded {
    typename Own::Values tables[1 + TIED];  // The row, and its blended gap.
  };
  static constexpr int SIFTED_ROWS = 128, AHEAD = 64 / sizeof(Loaded);
  static constexpr bool PREFETCHES = false;

  const Place& place;
  Own columns;
  const T *X, *blended;
  int components;
  double* lines;
  typename Own::Values points[COMPONENTS];
  T sums[COMPONENTS][SUMS];

  __device__ static void sum(long long first_block, const T* X, const T* blended, int n, int d,
                             const T* shares, long long pitch, int k, const T* about,
                             int width, int segment_rows, double* partials,
                             const Normaliser<T> normaliser = {}) {
    const Place place(first_block, ceil_div(k, COMPONENTS), ceil_div(d, CELL_COLUMNS), width);
    if (place.slot >= ceil_div(n, segment_rows)) return;
    const int leader = place.group * COMPONENTS;
    double* lines = partials + ((long long)place.slot * k + leader) * SUMS * place.n_cells;
    ColumnCell cell{place, {place.cell, d}, X, blended, k - leader, lines + place.cell};
#pragma unroll
    for (int j = 0; j < COMPONENTS; ++j)
      cell.points[j] = cell.columns.of(about + min(leader + j, k - 1) * padded_width<T>(d));
    sum_segment(cell, place, shares, n, d, pitch, k, segment_rows, normaliser);
  }

  __device__ Loaded load(unsigned offset) const {
    Loaded loaded = {{columns.of(X, offset)}};
    if (TIED) loaded.tables[TIED] = columns.of(blended, offset);
    return loaded;
  }

  __device__ void add(const Loaded& loaded, const T (&shares)[COMPONENTS], unsigned needed) {
#pragma unroll
    for (int j = 0; j < COMPONENTS; ++j) {
      if (!(needed >> j & 1)) continue;
      sums[j][0] += shares[j];
#pragma unroll
      for (int i = 0; i < CELL_COLUMNS; ++i) {
        T &first = sums[j][1 + i], &second = sums[j][1 + CELL_COLUMNS + i];
        const T gap = loaded.tables[0][i] - points[j][i];
        first = fma(shares[j], gap, first);
        second = TIED ? fma(shares[j], gap - loaded.tables[TIED][i], second)
                      : fma(shares[j] * gap, gap, second);
      }
    }
  }

  __device__ void carry() {
    double* to = lines;
#pragma unroll
    for (int j = 0; j < COMPONENTS; ++j)
      if (j < components) place.carry(sums[j], to);
  }
};

// Moments for diagonal components, in four operations per pair and column. It can take distances
// for `shares`, which spares them a trip to memory and back; see Normaliser.
//
// Threads
//   One warp per segment, group of components and strip of `width` cells; see ColumnCell.
// Memory
//   As sum_segment.
template <typename T>
__global__ void __launch_bounds__(THREADS, SQUARING_BLOCKS<T>)
    sum_squares(long long first_block, const T* X, int n, int d, const T* shares, long long pitch,
                int k, const T* about, int width, int segment_rows, double* partials,
                const T* scales, const T* heights, const T* cutoffs, T largest) {
  const Normaliser<T> normaliser{(const RowScale<T>*)scales, heights, cutoffs, largest};
  ColumnCell<T, false>::sum(first_block, X, nullptr, n, d, shares, pitch, k, about, width,
                            segment_rows, partials, normaliser);
}

// As sum_squares, for tied components: in place of squares, the drifts that tied.py defines.
template <typename T>
__global__ void __launch_bounds__(THREADS, 3)
    sum_drifts(long long first_block, const T* X, const T* blended, int n, int d, const T* shares,
               long long pitch, int k, const T* about, int width, int segment_rows,
               double* partials) {
  ColumnCell<T, true>::sum(first_block, X, blended, n, d, shares, pitch, k, about, width,
                           segment_rows, partials);
}

// One component's products of two sets of columns, `across` being no later than `down`. The other
// half of the matrix is left to symmetry.
template <typename T>
struct ProductCell {
  static constexpr int COMPONENTS = 1, SIFTED_ROWS = 256, AHEAD = 2;
  static constexpr int SIDE = SIDE_BYTES / sizeof(T), SUMS = 1 + SIDE * (1 + SIDE);
  static constexpr bool PREFETCHES = true;
  using Side = Columns<T, SIDE>;
  struct Loaded {
    typename Side::Values across, down;
  };

  const Place& place;
  Side across, down;
  const T* X;
  double* lines;
  Loaded point;
  T count_and_first[1 + SIDE], second[SIDE][SIDE];

  __device__ Loaded from(const T* table, unsigned offset = 0) const {
    return {across.of(table, offset), down.of(table, offset)};
  }
  __device__ Loaded load(unsigned offset) const { return from(X, offset); }

  __device__ void add(const Loaded& loaded, const T (&share)[1], unsigned) {
    count_and_first[0] += share[0];
#pragma unroll
    for (int j = 0; j < SIDE; ++j) {
      const T weighted = share[0] * (loaded.down[j] - point.down[j]);
      count_and_first[1 + j] += weighted;
#pragma unroll
      for (int i = 0; i < SIDE; ++i)
        second[j][i] = fma(weighted, loaded.across[i] - point.across[i], second[j][i]);
    }
  }

  __device__ void carry() {
    double* to = lines;
    place.carry(count_and_first, to);
#pragma unroll
    for (int j = 0; j < SIDE; ++j) place.carry(second[j], to);
  }
};

// Moments for components with full covariances. A null `about` stands for the origin.
//
// Threads
//   One warp per segment, component and strip of `width` cells; see ProductCell.
// Memory
//   As sum_segment. A pair with no share costs only the read of that share.
template <typename T>
__global__ void __launch_bounds__(THREADS, 2)
    sum_products(long long first_block, const T* X, int n, int d, const T* shares, long long pitch,
                 int k, const T* about, int width, int segment_rows, double* partials) {
  using Cell = ProductCell<T>;
  const int period = ceil_div(d, Cell::SIDE);
  const Place place(first_block, k, period * (period + 1) / 2, width);
  if (place.slot >= ceil_div(n, segment_rows)) return;
  int across = place.cell, down = 0;
  while (across > down) across -= ++down;
  double* lines = partials + ((long long)place.slot * k + place.group) * Cell::SUMS * place.n_cells;
  Cell cell{place, {across, d}, {down, d}, X, lines + place.cell};
  if (about) cell.point = cell.from(about + place.group * padded_width<T>(d));
  sum_segment(cell, place, shares, n, d, pitch, k, segment_rows);
}

// Which of a component's partial sums, in `n_cells` ProductCells, make up an entry of its moments:
// the count, d first moments, and then the second ones. Mirrored entries get the same.
template <typename T>
__device__ inline long long product_source(long long entry, int d, long long n_cells) {
  constexpr int SIDE = ProductCell<T>::SIDE;
  using Column = ColumnPlace<T, SIDE>;
  if (entry <= d) {
    const Column down(entry - 1, d);
    return (1 + down.index) * n_cells + down.first * (down.first + 1) / 2;
  }
  const Column a((entry - 1 - d) / d, d), b((entry - 1 - d) % d, d);
  const bool is_lower = a.first > b.first || (a.first == b.first && a.index > b.index);
  const Column down = is_lower ? a : b, across = is_lower ? b : a;
  const int sum = 1 + SIDE * (1 + down.index) + across.index;
  return sum * n_cells + down.first * (down.first + 1) / 2 + across.first;
}

// The same in ColumnCells.
template <typename T>
__device__ inline long long column_source(long long entry, int d, long long n_cells) {
  const ColumnPlace<T, CELL_COLUMNS> column((entry - 1) % d, d);
  return (1 + (entry - 1) / d * CELL_COLUMNS + column.index) * n_cells + column.first;
}

// Adds up the slots, whose cells have `n_sums` each. With d = 0 it adds up plain numbers.
//
// Threads
//   `width` lanes per result deal out the slots. Lanes past the last result repeat it.
template <typename T>
__global__ void finish_moments(const double* __restrict__ partials, int slots, int width, int k,
                               int n_sums, int n_cells, int d, int are_products, double* counts,
                               double* first, double* second) {
  const long long n_second = are_products ? (long long)d * d : d, size = 1 + d + n_second;
  const long long index = min(grid_thread() / width, k * size - 1);
  const long long component = index / size, entry = index % size;
  const long long source = entry == 0     ? 0
                           : are_products ? product_source<T>(entry, d, n_cells)
                                          : column_source<T>(entry, d, n_cells);
  double sum = 0;
#pragma unroll 8
  for (long long slot = lane_index() % width; slot < slots; slot += width)
    sum += partials[(slot * k + component) * n_sums * n_cells + source];
  sum = lane_sum(sum, 1, width);

  if (grid_thread() != index * width) return;
  if (entry == 0) counts[component] = sum;
  else if (entry <= d) first[component * d + entry - 1] = sum;
  else second[component * n_second + entry - 1 - d] = sum;
}
