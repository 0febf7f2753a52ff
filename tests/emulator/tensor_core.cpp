// Half precision, and a tensor core that rounds badly: it aligns the addends to the largest, cuts
// each to 24 bits, and cuts the sum again. A bound that ignored accumulation would fail here.
#include <algorithm>
#include <cstdint>
#include <numeric>

#include "scheduler.h"

namespace emulator {
namespace {

struct Fragment {
  float a[4][2], b[2][2];
};
static_assert(sizeof(Fragment) <= sizeof(Message));

float truncating_sum(const float (&terms)[17]) {
  uint32_t largest = 0;
  for (float term : terms) largest = std::max(largest, __builtin_bit_cast(uint32_t, term) << 1);
  if (largest >> 24 == 0xff) return std::accumulate(terms, terms + 17, 0.0);  // Infinite, or NaN.
  const int64_t exponent = int64_t(largest >> 24) - 127 - 23;
  const double last_place = __builtin_bit_cast(double, (1023 + exponent) << 52);
  const double places_per_unit = __builtin_bit_cast(double, (1023 - exponent) << 52);
  int32_t places = 0;
  for (float term : terms) places += int32_t(term * places_per_unit);
  const uint64_t sum = __builtin_bit_cast(uint64_t, places * last_place);
  return __builtin_bit_cast(double, sum >> 29 << 29);
}

}  // namespace

unsigned to_halves(float low, float high) {
  auto bits = [](float value) { return unsigned(__builtin_bit_cast(uint16_t, _Float16(value))); };
  return bits(low) | bits(high) << 16;
}

float from_half(unsigned bits) { return __builtin_bit_cast(_Float16, uint16_t(bits)); }

// The layout is that of mma.m16n8k16, which ptx.cuh sets out.
void multiply_accumulate(float (&c)[4], const unsigned (&operands)[6], int line) {
  Fragment& own = *(Fragment*)outbox();
  for (int i = 0; i < 6; ++i) {
    float* pair = i < 4 ? own.a[i] : own.b[i - 4];
    pair[0] = from_half(operands[i] & 0xffff), pair[1] = from_half(operands[i] >> 16);
  }
  const Message* lanes = meet_warp(line);

  const int group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
  for (int i = 0; i < 4; ++i) {
    const int lower = i / 2, column = 2 * member + i % 2;
    float terms[17];
    for (int t = 0; t < 4; ++t) {
      const Fragment& left = *(const Fragment*)&lanes[4 * group + t];
      const Fragment& right = *(const Fragment*)&lanes[4 * column + t];
      for (int far = 0; far < 2; ++far)
        for (int e = 0; e < 2; ++e)  // A product of halves is exact in float.
          terms[8 * far + 2 * t + e] = left.a[2 * far + lower][e] * right.b[far][e];
    }
    terms[16] = c[i];
    c[i] = truncating_sum(terms);
  }
}

}  // namespace emulator
