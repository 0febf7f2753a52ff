// The shape of the neighbour index. Rows have *positions* in a k-d order, and each LEAF positions
// make a leaf. Node 1 is the root, node i has children 2i and 2i + 1, and all leaves are equally
// deep. Nodes that lie wholly past the last row hold junk.
#include "common.cuh"

constexpr int LEAF_BITS = 5;
constexpr int LEAF = 1 << LEAF_BITS;
static_assert(LEAF == WARP, "A lane stands for a row of a leaf, and a bit of a mask does too");

constexpr int HIGHEST_INT = 0x7fffffff;

#ifndef EMULATED
// Accesses that other multiprocessors see at once, and that the compiler may not repeat or drop.
template <typename T>
__device__ inline T peek(T* address) { return *(volatile T*)address; }
__device__ inline void poke(int* address, int value) { *(volatile int*)address = value; }
#endif

// Leaves are stored a column at a time, so that lanes and vectors read neighbouring rows.
__device__ inline long long place_in_leaves(long long position, int width) {
  return position / LEAF * LEAF * width + position % LEAF;
}

// Integers in the order of the numbers. Unlike float32 comparisons, they tell subnormals from zero.
__device__ inline int in_order(int value) { return value; }
__device__ inline int in_order(float value) {
  const int bits = __float_as_int(value);
  return bits < 0 ? bits ^ HIGHEST_INT : bits;
}
__device__ inline long long in_order(double value) {
  const long long bits = __double_as_longlong(value);
  return bits < 0 ? bits ^ 0x7fffffffffffffffll : bits;
}

template <typename T>
struct alignas(2 * sizeof(T)) Span {
  T low, high;

  __device__ Span with(Span other) const {
    return {in_order(other.low) < in_order(low) ? other.low : low,
            in_order(other.high) > in_order(high) ? other.high : high};
  }
};

// Joins two lanes whose indices differ in `bit`. The whole warp calls it.
template <typename T>
__device__ inline Span<T> join_across(Span<T> own, int bit) {
  return own.with(
      {__shfl_xor_sync(ALL_LANES, own.low, bit), __shfl_xor_sync(ALL_LANES, own.high, bit)});
}
__device__ inline double join_across(double own, int bit) { return lane_sum(own, bit, 2 * bit); }
