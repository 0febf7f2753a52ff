// The argmin reduction: it labels a row, and says how sure it is.
#include "tiling.cuh"

// Rows that a screen leaves to a more precise look. Their order varies from run to run, but each
// row is decided alone, so no result does.
enum { DUELS, FOR_DIRECT_SCREEN, FOR_FULL_SCAN };
constexpr int QUEUES = 3;

// One array: `room` places for each queue, as many rivals, and then the counters.
struct Queues {
  int* places;
  int room;

  __device__ int* rows(int queue) const { return places + queue * room; }
  // By row: for one in DUELS, the centre that is not its label.
  __device__ int* rivals() const { return rows(QUEUES); }
  __device__ int& count(int queue) const { return rows(QUEUES + 1)[queue]; }
  // For screen_direct's parts.
  __device__ int* arrivals() const { return &count(QUEUES); }
  __device__ void push(int queue, int row) const { rows(queue)[atomicAdd(&count(queue), 1)] = row; }
};

// A value's bits as a signed integer. Non-negative floats keep their order, and negative ones,
// which only mean "at least zero", come before them. Integers are also never flushed to zero.
__device__ inline int as_key(float value) { return __float_as_int(value); }
__device__ inline long long as_key(double value) { return __double_as_longlong(value); }
__device__ inline float as_value(int key) { return __int_as_float(key); }
__device__ inline double as_value(long long key) { return __longlong_as_double(key); }
__device__ inline unsigned as_unsigned(int key) { return key; }
__device__ inline unsigned long long as_unsigned(long long key) { return key; }

// A row's lowest key and a rival, with their centres, and the lowest of all the rest.
template <typename Tile>
struct Leaders {
  using Value = typename Tile::Value;
  using Key = decltype(as_key(Value()));
  // A key's lowest bits are replaced by its slot, so that min and max carry the index along.
  static constexpr Key SLOT_BITS = Tile::SLOTS - 1;

  Key best, second, rest;
  int best_base, second_base;  // The centre in slot 0 of the tile and lane that each came from.

  __device__ static Leaders none() {
    const Key far = as_key(Value(infinity())) | SLOT_BITS;
    return {far, far, far, 0, 0};
  }

  __device__ void insert(Key key) {
    rest = min(rest, max(second, key));
    second = min(second, max(best, key));
    best = min(best, key);
  }

  // Works out where the first two came from, after keys from `base` were inserted in `old`.
  __device__ void trace(const Leaders& old, int base) {
    const bool dethroned = best != old.best;
    second_base = second != old.second ? base : old.second_base;
    second_base = dethroned & (second == old.best) ? old.best_base : second_base;
    best_base = dethroned ? base : old.best_base;
  }

  __device__ void insert(Key key, int base) {
    const Leaders old = *this;
    insert(key);
    trace(old, base);
  }

  __device__ void join(const Leaders& other) {
    insert(other.best, other.best_base);
    insert(other.second, other.second_base);
    rest = min(rest, other.rest);
  }

  // Of two rows, this lane keeps one and the lane that differs from it in `bit` keeps the other.
  __device__ static Leaders trade(const Leaders& low, const Leaders& high, int bit) {
    const bool keeps_high = quad_lane() & bit;
    Leaders kept = keeps_high ? high : low;
    const Leaders given = keeps_high ? low : high;
    auto other = [&](auto value) { return __shfl_xor_sync(ALL_LANES, value, bit); };
    kept.join({other(given.best), other(given.second), other(given.rest), other(given.best_base),
               other(given.second_base)});
    return kept;
  }
};

// Finds each row's Leaders, and hands them to `end`. If THOROUGH, the rival is the second lowest.
// Otherwise it is the lowest from another lane or tile than the best, at half the cost a value.
template <typename Tile, bool THOROUGH, typename End>
struct Shortlist {
  using State = Leaders<Tile>;
  using Key = typename State::Key;

  End end;
  // The grid is flat, so this is ~SLOT_BITS. As a constant, it would take the one immediate operand
  // of the instruction that masks and tags a key, and make that two instructions.
  Key value_bits = ~State::SLOT_BITS * Key(gridDim.y);

  __device__ State begin(TileRow) const { return State::none(); }

  __device__ void take(State& state, TileRow, int first,
                       const typename Tile::Value (&values)[Tile::SLOTS]) const {
    auto key = [&](int slot) { return (as_key(values[slot]) & value_bits) | slot; };
    const State old = state;
    if constexpr (THOROUGH) {
#pragma unroll
      for (int slot = 0; slot < Tile::SLOTS; ++slot) state.insert(key(slot));
    } else {
      Key lowest = key(0);
#pragma unroll
      for (int slot = 1; slot < Tile::SLOTS; ++slot) lowest = min(lowest, key(slot));
      // Less one more than itself, the lowest key wraps round to the top and the next comes first.
      const auto shift = ~as_unsigned(lowest);
      auto next = as_unsigned(key(0)) + shift;
#pragma unroll
      for (int slot = 1; slot < Tile::SLOTS; ++slot)
        next = min(next, as_unsigned(key(slot)) + shift);
      state.rest = min(state.rest, Key(next - shift));
      state.insert(lowest);
    }
    state.trace(old, first + quad_lane());
  }
};

template <typename Reduction, typename Tile>
__device__ inline Leaders<Tile> gather_own(Reduction&, const Leaders<Tile> (&rows)[QUAD_ROWS]) {
  const auto first = Leaders<Tile>::trade(rows[0], rows[1], 1);
  return Leaders<Tile>::trade(first, Leaders<Tile>::trade(rows[2], rows[3], 1), 2);
}

// Labels a row. `cutoff(row, center, value)` is the most that any centre as near as `center` can
// have been given. If one of the rest is under it, the row goes to the queue `unknown`; if only the
// rival, to DUELS.
template <typename Cutoff>
struct Verdict {
  Cutoff cutoff;
  int* labels;
  Queues queues;
  int unknown;

  template <typename Tile>
  __device__ void operator()(const Leaders<Tile>& state, TileRow row) const {
    if (!row.real) return;
    constexpr auto SLOT_BITS = Leaders<Tile>::SLOT_BITS;
    const int label = state.best_base + center_in(state.best & SLOT_BITS, 0);
    const auto ceiling = as_value((state.best > 0 ? state.best : 0) | SLOT_BITS);
    const auto limit = as_key(cutoff(row.index, label, ceiling)) | SLOT_BITS;
    labels[row.index] = label;
    if (state.rest <= limit) {
      queues.push(unknown, row.index);
    } else if (state.second <= limit) {
      queues.rivals()[row.index] = state.second_base + center_in(state.second & SLOT_BITS, 0);
      queues.push(DUELS, row.index);
    }
  }
};
