// Exact sums of rows by cluster, in integers. Neither the terms' order nor the rows that passed
// through leave a trace, so only the rows that moved are visited. Contract: ClusterMeans.
//
// A value is an integer times a power of two. Its exponent, plus `phase`, names one of the windows
// of 2^window_bits exponents, and it is added to that window's sum in the window's own unit. A
// double is too long for that, so all but its LOW_BITS go to a higher window.
// `totals` holds a header, k sizes, and then a k x d matrix for each window.
#include "common.cuh"

constexpr int ROW_BITS = 11;  // A block takes at most 2^ROW_BITS rows.
constexpr int MOVES_IN_FLIGHT = 4;
constexpr int POSTED_COLUMNS = 4;  // By one thread, which so decodes a move once for them all.
constexpr int BINS = 1023;  // Odd, so that the joins alone use them all.
constexpr int LOW_BITS = 32;

// The header: rows that moved, and the windows ever used, [LEVELS - *FROM_TOP, *FROM_BOTTOM).
enum { MOVED, FROM_TOP, FROM_BOTTOM };
constexpr int HEADER = 16;
constexpr int LEVELS = 4096;
// Atomics on one line of the cache take turns, so each size has a line to itself.
constexpr int SIZE_PITCH = 16;

template <typename T>
constexpr int FRACTION_BITS = sizeof(T) == 4 ? 23 : 52;
template <typename T>
constexpr int BIAS = sizeof(T) == 4 ? 127 : 1023;

__device__ inline int bits_of(float value) { return __float_as_int(value); }
__device__ inline long long bits_of(double value) { return __double_as_longlong(value); }

// A row that joins or leaves a cluster.
struct Move {
  unsigned bits;

  __device__ static Move of(int label, bool leaves, int row) {
    return {(2u * label + leaves) << ROW_BITS | row};
  }
  __device__ int row() const { return bits % (1 << ROW_BITS); }
  __device__ unsigned kind() const { return bits >> ROW_BITS; }
  __device__ int label() const { return kind() / 2; }
  __device__ int sign() const { return kind() % 2 ? -1 : 1; }
  __device__ int bin() const { return kind() % BINS; }
};

__device__ inline void add_to(long long* total, long long term) {
  if (term) atomicAdd((unsigned long long*)total, (unsigned long long)term);
}

// Turns this thread's bins from sizes into starts, in room that it claims from `count`.
__device__ inline void lay_out_bins(int* bins, int* count) {
  int size = 0;
  for (int bin = threadIdx.x; bin < BINS; bin += THREADS) size += bins[bin];
  int start = atomicAdd(count, size);
  for (int bin = threadIdx.x; bin < BINS; bin += THREADS) {
    const int stop = start + bins[bin];
    bins[bin] = start, start = stop;
  }
}

// Lists the moves of a block's rows with like kinds together, brings `previous` up to date, and
// returns how many there are. The whole block calls it.
__device__ inline int list_moves(const int* __restrict__ labels, int* __restrict__ previous, int n,
                                 Move* moves, long long* n_moved) {
  constexpr int TURNS = (1 << ROW_BITS) / THREADS;
  __shared__ int bins[BINS];
  __shared__ int count;
  __shared__ int block_moved;
  int before[TURNS], after[TURNS], moved = 0;
#pragma unroll
  for (int turn = 0; turn < TURNS; ++turn) {
    const int row = turn * THREADS + threadIdx.x;
    before[turn] = row < n ? previous[row] : 0, after[turn] = row < n ? labels[row] : 0;
  }
  auto each_move = [&](auto visit) {
#pragma unroll
    for (int turn = 0; turn < TURNS; ++turn) {
      if (before[turn] == after[turn]) continue;
      visit(Move::of(after[turn], false, turn * THREADS + threadIdx.x));
      if (before[turn] >= 0) visit(Move::of(before[turn], true, turn * THREADS + threadIdx.x));
    }
  };

  for (int bin = threadIdx.x; bin < BINS; bin += THREADS) bins[bin] = 0;
  if (threadIdx.x == 0) count = block_moved = 0;
  __syncthreads();  // The bins are empty.
  each_move([&](Move move) {
    atomicAdd(bins + move.bin(), 1);
    if (move.sign() > 0) previous[move.row()] = move.label(), ++moved;
  });
  if (moved) atomicAdd(&block_moved, moved);
  __syncthreads();  // The moves are counted.
  if (threadIdx.x == 0) add_to(n_moved, block_moved);
  lay_out_bins(bins, &count);
  __syncthreads();  // The bins are laid out.
  each_move([&](Move move) { moves[atomicAdd(bins + move.bin(), 1)] = move; });
  __syncthreads();  // The moves are listed.
  return count;
}

