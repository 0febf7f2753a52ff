#include "common.cuh"

constexpr int COLUMNS_PER_LANE = 4;

// A lane's share of a point: every `lanes`-th column, and zeros past the last.
struct Share {
  float at[COLUMNS_PER_LANE];
};

__device__ inline Share share_of(const float* point, long long stride, int c, int lanes) {
  Share share;
#pragma unroll
  for (int i = 0; i < COLUMNS_PER_LANE; ++i) {
    const int column = i * lanes + (threadIdx.x & (lanes - 1));
    share.at[i] = column < c ? point[column * stride] : 0.0f;
  }
  return share;
}

// Adds to `to` the step that `other` causes at `own`. The whole warp calls it.
template <typename Scale>
__device__ inline void add_force(Share own, Share other, int lanes, float rate, Scale scale_at,
                                 Share& to) {
  float square = 0;
#pragma unroll
  for (int i = 0; i < COLUMNS_PER_LANE; ++i) {
    own.at[i] -= other.at[i];
    square = fma(own.at[i], own.at[i], square);
  }
  const float scale = scale_at(lane_sum(square, 1, lanes) + 1e-20f);
#pragma unroll
  for (int i = 0; i < COLUMNS_PER_LANE; ++i)
    to.at[i] = fma(fmin(fmax(own.at[i] * scale, -4.0f), 4.0f), rate, to.at[i]);
}

// An epoch of UMAP's descent. Contract: moved().
//
// Threads
//   `lanes` to a vertex, a power of two: one thread for up to four columns, a warp for 128.
// Memory
//   Registers  The vertex's position, for the whole epoch.
//   Global     Neighbouring vertices read neighbouring `partners` and members of the `crowd`. Only
//              the anchors are gathered.
// Invariants
//   - All vertices take the same steps, so a warp never diverges, however uneven the graph.
//   - Threads past the last vertex repeat its work, to take part in the shuffles, and store nothing.
__global__ void move_vertices(long long first_block, const float* __restrict__ positions, int n,
                              int c, int lanes, const float* __restrict__ anchors,
                              const int* __restrict__ partners, const int* __restrict__ slots,
                              const int* __restrict__ offsets, int rounds, int pulls, int pushes,
                              const float* __restrict__ crowd, int crowd_size, int period,
                              float rate, float a, float b, float repulsion,
                              float* __restrict__ out) {
  const long long wanted = (first_block * THREADS + grid_thread()) / lanes;
  const long long vertex = min(wanted, n - 1LL);
  const auto odds_at = [=](float square) {
    return a * exp(fmin(fmax(b * log(square), -41.0f), 41.0f));
  };
  const auto pull = [=](float square) {
    const float odds = odds_at(square);
    return -2 * b * odds / fma(odds, square, square);
  };
  const auto push = [=](float square) {
    return 2 * repulsion * b / ((1 + odds_at(square)) * (square + 0.001f));
  };

  const float* strangers = crowd + vertex % period;
  Share own = share_of(positions + vertex * c, 1, c, lanes);
  for (int turn = 0; turn < rounds; ++turn) {
    for (int i = 0; i < pulls; ++i) {
      const long long partner = partners[(long long)slots[turn * pulls + i] * n + vertex];
      add_force(own, share_of(anchors + partner * c, 1, c, lanes), lanes, rate, pull, own);
    }
    Share pushed = own;
    for (int i = 0; i < pushes; ++i) {
      const Share other = share_of(strangers + offsets[turn * pushes + i], crowd_size, c, lanes);
      add_force(own, other, lanes, rate, push, pushed);
    }
    own = pushed;
  }
#pragma unroll
  for (int i = 0; i < COLUMNS_PER_LANE; ++i) {
    const int column = i * lanes + (threadIdx.x & (lanes - 1));
    if (wanted < n && column < c) out[vertex * c + column] = own.at[i];
  }
}
