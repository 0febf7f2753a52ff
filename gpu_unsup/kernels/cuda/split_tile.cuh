// Float32 dot products on tensor cores. Each value is the sum of two halves, high and low, so a
// product is three: high by high, high by low and low by high. docs/cuda.md gives the accuracy.
#include "ptx.cuh"
#include "tiling.cuh"

// The columns of one mma.
constexpr int STEP_COLUMNS = 16;
// Points lie in eights, so that a step of each eight is 512 consecutive bytes.
constexpr int SPLIT_GROUP = 8;
// Halves hold a point divided by its scale and multiplied by this, which keeps low halves normal.
constexpr float SPLIT_LIFT = 0x1p13f;

struct alignas(8) Size {
  float scale;  // A power of two near the length.
  float sq_length;
};

// Where this lane's four columns of a point's first step lie. Later steps follow WARP apart.
__device__ inline unsigned split_place(unsigned point, int steps) {
  return point / SPLIT_GROUP * steps * WARP + point % SPLIT_GROUP * QUAD + quad_lane();
}

// A Tile of lifted products, with junk and not infinity past the last centre.
//
// Memory
//   Shared     Two steps of rows and centres: one is copied in while the other is multiplied. A
//              thread's rows are its own, and a warp's read is 512 consecutive bytes.
// Invariants
//   - A tensor core truncates, so it sums one step only, and steps are added with rounding.
//   - One barrier per step. It publishes this step, and shows that the other has been read.
struct SplitTile {
  using Value = float;
  static constexpr int SLOTS = 32;
  static constexpr int CENTERS = QUAD * SLOTS;
  static constexpr int ROUNDS = CENTERS * QUAD / THREADS;

  struct Stages {
    uint4 rows[2][QUAD_ROWS][THREADS];
    uint4 centers[2][CENTERS * QUAD];
  };

  Stages& stages;
  const uint4* row_halves;
  const uint4* center_halves;
  int base, k, steps;  // The centres are k points from `base`.

  int current = 0;  // The stage that is read next.
  unsigned row_places[QUAD_ROWS], center_places[ROUNDS];

  __device__ void begin(Selection<int> rows, int first) {
#pragma unroll
    for (int r = 0; r < QUAD_ROWS; ++r)
      row_places[r] = split_place(rows[first + quad_first_row() + r], steps);
    turn_to(0);
    fetch(0);
  }

  __device__ void compute(int first, float (&sums)[QUAD_ROWS][SLOTS]) {
#pragma unroll
    for (int r = 0; r < QUAD_ROWS; ++r)
#pragma unroll
      for (int slot = 0; slot < SLOTS; ++slot) sums[r][slot] = 0;

    for (int next = 1; next <= steps; ++next) {
      finish_copies();
      __syncthreads();  // This step is written, and the other has been read.
      current ^= 1;
      if (next == steps) turn_to(first + CENTERS);
      if (next < steps || first + CENTERS < k) fetch(next < steps ? next : 0);
      multiply(k - first, sums);
    }
  }

  __device__ void turn_to(int first) {
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) {
      // An mma leaves column 2t + e of its 8 with quad lane t, as the e-th of a pair of slots.
      const int pair = round * WARPS + warp_index(), column = lane_index() / QUAD;
      const int center = min(first + center_in(2 * pair + column % 2, column / 2), k - 1);
      center_places[round] = split_place(base + center, steps);
    }
  }

  __device__ void fetch(int step) {
#pragma unroll
    for (int r = 0; r < QUAD_ROWS; ++r)
      start_copy(&stages.rows[current][r][threadIdx.x], row_halves + (row_places[r] + step * WARP));
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round)
      start_copy(&stages.centers[current][round * THREADS + threadIdx.x],
                 center_halves + (center_places[round] + step * WARP));
  }

  __device__ void multiply(int centers_left, float (&sums)[QUAD_ROWS][SLOTS]) const {
    // The grid is flat, so this is zero. An mma wants two rows in alternate registers, and with
    // plain copies the assembler would shuffle them into place again for each one.
#if __CUDA_ARCH__ >= 800
    const unsigned zero = gridDim.y - 1;
#else
    constexpr unsigned zero = 0;  // Turing has no registers to keep them in.
#endif
    uint4 high[QUAD_ROWS / 2], low[QUAD_ROWS / 2];
#pragma unroll
    for (int pair = 0; pair < QUAD_ROWS / 2; ++pair) {
      const uint4 top = stages.rows[current ^ 1][2 * pair][threadIdx.x];
      const uint4 bottom = stages.rows[current ^ 1][2 * pair + 1][threadIdx.x];
      high[pair] = {top.x ^ zero, bottom.x ^ zero, top.y ^ zero, bottom.y ^ zero};
      low[pair] = {top.z ^ zero, bottom.z ^ zero, top.w ^ zero, bottom.w ^ zero};
    }
#pragma unroll
    for (int slot = 0; slot < SLOTS; slot += 2) {
      if (slot && slot % (SLOTS / 4) == 0 && centers_left <= slot * QUAD) break;
      const uint4 b = stages.centers[current ^ 1][slot / 2 * WARP + lane_index()];
#pragma unroll
      for (int pair = 0; pair < QUAD_ROWS / 2; ++pair) {
        float c[4] = {};
        mma_16x8x16(c[0], c[1], c[2], c[3], low[pair], b.x, b.y);
        mma_16x8x16(c[0], c[1], c[2], c[3], high[pair], b.z, b.w);
        mma_16x8x16(c[0], c[1], c[2], c[3], high[pair], b.x, b.y);
#pragma unroll
        for (int i = 0; i < 4; ++i) sums[2 * pair + i / 2][slot + i % 2] += c[i];
      }
    }
  }
};

// Squared distances by the expanded square, which cancels. Past the last centre they are junk.
struct SplitDistances : SplitTile {
  const Size* row_sizes;
  const Size* center_sizes;
  Size (&own)[QUAD_ROWS][THREADS];  // In shared memory, for want of registers.

  // About the most by which a squared distance is wrong, beyond a few roundings of itself.
  __device__ float slack(long long row) const {
    return row_sizes[row].sq_length * 0x1p-26f * max(steps, 64) + 0x1p-100f;
  }

  __device__ void begin(Selection<int> rows, int first) {
    SplitTile::begin(rows, first);
#pragma unroll
    for (int r = 0; r < QUAD_ROWS; ++r) {
      const Size size = row_sizes[rows[first + quad_first_row() + r]];
      own[r][threadIdx.x] = {size.scale * (-2 / (SPLIT_LIFT * SPLIT_LIFT)), size.sq_length};
    }
  }

  // `center_sizes` must have room for a tile past the last centre.
  __device__ void compute(int first, float (&values)[QUAD_ROWS][SLOTS]) {
    SplitTile::compute(first, values);
    const Size* sizes = center_sizes + base + first + quad_lane();
#pragma unroll
    for (int slot = 0; slot < SLOTS; ++slot) {
      const Size center = sizes[slot * QUAD];
#pragma unroll
      for (int r = 0; r < QUAD_ROWS; ++r) {
        const Size row = own[r][threadIdx.x];
        values[r][slot] =
            fma(values[r][slot] * center.scale, row.scale, row.sq_length + center.sq_length);
      }
    }
  }
};
