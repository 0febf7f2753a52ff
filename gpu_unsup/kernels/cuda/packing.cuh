// The form in which tensor cores see a point: its length and its direction from an origin, the
// direction in half precision, with the error that this rounding made. Every point is scaled by
// its own length, so none can overflow, and an outlier costs no other point its precision.
// docs/cuda.md proves the bounds.
#include "common.cuh"
#include "ptx.cuh"

// Directions are padded with zeros to whole slabs of this many columns.
constexpr int SLAB = 32;
// Centres are taken this many at a time, and are padded to match.
constexpr int PACKED_CENTERS = 64;

struct alignas(8) Polar {
  float length;
  float error;  // This point's share of the error in a cosine.
};

__device__ inline int slabs_for(int d) { return (d + SLAB - 1) / SLAB; }

// More than underflow can take from a sum of d float squares.
__device__ inline float underflow_slack(int d) { return d * 0x1p-120f; }

// More than rounding can change a squared length, relative to it, plus the tile's own roundings.
__device__ inline float length_slack(int d) { return (d / 16 + 40) * 0x1p-24f; }

// What one mma may lose, relative to |c| + sum |a b|: room for 32 truncations to 24 bits.
constexpr float MMA_ERROR = 0x1p-18f;

// Packs point `index`, by LANES neighbouring lanes; the whole warp calls it. Each INTERLEAVED
// consecutive points alternate their pairs of halves: an mma wants two rows in alternate registers,
// and one centre in adjacent ones.
template <int INTERLEAVED, int LANES = WARP, typename T, typename Origin>
__device__ inline void pack_point(const T* points, long long index, int d, const Origin* origin,
                                  unsigned* directions, Polar* polars) {
  constexpr int PAIRS = 4;  // That a lane loads at once.
  const int n_pairs = slabs_for(d) * SLAB / 2, turn = index % INTERLEAVED;
  const int member = lane_index() % LANES;
  const T* point = points + index * d;
  unsigned* direction = directions + (index - turn) * n_pairs + turn;
  float values[2 * PAIRS];
  auto load = [&](int first) {
#pragma unroll
    for (int i = 0; i < 2 * PAIRS; ++i) {
      const int column = 2 * (first + i / 2 * LANES) + i % 2;
      values[i] = column < d ? float(point[column] - origin[column]) : 0;
    }
  };

  float sq_length = 0;
  int first = member;
  for (; first - member < n_pairs; first += PAIRS * LANES) {
    load(first);
    float part = 0;
#pragma unroll
    for (int i = 0; i < 2 * PAIRS; ++i) part = fma(values[i], values[i], part);
    sq_length += part;
  }
  const float length = sqrt(lane_sum(sq_length, 1, LANES) + underflow_slack(d));

  // Backwards, to begin with the values that are still in registers.
  const float inverse = 1 / length;
  float sq_residual = 0;
  while (true) {
    first -= PAIRS * LANES;
#pragma unroll
    for (int i = 0; i < PAIRS; ++i) {
      const float low = values[2 * i] * inverse, high = values[2 * i + 1] * inverse;
      const unsigned halves = pack_halves(low, high);
      if (first + i * LANES < n_pairs) direction[(first + i * LANES) * INTERLEAVED] = halves;
      float kept_low, kept_high;
      unpack_halves(halves, kept_low, kept_high);
      sq_residual += (low - kept_low) * (low - kept_low) + (high - kept_high) * (high - kept_high);
    }
    if (first == member) break;
    load(first - PAIRS * LANES);
  }
  const float rounding = 1.01f * sqrt(lane_sum(sq_residual, 1, LANES)) + 0x1p-21f;
  // A slab is two mma steps, and a pair's two points each answer for half of them.
  const float accumulation = 1.1f * slabs_for(d) * MMA_ERROR;
  if (member == 0) polars[index] = {length, rounding + accumulation};
}
