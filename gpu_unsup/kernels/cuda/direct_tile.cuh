// Sums over the columns of each pair, by plain FMA in the data's own type.
#include "tiling.cuh"

// Columns staged at a time.
constexpr int DIRECT_DEPTH = 16;

// Steps: how one column of a row and a centre adds to their sum.
struct SquaredGap {
  template <typename T>
  __device__ static T add(T x, T c, T sum) {
    const T gap = x - c;
    return fma(gap, gap, sum);
  }
};

struct AbsoluteGap {
  template <typename T>
  __device__ static T add(T x, T c, T sum) {
    return sum + fabs(x - c);
  }
};

struct Product {
  template <typename T>
  __device__ static T add(T x, T c, T sum) {
    return fma(x, c, sum);
  }
};

// Memory
//   Shared     DIRECT_DEPTH columns of the rows and of the centres, transposed, so that a thread
//              reads its rows and its centres as 128-bit vectors. Narrower rows are staged once.
//   Global     Scalar loads, so any alignment will do.
// Invariants
//   - Two barriers per stage: before overwriting it, and before reading it.
//   - A pair's sum runs over columns in the same order wherever the pair falls in a tile.
//   - Each stage is summed apart, so a term meets at most DIRECT_DEPTH + 3 + d / DIRECT_DEPTH
//     roundings.
template <typename T, int SLOT_COUNT, typename Step = SquaredGap>
struct DirectTile {
  using Value = T;
  static constexpr int SLOTS = SLOT_COUNT;
  static constexpr int CENTERS = QUAD * SLOTS;
  // Spreads a transposing store over the banks, and keeps each line aligned.
  static constexpr int PADDING = 16 / sizeof(T);

  struct alignas(16) Stage {
    T rows[DIRECT_DEPTH][TILE_ROWS + PADDING];
    T centers[DIRECT_DEPTH][CENTERS + PADDING];
    long long row_starts[TILE_ROWS];
  };

  Stage& stage;
  const T* X;
  const T* points;  // The matrix from which `centers` selects.
  Selection<long long> centers;
  int d;

  __device__ void begin(Selection<int> rows, int first) {
    // Only `load` reads these, and a barrier lies between it and here in both directions.
    stage.row_starts[threadIdx.x] = rows[first + threadIdx.x] * d;
  }

  __device__ void compute(int first, T (&sums)[QUAD_ROWS][SLOTS]) {
#pragma unroll
    for (int r = 0; r < QUAD_ROWS; ++r)
#pragma unroll
      for (int slot = 0; slot < SLOTS; ++slot)
        sums[r][slot] = first + center_in(slot) < centers.count ? 0 : infinity();

    for (int column = 0; column < d; column += DIRECT_DEPTH) {
      const int depth = min(DIRECT_DEPTH, d - column);
      __syncthreads();  // The last stage has been read.
      load(first, column, depth);
      __syncthreads();  // This stage is written.
      accumulate(depth, sums);
    }
  }

  __device__ void load(int first, int column, int depth) {
    constexpr int STEP = THREADS / DIRECT_DEPTH;
    const int level = threadIdx.x % DIRECT_DEPTH, lead = threadIdx.x / DIRECT_DEPTH;
    if (level >= depth) return;
    if (first == 0 || d > DIRECT_DEPTH) {
      T loaded[TILE_ROWS / STEP];  // All loads are issued before any is waited for.
#pragma unroll
      for (int i = 0; i < TILE_ROWS / STEP; ++i)
        loaded[i] = __ldg(X + stage.row_starts[lead + i * STEP] + column + level);
#pragma unroll
      for (int i = 0; i < TILE_ROWS / STEP; ++i) stage.rows[level][lead + i * STEP] = loaded[i];
    }
#pragma unroll
    for (int i = 0; i < CENTERS / STEP; ++i) {
      const int place = lead + i * STEP;  // A lane's slots lie side by side.
      const long long center = centers[first + center_in(place % SLOTS, place / SLOTS)];
      stage.centers[level][place] = __ldg(points + center * d + column + level);
    }
  }

  __device__ void accumulate(int depth, T (&sums)[QUAD_ROWS][SLOTS]) const {
    T partial[QUAD_ROWS][SLOTS] = {};
    for (int level = 0; level < depth; ++level) {
      const auto x = *(const Vector<T, QUAD_ROWS>*)&stage.rows[level][quad_first_row()];
      const auto c = *(const Vector<T, SLOTS>*)&stage.centers[level][quad_lane() * SLOTS];
#pragma unroll
      for (int r = 0; r < QUAD_ROWS; ++r)
#pragma unroll
        for (int slot = 0; slot < SLOTS; ++slot)
          partial[r][slot] = Step::add(x.at[r], c.at[slot], partial[r][slot]);
    }
#pragma unroll
    for (int r = 0; r < QUAD_ROWS; ++r)
#pragma unroll
      for (int slot = 0; slot < SLOTS; ++slot) sums[r][slot] += partial[r][slot];
  }
};
static_assert(TILE_ROWS == THREADS, "DirectTile::begin gives each thread one row");
