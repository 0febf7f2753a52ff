// The one distance tiling: a Tile computes squared distances, and a Reduction consumes them.
#include "common.cuh"

// A block takes this many rows at a time.
constexpr int TILE_ROWS = 128;
// Four neighbouring lanes, a quad, share four consecutive rows and deal out the tile's centres.
// That is how a tensor core leaves its results, and it suits plain FMA as well.
constexpr int QUAD = 4;
constexpr int QUAD_ROWS = TILE_ROWS / (THREADS / QUAD);

__device__ inline int quad_lane() { return threadIdx.x % QUAD; }
__device__ inline int quad_first_row() { return threadIdx.x / QUAD * QUAD_ROWS; }

// The centre, counted from the tile's first, whose distance this thread holds in `slot`.
__device__ inline int center_in(int slot, int lane = quad_lane()) { return slot * QUAD + lane; }

// Which rows of a matrix take part: the first `count`, or those at the first `count` indices.
template <typename Index>
struct Selection {
  int count;
  const Index* indices;

  // Positions past the end repeat the last row, so that edge tiles need no other guard.
  __device__ long long operator[](int position) const {
    position = min(position, count - 1);
    return indices ? indices[position] : position;
  }
};

struct TileRow {
  long long index;
  bool real;
};

// The joined State of the row that this lane finishes. The quad's lanes finish a row each, so that
// their waits for memory overlap. A reduction may overload this instead of having a `gather`.
template <typename Reduction, typename State>
__device__ inline State gather_own(Reduction& reduction, const State (&states)[QUAD_ROWS]) {
  static_assert(QUAD_ROWS == QUAD);
  State own = {};
#pragma unroll
  for (int r = 0; r < QUAD_ROWS; ++r) {
    const State joined = reduction.gather(states[r]);
    if (r == quad_lane()) own = joined;
  }
  return own;
}

// Passes the TILE_ROWS selected rows from position `first`, with every centre, through `reduction`.
//
// Tile
//   Value, SLOTS              The distances' type, and how many a thread holds for each row.
//   begin(rows, first)        Turns to the TILE_ROWS rows from position `first`.
//   compute(first, values)    Fills values[r][slot] for the QUAD * SLOTS centres from `first`,
//                             with infinity past the last centre.
// Reduction
//   State                     What a thread remembers about one row.
//   begin(row)                A fresh State.
//   take(state, row, first, values)
//   gather(state)             The quad's four States of one row, joined, in every lane.
//   end(state, row)           Called by one thread for each row.
//   The whole warp makes each call together. Past the last row, `row.real` is false, and nothing
//   may be written.
template <typename Tile, typename Reduction>
__device__ inline void sweep_tile(Tile& tile, Selection<int> rows, int first, int n_centers,
                                  Reduction& reduction) {
  auto row = [&](int r) {
    const int position = first + quad_first_row() + r;
    return TileRow{rows[position], position < rows.count};
  };
  typename Reduction::State states[QUAD_ROWS];
#pragma unroll
  for (int r = 0; r < QUAD_ROWS; ++r) states[r] = reduction.begin(row(r));

  tile.begin(rows, first);
  for (int center = 0; center < n_centers; center += QUAD * Tile::SLOTS) {
    typename Tile::Value values[QUAD_ROWS][Tile::SLOTS];
    tile.compute(center, values);
#pragma unroll
    for (int r = 0; r < QUAD_ROWS; ++r) reduction.take(states[r], row(r), center, values[r]);
  }
  reduction.end(gather_own(reduction, states), row(quad_lane()));
}

// The same for all the selected rows, over whose tiles the grid's blocks stride.
template <typename Tile, typename Reduction>
__device__ inline void sweep(Tile& tile, Selection<int> rows, int n_centers, Reduction& reduction) {
  for (int first = blockIdx.x * TILE_ROWS; first < rows.count; first += gridDim.x * TILE_ROWS)
    sweep_tile(tile, rows, first, n_centers, reduction);
}
