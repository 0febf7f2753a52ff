#include "common.cuh"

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
