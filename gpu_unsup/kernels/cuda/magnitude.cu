#include "common.cuh"

__device__ inline unsigned magnitude_bits(float value) { return __float_as_int(value) & ~0u >> 1; }
__device__ inline unsigned long long magnitude_bits(double value) {
  return __double_as_longlong(value) & ~0ull >> 1;
}

// Raises `largest` to the bits of the largest absolute value. Contract: largest_magnitude().
//
// Threads
//   Stride over the grid; one atomic per warp.
// Invariants
//   - Without its sign, a float orders as its bits do, with infinity and then NaN on top.
template <typename T>
__global__ void find_largest(const T* __restrict__ values, long long size,
                             unsigned long long* largest) {
  auto bits = magnitude_bits(T(0));
#pragma unroll 4
  for (long long i = grid_thread(); i < size; i += grid_threads())
    bits = max(bits, magnitude_bits(values[i]));
  for (int bit = 1; bit < WARP; bit *= 2) bits = max(bits, __shfl_xor_sync(ALL_LANES, bits, bit));
  if (lane_index() == 0) atomicMax(largest, (unsigned long long)bits);
}
