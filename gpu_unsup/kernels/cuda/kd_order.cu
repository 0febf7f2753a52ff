// A k-d order: each aligned run of 2^h positions, a segment, is sorted along its widest column.
// Splits go by count, so neither outliers nor equal rows can unbalance them.
// `points` has `width` columns, and `rows` gives the row at each position.
#include "tree.cuh"

// A block orders segments of this many rows by itself. Longer ones go through a library sort.
constexpr int CHUNK_BITS = 10;
constexpr int CHUNK = 1 << CHUNK_BITS;

// The values in one column of at least one row. The whole warp calls it.
template <typename T>
__device__ inline Span<T> span_of(const T* column, int width, const int* rows, int count) {
  Span<T> span = {infinity(), -infinity()};
  for (int i = lane_index(); i < count; i += WARP) {
    const T value = column[(long long)rows[i] * width];
    span = span.with({value, value});
  }
  for (int bit = 1; bit < WARP; bit *= 2) span = join_across(span, bit);
  return span;
}

// Both undo `in_order`, which is its own inverse on the bits.
__device__ inline float from_order(int key) {
  return __int_as_float(in_order(__int_as_float(key)));
}
__device__ inline double from_order(long long key) {
  return __longlong_as_double(in_order(__longlong_as_double(key)));
}

// Raises `extents`, which begin at the least integer, to ~low and high for each column of each
// segment of 2^height positions.
//
// Threads
//   One warp per chunk.
template <typename T>
__global__ void measure_segments(const T* __restrict__ points, int n, int width,
                                 const int* __restrict__ rows, int height, long long* extents) {
  const long long first = grid_warp() * CHUNK;
  if (first >= n) return;
  const int count = min(CHUNK, int(n - first));
  for (int column = 0; column < width; ++column) {
    const Span<T> span = span_of(points + column, width, rows + first, count);
    const long long end = lane_index() ? in_order(span.high) : ~in_order(span.low);
    if (lane_index() < 2)
      atomicMax(extents + 2 * ((first >> height) * width + column) + lane_index(), end);
  }
}

// Keys that sort each segment in place: its number, over `room` bits of its widest column.
//
// Threads
//   One thread per position.
// Invariants
//   - Those bits count representable numbers up from the segment's lowest. Float32 loses none, and
//     in float64 an offset costs none and an outlier at most the exponent's 12.
template <typename T>
__global__ void key_rows(const T* __restrict__ points, int n, int width,
                         const int* __restrict__ rows, int height,
                         const long long* __restrict__ extents, int room,
                         long long* __restrict__ keys) {
  using Bits = decltype(in_order(T()));
  using Count = unsigned long long;
  const long long position = grid_thread(), segment = position >> height;
  if (position >= n) return;
  const long long* extent = extents + 2 * segment * width;
  int widest = 0;
  T most = 0;
  for (int column = 0; column < width; ++column) {
    const Bits low = ~extent[2 * column], high = extent[2 * column + 1];
    const T length = from_order(high) - from_order(low);
    if (length > most) most = length, widest = column;
  }
  const Count low = ~extent[2 * widest], high = extent[2 * widest + 1];
  const Count own = in_order(points[(long long)rows[position] * width + widest]);
  keys[position] = segment << room | (own - low) >> max(0, 64 - __clzll(high - low) - room);
}

// Finishes the order within each chunk, a level at a time, down to the leaves.
//
// Threads
//   One block per chunk. A warp finds a segment's keys, and the block sorts all segments together.
// Memory
//   Shared     The chunk's rows and their keys.
// Invariants
//   - The bitonic network always puts the lesser first, so places past `count` can be left out.
template <typename T>
__global__ void order_chunks(const T* __restrict__ points, int n, int width, int* all_rows) {
  using Bits = decltype(in_order(T()));
  __shared__ Bits keys[CHUNK];
  __shared__ int rows[CHUNK];
  all_rows += blockIdx.x * CHUNK;
  const int count = min(CHUNK, n - int(blockIdx.x) * CHUNK);
  for (int i = threadIdx.x; i < count; i += THREADS) rows[i] = all_rows[i];

  int size = CHUNK;
  while (size > LEAF && size / 2 >= count) size /= 2;
  for (;; size /= 2) {
    __syncthreads();  // The chunk's rows are in place.
    if (size == LEAF) break;
    for (int first = warp_index() * size; first < count; first += WARPS * size) {
      const int stop = min(first + size, count);
      int widest = 0;
      T most = 0;
      for (int column = 0; column < width; ++column) {
        const Span<T> span = span_of(points + column, width, rows + first, stop - first);
        if (span.high - span.low > most) most = span.high - span.low, widest = column;
      }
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
  for (int i = threadIdx.x; i < count; i += THREADS) all_rows[i] = rows[i];
}
