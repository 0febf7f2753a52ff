// Nearest rows without a heap. Each query has a cutoff, and an unsorted line of up to `room`
// candidates, which a warp trims now and then. A count above `room` means that it was given up.
#include "query.cuh"

// Candidates are known by their places in an order of the rows. With a stride near n over the
// golden ratio, the first few places are a fair sample of all the rows.
struct Scatter {
  int n, stride;

  __device__ int row_at(int place) const { return (long long)place * stride % n; }
};

// No row as near as this one has a `lower` above this one's `upper`, which is positive.
struct alignas(8) Bounds {
  float lower, upper;
};

struct Line {
  int* places;
  Bounds* bounds;

  __device__ void put(int at, int place, Bounds own) const { places[at] = place, bounds[at] = own; }

  // Lowers `cutoff` to about the k-th upper bound, of at least k, and drops the candidates beyond
  // it. The whole warp calls it.
  __device__ void trim(int k, int& count, float& cutoff) const {
    // The bits of positive floats are in order. At least k are at most `span.high`.
    const auto bits = [&](int i) { return __float_as_int(bounds[i].upper); };
    Span<int> span = {HIGHEST_INT, 0};
    for (int i = lane_index(); i < count; i += WARP) span = span.with({bits(i), bits(i)});
    for (int bit = 1; bit < WARP; bit *= 2) span = join_across(span, bit);
    for (int n_under = count; span.low < span.high && n_under > k + k / 16;) {
      const int middle = span.low + (span.high - span.low) / 2;
      int n = 0;
      for (int i = lane_index(); i < count; i += WARP) n += bits(i) <= middle;
      n = lane_sum(n);
      if (n >= k)
        span.high = middle, n_under = n;
      else
        span.low = middle + 1;
    }

    cutoff = fmin(__int_as_float(span.high), cutoff);
    int n_kept = 0;
    for (int first = 0; first < count; first += WARP) {
      const int i = min(first + lane_index(), count - 1), place = places[i];
      const Bounds own = bounds[i];
      const bool keeps = first + lane_index() < count && own.lower <= cutoff;
      const unsigned keepers = __ballot_sync(ALL_LANES, keeps);
      __syncwarp();  // These candidates have been read.
      if (keeps) put(n_kept + __popc(keepers & ((1u << lane_index()) - 1)), place, own);
      n_kept += __popc(keepers);
    }
    count = n_kept;
  }
};

// In the order of candidates.py. A Bounds takes the room of a double.
#define LINES_PARAMETERS int room, int* counts, float* cutoffs, int* places, double* all_bounds
#define LINES Lines{room, counts, cutoffs, places, (Bounds*)all_bounds}

struct Lines {
  int room;
  int* counts;
  float* cutoffs;
  int* places;
  Bounds* bounds;

  __device__ Line operator[](long long query) const {
    return {places + query * room, bounds + query * room};
  }

  // For lines that several threads fill.
  __device__ void add(int query, int place, Bounds own) const {
    const int at = atomicAdd(counts + query, 1);
    if (at < room) (*this)[query].put(at, place, own);
  }
};
