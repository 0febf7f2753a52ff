// The per-row work of k-means++. Contract: SeedSearch.
//
// `closest` is each row's squared distance to its nearest seed. `chunk_costs` sums the weighted
// distances over each THREADS consecutive rows.
#include "direct_tile.cuh"
#include "row_distance.cuh"

// Candidates scored by one pass over the rows; the default is fewer for any k below 3 million.
constexpr int TRIALS_PER_PASS = 16;

template <typename T>
__device__ inline double weighted(T sq_distance, const double* weights, long long row) {
  return weights ? weights[row] * sq_distance : sq_distance;
}

// The reduction that sums, for each candidate, what the rows would save with it as a seed.
template <typename Tile>
struct Savings {
  using T = typename Tile::Value;
  struct State {
    T closest;
    int improved;
  };

  const T* closest;
  const double* weights;
  int* improved;  // Per row, a bit for each candidate that is nearer; may be null.
  double totals[Tile::SLOTS];

  __device__ State begin(TileRow row) const { return {row.real ? closest[row.index] : 0, 0}; }

  __device__ void take(State& state, TileRow row, int, const T (&values)[Tile::SLOTS]) {
#pragma unroll
    for (int slot = 0; slot < Tile::SLOTS; ++slot)
      if (values[slot] < state.closest) {  // Rare after the first rounds, and so is float64.
        totals[slot] += weighted(state.closest - values[slot], weights, row.index);
        state.improved |= 1 << center_in(slot);
      }
  }

  __device__ State gather(State state) const {
    return {state.closest, lane_sum(state.improved, 1, QUAD)};  // The lanes' bits are disjoint.
  }

  __device__ void end(const State& state, TileRow row) const {
    if (improved && row.real) improved[row.index] = state.improved;
  }
};

template <typename Tile, typename T>
__device__ inline void score(Tile tile, int n, const T* closest, const double* weights,
                             int* improved, double* shares) {
  Savings<Tile> savings{closest, weights, improved, {}};
  sweep(tile, {n, nullptr}, tile.centers.count, savings);
#pragma unroll
  for (int slot = 0; slot < Tile::SLOTS; ++slot) {
    const double total = block_sum(savings.totals[slot], QUAD);
    if (threadIdx.x < QUAD && center_in(slot) < tile.centers.count) shares[center_in(slot)] = total;
  }
}

// Writes each block's share of the gains of up to TRIALS_PER_PASS candidates, as columns from
// `first_trial` of its line of `shares`. X, `closest`, `weights` and `improved` cover these n rows;
// `candidates` index `all_rows`.
//
// Threads
//   Blocks stride over tiles of 128 rows. The grid depends on n alone, since it orders the sums.
// Memory
//   As DirectTile. Half a tile holds the default's candidates for any k up to 1,096.
// Invariants
//   - Every candidate's terms are added in the same order, so equal rows get equal gains.
template <typename T>
__global__ void __launch_bounds__(THREADS)
    score_candidates(const T* X, int n, int d, const T* closest, const double* weights,
                     int* improved, const T* all_rows, const long long* candidates, int n_trials,
                     int first_trial, double* shares) {
  using Whole = DirectTile<T, TRIALS_PER_PASS / QUAD>;
  using Half = DirectTile<T, TRIALS_PER_PASS / QUAD / 2>;
  __shared__ typename Whole::Stage stage;
  const Selection<long long> trials{min(TRIALS_PER_PASS, n_trials - first_trial),
                                    candidates + first_trial};
  shares += (long long)blockIdx.x * n_trials + first_trial;
  if (n_trials <= Half::CENTERS)
    score(Half{(typename Half::Stage&)stage, X, all_rows, trials, d}, n, closest, weights, improved,
          shares);
  else
    score(Whole{stage, X, all_rows, trials, d}, n, closest, weights, improved, shares);
}

