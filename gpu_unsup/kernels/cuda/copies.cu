// Finding equal rows: a sort by hash brings them together, and a comparison confirms it.
#include "common.cuh"

// Threads
//   One thread per row.
template <typename T>
__global__ void hash_rows(const T* __restrict__ values, int n, int d,
                          unsigned long long* __restrict__ hashes) {
  const long long row = grid_thread();
  if (row >= n) return;
  unsigned long long hash = 0;
  for (int column = 0; column < d; ++column) {
    const double value = widen(values[row * d + column]) + 0.0;  // So that -0 becomes 0.
    hash = (hash ^ __double_as_longlong(value)) * 0x9e3779b97f4a7c15ull;
    hash ^= hash >> 32;
  }
  hashes[row] = hash;
}

// Sets `changes` to whether each of `rows` is another point than the one before it.
//
// Threads
//   One thread per row.
template <typename T>
__global__ void mark_changes(const T* __restrict__ values, const double* __restrict__ scales, int n,
                             int d, const long long* __restrict__ rows, int* __restrict__ changes) {
  const long long place = grid_thread();
  if (place >= n) return;
  const long long row = rows[place], before = rows[max(place - 1, 0ll)];
  bool differs = scales && scales[row] != scales[before];
  for (int column = 0; column < d && !differs; ++column)
    differs = widen(values[row * d + column]) != widen(values[before * d + column]);
  changes[place] = differs;
}
