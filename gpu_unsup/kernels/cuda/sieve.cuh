// Sifting all pairs on tensor cores, for the few that may be close. docs/cuda_index.md explains it.
#include "candidates.cuh"
#include "tensor_tile.cuh"

// Blocks that run together share each tile of queries among this many spans of rows.
constexpr int SPANS_ABREAST = 8;

// The parameters that every sieve begins with, in the order of sieve.py, and their Sieve.
#define SIEVE_PARAMETERS                                                                  \
  long long first_block, const unsigned* query_directions, const float* query_polars,     \
  int m, const unsigned* directions, const float* polars, int d, int start, int stop, int span
#define SIEVE                                                                             \
  Sieve{first_block + blockIdx.x, (const uint4*)query_directions,                         \
        (const Polar*)query_polars, m, (const uint4*)directions, (const Polar*)polars,    \
        d, start, stop, span}

// Threads
//   A block takes one tile of queries through one span of the places from `start` to `stop`. The
//   grid goes through all queries before further spans, which so stay in the cache.
// Memory
//   Shared     The tile's, and for each warp a ring of the pairs that passed.
// Invariants
//   - Pairs wait until each lane has one, so a warp waits for global memory once for 32 of them.
struct Sieve {
  long long block;
  const uint4* query_directions;
  const Polar* query_polars;
  int m;
  const uint4* directions;
  const Polar* polars;
  int d, start, stop, span;

  struct Pair {
    int query, place;
    float value;
  };

  __device__ int first_query() const {
    return block / SPANS_ABREAST % ceil_div(m, TILE_ROWS) * TILE_ROWS;
  }

  // Calls meet(query, place, Bounds) for the pairs whose value is at most cutoff_of(query). The
  // lower bound is that value. Given labels, it leaves out the pairs that have the same.
  template <typename Tile, typename CutoffOf, typename Meet>
  __device__ void run(CutoffOf cutoff_of, Meet meet, const int* query_labels = nullptr,
                      const int* labels = nullptr) const {
    constexpr int RING = 2 * WARP;
    __shared__ typename Tile::Stages stages;
    __shared__ Pair rings[WARPS][RING];
    const long long section = block / SPANS_ABREAST / ceil_div(m, TILE_ROWS);
    const long long begin = start + (section * SPANS_ABREAST + block % SPANS_ABREAST) * span;
    if (begin >= stop) return;
    const int count = min(span, int(stop - begin)), query = first_query() + quad_first_row();
    const uint4* own_directions = directions + begin * slabs_for(d) * QUAD;
    Tile tile{stages, query_directions, query_polars, own_directions, polars + begin, count, d};
    tile.begin({m, nullptr}, first_query());
    // NaN, because an odd batch's padding is unwritten, and its values may be minus infinity.
    const float nothing_passes = __int_as_float(HIGHEST_INT);
    float cutoffs[QUAD_ROWS];
#pragma unroll
    for (int r = 0; r < QUAD_ROWS; ++r)
      cutoffs[r] = query + r < m ? cutoff_of(query + r) : nothing_passes;

    Pair* ring = rings[warp_index()];
    unsigned n_passed = 0, n_met = 0;
    const auto meet_waiting = [&] {
      __syncwarp();  // The waiting pairs are written.
      const Pair pair = ring[(n_met + lane_index()) % RING];
      if (lane_index() < n_passed - n_met && pair.place < count) {
        const Bounds bounds = {pair.value, tile.cutoff(pair.query, pair.place, pair.value)};
        meet(pair.query, int(begin) + pair.place, bounds);
      }
      n_met += WARP;
      __syncwarp();  // Their places in the ring are free.
    };

    for (int first = 0; first < count; first += Tile::CENTERS) {
      float values[QUAD_ROWS][Tile::SLOTS];
      tile.compute(first, values);
      if (labels) leave_out_fellows(query_labels, query, labels + begin + first, values);
      unsigned passing_rows = 0;
#pragma unroll
      for (int r = 0; r < QUAD_ROWS; ++r) {
        float least = values[r][0];
#pragma unroll
        for (int slot = 1; slot < Tile::SLOTS; ++slot) least = fmin(least, values[r][slot]);
        passing_rows |= unsigned(least <= cutoffs[r]) << r;
      }
      if (!__ballot_sync(ALL_LANES, passing_rows)) continue;
#pragma unroll
      for (int r = 0; r < QUAD_ROWS; ++r) {
        unsigned lanes = __ballot_sync(ALL_LANES, passing_rows >> r & 1), slots = 0;
        if (!lanes) continue;
#pragma unroll
        for (int slot = 0; slot < Tile::SLOTS; ++slot)
          if (values[r][slot] <= cutoffs[r]) slots |= 1u << slot;
        do {
          const int slot = lowest_bit(slots), ahead = __popc(lanes & ((1u << lane_index()) - 1));
          const float value = pick<Tile::SLOTS>(values[r], slot);
          if (slots) ring[(n_passed + ahead) % RING] = {query + r, first + center_in(slot), value};
          n_passed += __popc(lanes), slots &= slots - 1;
          if (n_passed - n_met >= WARP) meet_waiting();
        } while ((lanes = __ballot_sync(ALL_LANES, slots)));
      }
    }
    meet_waiting();
  }

  template <int SLOTS>
  __device__ void leave_out_fellows(const int* query_labels, int query, const int* labels,
                                    float (&values)[QUAD_ROWS][SLOTS]) const {
#pragma unroll
    for (int r = 0; r < QUAD_ROWS; ++r)
#pragma unroll
      for (int slot = 0; slot < SLOTS; ++slot)
        if (labels[center_in(slot)] == query_labels[min(query + r, m - 1)])
          values[r][slot] = infinity();
  }

  // values[slot], without the indexing that would put registers in memory.
  template <int N>
  __device__ static float pick(const float* values, int slot) {
    if constexpr (N == 1) {
      return *values;
    } else {
      const float low = pick<N / 2>(values, slot), high = pick<N / 2>(values + N / 2, slot);
      return slot & N / 2 ? high : low;
    }
  }
};
