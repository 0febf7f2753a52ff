// What scheduler.cpp and tensor_core.cpp offer to a compiled kernel.
#pragma once

struct Dimensions {
  unsigned x, y;
};
extern Dimensions threadIdx, blockIdx, gridDim;

namespace emulator {

struct Parameter {
  char kind, bytes, is_pointer, is_writable;
};

struct alignas(16) Message {
  char bytes[48];
};

// Abandons the launch, which reports `reason`.
[[noreturn]] void fail(const char* reason);

// Waits for the whole block, which must come to the same line.
void meet_block(int line);

// Lets other threads run, if blocks are concurrent.
void give_way();

// Waits likewise for the whole warp, and returns what each lane had put in its outbox.
Message* outbox();
const Message* meet_warp(int line);

// The block's memory for the declaration that `site` stands for. It begins as junk.
void* static_shared(const void* site, unsigned long bytes);
void* dynamic_shared();

// A thread's 16-byte copies land only when it waits for them.
void defer_copy(void* destination, const void* value);
void complete_copies();

unsigned to_halves(float low, float high);
float from_half(unsigned bits);
void multiply_accumulate(float (&c)[4], const unsigned (&operands)[6], int line);

}  // namespace emulator
