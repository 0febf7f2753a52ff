#include "shortlist.cuh"
#include "tensor_tile.cuh"

// Labels packed rows on tensor cores, and queues those it cannot prove. Contract: NearestCenters.
//
// Threads
//   Blocks stride over tiles of 128 rows, and visit all centres for each, 64 at a time.
// Memory
//   As TensorTile: 33 KB of shared memory, and registers for two blocks per multiprocessor.
// Invariants
//   - Every row gets a label. Unless it is queued, that label is the float64 answer.
//   - A row in `duels` has that answer in `labels` or in `rivals`.
__global__ void __launch_bounds__(THREADS, 2)
    screen_tensor(const unsigned* row_directions, const float* row_polars, int n, int d,
                  const unsigned* center_directions, const float* center_polars, int k, int* labels,
                  int* rivals, int* counts, int* duels, int* for_direct_screen) {
  __shared__ TensorTile::Stages stages;
  TensorTile tile{stages,
                  (const uint4*)row_directions,
                  (const Polar*)row_polars,
                  (const uint4*)center_directions,
                  (const Polar*)center_polars,
                  k,
                  d};
  auto cutoff = [&](long long row, int center, float value) {
    return tile.cutoff(row, center, value);
  };
  const Queue close{counts + DUELS, duels}, unknown{counts + FOR_DIRECT_SCREEN, for_direct_screen};
  Shortlist<TensorTile, decltype(cutoff)> shortlist{cutoff, labels, rivals, close, unknown};
  sweep(tile, {n, nullptr}, k, shortlist);
}
