// The instructions that CUDA C++ has no plain spelling for. The emulator supplies its own.
#ifndef EMULATED

// Two floats rounded to the nearest half, the first in the low bits.
__device__ inline unsigned pack_halves(float low, float high) {
  unsigned pair;
  asm("{ .reg .f16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b}; }"
      : "=r"(pair)
      : "f"(low), "f"(high));
  return pair;
}

__device__ inline void unpack_halves(unsigned pair, float& low, float& high) {
  asm("{ .reg .f16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b; }"
      : "=f"(low), "=f"(high)
      : "r"(pair));
}

// C (16 x 8, float) += A (16 x 16, half) B (16 x 8, half), by the whole warp. Lane 4g + t holds
//   a.x = A[g][2t, 2t+1]    a.y = A[g+8][2t, 2t+1]    b0 = B[2t, 2t+1][g]
//   a.z = A[g][2t+8, 2t+9]  a.w = A[g+8][2t+8, 2t+9]  b1 = B[2t+8, 2t+9][g]
//   c0, c1 = C[g][2t, 2t+1]    c2, c3 = C[g+8][2t, 2t+1]
__device__ inline void mma_16x8x16(float& c0, float& c1, float& c2, float& c3, uint4 a, unsigned b0,
                                   unsigned b1) {
  asm volatile(
#if __CUDA_ARCH__ >= 800
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
#else
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5}, {%8}, {%0, %1, %2, %3};"
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%6, %7}, {%9}, {%0, %1, %2, %3};"
#endif
      : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

// Starts a copy from global to shared memory that holds no register while it is under way.
// Turing has no such instruction, and copies at once.
__device__ inline void start_copy(uint4* to_shared, const uint4* from_global) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
               :
               : "r"((unsigned)__cvta_generic_to_shared(to_shared)),
                 "l"(__cvta_generic_to_global(from_global))
               : "memory");
#else
  *to_shared = *from_global;
#endif
}

// Asks for the line at this address to be brought into the cache, and does not wait for it.
__device__ inline void prefetch(const void* global) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(__cvta_generic_to_global(global)));
}

// Waits for this thread's copies. Other threads see them after the next barrier.
__device__ inline void finish_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

#endif
