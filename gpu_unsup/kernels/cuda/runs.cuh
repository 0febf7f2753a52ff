// Rows that are padded with zeros to whole runs, each of which moves in one load or store.
#include "common.cuh"

constexpr int RUN_BYTES = 16;

template <typename T>
constexpr int RUN = RUN_BYTES / sizeof(T);
template <typename T>
using Run = Vector<T, RUN<T>>;

template <typename T>
__device__ inline long long padded_width(int d) {
  return ceil_div(d, RUN<T>) * RUN<T>;
}
