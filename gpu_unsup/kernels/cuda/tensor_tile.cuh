// Lower bounds on squared distances, from tensor cores and the law of cosines.
#include "packing.cuh"
#include "tiling.cuh"

// Memory
//   Registers  The accumulators, and the directions of the warp's 32 rows, STAGE_SLABS slabs at a
//              time. If ONE_STAGE, that is all of them, and they are read once whatever k is.
//   Shared     Two stages of centres: one is copied in while the other is multiplied. A warp's
//              read of it is 512 consecutive bytes.
//   Global     128-bit loads of packed points, which are aligned. Centres are padded to CENTERS.
// Invariants
//   - A dot product may visit columns in any order, so a lane feeds 8 consecutive halves of a row
//     and the same 8 of a centre to two mma steps, and nothing needs shuffling.
//   - Rows are packed in pairs, so it takes consecutive rows only, not a list of them.
//   - Centres are visited in order from the first, with none left out.
//   - One barrier per stage. It publishes this stage, and shows that the other has been read.
template <int STAGE_SLABS, int CENTER_COUNT, bool ONE_STAGE>
struct StagedTensorTile {
  using Value = float;
  static constexpr int CENTERS = CENTER_COUNT;
  static constexpr int SLOTS = CENTERS / QUAD;
  static constexpr int ROW_PAIRS = QUAD_ROWS / 2;

  struct Stages {
    uint4 directions[2][STAGE_SLABS][CENTERS * QUAD];
    Polar polars[2][CENTERS];
  };

  Stages& stages;
  const uint4* row_directions;
  const Polar* row_polars;
  const uint4* center_directions;
  const Polar* center_polars;
  int k, d;

  int current = 0;  // The stage that is read next.
  const uint4* pair_directions[ROW_PAIRS];
  Polar polars[QUAD_ROWS];
  uint4 directions[STAGE_SLABS][ROW_PAIRS][2];

  __device__ void begin(Selection<int> rows, int first) {
#pragma unroll
    for (int r = 0; r < QUAD_ROWS; ++r) {
      const long long row = rows[first + quad_first_row() + r];
      polars[r] = row_polars[row];
      pair_directions[r / 2] = row_directions + (row / 2 * slabs_for(d) * QUAD + quad_lane()) * 2;
    }
    if (ONE_STAGE) load_rows(0);
    fetch_centers(0, 0);
  }

  __device__ void compute(int first, float (&values)[QUAD_ROWS][SLOTS]) {
    const int slabs = slabs_for(d);
    // The products start from their own error, and so end as upper bounds on the cosines.
#pragma unroll
    for (int r = 0; r < QUAD_ROWS; ++r)
#pragma unroll
      for (int slot = 0; slot < SLOTS; ++slot) values[r][slot] = polars[r].error;

    // Back and forth, so that the columns read last are still in the cache for the next centres.
    const int last_slab = ONE_STAGE ? 0 : (slabs - 1) / STAGE_SLABS * STAGE_SLABS;
    const bool back = first / CENTERS % 2;
    const int start = back ? last_slab : 0, step = back ? -STAGE_SLABS : STAGE_SLABS;
    for (int slab = start;; slab += step) {
      if (!ONE_STAGE && (first == 0 || slab != start)) load_rows(slab);
      finish_copies();
      __syncthreads();  // This stage is written, and the other has been read.
      current ^= 1;
      const bool last = ONE_STAGE || slab == last_slab - start;
      const int next = last ? first + CENTERS : first;
      if (next < k) fetch_centers(next, last ? slab : slab + step);
      multiply(slabs - slab, values);
      if (last) break;
    }

    const float shrink = 1 - length_slack(d);
#pragma unroll
    for (int slot = 0; slot < SLOTS; ++slot) {
      const Polar center = stages.polars[current ^ 1][center_in(slot)];
      const float b = center.length;
#pragma unroll
      for (int r = 0; r < QUAD_ROWS; ++r) {
        const float a = polars[r].length, cosine = values[r][slot] + center.error;
        values[r][slot] = fma(b, fma(-2 * a, cosine, b * shrink), a * a * shrink);
      }
    }
  }

  // If `center` got at most `value`, no centre as near to the row gets more than this.
  __device__ float cutoff(long long row, int center, float value) const {
    const Polar x = row_polars[row], c = center_polars[center];
    const float from_cosine = 4 * x.length * c.length * (x.error + c.error);
    const float from_lengths = 3 * length_slack(d) * (x.length * x.length + c.length * c.length);
    return value + from_cosine + from_lengths + 8 * underflow_slack(d);
  }

  __device__ void load_rows(int slab) {
#pragma unroll
    for (int pair = 0; pair < ROW_PAIRS; ++pair) {
      const uint4* from = pair_directions[pair] + slab * QUAD * 2;
#pragma unroll
      for (int s = 0; s < STAGE_SLABS; ++s)
        if (slab + s < slabs_for(d)) {
          directions[s][pair][0] = __ldg(from + s * QUAD * 2);
          directions[s][pair][1] = __ldg(from + s * QUAD * 2 + 1);
        }
    }
  }

  __device__ void fetch_centers(int first, int slab) {
#pragma unroll
    for (int round = 0; round < CENTERS * QUAD / THREADS; ++round) {
      // An mma leaves column 2t + e of its 8 with quad lane t, as the e-th of a pair of slots.
      const unsigned i = round * THREADS + threadIdx.x, pair = i / WARP, column = i % WARP / QUAD;
      const long long center = first + center_in(2 * pair + column % 2, column / 2);
      const uint4* from = center_directions + (center * slabs_for(d) + slab) * QUAD + quad_lane();
      uint4* to = &stages.directions[current][0][i];
#pragma unroll
      for (int s = 0; s < STAGE_SLABS; ++s)
        if (slab + s < slabs_for(d)) start_copy(to + s * CENTERS * QUAD, from + s * QUAD);
    }
    if (threadIdx.x < CENTERS / 2)
      start_copy((uint4*)&stages.polars[current][2 * threadIdx.x],
                 (const uint4*)&center_polars[first + 2 * threadIdx.x]);
  }

  __device__ void multiply(int slabs_left, float (&sums)[QUAD_ROWS][SLOTS]) const {
#pragma unroll
    for (int s = 0; s < STAGE_SLABS; ++s) {
      if (s > 0 && s >= slabs_left) break;
#pragma unroll
      for (int slot = 0; slot < SLOTS; slot += 2) {
        const uint4 b = stages.directions[current ^ 1][s][slot / 2 * WARP + lane_index()];
#pragma unroll
        for (int pair = 0; pair < ROW_PAIRS; ++pair) {
          float *top = &sums[2 * pair][slot], *bottom = &sums[2 * pair + 1][slot];
          mma_16x8x16(top[0], top[1], bottom[0], bottom[1], directions[s][pair][0], b.x, b.y);
          mma_16x8x16(top[0], top[1], bottom[0], bottom[1], directions[s][pair][1], b.z, b.w);
        }
      }
    }
  }
};

using TensorTile = StagedTensorTile<4, PACKED_CENTERS, false>;
