// Contracts: attraction(), mismatch(), with_near_field() and step(). All arithmetic is float32.
//
// Threads
//   A team of lanes shares a query and takes its pairs in turn, then adds up in a fixed order.
//   A team past the last query has no pairs, but joins in those sums.
// Registers
//   Three axes of the query and of its sums. Wider points take a pass for every three axes.
#include "common.cuh"

constexpr int EDGE_TEAM = 16;
constexpr int EDGES_AT_ONCE = 4;
constexpr int NEAR_TEAM = 8;

// A number of axes that the compiler knows, or with D = 0 one that it does not.
template <int D>
struct Width {
  int given;
  static constexpr bool is_two = D == 2;
  __device__ operator int() const { return D ? D : given; }
};

template <typename Body>
__device__ inline void with_width(int d, Body body) {
  if (d == 2) body(Width<2>{d});
  else if (d == 3) body(Width<3>{d});
  else body(Width<0>{d});
}

// Three consecutive axes of a query, from `first`, and the sums along them.
template <typename Axes>
struct Pass {
  const float* query;
  int first;
  Axes d;
  float own[3], gaps[3], sums[3];

  __device__ Pass(const float* query, int first, Axes d)
      : query(query), first(first), d(d), gaps{}, sums{} {
#pragma unroll
    for (int a = 0; a < 3; ++a) own[a] = first + a < d ? query[first + a] : 0.0f;
  }

  // The squared distance to one of the points.
  __device__ float meet(const float* __restrict__ points, int number) {
    const float* point = points + (long long)number * d;
    if (Axes::is_two) {  // In one load, since scattered loads are what limits the attraction.
      struct alignas(8) Pair {
        float x, y;
      };
      const Pair other = *(const Pair*)point;
      gaps[0] = own[0] - other.x, gaps[1] = own[1] - other.y;
      return fma(gaps[1], gaps[1], gaps[0] * gaps[0]);
    }
    float square = 0;
#pragma unroll
    for (int a = 0; a < 3; ++a) {
      if (first + a >= d) continue;
      gaps[a] = own[a] - point[first + a];
      square = fma(gaps[a], gaps[a], square);
    }
    if (d <= 3) return square;
    square = 0;
#pragma unroll 2
    for (int a = 0; a < d; ++a) square = fma(query[a] - point[a], query[a] - point[a], square);
    return square;
  }

  __device__ void add(float strength) {
#pragma unroll
    for (int a = 0; a < 3; ++a)
      if (first + a < d) sums[a] = fma(strength, gaps[a], sums[a]);
  }

  // The whole warp calls this. `out` is the query's line, or null for a lane that does not write.
  __device__ void finish(int team, float* out, bool adds) {
#pragma unroll
    for (int a = 0; a < 3; ++a) {
      if (first + a >= d) continue;
      const float sum = lane_sum(sums[a], 1, team);
      if (out) out[first + a] = adds ? out[first + a] + sum : sum;
    }
  }
};

// Fills `pulls` or `costs`, whichever is not null.
//
// Memory
//   A lane loads several edges before it uses any. They are streamed, which leaves the cache to the
//   points. Past the end of a line, an edge leads to the first point and weighs nothing.
__global__ void follow_edges(long long first_block, const float* __restrict__ weights,
                             const int* __restrict__ columns, const long long* offsets,
                             const float* queries, int m, const float* __restrict__ points,
                             int n_axes, float* pulls, float* costs) {
  const long long own = (first_block * THREADS + grid_thread()) / EDGE_TEAM, i = min(own, m - 1LL);
  const int member = threadIdx.x % EDGE_TEAM;
  const long long start = offsets[i] + member, end = own < m ? offsets[i + 1] : 0;
  const bool writes = own < m && member == 0;
  if (costs) {
    Pass<Width<0>> pass(queries + i * n_axes, 0, {n_axes});
    const float freedom = max(n_axes - 1, 1);
    float cost = 0;
    for (long long at = start; at < end; at += EDGE_TEAM) {
      const float spread = 1 + pass.meet(points, columns[at]) / freedom;
      const float weight = weights[at];
      if (weight > 0) cost += weight * fma(log(spread), (freedom + 1) / 2, log(weight));
    }
    cost = lane_sum(cost, 1, EDGE_TEAM);
    if (writes) costs[i] = cost;
    return;
  }
  with_width(n_axes, [&](auto width) {
    const int d = width;
    const float inverse = 1.0f / max(d - 1, 1);
    for (int first = 0; first < d; first += 3) {
      Pass<decltype(width)> pass(queries + i * d, first, width);
      for (long long at = start; at < end; at += EDGE_TEAM * EDGES_AT_ONCE) {
        int others[EDGES_AT_ONCE];
        float strengths[EDGES_AT_ONCE];
#pragma unroll
        for (int e = 0; e < EDGES_AT_ONCE; ++e) {
          const bool is_edge = at + e * EDGE_TEAM < end;
          others[e] = is_edge ? __ldcs(columns + at + e * EDGE_TEAM) : 0;
          strengths[e] = is_edge ? __ldcs(weights + at + e * EDGE_TEAM) : 0.0f;
        }
#pragma unroll
        for (int e = 0; e < EDGES_AT_ONCE; ++e) {
          const float square = pass.meet(points, others[e]);
          pass.add(__fdividef(strengths[e], fma(square, inverse, 1.0f)));
        }
      }
      pass.finish(EDGE_TEAM, writes ? pulls + i * d : nullptr, false);
    }
  });
}

