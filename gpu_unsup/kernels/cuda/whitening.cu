// Squared whitened distances from a batch of rows to a mixture's components.
//
// The batch is transposed first: `columns` has a line of `pitch` values per column. A thread then
// holds several rows against PANEL components or factor columns, and both arrive in 128-bit loads,
// the rows coalesced and the rest broadcast. Nothing is in shared memory, so no shape is too large.
//
// `distances` is (parts, k, pitch). Where there are too few components to fill a card, the columns
// are dealt out among several parts, which normalise_joints adds up.
#include "ptx.cuh"
#include "runs.cuh"

constexpr int PANEL = 8;
// A thread's share of one line: 8 float32 rows or 4 float64 ones.
constexpr int THREAD_BYTES = 32;

// A thread's rows of one line. They lie in two runs, so that a warp's loads are contiguous.
template <typename T>
struct ThreadRows {
  static constexpr int COUNT = THREAD_BYTES / sizeof(T), PER_WARP = COUNT * WARP;
  Run<T> runs[2];

  __device__ T& operator[](int row) { return runs[row / RUN<T>].at[row % RUN<T>]; }
  __device__ static ThreadRows load(const T* tile) {
    const auto* own = (const Run<T>*)tile + lane_index();
    return {{own[0], own[WARP]}};
  }
  __device__ void store(T* tile) const {
    auto* own = (Run<T>*)tile + lane_index();
    own[0] = runs[0], own[WARP] = runs[1];
  }
};

// What one warp takes. Neighbouring warps share their rows, which the cache then holds.
template <typename T>
struct Task {
  int item, part, rank, peers;
  long long first_row;

  __device__ Task(long long first_block, int n_items, int parts) {
    const long long warp = grid_warp(first_block);
    item = warp % n_items, part = warp / n_items % parts;
    first_row = warp / n_items / parts * ThreadRows<T>::PER_WARP;
    rank = part * n_items + item, peers = n_items * parts;
  }

  // The warps that share a tile deal out its columns and ask for them all at once. Otherwise they
  // would wait together for one column after another.
  __device__ void fetch(const T* columns, int d, long long pitch) const {
    for (int column = rank; column < d; column += peers)
      prefetch(columns + column * pitch + first_row + lane_index() * ThreadRows<T>::COUNT);
  }
};

// Calls step(rows, line) for `count` columns, at least one, each loaded during the step before.
template <typename T, typename Line, typename Step>
__device__ inline void walk_columns(const T* tile, long long pitch, const Line* lines, int count,
                                    Step step) {
  auto rows = ThreadRows<T>::load(tile);
  Line line = lines[0];
#pragma unroll 2
  for (int column = 1; column < count; ++column) {
    const auto next_rows = ThreadRows<T>::load(tile += pitch);
    const Line next_line = lines[column];
    step(rows, line);
    rows = next_rows, line = next_line;
  }
  step(rows, line);
}

// One column of PANEL diagonal components: whitened = value * factor + shift.
template <typename T>
struct alignas(16) Scales {
  T factors[PANEL], shifts[PANEL];
};

// A triangular factor is stored in panels of PANEL columns. Each is a line of shifts, and then the
// factor's lines down to the diagonal. This counts the lines before `panel`.
__device__ inline long long lines_before(long long panel) {
  return panel + PANEL * panel * (panel + 1) / 2;
}

// Minus one column of mean @ factor, for an upper triangular factor.
__device__ inline double shift_of(const double* mean, const double* factor, int d, int column) {
  double shift = 0;
  for (int line = 0; line <= column; ++line)
    shift = fma(-mean[line], factor[(long long)line * d + column], shift);
  return shift;
}