// A thread's columns, which lie `period` apart. Their terms stay in registers for as long as they
// belong to one cluster and window.
template <typename T>
struct RunningSums {
  long long matrix;  // The entries in one window.
  int d, window_bits, phase, period;
  long long* first_column;
  int label, from_top, from_bottom;
  struct {
    long long *column, low, high;
    int window;
  } sums[POSTED_COLUMNS];

  __device__ void turn_to(long long* column) {
    first_column = column;
#pragma unroll
    for (auto& sum : sums) sum = {column, 0, 0, -1};
  }

  __device__ void add(const T (&values)[POSTED_COLUMNS], Move move) {
    if (move.label() != label) post_all(), label = move.label();
#pragma unroll
    for (int j = 0; j < POSTED_COLUMNS; ++j) {
      const auto bits = bits_of(values[j]);
      using Bits = decltype(+bits);
      const Bits size = bits & ~0ull >> (65 - 8 * sizeof(T));
      const int exponent = max(int(size >> FRACTION_BITS<T>), 1), level = exponent + phase;
      const Bits digits = size - (Bits(exponent - 1) << FRACTION_BITS<T>);
      const int window = level >> window_bits, shift = level & ((1 << window_bits) - 1);
      if (size && window != sums[j].window) {
        post(j);
        sums[j].window = window, sums[j].column = first_column + j * period + window * matrix;
        from_top = max(from_top, LEVELS - window), from_bottom = max(from_bottom, window + 1);
      }
      const int sign = bits < 0 ? -move.sign() : move.sign();
      if constexpr (sizeof(T) == 4) {
        sums[j].low += (long long)digits * (sign * (1 << shift));
      } else {
        sums[j].low += sign * (long long)(unsigned(digits) << shift);
        sums[j].high += sign * (digits >> (LOW_BITS - shift));
      }
    }
  }

  __device__ void post(int j) {
    long long* total = sums[j].column + (long long)label * d;
    add_to(total, sums[j].low);
    if (sizeof(T) == 8) add_to(total + (LOW_BITS >> window_bits) * matrix, sums[j].high);
    sums[j].low = sums[j].high = 0;
  }

  __device__ void post_all() {
#pragma unroll
    for (int j = 0; j < POSTED_COLUMNS; ++j) post(j);
  }
};

__device__ inline void raise_to(long long* bound, int value) {
  for (int bit = 1; bit < WARP; bit *= 2)
    value = max(value, __shfl_xor_sync(ALL_LANES, value, bit));
  // The bound only rises, so a stale value costs an atomic and no more.
  if (lane_index() == 0 && value > *bound) atomicMax(bound, (long long)value);
}

