// A stable counting sort of the rows by label, which fixes the order of every later sum. Rows of
// zero weight are left out. Each cluster's list of members is then cut into segments.
//
// `tallies` has a line per chunk of rows, with a count per label and then the rows that moved.
#include "grouping.cuh"

// Counts each chunk's labels, and ranks each row among those of its label in its chunk. Also
// brings `previous` up to date and zeroes the cursors.
//
// Threads
//   One warp per chunk, 32 rows at a time in order.
// Invariants
//   - Only this warp touches its line of `tallies`; __syncwarp orders its lanes' accesses.
__global__ void rank_rows(const int* __restrict__ labels, const double* __restrict__ weights,
                          long long n, int k, int chunk_rows, int* __restrict__ previous,
                          int* __restrict__ ranks, long long* tallies,
                          unsigned long long* cursors) {
  if (grid_thread() < CURSORS) cursors[grid_thread()] = 0;
  const long long start = grid_warp() * chunk_rows, stop = min(start + chunk_rows, n);
  if (start >= n) return;
  long long* tally = tallies + grid_warp() * (k + 1);
  for (int label = lane_index(); label < k; label += WARP) tally[label] = 0;

  int moved = 0;
  for (long long first = start; first < stop; first += WARP) {
    const long long row = first + lane_index();
    int label = LEFT_OUT;
    if (row < stop) {
      label = labels[row];
      moved += label != previous[row];
      previous[row] = label;
      if (weights && weights[row] == 0) label = LEFT_OUT;
    }
    const unsigned peers = __match_any_sync(ALL_LANES, label);
    const int earlier = __popc(peers & ((1u << lane_index()) - 1));
    __syncwarp();  // The tallies so far are written.
    const int before = label == LEFT_OUT ? 0 : tally[label];
    __syncwarp();  // They have been read.
    if (label != LEFT_OUT && earlier == 0) tally[label] = before + __popc(peers);
    if (row < stop) ranks[row] = label == LEFT_OUT ? LEFT_OUT : before + earlier;
  }
  moved = lane_sum(moved);
  if (lane_index() == 0) tally[k] = moved;
}

// Gives each cluster room in `members` and its segments, and turns each tally into the place in
// `members` of that chunk's first row of that label. The extra column only yields `n_moved`.
//
// Threads
//   One block per column of `tallies`; each thread takes a run of consecutive chunks.
// Invariants
//   - Room is claimed with integer atomics, so where a cluster lies varies from run to run. What
//     it holds, and how it is cut, do not.
__global__ void lay_out_clusters(long long* tallies, long long n_chunks, int k,
                                 long long segment_rows, unsigned long long* cursors,
                                 long long* clusters, int* segment_labels, double* n_moved) {
  __shared__ long long run_sizes[THREADS];
  __shared__ Cluster claimed;
  const int label = blockIdx.x;
  const long long run = (n_chunks + THREADS - 1) / THREADS;
  const long long start = threadIdx.x * run, stop = min(start + run, n_chunks);
  long long* column = tallies + label;

  long long own = 0;
#pragma unroll 8
  for (long long chunk = start; chunk < stop; ++chunk) own += column[chunk * (k + 1)];
  run_sizes[threadIdx.x] = own;
  __syncthreads();  // Every run is counted.
  long long place = 0, size = 0;
  for (int thread = 0; thread < THREADS; ++thread) {
    if (thread == threadIdx.x) place = size;
    size += run_sizes[thread];
  }
  if (label == k) {
    if (threadIdx.x == 0) *n_moved = size;
    return;
  }

  const long long n_segments = segments_for(size, segment_rows);
  if (threadIdx.x == 0) {
    claimed.size = size;
    claimed.first_member = atomicAdd(cursors + MEMBERS, (unsigned long long)size);
    claimed.first_segment = atomicAdd(cursors + SEGMENTS, (unsigned long long)n_segments);
    ((Cluster*)clusters)[label] = claimed;
  }
  __syncthreads();  // The room is claimed.
  for (long long segment = threadIdx.x; segment < n_segments; segment += THREADS)
    segment_labels[claimed.first_segment + segment] = label;
  place += claimed.first_member;
  constexpr int AT_ONCE = 8;  // A load would otherwise wait for the store before it.
  for (long long first = start; first < stop; first += AT_ONCE) {
    long long counts[AT_ONCE];
#pragma unroll
    for (int i = 0; i < AT_ONCE; ++i) counts[i] = column[min(first + i, stop - 1) * (k + 1)];
#pragma unroll
    for (int i = 0; i < AT_ONCE; ++i) {
      if (first + i < stop) column[(first + i) * (k + 1)] = place;
      place += counts[i];
    }
  }
}

// Lists each row in its place.
//
// Threads
//   One thread per row.
__global__ void place_rows(const int* __restrict__ labels, const int* __restrict__ ranks,
                           long long n, int k, int chunk_rows,
                           const long long* __restrict__ tallies, long long* __restrict__ members) {
  const long long row = grid_thread();
  if (row < n && ranks[row] != LEFT_OUT)
    members[tallies[row / chunk_rows * (k + 1) + labels[row]] + ranks[row]] = row;
}