// Fills `columns` from n rows, with zeros from there to the end of a warp's tile. Unless it is
// null, `padded` gets the rows as they are, in whole runs.
//
// Threads
//   One thread per row and PANEL columns; a warp takes 32 rows, and its neighbour the next columns.
template <typename T>
__global__ void transpose_rows(const T* __restrict__ X, int n, int d, long long pitch,
                               T* __restrict__ columns, T* __restrict__ padded) {
  const int panels = ceil_div(d, PANEL), first = grid_warp() % panels * PANEL;
  const long long row = grid_warp() / panels * WARP + lane_index();
  if (row >= pitch) return;
  Run<T> runs[PANEL / RUN<T>];
#pragma unroll
  for (int i = 0; i < PANEL; ++i)
    runs[i / RUN<T>].at[i % RUN<T>] = row < n && first + i < d ? X[row * d + first + i] : 0;
#pragma unroll
  for (int i = 0; i < PANEL; ++i) {
    if (first + i >= d) break;
    columns[(first + i) * pitch + row] = runs[i / RUN<T>].at[i % RUN<T>];
    if (padded && i % RUN<T> == 0)
      ((Run<T>*)padded)[row * ceil_div(d, RUN<T>) + (first + i) / RUN<T>] = runs[i / RUN<T>];
  }
}

// Fills `scales`, (groups of PANEL components, d), from `diagonals`. If that is null, they are for
// rows that `tied` has already whitened. The last group is padded with the last component.
//
// Threads
//   One thread per padded component and column.
template <typename T>
__global__ void pack_scales(long long first_block, const double* means, const double* diagonals,
                            const double* tied, int k, int d, T* scales) {
  const long long index = first_block * THREADS + grid_thread(), place = index / d;
  const int column = index % d;
  if (place >= ceil_div(k, PANEL) * PANEL) return;
  const long long start = min(place, k - 1LL) * d;
  const double factor = diagonals ? diagonals[start + column] : 1;
  Scales<T>& own = ((Scales<T>*)scales)[place / PANEL * d + column];
  own.factors[place % PANEL] = factor;
  own.shifts[place % PANEL] =
      diagonals ? -means[start + column] * factor : shift_of(means + start, tied, d, column);
}

// Fills `panels` from k triangular factors, padded with zeros. Null `means` give shifts of zero.
//
// Threads
//   One thread per factor and padded column.
template <typename T>
__global__ void pack_panels(long long first_block, const double* __restrict__ means,
                            const double* __restrict__ factors, int k, int d,
                            T* __restrict__ panels) {
  const int n_panels = ceil_div(d, PANEL), padded = n_panels * PANEL;
  const long long index = first_block * THREADS + grid_thread(), component = index / padded;
  if (component >= k) return;
  const int column = index % padded, panel = column / PANEL;
  const double* factor = factors + component * d * d;
  T* own = panels + (component * lines_before(n_panels) + lines_before(panel)) * PANEL;
  own += column % PANEL;
  own[0] = means && column < d ? shift_of(means + component * d, factor, d, column) : 0;
  for (long long line = 0; line < (panel + 1) * PANEL; ++line)
    own[(line + 1) * PANEL] = line <= column && column < d ? factor[line * d + column] : 0;
}

// Distances to diagonal components, in two FMAs per pair and column.
//
// Threads
//   One warp per tile of rows, group of PANEL components and part; a part is a run of columns.
// Memory
//   Registers  A sum for each of the thread's rows and the group's components, and two columns.
// Invariants
//   - A pair's sum runs in the same order wherever it falls, so equal components tie.
//   - There are no more parts than columns, so no run is empty.
template <typename T>
__global__ void __launch_bounds__(THREADS, 2)
    measure_scaled(long long first_block, const T* __restrict__ columns, int n, int d,
                   long long pitch, const T* __restrict__ scales, int k, int parts,
                   T* __restrict__ distances) {
  const Task<T> task(first_block, ceil_div(k, PANEL), parts);
  if (task.first_row >= n) return;
  task.fetch(columns, d, pitch);
  const long long start = (long long)d * task.part / parts, stop = d * (task.part + 1LL) / parts;
  const auto* lines = (const Scales<T>*)scales + (long long)task.item * d + start;

  ThreadRows<T> sums[PANEL] = {};
  auto add = [&](ThreadRows<T> rows, const Scales<T>& line) {
#pragma unroll
    for (int i = 0; i < PANEL; ++i)
#pragma unroll
      for (int r = 0; r < rows.COUNT; ++r) {
        const T whitened = fma(rows[r], line.factors[i], line.shifts[i]);
        sums[i][r] = fma(whitened, whitened, sums[i][r]);
      }
  };
  walk_columns(columns + start * pitch + task.first_row, pitch, lines, stop - start, add);

  T* out = distances + ((long long)task.part * k + task.item * PANEL) * pitch + task.first_row;
#pragma unroll
  for (int i = 0; i < PANEL; ++i)
    if (task.item * PANEL + i < k) sums[i].store(out + i * pitch);
}