// Adds each row whose label differs from `previous` to its new cluster, and takes it from its old.
//
// Threads
//   A block takes `block_rows` rows. Teams of up to a warp share out its moves. With d = 0, it
//   only counts.
// Memory
//   Shared     The moves. Their order only saves atomics.
// Invariants
//   - The host chooses windows narrow enough that no sum of n terms overflows.
template <typename T>
__global__ void __launch_bounds__(THREADS)
    post_moves(const T* __restrict__ X, int n, int d, int k, int block_rows, int window_bits,
               int phase, const int* labels, int* previous, long long* totals) {
  __shared__ Move moves[2 << ROW_BITS];
  const int first = blockIdx.x * block_rows, n_rows = min(block_rows, n - first);
  const int count = list_moves(labels + first, previous + first, n_rows, moves, totals + MOVED);
  long long* sizes = totals + HEADER;

  // A run's length is its stop less its start.
  for (int i = threadIdx.x; i < count; i += THREADS) {
    const Move move = moves[i];
    const bool starts = i == 0 || moves[i - 1].kind() != move.kind();
    const bool stops = i + 1 == count || moves[i + 1].kind() != move.kind();
    add_to(sizes + move.label() * SIZE_PITCH, move.sign() * (stops * (i + 1) - starts * i));
  }

  const int width = lanes_for(ceil_div(d, POSTED_COLUMNS));
  const int share = ceil_div(count, THREADS / width);
  const int start = threadIdx.x / width * share, stop = min(start + share, count);
  RunningSums<T> sums{(long long)k * d, d, window_bits, phase, width};
  for (int column = threadIdx.x % width; column < d; column += width * POSTED_COLUMNS) {
    const T* from = X + (long long)first * d + column;
    sums.turn_to(sizes + k * SIZE_PITCH + column);
    for (int i = start; i < stop; i += MOVES_IN_FLIGHT) {
      Move taken[MOVES_IN_FLIGHT];
      T values[MOVES_IN_FLIGHT][POSTED_COLUMNS];
#pragma unroll
      for (int m = 0; m < MOVES_IN_FLIGHT; ++m) {
        taken[m] = moves[min(i + m, stop - 1)];
        const T* row = from + (long long)taken[m].row() * d;
#pragma unroll
        for (int j = 0; j < POSTED_COLUMNS; ++j)
          values[m][j] = i + m < stop && column + j * width < d ? row[j * width] : 0;
      }
#pragma unroll
      for (int m = 0; m < MOVES_IN_FLIGHT; ++m) sums.add(values[m], taken[m]);
    }
    sums.post_all();
  }
  raise_to(totals + FROM_TOP, sums.from_top);
  raise_to(totals + FROM_BOTTOM, sums.from_bottom);
}

// A sum, and what its roundings lost.
struct LongSum {
  double sum, lost;

  // In two steps, since 2^exponent may be too small for a double although the term is not.
  __device__ void add(double digits, int exponent) {
    auto power = [](long long exponent) { return __longlong_as_double((exponent + 1023) << 52); };
    const double term = __dmul_rn(digits * power(exponent / 2), power(exponent - exponent / 2));
    const double next = sum + term, kept = next - sum;
    lost += (sum - (next - kept)) + (term - kept);
    sum = next;
  }
};

// Joins the windows and divides. Also hands over the count of moved rows, and zeroes it.
//
// Threads
//   One thread per cluster and column.
// Invariants
//   - The quotient has twice a double's precision until it is rounded, so equal rows get their own.
template <typename T>
__global__ void divide_totals(long long* totals, int d, int k, int window_bits, int phase,
                              double* __restrict__ means, double* __restrict__ weights,
                              double* __restrict__ n_moved) {
  const long long entry = grid_thread(), entries = (long long)k * d;
  if (entry >= entries) return;
  const long long size = totals[HEADER + entry / d * SIZE_PITCH];
  const long long* sums = totals + HEADER + k * SIZE_PITCH + entry;
  const int stop = totals[FROM_BOTTOM] + (sizeof(T) == 4 ? 0 : LOW_BITS >> window_bits);
  LongSum total = {0, 0};
#pragma unroll 4
  for (int window = LEVELS - totals[FROM_TOP]; window < stop; ++window) {
    const int exponent = (window << window_bits) - phase - BIAS<T> - FRACTION_BITS<T>;
    const long long digits = sums[window * entries];
    total.add(digits % (1ll << LOW_BITS), exponent);
    total.add(digits / (1ll << LOW_BITS), exponent + LOW_BITS);
  }
  const double count = max(size, 1ll), rough = total.sum / count;
  means[entry] = rough + (fma(-rough, count, total.sum) + total.lost) / count;
  if (entry % d == 0) weights[entry / d] = size;
  if (entry == 0) *n_moved = totals[MOVED], totals[MOVED] = 0;
}
