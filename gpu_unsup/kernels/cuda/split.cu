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

// Of the power of two at or below a length, within float's range.
__device__ inline int exponent_of(double sq_length) {
  const int bits = __double_as_longlong(sq_length) >> 52 & 0x7ff;
  return min(max((bits - 1023) >> 1, -126), 127);
}

// Splits one point, by a quad. `load(column)` fetches the four values from that column on, and
// `map(value, column)` centres one of them, giving 0 past the point's end.
//
// Invariants
//   - The scale is guessed from a few steps, so that most points are read once. It ends between a
//     quarter of the length and four times it, and depends on this point alone.
//   - A point that is not finite sets `not_finite`.
template <typename Load, typename Map>
__device__ inline void split_point(Load load, Map map, unsigned point, int steps, uint4* halves,
                                   Size* sizes, int* not_finite) {
  // Passes some steps to `take`, and returns this lane's part of their squared length.
  auto visit = [&](int first, int stride, auto take) {
    auto column = [&](int s) { return (first + s * stride) * STEP_COLUMNS + 4 * quad_lane(); };
    Four loaded[STEPS_AHEAD];
#pragma unroll
    for (int s = 0; s < STEPS_AHEAD; ++s) loaded[s] = load(column(s));
    double squares = 0;
#pragma unroll
    for (int s = 0; s < STEPS_AHEAD; ++s) {
      if (first + s * stride >= steps) break;
      double values[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        values[i] = map(loaded[s].at[i], column(s) + i);
        squares = fma(values[i], values[i], squares);
      }
      take(first + s * stride, values);
    }
    return squares;
  };

  const int stride = ceil_div(steps, STEPS_AHEAD);
  const double sampled = visit(stride / 2, stride, [](int, const double(&)[4]) {});
  int power = exponent_of(stride * lane_sum(sampled, 1, QUAD));
  double sq_length;
  bool is_unfit;
  do {
    const double lift = __longlong_as_double((1023LL - power) << 52) * SPLIT_LIFT;
    sq_length = 0;
    for (int first = 0; first < steps; first += STEPS_AHEAD)
      sq_length += visit(first, 1, [&](int step, const double(&values)[4]) {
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
    sq_length = lane_sum(sq_length, 1, QUAD);
    const int measured = exponent_of(sq_length);
    is_unfit = measured > power + 1 || measured < power - 2;
    if (is_unfit) power = measured;
  } while (__ballot_sync(ALL_LANES, is_unfit));

  if (quad_lane() > 0) return;
  sizes[point] = {__int_as_float((power + 127) << 23), float(sq_length)};
  if (sq_length - sq_length != 0) atomicMax(not_finite, 1);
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
