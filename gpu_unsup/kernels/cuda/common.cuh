// Thread geometry, and sums in a fixed order. NVRTC has no standard library, so none is used.

// Every kernel runs in one-dimensional blocks of this size.
constexpr int THREADS = 128;
constexpr int WARP = 32;
constexpr int WARPS = THREADS / WARP;
constexpr unsigned ALL_LANES = 0xffffffffu;

__device__ inline int lane_index() { return threadIdx.x % WARP; }
__device__ inline int warp_index() { return threadIdx.x / WARP; }
__device__ inline long long grid_thread() { return (long long)blockIdx.x * THREADS + threadIdx.x; }
__device__ inline long long grid_threads() { return (long long)gridDim.x * THREADS; }
__device__ inline long long grid_warp() { return grid_thread() / WARP; }
__device__ inline long long grid_warps() { return grid_threads() / WARP; }
// In a grid that is split over several launches, of which this one begins at `first_block`.
__device__ inline long long grid_warp(long long first_block) {
  return first_block * WARPS + grid_warp();
}

// Values that move in 128-bit loads and stores, or in one of 64 bits if that holds them.
template <typename T, int N>
struct alignas(N * sizeof(T) == 8 ? 8 : 16) Vector {
  T at[N];
};

__device__ inline int ceil_div(int a, int b) { return (a + b - 1) / b; }

__device__ inline float infinity() { return __int_as_float(0x7f800000); }

// CuPy compiles with -ftz=true, under which a plain cast would turn a subnormal float into zero.
__device__ inline double widen(float value) {
#ifdef EMULATED
  return value;
#else
  double wide;
  asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(value));
  return wide;
#endif
}
__device__ inline double widen(double value) { return value; }

// The least power of two, up to a warp, that gives each of `items` a lane.
__device__ inline int lanes_for(int items) {
  int lanes = 1;
  while (lanes < items && lanes < WARP) lanes *= 2;
  return lanes;
}

// The sum over the lanes that differ from this one only in the index bits from `low` up to
// `high`, both powers of two. The whole warp calls it, and all those lanes get the same bits.
template <typename T>
__device__ inline T lane_sum(T value, int low = 1, int high = WARP) {
  for (int bit = low; bit < high; bit *= 2) value += __shfl_xor_sync(ALL_LANES, value, bit);
  return value;
}

// The sum over the block's threads whose indices agree modulo `period`, a power of two up to a
// warp. The whole block calls it.
template <typename T>
__device__ inline T block_sum(T value, int period = 1) {
  __shared__ T warp_sums[THREADS];
  value = lane_sum(value, period);
  __syncthreads();  // The last call's sums have been read.
  warp_sums[threadIdx.x] = value;
  __syncthreads();  // This call's sums are written.
  T total = 0;
  for (int warp = 0; warp < WARPS; ++warp) total += warp_sums[warp * WARP + lane_index()];
  return total;
}
