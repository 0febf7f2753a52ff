// Contracts: convolver() and sample().
//
// Axes are counted from the last, and one that the mesh lacks has a single node.
//
// Repeatability
//   Shares are added as integers, with SHARE_BITS bits after the point, so in any order.
#include "common.cuh"

constexpr int SHARE_BITS = 30;
constexpr int SUPPORT = 4;  // A spline's nodes along an axis

// A point's first node along an axis, its cubic B-spline shares of four nodes, and their slopes.
struct Spline {
  int node, count;
  float shares[4], slopes[4], ripple;

  __device__ Spline(const float* point, int axis, int n_nodes, float scale)
      : node(0), count(1), shares{1}, slopes{}, ripple(0) {
    if (axis < 0) return;
    const float room = n_nodes - 3;
    const float place = fmin(fmax(fma(point[axis], scale, room / 2), 0.0f), room);
    node = min(int(place), n_nodes - 4), count = 4;
    const float t = place - node, u = 1 - t;
    ripple = t * u * (u - t);
    shares[0] = u * u * u * (1.0f / 6), slopes[0] = -u * u / 2;
    shares[1] = fma(t * t, t / 2 - 1, 2.0f / 3), slopes[1] = t * (1.5f * t - 2);
    shares[2] = fma(u * u, u / 2 - 1, 2.0f / 3), slopes[2] = u * (2 - 1.5f * u);
    shares[3] = t * t * t * (1.0f / 6), slopes[3] = t * t / 2;
  }
};

// Calls `visit(first node, b, c)` for the lines of nodes around a point.
template <typename Visit>
__device__ inline void each_line(const Spline& x, const Spline& y, const Spline& z, int nx, int ny,
                                 Visit visit) {
#pragma unroll
  for (int c = 0; c < SUPPORT; ++c)
#pragma unroll
    for (int b = 0; b < SUPPORT; ++b)
      if (c < z.count && b < y.count)
        visit(((long long)(z.node + c) * ny + y.node + b) * nx + x.node, b, c);
}

// Threads
//   SUPPORT to a point, one for each node of a line, so that their additions travel together.
// Memory
//   Points take the `copies` of the mesh in turn. Additions to one address wait for each other, and
//   early in a descent all points lie around a few nodes.
__global__ void spread_points(const float* points, int n, int d, int nz, int ny, int nx,
                              float scale, int copies, unsigned long long* nodes) {
  if (grid_thread() / SUPPORT >= n) return;
  const int i = grid_thread() / SUPPORT, a = threadIdx.x % SUPPORT;
  const float* point = points + (long long)i * d;
  const Spline x(point, d - 1, nx, scale), y(point, d - 2, ny, scale), z(point, d - 3, nz, scale);
  const float along = a < 2 ? (a ? x.shares[1] : x.shares[0]) : a == 2 ? x.shares[2] : x.shares[3];
  nodes += (long long)(i % copies) * nz * ny * nx + a;
  each_line(x, y, z, nx, ny, [&](long long line, int b, int c) {
    const float share = along * y.shares[b] * z.shares[c];
    atomicAdd(nodes + line, (unsigned long long)unsigned(fma(share, float(1 << SHARE_BITS), 0.5f)));
  });
}

// One thread per query.
__global__ void sample_mesh(const float* queries, int m, int d, int nz, int ny, int nx, float scale,
                            const float* __restrict__ nodes, float level, float slope, float ripple,
                            float* potentials, float* pushes) {
  const long long i = grid_thread();
  if (i >= m) return;
  const float* point = queries + i * d;
  const Spline x(point, d - 1, nx, scale), y(point, d - 2, ny, scale), z(point, d - 3, nz, scale);
  float value = 0, by_x = 0, by_y = 0, by_z = 0;
  each_line(x, y, z, nx, ny, [&](long long line, int b, int c) {
#pragma unroll
    for (int a = 0; a < SUPPORT; ++a) {
      const float node = nodes[line + a];
      value = fma(node * x.shares[a], y.shares[b] * z.shares[c], value);
      by_x = fma(node * x.slopes[a], y.shares[b] * z.shares[c], by_x);
      by_y = fma(node * x.shares[a], y.slopes[b] * z.shares[c], by_y);
      by_z = fma(node * x.shares[a], y.shares[b] * z.slopes[c], by_z);
    }
  });
  potentials[i] = value + level;
  pushes[i * d + d - 1] = slope * fma(ripple, x.ripple, by_x);
  if (d > 1) pushes[i * d + d - 2] = slope * fma(ripple, y.ripple, by_y);
  if (d > 2) pushes[i * d + d - 3] = slope * fma(ripple, z.ripple, by_z);
}
