// Contracts: attraction(), mismatch(), add_near_field() and step(). All arithmetic is float32.
//
// Threads
//   TEAM lanes share a query and take its pairs in turn, then add their sums in a fixed order.
//   A team past the last query has no pairs, but joins in those sums.
// Registers
//   Three axes of the query and of its sums. Wider points take a pass for every three axes.
#include "common.cuh"

constexpr int TEAM = 8;

// Three consecutive axes of a query, from `first`, and the sums along them.
struct Pass {
  const float* query;
  long long stride;
  int first, d;
  float own[3], gaps[3], sums[3];

  __device__ Pass(const float* query, long long stride, int first, int d)
      : query(query), stride(stride), first(first), d(d), gaps{}, sums{} {
#pragma unroll
    for (int a = 0; a < 3; ++a) own[a] = first + a < d ? query[(first + a) * stride] : 0.0f;
  }

  // The squared distance to a point whose axes lie `step` apart.
  __device__ float meet(const float* __restrict__ point, long long step) {
    float square = 0;
#pragma unroll
    for (int a = 0; a < 3; ++a) {
      if (first + a < d) gaps[a] = own[a] - point[(first + a) * step];
      square = fma(gaps[a], gaps[a], square);
    }
    if (d <= 3) return square;
    square = 0;
    for (int a = 0; a < d; ++a) {
      const float gap = query[a * stride] - point[a * step];
      square = fma(gap, gap, square);
    }
    return square;
  }

  __device__ void add(float strength) {
#pragma unroll
    for (int a = 0; a < 3; ++a) sums[a] = fma(strength, gaps[a], sums[a]);
  }

  // The whole warp calls this. `out` is the query's line, or null for a lane that does not write.
  __device__ void finish(float* out, bool adds) {
#pragma unroll
    for (int a = 0; a < 3; ++a) {
      if (first + a >= d) continue;
      const float sum = lane_sum(sums[a], 1, TEAM);
      if (out) out[first + a] = adds ? out[first + a] + sum : sum;
    }
  }
};

// Fills `pulls` or `costs`, whichever is not null. A team reads whole sectors of its line.
__global__ void follow_edges(long long first_block, const float* __restrict__ weights,
                             const int* __restrict__ columns, const long long* offsets,
                             const float* queries, int m, const float* __restrict__ points, int d,
                             float* pulls, float* costs) {
  const long long own = (first_block * THREADS + grid_thread()) / TEAM, i = min(own, m - 1LL);
  const int member = threadIdx.x % TEAM;
  const long long end = own < m ? offsets[i + 1] : 0;
  const bool writes = own < m && member == 0;
  const float freedom = max(d - 1, 1), inverse = 1 / freedom;
  for (int first = 0; first < (costs ? 1 : d); first += 3) {
    Pass pass(queries + i * d, 1, first, d);
    float cost = 0;
    for (long long at = offsets[i] + member; at < end; at += TEAM) {
      const float spread = fma(pass.meet(points + (long long)columns[at] * d, 1), inverse, 1.0f);
      const float weight = weights[at];
      if (!costs) pass.add(weight / spread);
      else if (weight > 0) cost += weight * fma(log(spread), (freedom + 1) / 2, log(weight));
    }
    if (costs) {
      cost = lane_sum(cost, 1, TEAM);
      if (writes) costs[i] = cost;
    } else {
      pass.finish(writes ? pulls + i * d : nullptr, false);
    }
  }
}

// Without `queries`, teams take the points in order of cell, so those of a warp share their loads.
__global__ void add_near_field(long long first_block, const float* __restrict__ columns,
                               const long long* rows, const long long* starts,
                               const long long* runs, int n_runs, int n, int d,
                               const float* queries, const long long* homes, int m, float cutoff,
                               float a0, float a1, float a2, float a3, float* potentials,
                               float* pushes) {
  const long long own = (first_block * THREADS + grid_thread()) / TEAM, place = min(own, m - 1LL);
  const long long i = queries ? place : rows[place];
  const int member = threadIdx.x % TEAM, freedom = max(d - 1, 1), itself = queries ? -1 : place;
  const bool writes = own < m && member == 0;
  const float inverse = 1.0f / freedom, slope = 2.0f * freedom / (freedom + 1);
  for (int first = 0; first < d; first += 3) {
    Pass pass(queries ? queries + i * d : columns + place, queries ? 1 : n, first, d);
    float potential = 0;
    for (int run = 0; run < n_runs && own < m; ++run) {
      const long long end = starts[homes[i] + runs[2 * run + 1]];
      for (long long at = starts[homes[i] + runs[2 * run]] + member; at < end; at += TEAM) {
        const float square = pass.meet(columns + at, n), v = cutoff - square;
        if (at == itself || (cutoff > 0 && v <= 0)) continue;
        const float closeness = 1 / fma(square, inverse, 1.0f);
        float similarity = freedom % 2 ? closeness : closeness * sqrt(closeness);
        for (int power = 2; power < freedom; power += 2) similarity *= closeness;
        potential += similarity - fma(fma(fma(v, a3, a2), v, a1), v, a0);
        pass.add(similarity * closeness - slope * fma(fma(v, 3 * a3, 2 * a2), v, a1));
      }
    }
    potential = lane_sum(potential, 1, TEAM);
    if (writes && first == 0) potentials[i] += potential;
    pass.finish(writes ? pushes + i * d : nullptr, true);
  }
}

// One thread per coordinate. `per_normalizer` coordinates in a row share a normalizer.
__global__ void step_downhill(float* points, float* velocities, float* gains, float* pulls,
                              const float* pushes, const float* normalizers, long long size,
                              long long per_normalizer, float factor, float exaggeration,
                              float momentum, float learning_rate) {
  const long long at = grid_thread();
  if (at >= size) return;
  const float push = pushes[at] / normalizers[at / per_normalizer];
  const float gradient = factor * (exaggeration * pulls[at] - push), before = velocities[at];
  const bool is_downhill = before > 0 ? gradient < 0 : before < 0 && gradient > 0;
  gains[at] = is_downhill ? gains[at] + 0.2f : fmax(gains[at] * 0.8f, 0.01f);
  pulls[at] = gains[at] * gradient;
  velocities[at] = momentum * before - learning_rate * pulls[at];
  points[at] += velocities[at];
}
