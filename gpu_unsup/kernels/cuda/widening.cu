#include "common.cuh"

// Contract: widened().
//
// Threads
//   One thread per value.
__global__ void widen_values(const float* __restrict__ values, long long size, double* wide) {
  if (grid_thread() < size) wide[grid_thread()] = widen(values[grid_thread()]);
}
