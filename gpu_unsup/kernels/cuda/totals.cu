// Exact sums of float rows by cluster, in integers. Neither the order of the terms nor the rows that
// passed through leave a trace, so only the rows that moved are visited. Contract: ClusterMeans.
//
// A float is an integer times a power of two. Its exponent, plus `phase`, names one of the windows
// of 2^window_bits exponents, and it is added to that window's sum in the window's own unit.
// `totals` holds the count of moved rows, k sizes, and then a k x d matrix for each window.
#include "common.cuh"

constexpr int ROW_BITS = 11;  // A block takes at most 2^ROW_BITS rows.
constexpr int MOVES_IN_FLIGHT = 8;
constexpr int BINS = 1023;  // Odd, so that the joins alone use them all.
constexpr int FRACTION_BITS = 23;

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
  if (threadIdx.x == 0) count = 0;
  __syncthreads();  // The bins are empty.
  each_move([&](Move move) {
    atomicAdd(bins + move.bin(), 1);
    if (move.sign() > 0) previous[move.row()] = move.label(), ++moved;
  });
  __syncthreads();  // The moves are counted.
  lay_out_bins(bins, &count);
  __syncthreads();  // The bins are laid out.
  each_move([&](Move move) { moves[atomicAdd(bins + move.bin(), 1)] = move; });
  __syncthreads();  // The moves are listed.
  moved = lane_sum(moved);
  if (lane_index() == 0) add_to(n_moved, moved);
  return count;
}

// Adds each row whose label differs from `previous` to its new cluster, and takes it from its old.
//
// Threads
//   A block takes `block_rows` rows. Teams of threads, one to a column, share out its moves.
// Memory
//   Shared     The moves. Their order only saves atomics: a thread keeps a sum in a register for as
//              long as its terms belong in one place.
// Invariants
//   - The host chooses windows narrow enough that no sum of n terms overflows.
template <typename T>  // float only
__global__ void __launch_bounds__(THREADS)
    post_moves(const T* __restrict__ X, int n, int d, int k, int block_rows, int window_bits,
               int phase, const int* labels, int* previous, long long* totals) {
  __shared__ Move moves[2 << ROW_BITS];
  const int first = blockIdx.x * block_rows;
  const int count =
      list_moves(labels + first, previous + first, min(block_rows, n - first), moves, totals);
  long long *sizes = totals + 1, *sums = sizes + k;

  for (int i = threadIdx.x; i < count; i += THREADS) {  // A run's length is its stop less its start.
    const Move move = moves[i];
    const bool starts = i == 0 || moves[i - 1].kind() != move.kind();
    const bool stops = i + 1 == count || moves[i + 1].kind() != move.kind();
    add_to(sizes + move.label(), move.sign() * (stops * (i + 1) - starts * i));
  }

  const int width = d > 2 * WARP ? THREADS : d > WARP ? 2 * WARP : lanes_for(d);
  const int share = ceil_div(count, THREADS / width);
  const int start = threadIdx.x / width * share, stop = min(start + share, count);
  for (int column = threadIdx.x % width; column < d; column += width) {
    const T* values = X + (long long)first * d + column;
    long long sum = 0;
    int place = 0;
    for (int i = start; i < stop; i += MOVES_IN_FLIGHT) {
      Move taken[MOVES_IN_FLIGHT];
      int bits[MOVES_IN_FLIGHT];
#pragma unroll
      for (int j = 0; j < MOVES_IN_FLIGHT; ++j) {
        taken[j] = moves[min(i + j, stop - 1)];
        bits[j] = i + j < stop ? __float_as_int(values[(long long)taken[j].row() * d]) : 0;
      }
#pragma unroll
      for (int j = 0; j < MOVES_IN_FLIGHT; ++j) {
        const int size = bits[j] & 0x7fffffff, exponent = max(size >> FRACTION_BITS, 1);
        const int digits = size - ((exponent - 1) << FRACTION_BITS), level = exponent + phase;
        const int wanted = (level >> window_bits) * k + taken[j].label();
        if (digits && wanted != place) {
          add_to(sums + (long long)place * d + column, sum);
          place = wanted, sum = 0;
        }
        const int scale = (bits[j] < 0 ? -1 : 1) * taken[j].sign();
        sum += (long long)digits * (scale * (1 << (level & ((1 << window_bits) - 1))));
      }
    }
    add_to(sums + (long long)place * d + column, sum);
  }
}

// Joins the windows and divides. Also hands over the count of moved rows, and zeroes it.
//
// Threads
//   One thread per cluster and column.
// Invariants
//   - Fewer than 2^29 equal floats lie in one window, and a double holds their sum exactly.
__global__ void divide_totals(long long* totals, int d, int k, int n_windows, int window_bits,
                              int phase, double* __restrict__ means, double* __restrict__ weights,
                              double* __restrict__ n_moved) {
  const long long entry = grid_thread(), entries = (long long)k * d;
  if (entry >= entries) return;
  const long long size = totals[1 + entry / d], *sums = totals + 1 + k + entry;
  double sum = 0;
#pragma unroll 6
  for (int window = 0; window < n_windows; ++window) {
    const long long exponent = (window << window_bits) - phase - 127 - FRACTION_BITS;
    sum = fma(double(sums[window * entries]), __longlong_as_double((exponent + 1023) << 52), sum);
  }
  means[entry] = size ? sum / size : 0;
  if (entry % d == 0) weights[entry / d] = size;
  if (entry == 0) *n_moved = totals[0], totals[0] = 0;
}
