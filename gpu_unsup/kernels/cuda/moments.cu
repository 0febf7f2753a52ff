// Moments of a batch of rows under its shares, (k, pitch), which are zero for a pair left out.
//
// The batch is cut into segments of `segment_rows`. Each has a slot of `partials` to itself, which
// it adds to batch after batch: for each component a count, d first moments, and the second ones.
// A lane's cell is the set of those sums that it keeps in registers. A cell's columns lie `period`
// apart, so that neighbouring lanes read neighbouring values.
#include "common.cuh"

// A ProductCell is 8 float32 columns square, or 4 float64 ones.
constexpr int SIDE_BYTES = 32;
// A ColumnCell is 4 float32 components, or 2 float64 ones, by 4 columns. A larger one spills.
constexpr int GROUP_BYTES = 16;
constexpr int CELL_COLUMNS = 4;
// The columns that a thread of blend_gaps takes, and the shares that it loads before it waits.
constexpr int BLENDED_COLUMNS = 16;
constexpr int BLENDED_SHARES = 8;
// Rows that a warp sifts at a time.
constexpr int SIFTED_ROWS = 128;
// Sums in T go to float64 once they hold this many rows.
constexpr int CARRY_ROWS = 256;

// What one lane takes. `width` lanes share a row, so a warp takes several narrow rows at once, and
// any lanes left over keep sums of zero. Neighbouring warps share their segment, which the cache
// then holds.
struct Place {
  int width, cell, group;
  long long slot;
  bool writes;

  __device__ Place(long long first_block, int n_groups, int n_cells) {
    const long long warp = grid_warp(first_block);
    const int strips = ceil_div(n_cells, WARP);
    width = min(n_cells, WARP);
    cell = warp % strips * WARP + lane_index() % width;
    group = warp / strips % n_groups, slot = warp / strips / n_groups;
    writes = lane_index() < width && cell < n_cells;
    cell = min(cell, n_cells - 1);
  }

  // Adds `sums`, over the lanes with this cell, to the first `count` of to[0], to[stride], ...,
  // and clears them. The whole warp calls it.
  template <typename T, int N>
  __device__ void carry(T (&sums)[N], double* to, long long stride, int count) const {
    for (int step = width; step + width <= WARP; step *= 2)
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const T further = __shfl_sync(ALL_LANES, sums[i], (lane_index() + step) % WARP);
        if (lane_index() + step < WARP) sums[i] += further;
      }
    double before[N];  // All loads are issued before any is waited for.
#pragma unroll
    for (int i = 0; i < N; ++i) before[i] = writes && i < count ? to[i * stride] : 0;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (writes && i < count) to[i * stride] = before[i] + widen(sums[i]);
      sums[i] = 0;
    }
  }
};

// N columns, `period` apart. Those past the last repeat it, and are never carried.
template <typename T, int N>
struct Columns {
  struct Values {
    T at[N];
  };
  int first, period, d;

  __device__ int count() const { return ceil_div(d - first, period); }
  __device__ Values of(const T* row) const {
    Values values;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      // In bytes and 32 bits, an address takes half the instructions.
      const unsigned offset = min(first + i * period, d - 1) * sizeof(T);
      values.at[i] = __ldg((const T*)((const char*)row + offset));
    }
    return values;
  }
};

