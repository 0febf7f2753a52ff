// Points in the form that SplitTile multiplies.
#include "split_tile.cuh"

// Steps whose loads are all issued before any is waited for.
constexpr int STEPS_AHEAD = 4;
using Four = Vector<float, 4>;

// Of `count` values that lie `stride` apart, those from `first` on. The last is repeated.
__device__ inline Four four_of(const float* values, int first, int count, int stride) {
  Four four;
#pragma unroll
  for (int i = 0; i < 4; ++i) four.at[i] = values[min(first + i, count - 1) * stride];
  return four;
}

// Splits one point, by a quad. `load(column)` fetches the four values from that column on, and
// `map(value, column)` centres one of them, giving 0 past the point's end.
// A point that is not finite gets a NaN scale, and sets `not_finite`.
template <typename Load, typename Map>
__device__ inline void split_point(Load load, Map map, unsigned point, int steps, uint4* halves,
                                   Size* sizes, int* not_finite) {
  auto visit = [&](int first, auto take) {
    Four loaded[STEPS_AHEAD];
    const int column = first * STEP_COLUMNS + 4 * quad_lane();
#pragma unroll
    for (int s = 0; s < STEPS_AHEAD; ++s) loaded[s] = load(column + s * STEP_COLUMNS);
#pragma unroll
    for (int s = 0; s < STEPS_AHEAD; ++s) {
      if (first + s >= steps) break;
      double values[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) values[i] = map(loaded[s].at[i], column + s * STEP_COLUMNS + i);
      take(first + s, values);
    }
  };

  double sq_length = 0;
  for (int first = 0; first < steps; first += STEPS_AHEAD)
    visit(first, [&](int, const double (&values)[4]) {
#pragma unroll
      for (int i = 0; i < 4; ++i) sq_length = fma(values[i], values[i], sq_length);
    });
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
  for (int first = (steps - 1) / STEPS_AHEAD * STEPS_AHEAD; first >= 0; first -= STEPS_AHEAD)
    visit(first, [&](int step, const double (&values)[4]) {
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
    });
}

// Point i is `(X[order[i]] - origin) * factor`; null `order` takes the rows as they come.
//
// Threads
//   A quad per point. Points past the last, to the end of the grid, repeat it.
__global__ void __launch_bounds__(THREADS, 5)
    split_rows(const float* __restrict__ X, int n, int d, const long long* __restrict__ order,
               const double* __restrict__ origin, double factor, unsigned* halves, float* sizes,
               int* not_finite) {
  const int point = grid_thread() / QUAD;
  const float* row = X + Selection<long long>{n, order}[point] * d;
  auto map = [=](float value, int column) {
    return column < d ? (widen(value) - origin[column]) * factor : 0.0;
  };
  auto split = [=](auto load) {
    split_point(load, map, point, ceil_div(d, STEP_COLUMNS), (uint4*)halves, (Size*)sizes,
                not_finite);
  };
  if (d % 4 == 0 && (unsigned long long)X % sizeof(Four) == 0)
    split([=](int column) { return *(const Four*)(row + min(column, d - 4)); });
  else
    split([=](int column) { return four_of(row, column, d, 1); });
}

// Point `c * pitch + j` is column j of `(X - origin) * factor`, in the c-th run of `steps` steps
// of rows, which zeros fill up.
//
// Threads
//   A quad per point, and whole blocks to a run. Columns from d to `pitch` repeat the last.
__global__ void __launch_bounds__(THREADS, 5)
    split_columns(const float* __restrict__ X, int n, int d, int pitch, int steps,
                  const double* __restrict__ origin, double factor, unsigned* halves, float* sizes,
                  int* not_finite) {
  const int point = grid_thread() / QUAD, column = min(point % pitch, d - 1);
  const int top = point / pitch * steps * STEP_COLUMNS, rows_left = n - top;
  const float* start = X + (long long)top * d + column;
  const double about = origin[column];
  auto load = [=](int row) { return four_of(start, row, rows_left, d); };
  auto map = [=](float value, int row) {
    return row < rows_left ? (widen(value) - about) * factor : 0.0;
  };
  split_point(load, map, point, steps, (uint4*)halves, (Size*)sizes, not_finite);
}
