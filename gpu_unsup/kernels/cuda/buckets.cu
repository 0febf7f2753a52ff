// Searches among the index's own rows under a fixed limit, in up to three columns, with no tree.
// Space is cut into cubes a little wider than the limit, so a row's neighbours lie in its own cube
// or in one that touches it. Cubes are hashed to buckets, and rows are sorted by bucket.
#include "query.cuh"
#include "union_find.cuh"

constexpr int MOST_BUCKET_COLUMNS = 3;
// With more rows in any one bucket, the search is left to the tree.
constexpr int FULLEST_BUCKET = 512;
// Of the table: how far the bucket moves with one step along the second and the third column. No
// two of 27 cubes that touch share a bucket, in a table of at least 2^LEAST_BUCKET_BITS.
constexpr unsigned SECOND_STRIDE = 0xc13fa9a9u, THIRD_STRIDE = 0x91e10da5u;
constexpr int LEAST_BUCKET_BITS = 10;

template <typename T>
using Point = Vector<T, 4>;  // Padded with zeros.

template <typename T>
__device__ inline Point<T> point_of(const T* values, long long row, int d) {
  Point<T> point = {};
#pragma unroll
  for (int column = 0; column < MOST_BUCKET_COLUMNS; ++column)
    if (column < d) point.at[column] = values[row * d + column];
  return point;
}

struct Hash {
  double per_side;
  int bits;

  // Far rows share the outermost cubes. Up to there, rounding moves a row by 2^-22 of a side.
  __device__ unsigned cube(double coordinate) const {
    return unsigned(fmin(fmax(fma(coordinate, per_side, 0x1p30), 0.0), 0x1p31));
  }
  __device__ unsigned offset(unsigned second, unsigned third) const {
    return second * (SECOND_STRIDE >> (32 - bits) | 1) + third * (THIRD_STRIDE >> (32 - bits) | 1);
  }
  __device__ unsigned wrapped(unsigned bucket) const { return bucket & ((1u << bits) - 1); }

  template <typename T>
  __device__ unsigned of(const Point<T>& point) const {
    const auto along = [&](int column) { return cube(widen(point.at[column])); };
    return wrapped(along(0) + offset(along(1), along(2)));
  }
};

// Counts bucket b's rows in `counts[b + 1]`, and ranks each row in its bucket. `crowding` gets the
// pairs that share a bucket, and then whether any bucket is too full.
//
// Threads
//   Stride over the rows. Races decide the ranks, on which no result depends.
template <typename T>
__global__ void count_buckets(const T* __restrict__ values, int n, int d, double per_side, int bits,
                              int* counts, int* __restrict__ ranks, unsigned long long* crowding) {
  unsigned long long pairs = 0;
  bool is_too_full = false;
  for (long long row = grid_thread(); row < n && !is_too_full; row += grid_threads()) {
    const int rank = atomicAdd(counts + 1 + Hash{per_side, bits}.of(point_of(values, row, d)), 1);
    ranks[row] = rank, pairs += rank, is_too_full = rank >= FULLEST_BUCKET;
  }
  pairs = lane_sum(pairs), is_too_full = __ballot_sync(ALL_LANES, is_too_full);
  if (lane_index() > 0) return;
  atomicAdd(crowding, pairs);
  if (is_too_full) atomicMax(crowding + 1, 1ull);
}

// Threads
//   One thread per row.
template <typename T>
__global__ void fill_buckets(const T* __restrict__ values, int n, int d, double per_side, int bits,
                             const int* __restrict__ starts, const int* __restrict__ ranks,
                             T* __restrict__ points, int* __restrict__ rows) {
  const long long row = grid_thread();
  if (row >= n) return;
  const Point<T> point = point_of(values, row, d);
  const int position = starts[Hash{per_side, bits}.of(point)] + ranks[row];
  ((Point<T>*)points)[position] = point, rows[position] = row;
}

#define BUCKET_PARAMETERS                                                                    \
  long long first_block, const T* points, const int* rows, const int* starts, int n, int d, \
      double per_side, int bits, int metric, double limit
#define BUCKETS Buckets<T>{(const Point<T>*)points, starts, n, d, {per_side, bits}, metric, limit}