// Without `queries`, teams take the points in order of cell, so those of a warp share their loads.
__global__ void add_near_field(long long first_block, const float* __restrict__ points,
                               const long long* rows, const long long* starts,
                               const long long* runs, int n_runs, int n_axes, const float* queries,
                               const long long* homes, int m, float cutoff, float a0, float a1,
                               float a2, float a3, int adds, float* potentials, float* pushes) {
  const long long own = (first_block * THREADS + grid_thread()) / NEAR_TEAM;
  const long long place = min(own, m - 1LL), i = queries ? place : rows[place];
  const int member = threadIdx.x % NEAR_TEAM, itself = queries ? -1 : place;
  const bool writes = own < m && member == 0;
  with_width(n_axes, [&](auto width) {
    const int d = width, freedom = max(d - 1, 1);
    const float inverse = 1.0f / freedom, slope = 2.0f * freedom / (freedom + 1);
    const float b0 = slope * a1, b1 = slope * 2 * a2, b2 = slope * 3 * a3;
    for (int first = 0; first < d; first += 3) {
      Pass<decltype(width)> pass(queries ? queries + i * d : points + place * d, first, width);
      float potential = 0;
      for (int run = 0; run < n_runs && own < m; ++run) {
        const int end = starts[homes[i] + runs[2 * run + 1]];
#pragma unroll 4
        for (int at = starts[homes[i] + runs[2 * run]] + member; at < end; at += NEAR_TEAM) {
          const float square = pass.meet(points, at), v = cutoff - square;
          const bool is_left_out = at == itself || (cutoff > 0 && v <= 0);
          const float spread = fma(square, inverse, 1.0f), root = rsqrtf(spread);
          const float closeness = freedom % 2 ? __fdividef(1.0f, spread) : root * root;
          float similarity = freedom % 2 ? closeness : closeness * root;
          for (int power = 2; power < freedom; power += 2) similarity *= closeness;
          potential += is_left_out ? 0.0f : similarity - fma(fma(fma(v, a3, a2), v, a1), v, a0);
          pass.add(is_left_out ? 0.0f : similarity * closeness - fma(fma(v, b2, b1), v, b0));
        }
      }
      potential = lane_sum(potential, 1, NEAR_TEAM);
      if (writes && first == 0) potentials[i] = adds ? potentials[i] + potential : potential;
      pass.finish(NEAR_TEAM, writes ? pushes + i * d : nullptr, adds);
    }
  });
}

// Each block leaves a partial sum.
__global__ void sum_potentials(const float* __restrict__ potentials, int m, float* sums) {
  float sum = 0;
#pragma unroll 4
  for (long long i = grid_thread(); i < m; i += grid_threads()) sum += potentials[i];
  sum = block_sum(sum);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

// One thread per coordinate. `totals` has `n_parts` partial sums, which every warp adds up, or with
// none, a number for each point.
__global__ void step_downhill(float* points, float* velocities, float* gains, float* pulls,
                              const float* pushes, const float* totals, int n_parts, long long size,
                              int d, float least_total, float factor, float exaggeration,
                              float momentum, float learning_rate) {
  float total = 0;
  for (int part = lane_index(); part < n_parts; part += WARP) total += totals[part];
  total = lane_sum(total);
  const long long at = grid_thread();
  if (at >= size) return;
  const float push = pushes[at] / fmax(n_parts ? total : totals[at / d], least_total);
  const float gradient = factor * (exaggeration * pulls[at] - push), before = velocities[at];
  const bool is_downhill = before > 0 ? gradient < 0 : before < 0 && gradient > 0;
  gains[at] = is_downhill ? gains[at] + 0.2f : fmax(gains[at] * 0.8f, 0.01f);
  pulls[at] = gains[at] * gradient;
  velocities[at] = momentum * before - learning_rate * pulls[at];
  points[at] += velocities[at];
}
