// Contracts: kernels/maximising.py, which also explains the constants that arrive as arguments.
//
// Unless its header says otherwise, a kernel gives each component a warp, whose lanes deal out the
// columns. There are `m` covariances and factors: one if they are tied, and otherwise k. Each has
// `lines` lines of d values: one if it is diagonal, and otherwise d.
#include "common.cuh"

constexpr int EXTREMES = 5;

__device__ inline double divisor_of(double count, double empty_count, double nearly_empty) {
  return count < nearly_empty ? count + empty_count : count;
}

// One component's diagonal entries.
struct Diagonal {
  const double* start;
  long long stride;

  __device__ Diagonal(const double* matrices, long long component, int m, int lines, int d)
      : start(matrices + component % m * lines * d), stride(lines > 1 ? d + 1 : 1) {}
  __device__ double operator[](int column) const { return start[column * stride]; }
};

__global__ void locate_components(const double* __restrict__ counts, const double* first,
                                  const double* about, int k, int d, double empty_count,
                                  double nearly_empty, double* weights, double* means,
                                  double* shifts) {
  const long long component = grid_warp();
  if (component >= k) return;
  double total = 0;
#pragma unroll 8
  for (int other = lane_index(); other < k; other += WARP) total += counts[other] + empty_count;
  total = lane_sum(total);

  const double count = counts[component];
  if (lane_index() == 0) weights[component] = (count + empty_count) / total;
  const double fraction = count / divisor_of(count, empty_count, nearly_empty);
  for (long long i = component * d + lane_index(); i < (component + 1) * d; i += WARP) {
    const double shift = first[i] / (count > 0 ? count : 1);
    shifts[i] = shift, means[i] = (about[i] + shift) * fraction;
  }
}

// Diagonal covariances and their factors. If `pooled`, every column gets the mean of them all.
__global__ void estimate_variances(const double* counts, const double* first, const double* second,
                                   const double* about, const double* shifts, int k, int d,
                                   int pooled, double reg_covar, double empty_count,
                                   double nearly_empty, double overshoot, double* variances,
                                   double* factors) {
  const long long component = grid_warp(), start = component * d + lane_index();
  if (component >= k) return;
  const double count = counts[component], divisor = divisor_of(count, empty_count, nearly_empty);
  double total = 0;
  bool fails = false;
  for (long long i = start; i < (component + 1) * d; i += WARP) {
    // The count that was added lies at the origin.
    const double center = about[i] + shifts[i];
    const double added = (divisor - count) * (center * (count / divisor)) * center;
    const double scatter = second[i] - first[i] * overshoot * shifts[i] + added;
    const double variance = variances[i] = scatter / divisor + reg_covar;
    total += variance, fails |= !(variance > 0);
  }
  const double mean = lane_sum(total) / d;
  fails = __ballot_sync(ALL_LANES, pooled ? !(mean > 0) : fails);
  for (long long i = start; i < (component + 1) * d; i += WARP) {
    if (pooled) variances[i] = mean;
    factors[i] = fails ? 0 : 1 / sqrt(variances[i]);
  }
}

// Full or tied covariances.
//
// Threads
//   One thread per entry, which goes through all the components that share its matrix.
// Invariants
//   - Mirrored entries take the same steps, whichever of them the compiler fuses.
__global__ void estimate_covariances(long long first_block, const double* __restrict__ counts,
                                     const double* __restrict__ first, const double* second,
                                     const double* __restrict__ shifts, int k, int d, int tied,
                                     double reg_covar, double empty_count, double nearly_empty,
                                     double overshoot, double* covariances) {
  const long long index = first_block * THREADS + grid_thread(), matrix = index / d / d;
  if (matrix >= (tied ? 1 : k)) return;
  const int down = index / d % d, across = index % d;
  const int low = min(down, across), high = max(down, across);
  double between = 0, count = 0;
#pragma unroll 4
  for (long long component = matrix; component < (tied ? k : matrix + 1); ++component) {
    const long long i = component * d + low, j = component * d + high;
    between += first[i] * shifts[j] + first[j] * shifts[i], count += counts[component];
  }
  const double divisor = tied ? count : divisor_of(count, empty_count, nearly_empty);
  const double scatter = second[index] - between * overshoot / 2;
  covariances[index] = scatter / divisor + reg_covar * (low == high);
}

// `base` is the height of a standard normal, and `least` that of a component without weight.
__global__ void measure_heights(const double* weights, const double* factors, int k, int m,
                                int lines, int d, double base, double least, double* heights) {
  const long long component = grid_warp();
  if (component >= k) return;
  const Diagonal diagonal(factors, component, m, lines, d);
  double logs = 0;
  for (int column = lane_index(); column < d; column += WARP) logs += log(diagonal[column]);
  logs = lane_sum(logs);
  const double weight = weights[component];
  if (lane_index() == 0) heights[component] = weight > 0 ? log(weight) + logs + base : least;
}

// Fills `extremes`, (EXTREMES, k). `precisions` is (m, d), and null `shifts` are zeros.
__global__ void find_extremes(const double* means, const double* covariances,
                              const double* precisions, const double* shifts, int k, int m,
                              int lines, int d, double* extremes) {
  const long long component = grid_warp();
  if (component >= k) return;
  const Diagonal variances(covariances, component, m, lines, d);
  double most[EXTREMES] = {};
  for (int column = lane_index(); column < d; column += WARP) {
    const double precision = precisions[component % m * d + column];
    const double mean = means[component * d + column];
    const double shift = shifts ? shifts[component * d + column] : 0;
    const double own[] = {double(!(precision > 0)), precision, variances[column] * precision,
                          fabs(mean) * sqrt(precision), shift * shift * precision};
#pragma unroll
    for (int i = 0; i < EXTREMES; ++i) most[i] = fmax(most[i], own[i]);
  }
#pragma unroll
  for (int i = 0; i < EXTREMES; ++i) {
    for (int bit = 1; bit < WARP; bit *= 2)
      most[i] = fmax(most[i], __shfl_xor_sync(ALL_LANES, most[i], bit));
    if (lane_index() == 0) extremes[i * (long long)k + component] = most[i];
  }
}