template <typename T>
struct Buckets {
  const Point<T>* points;
  const int* starts;
  int n, d;
  Hash hash;
  int metric;
  double limit;

  __device__ bool is_exactly_within(const Point<T>& own, const Point<T>& other) const {
    double reduced = 0;
#pragma unroll
    for (int column = 0; column < MOST_BUCKET_COLUMNS; ++column)
      reduced = add_exactly(widen(own.at[column]) - widen(other.at[column]), reduced, metric);
    return reduced <= limit;
  }

  // Calls `take(other)` for each position before `stop` whose row is within the limit of that at
  // `position`, for as long as it returns true.
  //
  // Invariants
  //   - A screened distance meets five roundings, and the limit is far above any underflow.
  //   - Three cubes along the first column are three buckets in a row, and so one run of positions,
  //     which may wrap round the end of the table.
  template <typename Take>
  __device__ void visit(int position, int stop, Take take) const {
    const Point<T> own = points[position];
    const unsigned home = hash.of(own);
    const T sure = limit * (1 - 0x1p-20), maybe = limit * (1 + 0x1p-20);
    const int lines = d == 1 ? 1 : d == 2 ? 3 : 9;
    for (int line = 0; line < lines; ++line) {  // The row's own line comes first.
      const unsigned middle = home + hash.offset((line + 1) % 3 - 1, (line / 3 + 1) % 3 - 1);
      const unsigned first = hash.wrapped(middle - 1), last = hash.wrapped(middle + 1);
      const unsigned end = first < last ? min(starts[last + 1], stop) : starts[last + 1] + 0u + n;
      for (unsigned place = starts[first]; place < end; ++place) {
        const int other = place < n ? place : place - n;
        const Point<T> point = points[other];
        T sum = 0;
#pragma unroll
        for (int column = 0; column < MOST_BUCKET_COLUMNS; ++column) {
          const T x = own.at[column], c = point.at[column];
          sum = metric == MANHATTAN ? AbsoluteGap::add(x, c, sum) : SquaredGap::add(x, c, sum);
        }
        if (sum > maybe || other >= stop) continue;
        if ((sum <= sure || is_exactly_within(own, point)) && !take(other)) return;
      }
    }
  }
};

// Contract: Index.weigh_within(), with no weights. A count stops at `enough` exactly.
//
// Threads
//   One thread per position, here and below.
template <typename T>
__global__ void count_in_buckets(BUCKET_PARAMETERS, int enough, double* totals) {
  const long long position = first_block * THREADS + grid_thread();
  if (position >= n) return;
  int count = 0;
  BUCKETS.visit(position, n, [&](int) { return ++count < enough; });
  totals[rows[position]] = count;
}

// Makes each position a set of its own, and labels it with that, or with -1 if it is no member.
__global__ void begin_sets(const bool* members, int* parents, const int* rows, int n, int* labels) {
  const long long position = grid_thread();
  if (position >= n) return;
  parents[position] = position, labels[position] = members[rows[position]] ? position : -1;
}

// Contract: Index.connect(). A pair is left to whichever row has the later position.
template <typename T>
__global__ void connect_in_buckets(BUCKET_PARAMETERS, const int* labels, int* parents) {
  const long long position = first_block * THREADS + grid_thread();
  if (position >= n || labels[position] < 0) return;
  int root = position;
  BUCKETS.visit(position, position, [&](int other) {
    if (labels[other] >= 0 && peek(parents + other) != root)
      root = UnionFind{parents, rows}.unite(root, other);
    return true;
  });
}

// Contract: Index.lowest_within(). Here `labels` go by row, and a null `among` is all rows.
template <typename T>
__global__ void label_in_buckets(BUCKET_PARAMETERS, const int* labels, const bool* among,
                                 int* lowest) {
  const long long position = first_block * THREADS + grid_thread();
  if (position >= n) return;
  unsigned least = ~0u;  // So that -1, for none, is the highest.
  if (!among || among[rows[position]])
    BUCKETS.visit(position, n, [&](int other) {
      least = min(least, unsigned(labels[rows[other]]));
      return true;
    });
  lowest[rows[position]] = least;
}
