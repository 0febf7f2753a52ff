// The part of CUDA C++ that the kernels use, for g++. scheduler.cpp runs the threads.
// Anything missing here fails to compile, rather than behaving differently.
#include "scheduler.h"

#define EMULATED
#define __global__
#define __device__
#define __launch_bounds__(...)

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

// Both arguments have one type, so that an accidental promotion to double does not compile.
template <typename T> T min(T a, T b) { return b < a ? b : a; }
template <typename T> T max(T a, T b) { return b > a ? b : a; }
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline double __dmul_rn(double a, double b) {
  const volatile double product = a * b;  // Never fused with an addition.
  return product;
}
inline double __dadd_rn(double a, double b) {
  const volatile double addend = b;
  return a + addend;
}
inline float sqrt(float value) { return __builtin_sqrtf(value); }
inline double sqrt(double value) { return __builtin_sqrt(value); }
inline float fabs(float value) { return __builtin_fabsf(value); }
inline double fabs(double value) { return __builtin_fabs(value); }
inline float asin(float value) { return __builtin_asinf(value); }
inline double asin(double value) { return __builtin_asin(value); }
inline float fmin(float a, float b) { return __builtin_fminf(a, b); }
inline double fmin(double a, double b) { return __builtin_fmin(a, b); }
inline float fmax(float a, float b) { return __builtin_fmaxf(a, b); }
inline double fmax(double a, double b) { return __builtin_fmax(a, b); }
inline float exp(float value) { return __builtin_expf(value); }
inline double exp(double value) { return __builtin_exp(value); }
inline float log(float value) { return __builtin_logf(value); }
inline double log(double value) { return __builtin_log(value); }
inline float tanh(float value) { return __builtin_tanhf(value); }
inline double tanh(double value) { return __builtin_tanh(value); }

inline int __float_as_int(float value) { return __builtin_bit_cast(int, value); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __clzll(long long bits) { return bits ? __builtin_clzll(bits) : 64; }
template <typename T> T __ldg(const T* address) { return *address; }
template <typename T> T __ldcs(const T* address) { return *address; }
inline float __fdividef(float a, float b) { return a / b; }
inline float rsqrtf(float value) { return 1 / __builtin_sqrtf(value); }

namespace emulator {

// One thread runs at a time, so an update is atomic if no other thread runs in the middle of it.
template <typename T, typename Change> T update(T* address, Change change) {
  static_assert(T(0.5) == 0, "floating-point atomics do not repeat");
  give_way();
  const T old = *address;
  *address = change(old);
  return old;
}

}  // namespace emulator

template <typename T> T atomicAdd(T* address, T value) {
  return emulator::update(address, [=](T old) { return old + value; });
}
template <typename T> T atomicMax(T* address, T value) {
  return emulator::update(address, [=](T old) { return max(old, value); });
}
template <typename T> T atomicMin(T* address, T value) {
  return emulator::update(address, [=](T old) { return min(old, value); });
}
template <typename T> T atomicCAS(T* address, T expected, T value) {
  return emulator::update(address, [=](T old) { return old == expected ? value : old; });
}
// Stand-ins for tree.cuh's volatile accesses.
template <typename T> T peek(T* address) { return atomicAdd(address, T(0)); }
inline void poke(int* address, int value) {
  emulator::update(address, [=](int) { return value; });
}

inline void __threadfence() {}  // Memory is not weakly ordered here.
inline void __syncthreads(int line = __builtin_LINE()) { emulator::meet_block(line); }

namespace emulator {

// Every lane's `value`, once the whole warp has come to the same line.
template <typename T> struct Exchange {
  static_assert(sizeof(T) <= sizeof(Message));
  const Message* messages;

  Exchange(unsigned mask, const T& value, int line) {
    if (mask != ~0u) fail("only collectives of the whole warp are modelled");
    *(T*)outbox() = value;
    messages = meet_warp(line);
  }
  const T& operator[](int lane) const { return *(const T*)&messages[lane]; }
};

inline int lane() { return threadIdx.x % 32; }

}  // namespace emulator

inline void __syncwarp(int line = __builtin_LINE()) { emulator::meet_warp(line); }

template <typename T> T __shfl_sync(unsigned mask, T value, int lane, int line = __builtin_LINE()) {
  return emulator::Exchange(mask, value, line)[lane & 31];
}
template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int bits, int line = __builtin_LINE()) {
  return __shfl_sync(mask, value, emulator::lane() ^ bits, line);
}
inline unsigned __ballot_sync(unsigned mask, bool vote, int line = __builtin_LINE()) {
  const emulator::Exchange votes(mask, vote, line);
  unsigned ayes = 0;
  for (int lane = 0; lane < 32; ++lane) ayes |= unsigned(votes[lane]) << lane;
  return ayes;
}
inline unsigned __match_any_sync(unsigned mask, int value, int line = __builtin_LINE()) {
  const emulator::Exchange values(mask, value, line);
  unsigned equal = 0;
  for (int lane = 0; lane < 32; ++lane) equal |= unsigned(values[lane] == value) << lane;
  return equal;
}

