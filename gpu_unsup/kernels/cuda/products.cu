// Matrix products of split points. Contract: CentredProducts.
#include "split_tile.cuh"

// The products of a tile of the n points from `left_base` with one of the k from `right_base`.
__device__ inline void multiply_patch(const unsigned* left, const float* left_sizes, int left_base,
                                      int n, const unsigned* right, const float* right_sizes,
                                      int right_base, int k, int steps, float* out, int pitch) {
  __shared__ SplitTile::Stages stages;
  k = min(k, SplitTile::CENTERS), n = min(n, TILE_ROWS);
  SplitTile tile{stages, (const uint4*)left, (const uint4*)right, right_base, k, steps};
  float sums[QUAD_ROWS][SplitTile::SLOTS];
  tile.begin({left_base + n, nullptr}, left_base);
  tile.compute(0, sums);

  float scales[QUAD_ROWS];
#pragma unroll
  for (int r = 0; r < QUAD_ROWS; ++r)
    scales[r] = ((const Size*)left_sizes)[left_base + min(quad_first_row() + r, n - 1)].scale;
#pragma unroll
  for (int slot = 0; slot < SplitTile::SLOTS; ++slot) {
    if (center_in(slot) >= k) break;
    const float scale = ((const Size*)right_sizes)[right_base + center_in(slot)].scale;
#pragma unroll
    for (int r = 0; r < QUAD_ROWS; ++r)
      if (quad_first_row() + r < n)
        out[(long long)(quad_first_row() + r) * pitch + center_in(slot)] =
            sums[r][slot] / (SPLIT_LIFT * SPLIT_LIFT) * scale * scales[r];
  }
}

// The n x k products of two sets of points.
//
// Threads
//   A block per 128 x 128 products. Neighbouring blocks share their rows.
__global__ void __launch_bounds__(THREADS, 2)
    multiply_split(long long first_block, const unsigned* left, const float* left_sizes, int n,
                   const unsigned* right, const float* right_sizes, int k, int steps, float* out) {
  const long long block = first_block + blockIdx.x, across = ceil_div(k, SplitTile::CENTERS);
  const int row = block / across * TILE_ROWS, column = block % across * SplitTile::CENTERS;
  multiply_patch(left, left_sizes, row, n - row, right, right_sizes, column, k - column, steps,
                 out + (long long)row * k + column, k);
}

// For each run of split_columns, the d x d products of its columns, on and above the diagonal.
//
// Threads
//   A block per 128 x 128 products; those below the diagonal leave at once.
__global__ void __launch_bounds__(THREADS, 2)
    cross_split(long long first_block, const unsigned* halves, const float* sizes, int d, int pitch,
                int steps, float* partials) {
  static_assert(TILE_ROWS == SplitTile::CENTERS);
  const long long block = first_block + blockIdx.x, across = ceil_div(d, TILE_ROWS);
  const int run = block / across / across, row = block / across % across * TILE_ROWS;
  const int column = block % across * TILE_ROWS, base = run * pitch;
  if (column < row) return;
  multiply_patch(halves, sizes, base + row, d - row, halves, sizes, base + column, d - column,
                 steps, partials + ((long long)run * d + row) * d + column, d);
}

// Adds the runs' products, in order, to the upper triangle of `total`.
//
// Threads
//   One per entry.
__global__ void add_runs(const float* __restrict__ partials, int n_runs, long long d,
                         double* total) {
  const long long entry = grid_thread();
  if (entry >= d * d || entry % d < entry / d) return;
  double sum = total[entry];
#pragma unroll 16
  for (int run = 0; run < n_runs; ++run) sum += widen(partials[run * d * d + entry]);
  total[entry] = sum;
}