// Calls take(column, rows) for each whitened column in the task's part: every `parts`th panel of
// the task's factor. A panel stops at the diagonal, which saves half the work.
template <typename T, typename Take>
__device__ inline void whiten(const Task<T>& task, const T* columns, int d, long long pitch,
                              const T* panels, int parts, Take take) {
  using Line = Vector<T, PANEL>;
  const int n_panels = ceil_div(d, PANEL);
  const Line* factor = (const Line*)panels + task.item * lines_before(n_panels);
  for (int panel = task.part; panel < n_panels; panel += parts) {
    const Line* lines = factor + lines_before(panel);
    const Line shifts = lines[0];
    ThreadRows<T> whitened[PANEL];
#pragma unroll
    for (int i = 0; i < PANEL; ++i)
#pragma unroll
      for (int r = 0; r < ThreadRows<T>::COUNT; ++r) whitened[i][r] = shifts.at[i];

    auto add = [&](ThreadRows<T> rows, const Line& line) {
#pragma unroll
      for (int i = 0; i < PANEL; ++i)
#pragma unroll
        for (int r = 0; r < rows.COUNT; ++r)
          whitened[i][r] = fma(rows[r], line.at[i], whitened[i][r]);
    };
    walk_columns(columns + task.first_row, pitch, lines + 1, min((panel + 1) * PANEL, d), add);
#pragma unroll
    for (int i = 0; i < PANEL; ++i)
      if (panel * PANEL + i < d) take(panel * PANEL + i, whitened[i]);
  }
}

// Distances to components with a triangular factor each.
//
// Threads
//   One warp per tile of rows, component and part.
// Memory
//   Registers  One panel of the thread's whitened rows, which are squared and never stored.
template <typename T>
__global__ void __launch_bounds__(THREADS, 3)
    measure_whitened(long long first_block, const T* __restrict__ columns, int n, int d,
                     long long pitch, const T* __restrict__ panels, int k, int parts,
                     T* __restrict__ distances) {
  const Task<T> task(first_block, k, parts);
  if (task.first_row >= n) return;
  task.fetch(columns, d, pitch);
  ThreadRows<T> sums = {};
  whiten(task, columns, d, pitch, panels, parts, [&](int, ThreadRows<T> rows) {
#pragma unroll
    for (int r = 0; r < rows.COUNT; ++r) sums[r] = fma(rows[r], rows[r], sums[r]);
  });
  sums.store(distances + ((long long)task.part * k + task.item) * pitch + task.first_row);
}

// Writes the rows times one triangular factor, laid out as `columns` is.
//
// Threads
//   One warp per tile of rows and part.
template <typename T>
__global__ void __launch_bounds__(THREADS, 3)
    whiten_rows(long long first_block, const T* __restrict__ columns, int n, int d, long long pitch,
                const T* __restrict__ panels, int parts, T* __restrict__ whitened) {
  const Task<T> task(first_block, 1, parts);
  if (task.first_row >= n) return;
  task.fetch(columns, d, pitch);
  whiten(task, columns, d, pitch, panels, parts, [&](int column, ThreadRows<T> rows) {
    rows.store(whitened + column * pitch + task.first_row);
  });
}
