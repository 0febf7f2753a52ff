// Contracts: cells_of() and sorted_by_cell().
#include "common.cuh"

// One thread per point.
__global__ void find_boxes(const float* points, int n, int d, const float* axes,
                           const long long* places, long long* homes) {
  const long long i = grid_thread();
  if (i >= n) return;
  long long home = 0;
  for (int a = 0; a < d; ++a) {
    const float place = fma(points[i * d + a], axes[2 * a], axes[2 * a + 1]);
    const long long first = places[3 * a], last = places[3 * a + 1];
    home += min((long long)fmin(fmax(place, float(first)), 1e9f), last) * places[3 * a + 2];
  }
  homes[i] = home;
}

// Thread i copies the point that comes i-th, and finds by bisection where cell i starts.
__global__ void fill_boxes(const float* points, int n, int d, const long long* homes,
                           const long long* rows, long long n_cells, float* ordered,
                           long long* starts) {
  const long long i = grid_thread();
  if (i < n)
    for (int a = 0; a < d; ++a) ordered[i * d + a] = points[rows[i] * d + a];
  if (i > n_cells) return;
  int low = 0, high = n;
  while (low < high) {
    const int middle = low + (high - low) / 2;
    if (homes[rows[middle]] < i) low = middle + 1;
    else high = middle;
  }
  starts[i] = low;
}