// Adds up the blocks' shares of each candidate's gain, every candidate's in the same order.
//
// Threads
//   One block per candidate.
__global__ void add_shares(const double* __restrict__ shares, int n_lines, int n_trials,
                           double* gains) {
  double gain = 0;
#pragma unroll 8
  for (long long line = threadIdx.x; line < n_lines; line += THREADS)
    gain += shares[line * n_trials + blockIdx.x];
  gain = block_sum(gain);
  if (threadIdx.x == 0) gains[blockIdx.x] = gain;
}

// Makes row candidates[*trial] a seed. A null `improved` means that any row may be nearer to it.
//
// Threads
//   One block per chunk, one thread per row, working in groups as own_sq_distance says.
// Memory
//   Global     Only the rows that score_candidates found nearer are read.
template <typename T>
__global__ void accept_seed(const T* __restrict__ X, long long n, int d, const double* weights,
                            const long long* candidates, const long long* trial,
                            const int* improved, T* closest, double* chunk_costs) {
  const long long own = grid_thread();
  const T* seed = X + candidates[*trial] * d;
  const bool recorded = improved && *trial < TRIALS_PER_PASS;
  const bool wants = own < n && (!recorded || improved[own] >> *trial & 1);
  auto gap = [=](long long row, int column) { return X[row * d + column] - seed[column]; };
  const T sq_distance = own_sq_distance<T>(own - lane_index(), wants, d, gap);
  if (wants) closest[own] = min(closest[own], sq_distance);
  const double cost = block_sum(own < n ? weighted(closest[own], weights, own) : 0);
  if (threadIdx.x == 0) chunk_costs[blockIdx.x] = cost;
}

// Of THREADS parts, each thread giving the `cost` of one, returns the first of positive cost at
// which the running sum reaches `target`, and takes the earlier parts off `target`. If rounding
// leaves the sum short, that is the last of positive cost; if there is none, part 0.
__device__ inline int choose_part(double cost, double& target) {
  __shared__ double costs[THREADS];
  __shared__ double skipped;
  __shared__ int chosen;
  costs[threadIdx.x] = cost;
  __syncthreads();  // The costs are written, and the last choice has been read.
  // Every thread forms the same running sum, and judges its own part by it.
  double running = 0, before = 0;
  int last = 0;
#pragma unroll 16
  for (int part = 0; part < THREADS; ++part) {
    if (part == threadIdx.x) before = running;
    running += costs[part];
    if (costs[part] > 0) last = part;
  }
  const bool reaches = (cost > 0 && before + cost >= target) || threadIdx.x == last;
  if (reaches && (before == 0 || before < target)) chosen = threadIdx.x, skipped = before;
  __syncthreads();  // The choice is made.
  target -= skipped;
  return chosen;
}

// Finds the row at which the running cost reaches each fraction of the total.
//
// Threads
//   One block per fraction. It narrows the range of chunks THREADS-fold at a time, and then
//   chooses among one chunk's rows.
template <typename T>
__global__ void sample_rows(const T* closest, const double* weights, long long n,
                            const double* __restrict__ chunk_costs, const double* fractions,
                            long long* sampled) {
  long long start = 0, stop = (n + THREADS - 1) / THREADS;
  double target = 0;
  bool whole = true;
  do {
    const long long run = (stop - start + THREADS - 1) / THREADS, own = start + threadIdx.x * run;
    double cost = 0;
#pragma unroll 16
    for (long long chunk = own; chunk < min(own + run, stop); ++chunk) cost += chunk_costs[chunk];
    if (whole) target = fractions[blockIdx.x] * block_sum(cost);
    whole = false;
    start += choose_part(cost, target) * run;
    stop = min(start + run, stop);
  } while (stop - start > 1);

  const long long row = start * THREADS + threadIdx.x;
  const int chosen = choose_part(row < n ? weighted(closest[row], weights, row) : 0, target);
  if (threadIdx.x == chosen) sampled[blockIdx.x] = row;
}
