#include "shortlist.cuh"
#include "tensor_tile.cuh"

// Rows of up to these many slabs stay in registers. The fewer, the more blocks hide their waits.
constexpr int SHORT_SLABS = 2;
constexpr int MEDIUM_SLABS = 4;

#define SCREEN_PARAMETERS                                                                \
  const unsigned* row_directions, const float* row_polars, int n, int d,                 \
      const unsigned* center_directions, const float* center_polars, int k, int* labels, \
      int* queues, int room
#define SCREEN_ARGUMENTS \
  row_directions, row_polars, n, d, center_directions, center_polars, k, labels, queues, room

template <typename Tile, bool THOROUGH>
__device__ inline void screen(SCREEN_PARAMETERS) {
  __shared__ typename Tile::Stages stages;
  Tile tile{stages,
            (const uint4*)row_directions,
            (const Polar*)row_polars,
            (const uint4*)center_directions,
            (const Polar*)center_polars,
            k,
            d};
  auto cutoff = [&](long long row, int center, float value) {
    return tile.cutoff(row, center, value);
  };
  Shortlist<Tile, THOROUGH, Verdict<decltype(cutoff)>> shortlist{
      {cutoff, labels, {queues, room}, FOR_DIRECT_SCREEN}};
  sweep_tile(tile, {n, nullptr}, blockIdx.x * TILE_ROWS, k, shortlist);
}

// Labels packed rows on tensor cores, and queues those it cannot prove. Contract: NearestCenters.
//
// Threads
//   A block takes 128 rows, and visits all centres, 64 at a time.
// Memory
//   As TensorTile: 33 KB of shared memory, and registers for two blocks per multiprocessor.
// Invariants
//   - Every row gets a label. Unless it is queued, that label is the float64 answer.
//   - A row in DUELS has that answer as its label or as its rival.
__global__ void __launch_bounds__(THREADS, 2) screen_tensor(SCREEN_PARAMETERS) {
  screen<TensorTile, true>(SCREEN_ARGUMENTS);
}

// As screen_tensor, for rows of up to MEDIUM_SLABS slabs, and 32 centres at a time.
__global__ void __launch_bounds__(THREADS, 3) screen_tensor_medium(SCREEN_PARAMETERS) {
  screen<StagedTensorTile<MEDIUM_SLABS, 32, true>, false>(SCREEN_ARGUMENTS);
}

// The same for rows of up to SHORT_SLABS slabs.
__global__ void __launch_bounds__(THREADS, 4) screen_tensor_short(SCREEN_PARAMETERS) {
  screen<StagedTensorTile<SHORT_SLABS, 32, true>, false>(SCREEN_ARGUMENTS);
}