// Stand-ins for ptx.cuh. test_probes.py holds them and the real instructions to the same answers.

inline unsigned pack_halves(float low, float high) { return emulator::to_halves(low, high); }
inline void unpack_halves(unsigned pair, float& low, float& high) {
  low = emulator::from_half(pair & 0xffff);
  high = emulator::from_half(pair >> 16);
}
inline void mma_16x8x16(float& c0, float& c1, float& c2, float& c3, uint4 a, unsigned b0,
                        unsigned b1, int line = __builtin_LINE()) {
  float c[] = {c0, c1, c2, c3};
  const unsigned operands[] = {a.x, a.y, a.z, a.w, b0, b1};
  emulator::multiply_accumulate(c, operands, line);
  c0 = c[0], c1 = c[1], c2 = c[2], c3 = c[3];
}
inline void start_copy(uint4* to_shared, const uint4* from_global) {
  const uint4 value = *from_global;
  *to_shared = {~0u, ~0u, ~0u, ~0u};  // From now until the wait, it may hold anything.
  emulator::defer_copy(to_shared, &value);
}
inline void prefetch(const void* global) { (void)*(const volatile char*)global; }
inline void finish_copies() { emulator::complete_copies(); }

// Turning a kernel into the two functions that build.py loads.
namespace emulator {

template <typename T> struct Described {
  static constexpr Parameter value = {T(0.5) != 0 ? 'f' : T(-1) < 0 ? 'i' : 'u', sizeof(T), 0, 0};
};
template <> struct Described<bool> {
  static constexpr Parameter value = {'b', 1, 0, 0};
};
template <typename T> struct Described<T*> {
  static constexpr Parameter value = {Described<T>::value.kind, sizeof(T), 1, 1};
};
template <typename T> struct Described<const T*> {
  static constexpr Parameter value = {Described<T>::value.kind, sizeof(T), 1, 0};
};

template <typename... Types> int describe(void (*)(Types...), Parameter* parameters) {
  ((*parameters++ = Described<Types>::value), ...);
  return sizeof...(Types);
}

template <typename... Types> void call(void (*kernel)(Types...), void** cell) {
  struct InOrder {  // Braces evaluate from left to right; a call's parentheses need not.
    InOrder(void (*kernel)(Types...), Types... values) { kernel(values...); }
  };
  InOrder{kernel, *(Types*)*cell++...};
}

}  // namespace emulator

#define EXPORT_KERNEL(kernel)                                          \
  extern "C" int describe_kernel(emulator::Parameter* parameters) {    \
    return emulator::describe(kernel, parameters);                     \
  }                                                                    \
  extern "C" void run_thread(void** cells) { emulator::call(kernel, cells); }
