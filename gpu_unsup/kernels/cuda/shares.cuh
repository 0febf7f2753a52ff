// From a pair's distance to its share: row weight * responsibility, or zero if that is negligible.
#include "common.cuh"

// The values of T that a RowScale takes up.
constexpr int SCALE_VALUES = 4;

// What a row's shares have in common.
template <typename T>
struct alignas(SCALE_VALUES * sizeof(T)) RowScale {
  T best;     // Its largest log-joint.
  T inverse;  // One over the sum of exp(joint - best).
  T weight;

  __device__ T share(T distance, T height, T cutoff) const {
    const T responsibility = exp(fma(T(-0.5), distance, height) - best) * inverse;
    return weight * (responsibility * (1 + distance) < cutoff ? 0 : responsibility);
  }
};

// The cap also replaces NaN, so every joint is finite.
template <typename T>
__device__ inline T capped(T distance, T largest) {
  return distance < largest ? distance : largest;
}
