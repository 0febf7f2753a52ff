// Moments of a batch of rows under its shares, (k, pitch), which are zero for a pair left out.
//
// Rows and points are padded with zeros to whole 128-bit runs. A lane's cell is the set of sums
// that it keeps in registers. The batch is cut into segments of `segment_rows`, and each has a slot
// of `partials` to itself, which it adds to batch after batch. `partials` is (slots, k, sums in a
// cell, cells): a cell's count, then its first moments, then its second ones.
#include "ptx.cuh"
#include "runs.cuh"
#include "shares.cuh"

// A ProductCell is 8 float32 columns square, or 4 float64 ones.
constexpr int SIDE_BYTES = 32;
// A ColumnCell is 4 float32 components, or 2 float64 ones, by 4 columns.
constexpr int GROUP_BYTES = 16;
constexpr int CELL_COLUMNS = 4;
// The columns that a thread of blend_gaps takes, and the shares that it loads before it waits.
constexpr int BLENDED_COLUMNS = 16;
constexpr int BLENDED_SHARES = 8;
// The rows that a warp keeps before it visits them.
constexpr int FEWEST_KEPT = 32;
// The runs that one prefetch brings.
constexpr int LINE_RUNS = 8;
// Sums in T go to float64 once they hold this many rows.
constexpr int CARRY_ROWS = 256;
// The most blocks of sum_squares that fit a multiprocessor's registers without spills.
template <typename T>
#if __CUDA_ARCH__ < 1000
constexpr int SQUARING_BLOCKS = sizeof(T) == 4 ? 4 : 3;
#else
constexpr int SQUARING_BLOCKS = 3;
#endif

// What one lane takes. `width` lanes share a row, so a warp takes several narrow rows at once, and
// any lanes left over keep sums of zero. Neighbouring warps share their segment, which the cache
// then holds.
struct Place {
  int n_cells, width, strips, strip, cell, group, slot;
  bool writes;

  __device__ Place(long long first_block, int n_groups, int n_cells, int width)
      : n_cells(n_cells), width(width), strips(ceil_div(n_cells, width)) {
    const long long warp = grid_warp(first_block);
    strip = warp % strips, cell = strip * width + lane_index() % width;
    group = warp / strips % n_groups, slot = warp / strips / n_groups;
    writes = lane_index() < width && cell < n_cells;
    cell = min(cell, n_cells - 1);
  }

  // Adds `sums`, over the lanes with this cell, to the next lines from `to`, and clears them.
  // The whole warp calls it.
  template <typename T, int N>
  __device__ void carry(T (&sums)[N], double*& to) const {
    // Or else the compiler works out every address ahead of the caller's loop, and spills them.
    const int stride = __shfl_sync(ALL_LANES, n_cells, 0);
    double before[N];  // All loads are issued before any is waited for.
#pragma unroll
    for (int i = 0; i < N; ++i) before[i] = writes ? to[i * stride] : 0;
    for (int step = width; step + width <= WARP; step *= 2)
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const T further = __shfl_sync(ALL_LANES, sums[i], (lane_index() + step) % WARP);
        sums[i] = fma(further, T(lane_index() + step < WARP), sums[i]);
      }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (writes) to[i * stride] = before[i] + widen(sums[i]);
      sums[i] = 0;
    }
    to += N * stride;
  }
};

// N columns, in runs that lie `period` apart so that neighbouring lanes read
// neighbouring ones. Runs past the last repeat it, and their sums are never used.
template <typename T, int N>
struct Columns {
  static constexpr int RUNS = N / RUN<T>;
  struct Values {
    Run<T> runs[RUNS];
    __device__ T operator[](int column) const { return runs[column / RUN<T>].at[column % RUN<T>]; }
  };
  unsigned starts[RUNS];

  __device__ Columns(int first, int d) {
#pragma unroll
    for (int i = 0; i < RUNS; ++i)
      starts[i] = min(first + i * ceil_div(d, N), ceil_div(d, RUN<T>) - 1);
  }
  // Of the row that begins at this run. In 32 bits, an address takes half the instructions.
  __device__ Values of(const T* table, unsigned offset = 0) const {
    Values values;
#pragma unroll
    for (int i = 0; i < RUNS; ++i) values.runs[i] = ((const Run<T>*)table)[starts[i] + offset];
    return values;
  }
};

// Where a column is among the `Columns` of N: in which, and at what index.
template <typename T, int N>
struct ColumnPlace {
  int first, index;

  __device__ ColumnPlace(int column, int d) {
    const int run = column / RUN<T>, period = ceil_div(d, N);
    first = run % period, index = run / period * RUN<T> + column % RUN<T>;
  }
};

