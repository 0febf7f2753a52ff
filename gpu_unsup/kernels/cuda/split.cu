// Points in the form that SplitTile multiplies.
#include "split_tile.cuh"

// Splits one point, by a quad. `four(column, values)` fetches the four values from that column on.
// A point that is not finite gets a NaN scale, and sets `not_finite`.
template <typename Four>
__device__ inline void split_point(Four four, unsigned point, int steps, uint4* halves, Size* sizes,
                                   int* not_finite) {
  double values[4], sq_length = 0;
#pragma unroll 4
  for (int step = 0; step < steps; ++step) {
    four(step * STEP_COLUMNS + 4 * quad_lane(), values);
#pragma unroll
    for (int i = 0; i < 4; ++i) sq_length = fma(values[i], values[i], sq_length);
  }
  sq_length = lane_sum(sq_length, 1, QUAD);
  const bool is_finite = sq_length - sq_length == 0;
  const int bits = is_finite ? __double_as_longlong(sq_length) >> 52 : 0;
  const int power = min(max((bits - 1023) >> 1, -126), 127);
  const double lift = __longlong_as_double((1023LL - power) << 52) * SPLIT_LIFT;
  if (quad_lane() == 0) {
    sizes[point] = {is_finite ? __int_as_float((power + 127) << 23) : infinity() * 0,
                    float(sq_length)};
    if (!is_finite) atomicMax(not_finite, 1);
  }

  // Backwards, because the last values read are the likeliest to be in cache.
#pragma unroll 4
  for (int step = steps - 1; step >= 0; --step) {
    four(step * STEP_COLUMNS + 4 * quad_lane(), values);
    unsigned high[2], low[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float even = values[2 * i] * lift, odd = values[2 * i + 1] * lift;
      float high_even, high_odd;
      high[i] = pack_halves(even, odd);
      unpack_halves(high[i], high_even, high_odd);
      low[i] = pack_halves(even - high_even, odd - high_odd);
    }
    halves[split_place(point, steps) + step * WARP] = {high[0], high[1], low[0], low[1]};
  }
}

// Point i is `(X[order[i]] - origin) * factor`; null `order` takes the rows as they come.
//
// Threads
//   A quad per point. Points past the last, to the end of the grid, repeat it.
__global__ void split_rows(const float* __restrict__ X, int n, int d,
                           const long long* __restrict__ order, const double* __restrict__ origin,
                           double factor, unsigned* halves, float* sizes, int* not_finite) {
  const int point = grid_thread() / QUAD;
  const float* row = X + Selection<long long>{n, order}[point] * d;
  const bool is_aligned = d % 4 == 0 && ((unsigned long long)X | (unsigned long long)origin) % 16 == 0;
  auto four = [=](int column, double (&values)[4]) {
    if (is_aligned && column < d) {
      const auto x = *(const Vector<float, 4>*)(row + column);
      const auto about = *(const Vector<double, 4>*)(origin + column);
#pragma unroll
      for (int i = 0; i < 4; ++i) values[i] = (widen(x.at[i]) - about.at[i]) * factor;
      return;
    }
#pragma unroll
    for (int i = 0; i < 4; ++i)
      values[i] = column + i < d ? (widen(row[column + i]) - origin[column + i]) * factor : 0.0;
  };
  split_point(four, point, ceil_div(d, STEP_COLUMNS), (uint4*)halves, (Size*)sizes, not_finite);
}

// Point `c * pitch + j` is column j of `(X - origin) * factor`, in the c-th run of `steps` steps
// of rows, which zeros fill up.
//
// Threads
//   A quad per point, and whole blocks to a run. Columns from d to `pitch` repeat the last.
__global__ void split_columns(const float* __restrict__ X, int n, int d, int pitch, int steps,
                              const double* __restrict__ origin, double factor, unsigned* halves,
                              float* sizes, int* not_finite) {
  const int point = grid_thread() / QUAD, column = min(point % pitch, d - 1);
  const int top = point / pitch * steps * STEP_COLUMNS, rows_left = n - top;
  const float* start = X + (long long)top * d + column;
  const double about = origin[column];
  auto four = [=](int row, double (&values)[4]) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float x = start[(long long)min(row + i, rows_left - 1) * d];
      values[i] = row + i < rows_left ? (widen(x) - about) * factor : 0.0;
    }
  };
  split_point(four, point, steps, (uint4*)halves, (Size*)sizes, not_finite);
}
