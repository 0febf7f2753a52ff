// Distances between two sets of CSR rows.
#include "common.cuh"
#include "metric.cuh"

// Fills `n_pairs` distances, n for each query. Contract: CsrPairs.
//
// Threads
//   One thread per pair, which merges the two rows' columns. A warp mostly shares its query.
// Invariants
//   - Every term is a direct difference, so nothing cancels.
template <typename T>
__global__ void measure_csr_pairs(long long first_block, const double* __restrict__ query_data,
                                  const int* __restrict__ query_indices,
                                  const long long* __restrict__ query_indptr,
                                  const double* __restrict__ data, const int* __restrict__ indices,
                                  const long long* __restrict__ indptr, int n, long long n_pairs,
                                  int metric, T* distances) {
  constexpr int NO_COLUMN = 0x7fffffff;
  const long long pair = first_block * THREADS + grid_thread();
  if (pair >= n_pairs) return;
  const long long query_end = query_indptr[pair / n + 1], row_end = indptr[pair % n + 1];
  long long i = query_indptr[pair / n], j = indptr[pair % n];
  double sum = 0;
  while (i < query_end || j < row_end) {
    const int left = i < query_end ? query_indices[i] : NO_COLUMN;
    const int right = j < row_end ? indices[j] : NO_COLUMN;
    const double gap = (left <= right ? query_data[i++] : 0) - (right <= left ? data[j++] : 0);
    sum += metric == MANHATTAN ? fabs(gap) : gap * gap;
  }
  distances[pair] = reported_distance(sum, metric);
}
