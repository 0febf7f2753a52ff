// A warp's share of DirectTile, for operands that are already stored as its stages are: the 32
// queries of a group against the 32 rows of a leaf.
#include "query.cuh"

__device__ inline unsigned sign_word(float value) { return __float_as_int(value); }
__device__ inline unsigned sign_word(double value) { return __double_as_longlong(value) >> 32; }

// Threads
//   A quad shares four queries, and each of its lanes takes eight consecutive rows.
// Memory
//   Registers  32 sums, which three 128-bit loads feed with a column (six in float64).
//   Shared     None, so there is no barrier, and each warp can skip leaves of its own.
template <typename T>
struct LeafTile {
  static constexpr int SLOTS = LEAF / QUAD;
  T sums[QUAD_ROWS][SLOTS] = {};

  __device__ LeafTile(const Query<T>& query, int leaf) {
    const T* own = query.queries.leaves + place_in_leaves(query.position - quad_lane(), query.d);
    const T* other = query.tree.leaves + place_in_leaves(leaf * LEAF, query.d);
    other += quad_lane() * SLOTS;
    if (query.metric == MANHATTAN)
      accumulate<AbsoluteGap>(own, other, query.d);
    else
      accumulate<SquaredGap>(own, other, query.d);
  }

  template <typename Step>
  __device__ void accumulate(const T* own, const T* other, int d) {
#pragma unroll(16 / sizeof(T))
    for (int column = 0; column < d; ++column, own += LEAF, other += LEAF) {
      const auto x = *(const Vector<T, QUAD_ROWS>*)own;
      const auto c = *(const Vector<T, SLOTS>*)other;
#pragma unroll
      for (int r = 0; r < QUAD_ROWS; ++r)
#pragma unroll
        for (int slot = 0; slot < SLOTS; ++slot)
          sums[r][slot] = Step::add(x.at[r], c.at[slot], sums[r][slot]);
    }
  }

  // For each lane, the rows at most its `threshold` from its own query. The whole warp calls it.
  __device__ unsigned rows_up_to(T threshold) const {
    const int first_lane = lane_index() - quad_lane();
    unsigned beyond = 0, own = 0;  // A byte for each query; a byte from each lane.
#pragma unroll
    for (int r = QUAD_ROWS - 1; r >= 0; --r) {
      const T most = __shfl_sync(ALL_LANES, threshold, first_lane + r);
      // Shifting signs in takes under half the work of comparing. The sums are finite.
#pragma unroll
      for (int slot = SLOTS - 1; slot >= 0; --slot)
        beyond = beyond << 1 | sign_word(most - sums[r][slot]) >> 31;
    }
#pragma unroll
    for (int lane = 0; lane < QUAD; ++lane) {
      const unsigned theirs = __shfl_sync(ALL_LANES, ~beyond, first_lane + lane);
      own |= (theirs >> quad_lane() * SLOTS & 0xff) << lane * SLOTS;
    }
    return own;
  }
};
