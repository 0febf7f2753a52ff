// The argmin reduction: it labels a row, and says how sure it is.
#include "tiling.cuh"

// Rows set aside for a more precise look. Their order varies from run to run, but each row is
// decided alone, so no result does.
struct Queue {
  int* count;
  int* rows;

  __device__ void push(long long row) const { rows[atomicAdd(count, 1)] = row; }
};

// A value's bits as a signed integer. Non-negative floats keep their order, and negative ones,
// which only mean "at least zero", come before them. Integers are also never flushed to zero.
__device__ inline int as_key(float value) { return __float_as_int(value); }
__device__ inline long long as_key(double value) { return __double_as_longlong(value); }
__device__ inline float as_value(int key) { return __int_as_float(key); }
__device__ inline double as_value(long long key) { return __longlong_as_double(key); }

// Keeps each row's three lowest values, and the centres of the first two. `cutoff(row, center,
// value)` is the most that any centre as near as `center` can have been given. With one value under
// the cutoff the label is proven; with two the row goes to `duels`; with more, to `unknown`.
template <typename Tile, typename Cutoff>
struct Shortlist {
  using Value = typename Tile::Value;
  using Key = decltype(as_key(Value()));
  // A key's lowest bits are replaced by its slot, so that min and max carry the index along.
  static constexpr Key SLOT_BITS = Tile::SLOTS - 1;

  struct State {
    Key best, second, third;
    int best_base, second_base;  // The centre in slot 0 of the tile and lane that each came from.

    __device__ void insert(Key key) {
      third = min(third, max(second, key));
      second = min(second, max(best, key));
      best = min(best, key);
    }

    // Works out where the first two came from, after keys from `base` were inserted in `old`.
    __device__ void trace(const State& old, int base) {
      const bool dethroned = best != old.best;
      second_base = second != old.second ? base : old.second_base;
      second_base = dethroned & (second == old.best) ? old.best_base : second_base;
      best_base = dethroned ? base : old.best_base;
    }
  };

  Cutoff cutoff;
  int* labels;
  int* rivals;  // For a row in `duels`, the other centre.
  Queue duels, unknown;
  // The grid is flat, so this is ~SLOT_BITS. As a constant, it would take the one immediate operand
  // of the instruction that masks and tags a key, and make that two instructions.
  Key value_bits = ~SLOT_BITS * Key(gridDim.y);

  __device__ State begin(TileRow) const {
    const Key none = as_key(Value(infinity())) | SLOT_BITS;
    return {none, none, none, 0, 0};
  }

  __device__ void take(State& state, TileRow, int first, const Value (&values)[Tile::SLOTS]) const {
    const State old = state;
#pragma unroll
    for (int slot = 0; slot < Tile::SLOTS; ++slot)
      state.insert((as_key(values[slot]) & value_bits) | slot);
    state.trace(old, first + quad_lane());
  }

  __device__ State gather(State state) const {
#pragma unroll
    for (int bit = 1; bit < QUAD; bit *= 2) {
      auto other = [&](auto value) { return __shfl_xor_sync(ALL_LANES, value, bit); };
      const State theirs = {other(state.best), other(state.second), other(state.third),
                            other(state.best_base), other(state.second_base)};
      merge(state, theirs.best, theirs.best_base);
      merge(state, theirs.second, theirs.second_base);
      state.third = min(state.third, theirs.third);
    }
    return state;
  }

  __device__ void end(const State& state, TileRow row) const {
    if (!row.real) return;
    const int label = state.best_base + center_in(state.best & SLOT_BITS, 0);
    const Value ceiling = as_value(max(state.best, Key(0)) | SLOT_BITS);
    const Key limit = as_key(cutoff(row.index, label, ceiling)) | SLOT_BITS;
    labels[row.index] = label;
    if (state.third <= limit) {
      unknown.push(row.index);
    } else if (state.second <= limit) {
      rivals[row.index] = state.second_base + center_in(state.second & SLOT_BITS, 0);
      duels.push(row.index);
    }
  }

  __device__ static void merge(State& state, Key key, int base) {
    const State old = state;
    state.insert(key);
    state.trace(old, base);
  }
};

// Where the queues' counts lie in the `counts` array that the screens share.
enum { DUELS, FOR_DIRECT_SCREEN, FOR_FULL_SCAN, QUEUES };
