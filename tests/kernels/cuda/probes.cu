// Kernels that expose what the library assumes of the hardware, and of its own error bound.
#include "../../../gpu_unsup/kernels/cuda/tensor_tile.cuh"

// C += A B for row-major A (16 x 16), B (16 x 8) and C (16 x 8), one product per warp, with the
// fragments placed as ptx.cuh says.
__global__ void multiply(const float* A, const float* B, float* C) {
  A += grid_warp() * 256, B += grid_warp() * 128, C += grid_warp() * 128;
  const int g = lane_index() / 4, t = lane_index() % 4;
  auto a = [=](int i, int j) { return pack_halves(A[i * 16 + j], A[i * 16 + j + 1]); };
  auto b = [=](int i) { return pack_halves(B[i * 8 + g], B[i * 8 + 8 + g]); };
  const uint4 left = {a(g, 2 * t), a(g + 8, 2 * t), a(g, 2 * t + 8), a(g + 8, 2 * t + 8)};
  float *top = C + g * 8 + 2 * t, *bottom = top + 64;
  mma_16x8x16(top[0], top[1], bottom[0], bottom[1], left, b(2 * t), b(2 * t + 8));
}

__global__ void convert(const float* values, unsigned* packed, float* unpacked, double* widened) {
  const int i = threadIdx.x;
  packed[i] = pack_halves(values[2 * i], values[2 * i + 1]);
  unpack_halves(packed[i], unpacked[2 * i], unpacked[2 * i + 1]);
  widened[i] = widen(values[i]);
}

// Writes a line of `results` for each collective.
__global__ void exchange(const int* values, long long* results) {
  const int value = values[threadIdx.x];
  long long* own = results + threadIdx.x;
  own[0 * THREADS] = __shfl_sync(ALL_LANES, value, 5);
  own[1 * THREADS] = __shfl_xor_sync(ALL_LANES, value * 0x100000001ll, 9);
  own[2 * THREADS] = __ballot_sync(ALL_LANES, value % 2);
  own[3 * THREADS] = __match_any_sync(ALL_LANES, value);
  own[4 * THREADS] = lane_sum(value, 2, 16);
  own[5 * THREADS] = block_sum(value, 4);
}

// Reverses `count` vectors by way of asynchronous copies into dynamic shared memory.
__global__ void reverse_through_shared(const unsigned* values, int count, unsigned* reversed) {
  extern __shared__ uint4 staged[];
  for (int i = threadIdx.x; i < count; i += THREADS)
    start_copy(staged + i, (const uint4*)values + i);
  finish_copies();
  __syncthreads();
  for (int i = threadIdx.x; i < count; i += THREADS) ((uint4*)reversed)[i] = staged[count - 1 - i];
}

struct StoreBounds {
  struct State {};
  const TensorTile& tile;
  float *lower, *upper;

  __device__ State begin(TileRow) const { return {}; }
  __device__ void take(State&, TileRow row, int first, const float (&values)[TensorTile::SLOTS]) {
    for (int slot = 0; slot < TensorTile::SLOTS; ++slot) {
      const int center = first + center_in(slot);
      if (!row.real || center >= tile.k) continue;
      lower[row.index * tile.k + center] = values[slot];
      upper[row.index * tile.k + center] = tile.cutoff(row.index, center, values[slot]);
    }
  }
  __device__ State gather(State) const { return {}; }
  __device__ void end(const State&, TileRow) const {}
};

// The interval in which the tensor-core screen places every pair's squared distance.
__global__ void bound_distances(const unsigned* row_directions, const float* row_polars, int n,
                                int d, const unsigned* center_directions,
                                const float* center_polars, int k, float* lower, float* upper) {
  __shared__ TensorTile::Stages stages;
  TensorTile tile{stages,
                  (const uint4*)row_directions,
                  (const Polar*)row_polars,
                  (const uint4*)center_directions,
                  (const Polar*)center_polars,
                  k,
                  d};
  StoreBounds store{tile, lower, upper};
  sweep(tile, {n, nullptr}, k, store);
}
