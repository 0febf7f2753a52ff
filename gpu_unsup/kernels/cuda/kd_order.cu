// A k-d order: each aligned run of 2^h positions, a segment, is sorted along its widest column.
// Splits go by count, so neither outliers nor equal rows can unbalance them.
// `points` has `width` columns, and `rows` gives the row at each position.
#include "tree.cuh"

// A block orders segments of this many rows by itself. Longer ones go through a library sort.
constexpr int CHUNK_BITS = 10;
constexpr int CHUNK = 1 << CHUNK_BITS;

// A longer segment's widest column is that of so many of its rows.
constexpr int SAMPLED_ROWS = 256;

// The widest column of the rows `row_at(0)` to `row_at(count - 1)`. The whole warp calls it.
template <typename T, typename RowAt>
__device__ inline int widest_column(const T* points, int width, int count, RowAt row_at,
                                    Span<T>& widest_span) {
  int widest = 0;
  for (int column = 0; column < width; ++column) {
    Span<T> span = {infinity(), -infinity()};
#pragma unroll 4
    for (int i = lane_index(); i < count; i += WARP) {
      const T value = points[(long long)row_at(i) * width + column];
      span = span.with({value, value});
    }
    for (int bit = 1; bit < WARP; bit *= 2) span = join_across(span, bit);
    if (!column || span.high - span.low > widest_span.high - widest_span.low)
      widest_span = span, widest = column;
  }
  return widest;
}

// For each segment of 2^height positions: a column, and its sample's ends as `in_order` gives them.
//
// Threads
//   One warp per segment.
template <typename T>
__global__ void choose_cuts(const T* __restrict__ points, int n, int width,
                            const int* __restrict__ rows, int height, long long* cuts) {
  const long long first = grid_warp() << height;
  if (first >= n) return;
  const long long count = min(1ll << height, n - first);
  // Steps of the golden ratio fall in with no period of the rows.
  const auto row_at = [=](unsigned i) { return rows[first + (i * 0x9e3779b9u * count >> 32)]; };
  Span<T> span = {};
  const int column = widest_column(points, width, SAMPLED_ROWS, row_at, span);
  cuts += 3 * grid_warp();
  if (lane_index() == 0)
    cuts[0] = column, cuts[1] = in_order(span.low), cuts[2] = in_order(span.high);
}

// Keys that sort each segment in place: its number, over `room` bits of its column. They are as
// long as T.
//
// Threads
//   One thread per position.
// Invariants
//   - Those bits count representable numbers up from the sample's lowest, so an offset costs none
//     and an outlier at most the exponent's. Rows beyond the sample tie at either end.
template <typename T>
__global__ void key_rows(const T* __restrict__ points, int n, int width,
                         const int* __restrict__ rows, int height,
                         const long long* __restrict__ cuts, int room, int* short_keys,
                         long long* long_keys) {
  using Count = unsigned long long;
  const long long position = grid_thread(), segment = position >> height;
  if (position >= n) return;
  const long long* cut = cuts + 3 * segment;
  const long long low = cut[1] - 1, high = cut[2] + 1;
  const long long own = in_order(points[(long long)rows[position] * width + cut[0]]);
  const int dropped = max(0, 64 - __clzll(Count(high) - low) - room);
  const long long key = segment << room | (Count(min(max(own, low), high)) - low) >> dropped;
  if (sizeof(T) == sizeof(int))
    short_keys[position] = key;
  else
    long_keys[position] = key;
}

// Finishes the order within each chunk, a level at a time, down to the leaves. `points` lie in
// the order so far, so that a chunk's stay in the cache, and `order` gets their new one.
//
// Threads
//   One block per chunk. A warp finds a segment's keys, and the block sorts all segments together.
// Memory
//   Shared     The chunk's rows and their keys.
// Invariants
//   - The bitonic network always puts the lesser first, so places past `count` can be left out.
template <typename T>
__global__ void order_chunks(const T* __restrict__ points, int n, int width, int* order) {
  using Bits = decltype(in_order(T()));
  __shared__ Bits keys[CHUNK];
  __shared__ int rows[CHUNK];
  const int start = blockIdx.x * CHUNK, count = min(CHUNK, n - start);
  for (int i = threadIdx.x; i < count; i += THREADS) rows[i] = start + i;

  int size = CHUNK;
  while (size > LEAF && size / 2 >= count) size /= 2;
  for (;; size /= 2) {
    __syncthreads();  // The chunk's rows are in place.
    if (size == LEAF) break;
    for (int first = warp_index() * size; first < count; first += WARPS * size) {
      const int stop = min(first + size, count);
      Span<T> span = {};
      const auto row_at = [&](int i) { return rows[first + i]; };
      const int widest = widest_column(points, width, stop - first, row_at, span);
      for (int i = first + lane_index(); i < stop; i += WARP)
        keys[i] = in_order(points[(long long)rows[i] * width + widest]);
    }
    for (int run = 2; run <= size; run *= 2)
      for (int stride = run / 2; stride; stride /= 2) {
        __syncthreads();  // The keys are ready for this step of the network.
        for (int pair = threadIdx.x; 2 * pair - (pair & (stride - 1)) < count; pair += THREADS) {
          const int a = 2 * pair - (pair & (stride - 1));
          const int b = 2 * stride == run ? a ^ (run - 1) : a + stride;
          if (b >= count) continue;
          const Bits key_a = keys[a], key_b = keys[b];
          const int row_a = rows[a], row_b = rows[b];
          if (key_b < key_a || (key_b == key_a && row_b < row_a))
            keys[a] = key_b, keys[b] = key_a, rows[a] = row_b, rows[b] = row_a;
        }
      }
  }
  for (int i = threadIdx.x; i < count; i += THREADS) order[start + i] = rows[i];
}
