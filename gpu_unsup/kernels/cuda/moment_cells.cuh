// How a warp feeds a segment's rows to its lanes' cells of sums. moments.cu has the cells.
#include "ptx.cuh"
#include "runs.cuh"
#include "shares.cuh"

// The rows that a warp keeps before it visits them.
constexpr int FEWEST_KEPT = 32;
// The runs that one prefetch brings.
constexpr int LINE_RUNS = 8;
// Sums in T go to float64 once they hold this many rows.
constexpr int CARRY_ROWS = 256;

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
//   PREFETCHES     Whether the kept rows of `X` are asked for all at once. Otherwise, with few
//                  loads ahead, the warps that share a segment wait together for each in turn.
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
      if (Cell::PREFETCHES)
#pragma unroll 1
        for (int run = place.strip * LINE_RUNS; run < runs; run += place.strips * LINE_RUNS)
          prefetch((const Run<T>*)cell.X + (offset + run));
    }

    if (count >= FEWEST_KEPT || (count && is_last)) {
      if (lane_index() == 0) kept.shares[count] = {}, kept.offsets[count] = 0;
      __syncwarp();  // These rows are kept.
      uncarried += kept.visit(cell, place.width, count), count = 0;
    }
    if (uncarried >= CARRY_ROWS || (uncarried && is_last)) cell.carry(), uncarried = 0;
  }
}
