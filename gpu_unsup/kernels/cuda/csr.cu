#include "common.cuh"

// Multiplies the n CSR rows that `indptr` begins by `dense`, (d, m). Contract: csr_product().
//
// Threads
//   One thread per result, which it sums in the row's order. Neighbouring threads share a stored
//   value and read neighbouring values of `dense`.
template <typename T>
__global__ void multiply_csr(const T* __restrict__ data, const int* __restrict__ indices,
                             const long long* __restrict__ indptr, long long n,
                             const double* __restrict__ dense, long long m, double* product) {
  const long long row = grid_thread() / m, column = grid_thread() % m;
  if (row >= n) return;
  double sum = 0;
  for (long long i = indptr[row]; i < indptr[row + 1]; ++i)
    sum = fma(widen(data[i]), dense[indices[i] * m + column], sum);
  product[grid_thread()] = sum;
}

// Writes the stored values of the `chosen` rows into `dense`, which begins at zero. Contract:
// csr_dense_rows().
//
// Threads
//   One block per chosen row.
template <typename T>
__global__ void scatter_csr(const T* data, const int* indices, const long long* indptr,
                            const long long* chosen, long long d, double* dense) {
  const long long row = chosen[blockIdx.x];
  for (long long i = indptr[row] + threadIdx.x; i < indptr[row + 1]; i += THREADS)
    dense[blockIdx.x * d + indices[i]] = widen(data[i]);
}
