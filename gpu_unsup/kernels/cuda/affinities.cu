// Contract: decaying_weights().
#include "common.cuh"

constexpr int LANES_PER_LINE = 4;

__device__ inline double gap_of(double distance, double start, int gaussian) {
  return fmax(distance - start, 0.0) * (gaussian ? distance + start : 1.0);
}

// Bisection on the logarithm of the width, between bounds that the gaps give.
//
// Threads
//   LANES_PER_LINE lanes share a line, which stays in the cache. All lines take the same number of
//   steps, so the warp stays together; lanes past the last line repeat it and write nothing.
// Precision
//   Gaps and rates are float64, for their range. Exponentials are float32.
__global__ void search_widths(long long first_block, const double* __restrict__ distances, int m,
                              int k, const double* starts, const double* floors, double target,
                              int gaussian, float* weights, double* widths) {
  const long long own = (first_block * THREADS + grid_thread()) / LANES_PER_LINE;
  const long long i = min(own, m - 1LL);
  const int first = threadIdx.x % LANES_PER_LINE;
  const double *line = distances + i * k, start = starts[i];

  double least = infinity(), most = 0;
  for (int j = 0; j < k; ++j) {
    const double gap = gap_of(line[j], start, gaussian);
    if (gap > 0) least = fmin(least, gap), most = fmax(most, gap);
  }
  const double lowest = most > 0 ? fmax(log(least) - 5, -700.0) : -700.0;
  double low = lowest, high = most > 0 ? fmax(log(most) + 17, low) : low;
  const auto exponent_of = [&](int j, double rate) {
    return fmax(float(gap_of(line[j], start, gaussian) * rate), -1000.0f);
  };
  for (int step = 0; step < 31; ++step) {
    const double middle = (low + high) / 2, rate = -exp(-middle);
    double mass = 0;
    float moment = 0;
    for (int j = first; j < k; j += LANES_PER_LINE) {
      const float exponent = exponent_of(j, rate), weight = exp(exponent);
      mass += weight, moment = fma(weight, exponent, moment);
    }
    mass = lane_sum(mass, 1, LANES_PER_LINE), moment = lane_sum(moment, 1, LANES_PER_LINE);
    const double reached = gaussian ? log(mass) - moment / mass : mass;
    (reached > target ? high : low) = middle;
  }

  const double width = fmax(exp(low > lowest ? low : -700.0), floors[i]), rate = -1 / width;
  double mass = 0;
  for (int j = first; j < k; j += LANES_PER_LINE) mass += exp(exponent_of(j, rate));
  mass = lane_sum(mass, 1, LANES_PER_LINE);
  if (own >= m) return;
  if (first == 0) widths[i] = width;
  for (int j = first; j < k; j += LANES_PER_LINE) {
    const float weight = exp(exponent_of(j, rate));
    weights[i * k + j] = weight > 1e-18f ? weight / (gaussian ? float(mass) : 1.0f) : 0.0f;
  }
}
