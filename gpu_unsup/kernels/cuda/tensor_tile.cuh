// Lower bounds on squared distances, from tensor cores and the law of cosines.
#include "packing.cuh"
#include "tiling.cuh"

// Memory
//   Registers  The accumulators, and the directions of the warp's 32 rows, STAGE_SLABS slabs at a
//              time. Rows of up to 128 columns are therefore read once, whatever k is.
//   Shared     Two stages of centres: one is copied in while the other is multiplied. A warp's
//              read of it is 512 consecutive bytes.
//   Global     128-bit loads of packed points, which are padded and aligned.
// Invariants
//   - A dot product may visit columns in any order, so a lane feeds 8 consecutive halves of a row
//     and the same 8 of a centre to two mma steps, and nothing needs shuffling.
//   - One barrier per stage. It publishes this stage, and shows that the other has been read.
struct TensorTile {
  using Value = float;
  static constexpr int SLOTS = 16;
  static constexpr int CENTERS = QUAD * SLOTS;
  static constexpr int STAGE_SLABS = 4;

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
  int rows[QUAD_ROWS];
  Polar polars[QUAD_ROWS];
  uint4 directions[STAGE_SLABS][QUAD_ROWS];

  __device__ void begin(Selection<int> selection, int first) {
#pragma unroll
    for (int r = 0; r < QUAD_ROWS; ++r) {
      rows[r] = selection[first + quad_first_row() + r];
      polars[r] = row_polars[rows[r]];
    }
    fetch_centers(0, 0);
  }

  __device__ void compute(int first, float (&values)[QUAD_ROWS][SLOTS]) {
    const int slabs = slabs_for(d);
    // The products start from their own error, and so end as upper bounds on the cosines.
#pragma unroll
    for (int r = 0; r < QUAD_ROWS; ++r)
#pragma unroll
      for (int slot = 0; slot < SLOTS; ++slot) values[r][slot] = polars[r].error;

    for (int slab = 0; slab < slabs; slab += STAGE_SLABS) {
      if (first == 0 || slabs > STAGE_SLABS) load_rows(slab);
      finish_copies();
      __syncthreads();  // This stage is written, and the other has been read.
      current ^= 1;
      if (slab + STAGE_SLABS < slabs)
        fetch_centers(first, slab + STAGE_SLABS);
      else if (first + CENTERS < k)
        fetch_centers(first + CENTERS, 0);
      multiply(slabs - slab, values);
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
    for (int s = 0; s < STAGE_SLABS; ++s)
#pragma unroll
      for (int r = 0; r < QUAD_ROWS; ++r)
        if (slab + s < slabs_for(d))
          directions[s][r] = __ldg(piece(row_directions, rows[r], slab) + s * QUAD);
  }

  __device__ void fetch_centers(int first, int slab) {
#pragma unroll
    for (int i = threadIdx.x; i < CENTERS * QUAD; i += THREADS) {
      // An mma leaves column 2t + e of its 8 with quad lane t, as the e-th of a pair of slots.
      const int place = i / QUAD, pair = place / 8, column = place % 8;
      const int center = min(first + center_in(2 * pair + column % 2, column / 2), k - 1);
#pragma unroll
      for (int s = 0; s < STAGE_SLABS; ++s)
        if (slab + s < slabs_for(d))
          start_copy(&stages.directions[current][s][i],
                     piece(center_directions, center, slab) + s * QUAD);
    }
    if (threadIdx.x < CENTERS) {
      const int center = first + threadIdx.x;
      stages.polars[current][threadIdx.x] = center < k ? center_polars[center] : Polar{infinity(), 0};
    }
  }

  __device__ void multiply(int slabs_left, float (&sums)[QUAD_ROWS][SLOTS]) const {
#pragma unroll
    for (int s = 0; s < STAGE_SLABS; ++s) {
      if (s >= slabs_left) break;
#pragma unroll
      for (int slot = 0; slot < SLOTS; slot += 2) {
        const uint4 c = stages.directions[current ^ 1][s][slot / 2 * WARP + lane_index()];
#pragma unroll
        for (int r = 0; r < QUAD_ROWS; r += 2) {
          const uint4 top = directions[s][r], bottom = directions[s][r + 1];
          float *upper = &sums[r][slot], *lower = &sums[r + 1][slot];
          mma_16x8x16(upper[0], upper[1], lower[0], lower[1], top.x, bottom.x, top.y, bottom.y, c.x,
                      c.y);
          mma_16x8x16(upper[0], upper[1], lower[0], lower[1], top.z, bottom.z, top.w, bottom.w, c.z,
                      c.w);
        }
      }
    }
  }

  // This lane's quarter of one slab of a packed point.
  __device__ const uint4* piece(const uint4* packed, long long point, int slab) const {
    return packed + (point * slabs_for(d) + slab) * QUAD + quad_lane();
  }
};