// Passes to a cell each row of the lane's segment that has a share in the cell's components.
//
// Cell
//   COMPONENTS                How many it takes. The last group is padded with its last.
//   load(row)                 What it needs of that row from global memory.
//   add(loaded, shares)
//   carry()                   Moves its sums to float64. The whole warp calls it.
// Memory
//   Shared     For each warp, the rows that it kept of the last SIFTED_ROWS, and their shares.
// Invariants
//   - Kept rows stay in order, so the shares alone fix the order of every sum.
//   - `pitch` is a multiple of SIFTED_ROWS, so rows past the last may be read; none is kept.
//   - A sum in T has fewer than CARRY_ROWS + SIFTED_ROWS terms.
template <typename T, typename Cell>
__device__ inline void sum_segment(Cell& cell, const Place& place, const T* shares, int n,
                                   long long pitch, int k, int segment_rows) {
  constexpr int COMPONENTS = Cell::COMPONENTS, TURNS = SIFTED_ROWS / WARP;
  struct alignas(COMPONENTS * sizeof(T)) Shares {
    T at[COMPONENTS];
  };
  __shared__ Shares kept_shares[WARPS][SIFTED_ROWS];
  __shared__ int kept_rows[WARPS][SIFTED_ROWS];
  Shares(&own_shares)[SIFTED_ROWS] = kept_shares[warp_index()];
  int(&own_rows)[SIFTED_ROWS] = kept_rows[warp_index()];

  const int abreast = WARP / place.width, components = k - place.group * COMPONENTS;
  const int start = place.slot * segment_rows, stop = min(start + segment_rows, n);
  shares += place.group * COMPONENTS * pitch + lane_index();
  int uncarried = 0;
  for (int first = start; first < stop; first += SIFTED_ROWS) {
    Shares loaded[TURNS];
#pragma unroll
    for (int turn = 0; turn < TURNS; ++turn)
#pragma unroll
      for (int j = 0; j < COMPONENTS; ++j)
        loaded[turn].at[j] = __ldg(shares + min(j, components - 1) * pitch + first + turn * WARP);
    __syncwarp();  // The rows kept last have been read.
    int count = 0;
#pragma unroll
    for (int turn = 0; turn < TURNS; ++turn) {
      const int row = first + turn * WARP + lane_index();
      bool keeps = false;
#pragma unroll
      for (int j = 0; j < COMPONENTS; ++j) keeps |= row < stop && loaded[turn].at[j] != 0;
      const unsigned keepers = __ballot_sync(ALL_LANES, keeps);
      const int at = count + __popc(keepers & ((1u << lane_index()) - 1));
      if (keeps) own_shares[at] = loaded[turn], own_rows[at] = row;
      count += __popc(keepers);
    }
    __syncwarp();  // These rows are kept.

    int at = lane_index() / place.width;
    if (at < min(abreast, count)) {
      auto next = cell.load(own_rows[at]);
#pragma unroll 1  // Unrolled, the next row's loads sink to where they are needed.
      for (; at < count; at += abreast) {
        const auto current = next;
        next = cell.load(own_rows[min(at + abreast, count - 1)]);
        cell.add(current, Shares(own_shares[at]).at);
      }
    }
    uncarried += count;
    if (uncarried >= CARRY_ROWS || (uncarried && first + SIFTED_ROWS >= stop))
      cell.carry(), uncarried = 0;
  }
}

// Several components by CELL_COLUMNS columns. The second sum is of share * gap^2, or if TIED, of
// share * (gap - the row's blended gap).
template <typename T, bool TIED>
struct ColumnCell {
  static constexpr int COMPONENTS = GROUP_BYTES / sizeof(T);
  using Own = Columns<T, CELL_COLUMNS>;
  struct Loaded {
    typename Own::Values row, blended;
  };

  const Place& place;
  Own columns;
  const T *X, *blended;
  int components;
  double* lines;
  typename Own::Values points[COMPONENTS];
  T counts[COMPONENTS], first[COMPONENTS][CELL_COLUMNS], second[COMPONENTS][CELL_COLUMNS];

  __device__ static void sum(long long first_block, const T* X, const T* blended, int n, int d,
                             const T* shares, long long pitch, int k, const T* about,
                             int segment_rows, double* partials) {
    const int period = ceil_div(d, CELL_COLUMNS);
    const Place place(first_block, ceil_div(k, COMPONENTS), period);
    if (place.slot * segment_rows >= n) return;
    const int leader = place.group * COMPONENTS;
    double* lines = partials + (place.slot * k + leader) * (1 + 2 * d);
    ColumnCell cell{place, {place.cell, period, d}, X, blended, k - leader, lines};
#pragma unroll
    for (int j = 0; j < COMPONENTS; ++j)
      cell.points[j] = cell.columns.of(about + (long long)min(leader + j, k - 1) * d);
    sum_segment(cell, place, shares, n, pitch, k, segment_rows);
  }

