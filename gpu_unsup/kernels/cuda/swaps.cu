// Swaps of medoids. `kernels/swaps.py` defines what a row gains and pays, and `Clusters`.
//
// `cuts` divide the positions in `order` into segments, each short and within one cluster. For each
// segment and candidate, a sweep leaves what is gained and what is paid in `partial`.
#include "direct_tile.cuh"
#include "metric.cuh"

// The most rows in a segment.
constexpr int SEGMENT = 512;
// The rows of a given matrix that are summed apart, to keep roundings few.
constexpr int GIVEN_STRETCH = 32;

template <typename T>
struct Balance {
  T gained, paid;

  __device__ void add_row(T distance, const T* terms) {
    const T gap = distance - terms[0];
    gained = fma(fmax(-gap, T(0)), terms[2], gained);
    paid = fma(fmin(fmax(gap, T(0)), terms[1]), terms[2], paid);
  }

  __device__ void add(Balance part) { gained += part.gained, paid += part.paid; }
};

template <typename Tile>
struct SumBalances {
  using T = typename Tile::Value;
  using State = Balance<T>;

  const T* terms;  // Of the segment's rows.
  int count, metric;
  State* out;  // For the block's candidates.

  __device__ State begin(TileRow) const { return {}; }

  __device__ void take(State& state, TileRow, int first, const T (&values)[Tile::SLOTS]) const {
    State part = {};
#pragma unroll
    for (int slot = 0; slot < Tile::SLOTS; ++slot) {
      const int at = first + center_in(slot);
      if (at < count) part.add_row(reported_distance(values[slot], metric), terms + 3 * at);
    }
    state.add(part);
  }

  __device__ State gather(State state) const {
    return {lane_sum(state.gained, 1, QUAD), lane_sum(state.paid, 1, QUAD)};
  }

  __device__ void end(const State& state, TileRow candidate) const {
    if (candidate.real) out[quad_first_row() + quad_lane()] = state;
  }
};

// A block's share: TILE_ROWS of the m candidates from `first`, and `count` positions from `base`.
struct Patch {
  long long segment, base;
  int first, count;

  __device__ Patch(long long first_block, int m, const long long* cuts) {
    const long long block = first_block + blockIdx.x, across = ceil_div(m, TILE_ROWS);
    segment = block / across, first = block % across * TILE_ROWS;
    base = cuts[segment], count = cuts[segment + 1] - base;
  }
};

template <typename Step, typename T>
__device__ inline void sweep_segment(Patch patch, const T* X, int d, int metric,
                                     const int* candidates, int m, const long long* order,
                                     const T* terms, T* partial) {
  using Tile = DirectTile<T, 8, Step>;
  __shared__ typename Tile::Stage stage;
  Tile tile{stage, X, X, {patch.count, order + patch.base}, d};
  SumBalances<Tile> sums{terms + 3 * patch.base, patch.count, metric,
                         (Balance<T>*)partial + patch.segment * m + patch.first};
  sweep_tile(tile, {m, candidates}, patch.first, patch.count, sums);
}

// Contract: least_changes(), for every metric but Manhattan, up to `join_segments`.
//
// Threads
//   A block takes a Patch, so few candidates fill the card too. An empty segment gives zeros.
// Memory
//   As DirectTile. A warp's quads share their loads of `terms`. Asking for two blocks to a
//   multiprocessor keeps the compiler from spilling to fit more.
template <typename T>
__global__ void __launch_bounds__(THREADS, 2)
    sum_balances(long long first_block, const T* X, int d, int metric, const int* candidates, int m,
                 const long long* order, const long long* cuts, const T* terms, T* partial) {
  sweep_segment<SquaredGap>({first_block, m, cuts}, X, d, metric, candidates, m, order, terms,
                            partial);
}

// As sum_balances.
template <typename T>
__global__ void __launch_bounds__(THREADS)
    sum_balances_manhattan(long long first_block, const T* X, int d, int metric,
                           const int* candidates, int m, const long long* order,
                           const long long* cuts, const T* terms, T* partial) {
  sweep_segment<AbsoluteGap>({first_block, m, cuts}, X, d, MANHATTAN, candidates, m, order, terms,
                             partial);
}

