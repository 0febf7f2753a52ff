// The search for each cluster's nearest under Ward's method.
#include "direct_tile.cuh"

// The clusters as both precisions see them. A share is half the reciprocal of a size.
struct Centroids {
  const double *exact, *sizes;
  const float* shares;
  int d;
  double sq_scale;  // From exact squared distances to the screen's

  // Ward's squared height, with the same bits from either end.
  __device__ double cost(long long own, long long other) const {
    double sum = 0;
#pragma unroll 2
    for (int column = 0; column < d; ++column) {
      const double gap = exact[own * d + column] - exact[other * d + column];
      sum = fma(gap, gap, sum);
    }
    return sum * (2 * sizes[own] * sizes[other] / (sizes[own] + sizes[other]));
  }
};

// A pair can beat the best so far only if its screened value is at most the best's cost, times the
// sum of the shares, times `growth`, plus the query's slack. docs/hierarchical.md derives that.
template <typename Tile>
struct Lowest {
  struct State {
    double cost;
    float reach, floor;  // The limit on a pair is reach * the other's share + floor.
    int key;             // The query's number ^ its partner's
    int settles_left;

    __device__ bool loses_to(double other_cost, int other_key) const {
      return other_cost < cost || (other_cost == cost && other_key < key);
    }
  };

  Centroids centroids;
  Selection<long long> others;
  const float *other_shares, *slacks;
  float growth;
  int most_settles;
  double* costs;  // By cluster, as are the keys. A query that gives up costs -1.
  int* keys;

  __device__ void aim(State& state, long long own) const {
    state.reach = state.cost < 0 ? -infinity() : float(state.cost * centroids.sq_scale) * growth;
    state.floor = fma(state.reach, centroids.shares[own], slacks[own]);
  }

  __device__ State begin(TileRow row) const {
    State state = {row.real ? costs[row.index] : -1, 0, 0, keys[row.index], most_settles};
    aim(state, row.index);
    return state;
  }

  __device__ void take(State& state, TileRow row, int first,
                       const float (&values)[Tile::SLOTS]) const {
    unsigned hits = 0;
#pragma unroll
    for (int slot = 0; slot < Tile::SLOTS; ++slot) {
      const float share = __ldg(other_shares + min(first + center_in(slot), others.count - 1));
      hits |= unsigned(values[slot] <= fma(state.reach, share, state.floor)) << slot;
    }
    for (; hits; hits &= hits - 1) {
      // Past the last cluster, this is the last again.
      const int other = others[first + center_in(__ffs(hits) - 1)];
      if (other == row.index) continue;
      const double cost = state.settles_left-- > 0 ? centroids.cost(row.index, other) : -1;
      if (!state.loses_to(cost, row.index ^ other)) continue;
      state.cost = cost, state.key = row.index ^ other;
      aim(state, row.index);
    }
  }

  __device__ State gather(State state) const {
    for (int bit = 1; bit < QUAD; bit *= 2) {
      const double cost = __shfl_xor_sync(ALL_LANES, state.cost, bit);
      const int key = __shfl_xor_sync(ALL_LANES, state.key, bit);
      if (state.loses_to(cost, key)) state.cost = cost, state.key = key;
    }
    return state;
  }

  __device__ void end(const State& state, TileRow row) const {
    if (row.real) costs[row.index] = state.cost, keys[row.index] = state.key;
  }
};

// Takes `n_queries` clusters through `count` others. Contract: nearest_clusters(), under Ward.
//
// Threads
//   Blocks stride over tiles of 128 queries, and visit all the others for each, 32 at a time.
// Memory
//   As DirectTile, on `coarse`: the centroids scaled and rounded.
// Invariants
//   - The others come in a random order, so a lane settles about the logarithm of their number.
//     One that would settle more than `most_settles` gives up, which keeps the launch short.
__global__ void __launch_bounds__(THREADS, 3)
    screen_ward(const float* coarse, const double* exact, const double* sizes, const float* shares,
                const float* slacks, int d, double sq_scale, float growth, int most_settles,
                const int* queries, int n_queries, const long long* others,
                const float* other_shares, int count, double* costs, int* keys) {
  using Tile = DirectTile<float, 8>;
  __shared__ Tile::Stage stage;
  Tile tile{stage, coarse, coarse, {count, others}, d};
  Lowest<Tile> lowest{{exact, sizes, shares, d, sq_scale}, {count, others}, other_shares, slacks,
                      growth, most_settles, costs, keys};
  sweep(tile, {n_queries, queries}, count, lowest);
}
