// One distance per row, with loads that coalesce at any width.
#include "common.cuh"

// Returns to each lane the sum over columns of gap(row, column)^2 for its own row, which is
// `first_row` plus its index, if it `wants` one. The whole warp calls it. Groups of lanes take
// their members' rows in turn; a narrow row's group is a single lane.
template <typename T, typename Gap>
__device__ inline T own_sq_distance(long long first_row, bool wants, int d, Gap gap) {
  const int width = lanes_for((d + 3) / 4), member = lane_index() % width;
  const unsigned wanted = __ballot_sync(ALL_LANES, wants);
  T own = 0;
  for (int turn = 0; turn < width; ++turn) {
    const int owner = lane_index() - member + turn;
    const bool active = wanted >> owner & 1;
    if (!__ballot_sync(ALL_LANES, active)) continue;
    T sum = 0;
    if (active) {
#pragma unroll 4
      for (int column = member; column < d; column += width) {
        const T difference = gap(first_row + owner, column);
        sum = fma(difference, difference, sum);
      }
    }
    sum = lane_sum(sum, 1, width);
    if (member == turn) own = sum;
  }
  return own;
}