// Contract: least_given_changes(), up to `join_segments`.
//
// Threads
//   A block takes a Patch, and a thread one candidate. Neighbouring columns are read together.
template <typename T>
__global__ void sum_given_balances(long long first_block, const T* __restrict__ distances,
                                   int width, const int* columns, int m, const long long* order,
                                   const long long* cuts, const T* terms, T* partial) {
  const Patch patch{first_block, m, cuts};
  const int candidate = patch.first + threadIdx.x;
  if (candidate >= m) return;
  const T* column = distances + columns[candidate];
  const long long end = patch.base + patch.count;
  Balance<T> balance = {};
  for (long long start = patch.base; start < end; start += GIVEN_STRETCH) {
    Balance<T> part = {};
    for (long long at = start; at < min(start + GIVEN_STRETCH, end); ++at)
      part.add_row(column[order[at] * width], terms + 3 * at);
    balance.add(part);
  }
  ((Balance<T>*)partial)[patch.segment * m + candidate] = balance;
}

// Adds the segments' sums in float64, and takes the cluster that pays least.
//
// Threads
//   One thread per candidate.
template <typename T>
__global__ void join_segments(const T* partial, int m, const long long* cuts,
                              const long long* offsets, int k, double* gains, double* payments) {
  const long long candidate = grid_thread();
  if (candidate >= m) return;
  double gained = 0, least_paid = infinity();
  long long segment = 0;
  for (int cluster = 0; cluster < k; ++cluster) {
    double paid = 0;
    for (; cuts[segment] < offsets[cluster + 1]; ++segment) {
      const Balance<T> part = ((const Balance<T>*)partial)[segment * m + candidate];
      gained += widen(part.gained), paid += widen(part.paid);
    }
    least_paid = fmin(least_paid, paid);
  }
  gains[candidate] = gained, payments[candidate] = least_paid;
}

// A sum of shares of the loss, in two words of fixed point, so that its order cannot matter.
// A share is cut off at 1, which no gain can outweigh; 2^31 of them fit.
struct Tally {
  static constexpr double WORD = 2147483648.0;
  unsigned long long high, low;

  __device__ void add(double share) {
    if (!(share > 0)) return;
    const double scaled = fmin(share, 1.0) * WORD;
    const unsigned long long whole = scaled, rest = (scaled - whole) * WORD;
    atomicAdd(&high, whole);
    atomicAdd(&low, rest);
  }

  __device__ double total() const { return (high + low / WORD) / WORD; }
};

// Contract: make_swaps(), first half for one candidate. `tallies` start as zeros: k Tallies of
// what the clusters pay, and one of what all rows gain.
//
// Threads
//   One thread per row.
__global__ void tally_swap(const double* line, long long n, const int* nearest,
                           const double* to_nearest, const double* to_second,
                           const double* weights, int k, double loss,
                           unsigned long long* tallies) {
  const long long row = grid_thread();
  double gained = 0;
  if (row < n) {
    const double kept = fmin(line[row], to_nearest[row]);
    const double paid = weights[row] * (fmin(line[row], to_second[row]) - kept);
    gained = weights[row] * (to_nearest[row] - kept);
    ((Tally*)tallies)[nearest[row]].add(paid / loss);
  }
  gained = lane_sum(gained);
  if (lane_index() == 0) ((Tally*)tallies)[k].add(gained / loss);
}

// The second half. `slot` starts as -1.
//
// Threads
//   Threads stride over the rows. Each warp finds the same slot for itself.
__global__ void make_swap(const double* line, long long n, const unsigned long long* tallies, int k,
                          double margin, int* nearest, int* second, double* to_nearest,
                          double* to_second, int* slot, int* unsure) {
  const Tally* sums = (const Tally*)tallies;
  double least = infinity();
  int best = 0;
  for (int cluster = lane_index(); cluster < k; cluster += WARP)
    if (sums[cluster].total() < least) least = sums[cluster].total(), best = cluster;
  for (int bit = 1; bit < WARP; bit *= 2) {
    const double paid = __shfl_xor_sync(ALL_LANES, least, bit);
    const int rival = __shfl_xor_sync(ALL_LANES, best, bit);
    if (paid < least || (paid == least && rival < best)) least = paid, best = rival;
  }
  if (!(sums[k].total() - least > margin)) return;
  if (grid_thread() == 0) *slot = best;

  for (long long row = grid_thread(); row < n; row += grid_threads()) {
    const double distance = line[row];
    const bool loses_nearest = nearest[row] == best;
    if (loses_nearest || second[row] == best) unsure[row] |= distance > to_second[row];
    else if (distance >= to_second[row]) continue;
    const int kept = loses_nearest ? second[row] : nearest[row];
    const double to_kept = loses_nearest ? to_second[row] : to_nearest[row];
    const bool wins = distance < to_kept;
    nearest[row] = wins ? best : kept, to_nearest[row] = wins ? distance : to_kept;
    second[row] = wins ? kept : best, to_second[row] = wins ? to_kept : distance;
  }
}
