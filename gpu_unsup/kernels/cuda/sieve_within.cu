// Contracts: Index.weigh_within() without weights, list_within(), connect() and lowest_within().
// Pairs that are surely within the limit meet at once, and the doubtful ones after a queue.
#include "sieve.cuh"
#include "union_find.cuh"

// What `answers` gets from a pair.
constexpr int COUNT = 0;    // For each query, its rows, though past `enough` not all.
constexpr int LIST = 1;     // The same, and the rows themselves from the query's offset.
constexpr int LOWEST = 2;   // For each query, the lowest of the `labels` by place, but for -1.
constexpr int CONNECT = 3;  // It has the parents of a UnionFind of places, whose `labels` are rows.

#define MEETING_PARAMETERS                                                                     \
  int job, int is_mutual, int first_query, int enough, const int* labels, int* answers,        \
  const long long* offsets, long long* listed, int n, int stride, int room,                    \
  unsigned long long* n_doubtful, int* doubtful
#define MEETING Meeting{job, is_mutual, enough, labels, answers, offsets, listed, {n, stride}}

// If it `is_mutual`, query i is the row in place i, and a pair is left to the later of the two.
struct Meeting {
  int job, is_mutual, enough;
  const int* labels;
  int* answers;
  const long long* offsets;
  long long* listed;
  Scatter scatter;

  __device__ bool takes_part(int place) const { return job < LOWEST || labels[place] >= 0; }

  __device__ bool wants(int query, int place) const {
    if ((is_mutual && place > query) || !takes_part(place)) return false;
    if (job == LOWEST) return unsigned(labels[place]) < unsigned(peek(answers + query));
    if (job != CONNECT)
      return peek(answers + query) < enough || (is_mutual && peek(answers + place) < enough);
    const UnionFind sets = {answers, labels};
    return sets.find(query) != sets.find(place);
  }

  __device__ void meet(int query, int place) const {
    if (job == CONNECT) {
      UnionFind{answers, labels}.unite(query, place);
    } else if (job == LOWEST) {
      atomicMin((unsigned*)answers + query, unsigned(labels[place]));
    } else if (job == LIST) {
      listed[offsets[query] + atomicAdd(answers + query, 1)] = scatter.row_at(place);
    } else {
      atomicAdd(answers + query, 1);
      if (is_mutual && place != query) atomicAdd(answers + place, 1);
    }
  }
};

// A pair within the limit has a value of at most `cutoff`, and one up to `sure` is within it.
template <typename T>  // float only
__global__ void __launch_bounds__(THREADS, 2)
    sift_pairs(SIEVE_PARAMETERS, MEETING_PARAMETERS, float cutoff, float sure) {
  auto sieve = SIEVE;
  const auto meeting = MEETING;
  if (is_mutual) sieve.stop = min(stop, first_query + sieve.first_query() + TILE_ROWS);
  const auto cutoff_of = [=](int query) {
    const bool rests = job == CONNECT && !meeting.takes_part(first_query + query);
    return rests ? -infinity() : cutoff + 8 * underflow_slack(d);
  };
  sieve.run<TensorTile>(cutoff_of, [=](int query, int place, Bounds bounds) {
    query += first_query;
    if (!meeting.wants(query, place)) return;
    if (bounds.upper <= sure) return meeting.meet(query, place);
    const unsigned long long at = atomicAdd(n_doubtful, 1ull);
    if (at < room) doubtful[2 * at] = query, doubtful[2 * at + 1] = place;
  });
}

// Threads
//   One thread for each of `count` doubtful pairs.
template <typename T>
__global__ void settle_pairs(long long first_block, MEETING_PARAMETERS, int count, const T* values,
                             const double* scales, const T* query_values,
                             const double* query_scales, int d, double limit) {
  const long long pair = first_block * THREADS + grid_thread();
  if (pair >= count) return;
  const auto meeting = MEETING;
  const int query = doubtful[2 * pair], place = doubtful[2 * pair + 1];
  if (!meeting.wants(query, place)) return;
  const int own = is_mutual ? meeting.scatter.row_at(query) : query;
  const int row = meeting.scatter.row_at(place);
  const Points<T> queries = {query_values, query_scales}, rows = {values, scales};
  if (exact_distance<true>(queries, own, rows, row, d) <= limit) meeting.meet(query, place);
}

// The distance from each of `owners` to the row beside it in `listed`.
//
// Threads
//   One thread per pair.
template <typename T>
__global__ void measure_pairs(long long first_block, const T* values, const double* scales,
                              const T* query_values, const double* query_scales, int d, int metric,
                              long long count, const long long* owners, const long long* listed,
                              double* distances) {
  const long long pair = first_block * THREADS + grid_thread();
  if (pair >= count) return;
  const Points<T> queries = {query_values, query_scales}, rows = {values, scales};
  const double reduced = exact_distance<true>(queries, owners[pair], rows, listed[pair], d);
  distances[pair] = reported_distance(reduced, metric);
}
