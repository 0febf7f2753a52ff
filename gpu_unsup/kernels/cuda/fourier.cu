// One axis of the convolution in convolver(), by a radix-2 Fourier transform.
//
// The forward transform leaves the waves in bit-reversed order, and the backward one takes them so.
// Nothing is reordered: the spectrum is stored in that order instead.
#include "common.cuh"

constexpr int LONGEST_LINE = 2048;
constexpr int VALUES_PER_BLOCK = 512;  // Or one line, if that is longer

struct alignas(8) Complex {
  float re, im;

  __device__ Complex operator+(Complex b) const { return {re + b.re, im + b.im}; }
  __device__ Complex operator-(Complex b) const { return {re - b.re, im - b.im}; }
  __device__ Complex operator*(Complex b) const {
    return {fma(re, b.re, -im * b.im), fma(re, b.im, im * b.re)};
  }
};

// A stage over whole lines. `turns[half + k]` is exp(-i pi k / half).
template <bool FORWARD>
__device__ inline void butterflies(Complex* values, int size, int half, const Complex* turns) {
#pragma unroll 2
  for (int pair = threadIdx.x; pair < size / 2; pair += THREADS) {
    const int k = pair & (half - 1), at = 2 * pair - k;
    const Complex turn = turns[half + k], a = values[at];
    const Complex b = FORWARD ? values[at + half] : values[at + half] * Complex{turn.re, -turn.im};
    values[at] = a + b;
    values[at + half] = FORWARD ? (a - b) * turn : a - b;
  }
  __syncthreads();  // The stage is complete.
}

// From an array of shape (any, n_in, inner) to one of shape (any, n_out, inner). Lines along the
// middle axis are padded with zeros to `length`, transformed, and cut. With a `spectrum`, of shape
// (length, inner), they go forward, are multiplied by it, and come back.
//
// The input is complex, or else the sum of the `copies` in `shares`, which are left as zeros.
//
// Threads
//   A block takes a few neighbouring lines. Lines past the last are zeros, and are not stored.
__global__ void transform_lines(unsigned long long* shares, int copies, const float* input,
                                int n_lines, int n_in, int length, int n_out, int inner,
                                int forward, const float* spectrum, const float* turns,
                                int is_real, float* output) {
  __shared__ Complex values[LONGEST_LINE];
  const int size = max(length, VALUES_PER_BLOCK), group = size / length;
  // Neighbouring threads take neighbouring addresses: across the lines if they can, else along one.
  const int across = inner > 1 ? min(group, WARP) : 1, along = THREADS / across;
  const auto each_value = [&](int count, auto visit) {
    for (int member = threadIdx.x % across; member < group; member += across) {
      const int line = blockIdx.x * group + member;
      const int first = line / inner * count * inner + line % inner;
      for (int place = threadIdx.x / across; place < length; place += along) {
        const bool is_stored = line < n_lines && place < count;
        visit(values[member * length + place], is_stored ? first + place * inner : -1);
      }
    }
  };

  each_value(n_in, [&](Complex& value, int at) {
    unsigned long long total = 0;
    if (shares && at >= 0) {
      for (int copy = 0; copy < copies; ++copy) total += shares[copy * n_lines * n_in + at];
      for (int copy = 0; copy < copies && total; ++copy) shares[copy * n_lines * n_in + at] = 0;
    }
    value = shares || at < 0 ? Complex{float(total), 0} : ((const Complex*)input)[at];
  });
  __syncthreads();  // The lines are loaded.
  if (forward)
    for (int half = length / 2; half; half /= 2)
      butterflies<true>(values, size, half, (const Complex*)turns);
  if (spectrum) {
    each_value(length, [&](Complex& value, int at) {
      if (at >= 0) value.re *= spectrum[at], value.im *= spectrum[at];
    });
    __syncthreads();  // The waves are weighed.
  }
  if (spectrum || !forward)
    for (int half = 1; half < length; half *= 2)
      butterflies<false>(values, size, half, (const Complex*)turns);
  each_value(n_out, [&](Complex& value, int at) {
    if (at < 0) return;
    if (is_real) output[at] = value.re;
    else ((Complex*)output)[at] = value;
  });
}
