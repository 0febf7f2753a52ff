#include "direct_tile.cuh"
#include "shortlist.cuh"

// Labels rows by direct differences in T, and queues those it cannot prove. It takes the rows in
// `queued`, or all n if that is null. Contract: NearestCenters.
//
// Threads
//   Blocks stride over tiles of 128 rows, and visit all centres for each, 32 at a time. The host
//   does not know the queue's length, so blocks beyond it return at once.
// Memory
//   As DirectTile.
// Invariants
//   - As screen_tensor. The host derives the cutoff's three terms, and docs/cuda.md proves them.
template <typename T>
__global__ void __launch_bounds__(THREADS)
    screen_direct(const T* X, int n, int d, const int* queued, const T* centers, const T* norms,
                  int k, T growth, T per_norm, T underflow, int* labels, int* rivals, int* counts,
                  int* duels, int* for_full_scan) {
  using Tile = DirectTile<T, 8>;
  __shared__ typename Tile::Stage stage;
  Tile tile{stage, X, centers, {k, nullptr}, d};
  auto cutoff = [=](long long, int center, T value) {
    const T reach = growth * (sqrt(value) + per_norm * norms[center] + underflow);
    return reach * reach;
  };
  const Queue close{counts + DUELS, duels}, unknown{counts + FOR_FULL_SCAN, for_full_scan};
  Shortlist<Tile, decltype(cutoff)> shortlist{cutoff, labels, rivals, close, unknown};
  sweep(tile, {queued ? counts[FOR_DIRECT_SCREEN] : n, queued}, k, shortlist);
}
