// A batch's shares: row weight * responsibility, with a line of `pitch` values per component.
#include "shares.cuh"

// Components that a thread loads before it waits for any.
constexpr int SHARES_PER_THREAD = 8;
// The most blocks of normalise_joints that fit a multiprocessor's registers without spills.
template <typename T>
constexpr int NORMALISING_BLOCKS = sizeof(T) == 4 ? 6 : 4;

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

// Writes the largest of `heights` to `*top`, and each less that to `lowered`. None goes below
// `least`, which is finite in T and under any joint of a component with weight.
//
// Threads
//   Every warp finds the largest, and then the grid deals out the components.
template <typename T>
__global__ void lower_heights(const double* __restrict__ heights, int k, double least, double* top,
                              T* lowered) {
  double most = heights[0];
#pragma unroll 8
  for (int component = lane_index(); component < k; component += WARP)
    most = fmax(most, heights[component]);
  for (int bit = 1; bit < WARP; bit *= 2) most = fmax(most, __shfl_xor_sync(ALL_LANES, most, bit));
  if (grid_thread() == 0) *top = most;
  if (grid_thread() < k) lowered[grid_thread()] = fmax(heights[grid_thread()] - most, least);
}

// Turns whitening.cu's distances into whichever outputs are not null. `heights` are less `*top`,
// their largest, so that T loses nothing to it. The parts of `distances` are added into the first,
// which given `cutoffs` is then overwritten with shares. Contract: MixturePasses.
//
// Threads
//   `width` lanes per row deal out the components: at most 4, so that loads fill their sectors, and
//   at most k. Blocks stride over the rows, and each adds its weighted log-densities to its own
//   place in `totals`.
// Memory
//   Global     The distances are read once, and once more if they become shares.
// Invariants
//   - Lanes past the last row work on the tile's padding, and write nothing else.
template <typename T>
__global__ void __launch_bounds__(THREADS, NORMALISING_BLOCKS<T>)
    normalise_joints(T* distances, int n, long long pitch, int k, int parts, int width, T largest,
                     const T* __restrict__ heights, const double* top, const double* weights,
                     const T* __restrict__ cutoffs, T* scales, double* totals,
                     double* log_densities, long long* labels) {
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

    // Whole sets of components go without checks, which would double the instructions.
    auto for_each_pair = [&](auto visit) {
      int first = member;
      T* pair = own + member * pitch;
      const long long stride = width * pitch;
      auto take_set = [&](bool is_whole) {
        T loaded[SHARES_PER_THREAD];
#pragma unroll
        for (int i = 0; i < SHARES_PER_THREAD; ++i)
          loaded[i] = is_whole || first + i * width < k ? pair[i * stride] : 0;
#pragma unroll
        for (int i = 0; i < SHARES_PER_THREAD; ++i, pair += stride, first += width)
          if (is_whole || first < k) visit(first, capped(loaded[i], largest), pair);
      };
      while (first + (SHARES_PER_THREAD - 1) * width < k) take_set(true);
      if (first < k) take_set(false);
    };
    SoftMaximum<T> soft;
    for_each_pair([&](int component, T distance, T*) {
      soft.take(fma(T(-0.5), distance, heights[component]), component);
    });
    soft.join(width);
    if (row >= n) continue;

    const double weight = weights ? weights[row] : 1;
    const RowScale<T> scale{soft.best, 1 / soft.sum, T(weight)};
    if (member == 0) {
      if (scales) ((RowScale<T>*)scales)[row] = scale;
      const double log_density = *top + widen(soft.best) + widen(log(soft.sum));
      total = fma(weight, log_density, total);
      if (log_densities) log_densities[row] = log_density;
      if (labels) labels[row] = soft.label;
    }
    if (!cutoffs) continue;
    for_each_pair([&](int component, T distance, T* pair) {
      *pair = scale.share(distance, heights[component], cutoffs[component]);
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