// The rows in which a warp's components have a share. An entry of zeros follows the last.
template <typename T, int COMPONENTS, int SIFTED_ROWS>
struct KeptRows {
  struct alignas(COMPONENTS * sizeof(T)) Shares {
    T at[COMPONENTS];
  };
  Shares shares[FEWEST_KEPT + SIFTED_ROWS];
  unsigned offsets[FEWEST_KEPT + SIFTED_ROWS];  // In runs.

  // Passes the first `count` to a cell, and returns the most that any lane took.
  template <typename Cell>
  __device__ int visit(Cell& cell, int width, int count) const {
    constexpr int AHEAD = Cell::AHEAD;
    static_assert(AHEAD * COMPONENTS <= WARP);
    const int abreast = WARP / width, steps = ceil_div(count, abreast);
    int at = lane_index() / width < abreast ? lane_index() / width : count;
    typename Cell::Loaded ahead[AHEAD];
#pragma unroll
    for (int i = 0; i < AHEAD; ++i) ahead[i] = cell.load(offsets[min(at + i * abreast, count)]);
#pragma unroll 1  // Unrolled, the next rows' loads sink to where they are needed.
    for (int step = 0; step < steps; step += AHEAD) {
      // A bit for each step and component that has a share. A vote makes the branches on it cheap.
      unsigned needed = ALL_LANES;
      if (COMPONENTS > 1 && abreast == 1) {
        const Shares& own = shares[min(step + lane_index() / COMPONENTS, count)];
        needed = __ballot_sync(ALL_LANES, own.at[lane_index() % COMPONENTS] != 0);
      }
#pragma unroll
      for (int i = 0; i < AHEAD; ++i, at += abreast) {
        const Shares own = shares[min(at, count)];
        const unsigned next = offsets[min(at + AHEAD * abreast, count)];
        cell.add(ahead[i], own.at, needed >> i * COMPONENTS);
        ahead[i] = cell.load(next);
      }
    }
    return steps;
  }
};

// A table of distances stands for shares if `scales` is not null; see normalise_joints.
template <typename T>
struct Normaliser {
  const RowScale<T>* scales;
  const T *heights, *cutoffs;
  T largest;

  template <int N>
  __device__ void apply(T (&values)[N], int row, int leader, int k) const {
    const RowScale<T> scale = scales[row];
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const int component = min(leader + j, k - 1);
      values[j] = scale.share(capped(values[j], largest), heights[component], cutoffs[component]);
    }
  }
};