  __device__ Loaded load(long long row) const {
    Loaded loaded = {columns.of(X + row * columns.d)};
    if (TIED) loaded.blended = columns.of(blended + row * columns.d);
    return loaded;
  }

  __device__ void add(const Loaded& loaded, const T (&shares)[COMPONENTS]) {
#pragma unroll
    for (int j = 0; j < COMPONENTS; ++j) {
      counts[j] += shares[j];
#pragma unroll
      for (int i = 0; i < CELL_COLUMNS; ++i) {
        const T gap = loaded.row.at[i] - points[j].at[i];
        first[j][i] = fma(shares[j], gap, first[j][i]);
        second[j][i] = TIED ? fma(shares[j], gap - loaded.blended.at[i], second[j][i])
                            : fma(shares[j] * gap, gap, second[j][i]);
      }
    }
  }

  __device__ void carry() {
    const long long size = 1 + 2 * columns.d;
    place.carry(counts, lines, size, place.cell == 0 ? components : 0);
#pragma unroll
    for (int j = 0; j < COMPONENTS; ++j) {
      if (j >= components) break;
      double* line = lines + j * size + 1 + columns.first;
      place.carry(first[j], line, columns.period, columns.count());
      place.carry(second[j], line + columns.d, columns.period, columns.count());
    }
  }
};

// Moments for diagonal components, in four operations per pair and column.
//
// Threads
//   One warp per segment, group of components and strip of 32 cells; see ColumnCell. A row is
//   skipped if the whole group has no share in it.
// Memory
//   As sum_segment. A kept row is read once for the group.
template <typename T>
__global__ void __launch_bounds__(THREADS, 2)
    sum_squares(long long first_block, const T* X, int n, int d, const T* shares, long long pitch,
                int k, const T* about, int segment_rows, double* partials) {
  ColumnCell<T, false>::sum(first_block, X, nullptr, n, d, shares, pitch, k, about, segment_rows,
                            partials);
}

// As sum_squares, for tied components: in place of squares, the drifts that docs/cuda.md defines.
template <typename T>
__global__ void __launch_bounds__(THREADS, 2)
    sum_drifts(long long first_block, const T* X, const T* blended, int n, int d, const T* shares,
               long long pitch, int k, const T* about, int segment_rows, double* partials) {
  ColumnCell<T, true>::sum(first_block, X, blended, n, d, shares, pitch, k, about, segment_rows,
                           partials);
}

// One component's products of two sets of columns, with across.first <= down.first. The other half
// of the matrix is left to symmetry.
template <typename T>
struct ProductCell {
  static constexpr int COMPONENTS = 1, SIDE = SIDE_BYTES / sizeof(T);
  using Side = Columns<T, SIDE>;
  struct Loaded {
    typename Side::Values across, down;
  };

  const Place& place;
  Side across, down;
  const T* X;
  double* line;
  Loaded point;
  T count[1], first[SIDE], second[SIDE][SIDE];

  __device__ Loaded from(const T* row) const { return {across.of(row), down.of(row)}; }
  __device__ Loaded load(long long row) const { return from(X + row * down.d); }

  __device__ void add(const Loaded& loaded, const T (&share)[1]) {
    count[0] += share[0];
#pragma unroll
    for (int j = 0; j < SIDE; ++j) {
      const T weighted = share[0] * (loaded.down.at[j] - point.down.at[j]);
      first[j] += weighted;
#pragma unroll
      for (int i = 0; i < SIDE; ++i)
        second[j][i] = fma(weighted, loaded.across.at[i] - point.across.at[i], second[j][i]);
    }
  }

  __device__ void carry() {
    const int d = down.d, period = down.period;
    place.carry(count, line, 0, place.cell == 0);
    place.carry(first, line + 1 + down.first, period, across.first == 0 ? down.count() : 0);
#pragma unroll
    for (int j = 0; j < SIDE; ++j) {
      if (j * period >= d) break;
      const long long column = down.first + j * period;
      place.carry(second[j], line + 1 + d + column * d + across.first, period,
                  column < d ? across.count() : 0);
    }
  }
};

