#include "direct_tile.cuh"
#include "shortlist.cuh"

constexpr int DIRECT_SLOTS = 8;
constexpr int NARROW_COLUMNS = 4;
// The 64-bit words that hold one Leaders.
constexpr int LEADER_WORDS = 4;

// The host derives the three terms, and docs/cuda.md proves them.
template <typename T>
struct DirectCutoff {
  const T* norms;
  T growth, per_norm, underflow;

  __device__ T operator()(long long, int center, T value) const {
    const T reach = growth * (sqrt(value) + per_norm * norms[center] + underflow);
    return reach * reach;
  }
};

// Labels rows by direct differences in T, and queues those it cannot prove. It takes all n, or if
// `queued` those in FOR_DIRECT_SCREEN. Contract: NearestCenters.
//
// Threads
//   Blocks stride over tasks: a tile of 128 rows, and a part of the centres. There is one part
//   unless the tiles are too few to fill the card, and then there are at most `most_tasks` tasks.
// Memory
//   As DirectTile. Each part leaves its Leaders in `found`, and the last to arrive joins them.
// Invariants
//   - As screen_tensor. The arrivals begin at zero.
template <typename T>
__global__ void __launch_bounds__(THREADS)
    screen_direct(const T* X, int n, int d, const T* centers, const T* norms, int k, T growth,
                  T per_norm, T underflow, int* labels, int* places, int room, int queued,
                  int most_tasks, long long* found) {
  using Tile = DirectTile<T, DIRECT_SLOTS>;
  static_assert(sizeof(Leaders<Tile>) <= LEADER_WORDS * sizeof(long long));
  __shared__ typename Tile::Stage stage;
  const Queues queues{places, room};
  const Verdict<DirectCutoff<T>> verdict{
      {norms, growth, per_norm, underflow}, labels, queues, FOR_FULL_SCAN};
  const Selection<int> rows{queued ? queues.count(FOR_DIRECT_SCREEN) : n,
                            queued ? queues.rows(FOR_DIRECT_SCREEN) : nullptr};
  const int tiles = ceil_div(rows.count, TILE_ROWS);
  const int most_parts = max(1, most_tasks / max(1, tiles));
  const int span = ceil_div(ceil_div(k, Tile::CENTERS), most_parts) * Tile::CENTERS;
  const int parts = ceil_div(k, span);

  for (int task = blockIdx.x; task < tiles * parts; task += gridDim.x) {
    const int part = task % parts, first = task / parts * TILE_ROWS;
    auto end = [&](Leaders<Tile> own, TileRow row) {
      if (parts > 1) {
        Leaders<Tile>* all = (Leaders<Tile>*)found + (task - part) * TILE_ROWS + threadIdx.x;
        own.best_base += part * span, own.second_base += part * span;
        all[part * TILE_ROWS] = own;
        __threadfence();
        if (atomicAdd(queues.arrivals() + first + threadIdx.x, 1) < parts - 1) return;
        __threadfence();
        own = all[0];
        for (int other = 1; other < parts; ++other) own.join(all[other * TILE_ROWS]);
      }
      verdict(own, row);
    };
    const int count = min(span, k - part * span);
    Tile tile{stage, X, centers + (long long)part * span * d, {count, nullptr}, d};
    Shortlist<Tile, true, decltype(end)> shortlist{end};
    sweep_tile(tile, rows, first, count, shortlist);
  }
}

// Rows short enough to stay in registers, against centres that are padded with infinities.
template <typename T>
struct NarrowTile {
  using Value = T;
  static constexpr int SLOTS = DIRECT_SLOTS;

  const T *X, *centers;
  int d;
  T own[NARROW_COLUMNS][QUAD_ROWS];

  __device__ void begin(Selection<int> rows, int first) {
#pragma unroll
    for (int r = 0; r < QUAD_ROWS; ++r) {
      const T* row = X + rows[first + quad_first_row() + r] * d;
#pragma unroll
      for (int column = 0; column < NARROW_COLUMNS; ++column)
        own[column][r] = column < d ? __ldg(row + column) : 0;
    }
  }

  __device__ void compute(int first, T (&sums)[QUAD_ROWS][SLOTS]) const {
#pragma unroll
    for (int column = 0; column < NARROW_COLUMNS; ++column) {
      if (column > 0 && column >= d) break;
#pragma unroll
      for (int slot = 0; slot < SLOTS; ++slot) {
        const T value = __ldg(centers + (first + center_in(slot)) * d + column);
#pragma unroll
        for (int r = 0; r < QUAD_ROWS; ++r)
          sums[r][slot] = SquaredGap::add(own[column][r], value, column ? sums[r][slot] : 0);
      }
    }
  }
};

// As screen_direct, for all n rows of up to NARROW_COLUMNS columns.
//
// Threads
//   Blocks stride over tiles of 128 rows, and visit all centres for each.
template <typename T>
__global__ void __launch_bounds__(THREADS)
    screen_narrow(const T* X, int n, int d, const T* centers, const T* norms, int k, T growth,
                  T per_norm, T underflow, int* labels, int* places, int room) {
  Shortlist<NarrowTile<T>, false, Verdict<DirectCutoff<T>>> shortlist{
      {{norms, growth, per_norm, underflow}, labels, {places, room}, FOR_FULL_SCAN}};
  NarrowTile<T> tile{X, centers, d};
  sweep(tile, {n, nullptr}, k, shortlist);
}