// Passes to a cell each row of the lane's segment that has a share in the cell's components.
//
// Cell
//   COMPONENTS     How many it takes. The last group is padded with zero shares.
//   SIFTED_ROWS    How many rows' shares it has registers to load at once.
//   AHEAD          How many rows it loads before it adds the first.
//   PREFETCHES     Whether each kept row asks for the row of `X` one sifting later. Otherwise, with
//                  few loads ahead, the warps that share a segment all wait for memory together.
//   load(offset)   What it needs of a row from global memory.
//   add(loaded, shares, needed)  It may skip a component whose bit in `needed` is clear.
//   carry()        Moves its sums to float64. The whole warp calls it.
// Memory
//   Shared     KeptRows for each warp.
// Invariants
//   - Kept rows stay in order, so the shares alone fix the order of every sum.
//   - `pitch` is a multiple of four warps' rows, so some past the last may be read; none is kept.
//   - A lane's sum in T has fewer than CARRY_ROWS + FEWEST_KEPT + SIFTED_ROWS terms.
template <typename T, typename Cell>
__device__ inline void sum_segment(Cell& cell, const Place& place, const T* shares, int n, int d,
                                   long long pitch, int k, int segment_rows,
                                   const Normaliser<T> normaliser = {}) {
  constexpr int COMPONENTS = Cell::COMPONENTS, SIFTED_ROWS = Cell::SIFTED_ROWS;
  constexpr int TURNS = SIFTED_ROWS / WARP;
  using Kept = KeptRows<T, COMPONENTS, SIFTED_ROWS>;
  __shared__ Kept kept_by_warp[WARPS];
  Kept& kept = kept_by_warp[warp_index()];

  const int leader = place.group * COMPONENTS, runs = ceil_div(d, RUN<T>);
  const int start = place.slot * segment_rows, stop = min(start + segment_rows, n);
  int count = 0, uncarried = 0;
  for (int first = start; first < stop; first += SIFTED_ROWS) {
    const bool is_last = first + SIFTED_ROWS >= stop;
    typename Kept::Shares loaded[TURNS];
#pragma unroll
    for (int j = 0; j < COMPONENTS; ++j) {
      const T* line = shares + min(leader + j, k - 1) * pitch + first;
#pragma unroll
      for (int turn = 0; turn < TURNS; ++turn)
        loaded[turn].at[j] =
            turn < 4 || first + turn * WARP < stop ? __ldg(line + turn * WARP + lane_index()) : 0;
      const int next = SIFTED_ROWS + lane_index() * TURNS;
      if (first + next < stop) prefetch(line + next);
    }
    if (normaliser.scales)
#pragma unroll
      for (int turn = 0; turn < TURNS; ++turn)
        normaliser.apply(loaded[turn].at, first + turn * WARP + lane_index(), leader, k);

    __syncwarp();  // The rows kept last have been read.
#pragma unroll
    for (int turn = 0; turn < TURNS; ++turn) {
      const int row = first + turn * WARP + lane_index();
      bool keeps = false;
#pragma unroll
      for (int j = 0; j < COMPONENTS; ++j) {
        if (j > 0 && leader + j >= k) loaded[turn].at[j] = 0;
        keeps |= row < stop && loaded[turn].at[j] != 0;
      }
      const unsigned keepers = __ballot_sync(ALL_LANES, keeps), offset = unsigned(row) * runs;
      const int at = count + __popc(keepers & ((1u << lane_index()) - 1));
      count += __popc(keepers);
      if (!keeps) continue;
      kept.shares[at] = loaded[turn], kept.offsets[at] = offset;
      if (Cell::PREFETCHES && row + SIFTED_ROWS < stop)
#pragma unroll 1
        for (int run = place.strip * LINE_RUNS; run < runs; run += place.strips * LINE_RUNS)
          prefetch((const Run<T>*)cell.X + (offset + SIFTED_ROWS * runs + run));
    }

    if (count >= FEWEST_KEPT || (count && is_last)) {
      if (lane_index() == 0) kept.shares[count] = {}, kept.offsets[count] = 0;
      __syncwarp();  // These rows are kept.
      uncarried += kept.visit(cell, place.width, count), count = 0;
    }
    if (uncarried >= CARRY_ROWS || (uncarried && is_last)) cell.carry(), uncarried = 0;
  }
}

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

// Writes each row's total share, and its blended gap: the mean of row - about[j] under its shares.
//
// Threads
//   One thread per row and BLENDED_COLUMNS columns; a warp takes 32 rows, and skips a component in
//   which none has a share.
// Invariants
//   - A row with one share gets exactly that gap, and so adds exactly no drift.
template <typename T>
__global__ void __launch_bounds__(THREADS)
    blend_gaps(long long first_block, const T* __restrict__ X, int n, int d,
               const T* __restrict__ shares, long long pitch, int k, const T* __restrict__ about,
               T* __restrict__ totals, T* __restrict__ blended) {
  constexpr int RUNS = BLENDED_COLUMNS / RUN<T>;
  const int strips = ceil_div(d, BLENDED_COLUMNS), runs = ceil_div(d, RUN<T>);
  const int first = grid_warp(first_block) % strips * RUNS, count = runs - first;
  const long long row = grid_warp(first_block) / strips * WARP + lane_index();
  if (row >= n) return;
  T total = 0;
#pragma unroll BLENDED_SHARES
  for (int component = 0; component < k; ++component) total += shares[component * pitch + row];
  if (first == 0) totals[row] = total;

  Run<T> values[RUNS] = {}, gaps[RUNS] = {};
#pragma unroll
  for (int i = 0; i < RUNS; ++i)
    if (i < count) values[i] = ((const Run<T>*)X)[row * runs + first + i];
  for (long long leader = 0; leader < k; leader += BLENDED_SHARES) {
    T loaded[BLENDED_SHARES];
#pragma unroll
    for (int j = 0; j < BLENDED_SHARES; ++j)
      loaded[j] = leader + j < k ? shares[(leader + j) * pitch + row] : 0;
#pragma unroll
    for (int j = 0; j < BLENDED_SHARES; ++j) {
      if (loaded[j] == 0) continue;
      const T fraction = loaded[j] / total;
#pragma unroll
      for (int i = 0; i < RUNS; ++i) {
        if (i >= count) break;
        const Run<T> point = ((const Run<T>*)about)[(leader + j) * runs + first + i];
#pragma unroll
        for (int c = 0; c < RUN<T>; ++c)
          gaps[i].at[c] = fma(fraction, values[i].at[c] - point.at[c], gaps[i].at[c]);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < RUNS; ++i)
    if (i < count) ((Run<T>*)blended)[row * runs + first + i] = gaps[i];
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
