// A batch's shares: row weight * responsibility, with a line of `pitch` values per component.
#include "common.cuh"

// Components that a thread loads before it waits for any.
constexpr int SHARES_PER_THREAD = 8;

// A running log-sum-exp: `sum` is that of exp(joint - best), at one exponential a term.
template <typename T>
struct SoftMaximum {
  T best = -infinity(), sum = 0;
  int label = 0;

  __device__ void take(T joint, int component) {
    const T ratio = exp(min(joint - best, best - joint));
    if (joint > best) sum = fma(sum, ratio, T(1)), best = joint, label = component;
    else sum += ratio;
  }

  // Over `width` neighbouring lanes, which all get the result. The whole warp calls it.
  __device__ void join(int width) {
    if (width == 1) return;
    const T own = best;
    for (int bit = 1; bit < width; bit *= 2) {
      const T rival = __shfl_xor_sync(ALL_LANES, best, bit);
      const int rival_label = __shfl_xor_sync(ALL_LANES, label, bit);
      if (rival > best || (rival == best && rival_label < label)) best = rival, label = rival_label;
    }
    sum = lane_sum(sum * exp(own - best), 1, width);
  }
};

// Turns whitening.cu's distances into whichever outputs are not null. `heights` are less `*top`,
// their largest, so that T loses nothing to it. Given `cutoffs`, the first part of `distances` is
// overwritten with shares, zero for a negligible pair. Contract: MixturePasses.
//
// Threads
//   `width` lanes per row deal out the components: at most 4, so that loads fill their sectors, and
//   at most k. Blocks stride over the rows, and each adds its weighted log-densities to its own
//   place in `totals`.
// Memory
//   Global     The distances are read once, and once more if they become shares.
// Invariants
//   - Lanes past the last row work on the tile's padding, and write nothing else.
//   - The cap also replaces NaN, so every joint is finite.
template <typename T>
__global__ void __launch_bounds__(THREADS, 6)
    normalise_joints(T* distances, int n, long long pitch, int k, int parts, int width, T largest,
                     const T* __restrict__ heights, const double* top, const double* weights,
                     const T* __restrict__ cutoffs, double* totals, double* log_densities,
                     long long* labels) {
  const int member = threadIdx.x % width, abreast = THREADS / width;
  double total = 0;
  for (int first_row = blockIdx.x * abreast; first_row < n; first_row += gridDim.x * abreast) {
    const int row = first_row + threadIdx.x / width;
    T* own = distances + row;
    if (parts > 1)
      for (long long component = member; component < k; component += width) {
        T sum = 0;
        for (int part = 0; part < parts; ++part) sum += own[(component + part * k) * pitch];
        own[component * pitch] = sum;
      }

    auto for_each_pair = [&](auto visit) {
      for (int first = member; first < k; first += SHARES_PER_THREAD * width) {
        T loaded[SHARES_PER_THREAD];
#pragma unroll
        for (int i = 0; i < SHARES_PER_THREAD; ++i)
          loaded[i] = first + i * width < k ? own[(first + i * width) * pitch] : 0;
#pragma unroll
        for (int i = 0; i < SHARES_PER_THREAD; ++i) {
          const int component = first + i * width;
          const T distance = loaded[i] < largest ? loaded[i] : largest;
          if (component < k) visit(component, distance, fma(T(-0.5), distance, heights[component]));
        }
      }
    };
    SoftMaximum<T> soft;
    for_each_pair([&](int component, T, T joint) { soft.take(joint, component); });
    soft.join(width);
    if (row >= n) continue;

    const double weight = weights ? weights[row] : 1;
    if (member == 0) {
      const double log_density = *top + widen(soft.best) + widen(log(soft.sum));
      total = fma(weight, log_density, total);
      if (log_densities) log_densities[row] = log_density;
      if (labels) labels[row] = soft.label;
    }
    if (!cutoffs) continue;
    const T inverse = 1 / soft.sum, rounded_weight = weight;
    for_each_pair([&](int component, T distance, T joint) {
      const T responsibility = exp(joint - soft.best) * inverse;
      const bool negligible = responsibility * (1 + distance) < cutoffs[component];
      own[component * pitch] = negligible ? 0 : rounded_weight * responsibility;
    });
  }
  if (!totals) return;
  total = block_sum(total);
  if (threadIdx.x == 0) totals[blockIdx.x] += total;
}

// Fills `shares` from n rows of `responsibilities`, or if that is null, from `labels`.
//
// Threads
//   One thread per row and SHARES_PER_THREAD components; a warp takes 32 rows.
template <typename T>
__global__ void spread_shares(const double* __restrict__ responsibilities, const int* labels,
                              const double* weights, int n, int k, long long pitch,
                              T* __restrict__ shares) {
  const int groups = ceil_div(k, SHARES_PER_THREAD);
  const int first = grid_warp() % groups * SHARES_PER_THREAD;
  const long long row = grid_warp() / groups * WARP + lane_index();
  if (row >= n) return;
  const double weight = weights ? weights[row] : 1;
  const T whole = weight;
  const int label = labels ? labels[row] : -1;
  for (int component = first; component < min(first + SHARES_PER_THREAD, k); ++component)
    shares[component * pitch + row] = responsibilities
                                          ? T(weight * responsibilities[row * k + component])
                                          : (component == label ? whole : 0);
}