// Moments for components with full covariances. A null `about` stands for the origin.
//
// Threads
//   One warp per segment, component and strip of 32 cells; see ProductCell.
// Memory
//   As sum_segment. A pair with no share costs only the read of that share.
template <typename T>
__global__ void __launch_bounds__(THREADS, 2)
    sum_products(long long first_block, const T* X, int n, int d, const T* shares, long long pitch,
                 int k, const T* about, int segment_rows, double* partials) {
  const int period = ceil_div(d, ProductCell<T>::SIDE);
  const Place place(first_block, k, period * (period + 1) / 2);
  if (place.slot * segment_rows >= n) return;
  int across = place.cell, down = 0;
  while (across > down) across -= ++down;
  double* line = partials + (place.slot * k + place.group) * (1 + d + (long long)d * d);
  ProductCell<T> cell{place, {across, period, d}, {down, period, d}, X, line};
  if (about) cell.point = cell.from(about + (long long)place.group * d);
  sum_segment(cell, place, shares, n, pitch, k, segment_rows);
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
  const int strips = ceil_div(d, BLENDED_COLUMNS);
  const int first = grid_warp(first_block) % strips * BLENDED_COLUMNS, count = d - first;
  const long long row = grid_warp(first_block) / strips * WARP + lane_index();
  if (row >= n) return;
  T total = 0;
#pragma unroll BLENDED_SHARES
  for (int component = 0; component < k; ++component) total += shares[component * pitch + row];
  if (first == 0) totals[row] = total;

  T values[BLENDED_COLUMNS], gaps[BLENDED_COLUMNS] = {};
#pragma unroll
  for (int i = 0; i < BLENDED_COLUMNS; ++i) values[i] = i < count ? X[row * d + first + i] : 0;
  for (long long leader = 0; leader < k; leader += BLENDED_SHARES) {
    T loaded[BLENDED_SHARES];
#pragma unroll
    for (int j = 0; j < BLENDED_SHARES; ++j)
      loaded[j] = leader + j < k ? shares[(leader + j) * pitch + row] : 0;
#pragma unroll
    for (int j = 0; j < BLENDED_SHARES; ++j) {
      if (loaded[j] == 0) continue;
      const T fraction = loaded[j] / total;
      const T* point = about + (leader + j) * d + first;
#pragma unroll
      for (int i = 0; i < BLENDED_COLUMNS; ++i)
        if (i < count) gaps[i] = fma(fraction, values[i] - point[i], gaps[i]);
    }
  }
#pragma unroll
  for (int i = 0; i < BLENDED_COLUMNS; ++i)
    if (i < count) blended[row * d + first + i] = gaps[i];
}

// Adds up the slots. `period` is sum_products', or 0 for d second moments a component. With d = 0
// it adds up plain numbers.
//
// Threads
//   `width` lanes per result deal out the slots. Lanes past the last result repeat it.
// Invariants
//   - Mirrored entries read the same partial sums, so each matrix is exactly symmetric.
__global__ void finish_moments(const double* __restrict__ partials, int slots, int width, int k,
                               int d, int period, double* counts, double* first, double* second) {
  const long long n_second = period ? (long long)d * d : d, size = 1 + d + n_second;
  const long long index = min(grid_thread() / width, k * size - 1);
  const long long component = index / size, entry = index % size, in_second = entry - 1 - d;
  long long source = entry;
  if (period && in_second >= 0) {
    const int down = in_second / d, across = in_second % d;
    const int lead = down % period - across % period;
    if (lead < 0 || (lead == 0 && down < across)) source = 1 + d + (long long)across * d + down;
  }
  double sum = 0;
#pragma unroll 8
  for (long long slot = lane_index() % width; slot < slots; slot += width)
    sum += partials[(slot * k + component) * size + source];
  sum = lane_sum(sum, 1, width);

  if (grid_thread() != index * width) return;
  if (entry == 0) counts[component] = sum;
  else if (in_second < 0) first[component * d + entry - 1] = sum;
  else second[component * n_second + in_second] = sum;
}
