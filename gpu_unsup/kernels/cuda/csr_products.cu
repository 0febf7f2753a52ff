#include "common.cuh"

// out = matrix @ dense, for `dense` of `width` columns. Contract: csr_multiplier().
//
// Threads
//   One per value of `out`, so neighbours share a row's entries and read one line of `dense`.
//   The launcher cuts long rows into pieces, which keeps the threads' work even.
// Invariants
//   - Null `indices` mean each entry's own number, and null `data` mean ones. With both, the
//     kernel adds up runs of lines of `dense`, which joins the pieces again.
template <typename T>
__global__ void multiply_csr(long long first_block, const T* __restrict__ data,
                             const int* __restrict__ indices, const long long* __restrict__ indptr,
                             long long n, const double* __restrict__ dense, long long width,
                             double* __restrict__ out) {
  const long long thread = first_block * THREADS + grid_thread();
  const long long row = thread / width, column = thread % width;
  if (row >= n) return;
  double total = 0;
#pragma unroll 4
  for (long long i = indptr[row]; i < indptr[row + 1]; ++i)
    total += (data ? widen(data[i]) : 1.0) * dense[(indices ? indices[i] : i) * width + column];
  out[thread] = total;
}
