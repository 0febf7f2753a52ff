// Runs a launch on one host thread: blocks one after another, and a fiber for each CUDA thread.
//
// In forward and reversed order a warp runs as far ahead of the others as the barriers allow, and
// so does a lane within its warp. In shuffled order the warps also interleave.
#include "scheduler.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

Dimensions threadIdx, blockIdx, gridDim;

namespace emulator {
namespace {

constexpr int WARP = 32, MOST_THREADS = 1024, MOST_ARGUMENTS = 32, MOST_DECLARATIONS = 16;
constexpr size_t STACK_BYTES = 256 << 10, ARRAY_BYTES = 1 << 30;
constexpr size_t MOST_SHARED = 64 << 10;  // Turing's limit, the least of the supported cards.
constexpr int JUNK = 0x7f;  // A huge float or integer, and NaN as a half.

enum Order { FORWARD, REVERSED, SHUFFLED };
enum Status { NEW, AT_WARP, AT_BLOCK, FINISHED };
using Checkpoint = void* [5];

struct Copy {
  void* destination;
  char value[16];
};

struct Fiber {
  Checkpoint start, paused;
  bool created;
  Status status;
  int line;
  unsigned meetings;
  std::vector<Copy> copies;
};

// Readable memory with as much again on each side that is not.
struct Fenced {
  char* begin = nullptr;

  char* reserve(size_t size) {
    if (!begin) {
      const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
      void* all = mmap(nullptr, 3 * size, PROT_NONE, flags, -1, 0);
      if (all == MAP_FAILED || mprotect((char*)all + size, size, PROT_READ | PROT_WRITE))
        fail("the host is out of address space");
      begin = (char*)all + size;
    }
    return begin;
  }
};

Fiber fibers[MOST_THREADS];
Fenced stacks[MOST_THREADS], arrays[MOST_ARGUMENTS], dynamic_fence;
Fenced static_fences[MOST_DECLARATIONS];
// Two sets, because a lane may post its next message before the others have read its last.
Message messages[2][MOST_THREADS];
Checkpoint scheduler;
sigjmp_buf abandoned;
const char* failure;
void (*run_thread)(void**);
void* cells[MOST_ARGUMENTS];
std::vector<const void*> declarations;
char* shared;
Order order;
std::minstd_rand shuffler;

// The builtins save three words, where swapcontext would make a system call.
[[gnu::noinline, noreturn]] void jump(Checkpoint to) { __builtin_longjmp(to, 1); }
[[gnu::noipa]] void transfer(Checkpoint from, Checkpoint to) {
  if (!__builtin_setjmp(from)) jump(to);
}

void pause(Status status, int line) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.status = status, fiber.line = line;
  transfer(fiber.paused, scheduler);
}

// Never returns, so `start` stays valid even after a launch is abandoned half-way.
void fiber_main() {
  if (!__builtin_setjmp(fibers[threadIdx.x].start)) jump(scheduler);
  run_thread(cells);
  pause(FINISHED, 0);
  fail("a finished thread was resumed");
}

[[gnu::noipa]] void create_fiber(int thread) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks[thread].reserve(STACK_BYTES);
  context.uc_stack.ss_size = STACK_BYTES - thread % 64 * 320;  // Spreads them over the cache.
  makecontext(&context, fiber_main, 0);
  threadIdx.x = thread;
  if (!__builtin_setjmp(scheduler)) setcontext(&context);
  fibers[thread].created = true;
}

void arrange(std::vector<int>& indices, int count) {
  indices.resize(count);
  std::iota(indices.begin(), indices.end(), 0);
  if (order == REVERSED) std::reverse(indices.begin(), indices.end());
  if (order == SHUFFLED) std::shuffle(indices.begin(), indices.end(), shuffler);
}

// Where a group of threads has stopped. CUDA leaves it undefined if they disagree.
Status common_status(const Fiber* group, int count, const char* complaint) {
  for (int i = 1; i < count; ++i)
    if (group[i].status != group->status || group[i].line != group->line) fail(complaint);
  return group->status;
}

// Runs each lane to its next wait. Returns whether the warp can go on without the other warps.
bool step_warp(int warp) {
  static std::vector<int> lanes;
  arrange(lanes, WARP);
  for (int lane : lanes) {
    Fiber& fiber = fibers[threadIdx.x = warp * WARP + lane];
    transfer(scheduler, fiber.status == NEW ? fiber.start : fiber.paused);
  }
  const char* complaint = "a warp's lanes wait at different places";
  return common_status(fibers + warp * WARP, WARP, complaint) == AT_WARP;
}

void run_block(int threads, size_t shared_bytes) {
  declarations.clear();
  memset(shared, JUNK, shared_bytes);
  for (int thread = 0; thread < threads; ++thread) {
    Fiber& fiber = fibers[thread];
    if (!fiber.created) create_fiber(thread);
    fiber.status = NEW, fiber.meetings = 0;
    fiber.copies.clear();
  }
  static std::vector<int> running;
  const char* complaint = "a block's threads wait at different barriers";
  do {
    arrange(running, threads / WARP);
    while (!running.empty()) {
      const auto warp = running.begin() + (order == SHUFFLED ? shuffler() % running.size() : 0);
      if (!step_warp(*warp)) running.erase(warp);
    }
  } while (common_status(fibers, threads, complaint) == AT_BLOCK);
}

void on_signal(int signal) {
  fail(signal == SIGSEGV || signal == SIGBUS
           ? "an access outside an array"
           : "undefined behaviour: an index out of bounds, misalignment, overflow or a bad shift");
}

// While it lives, a fault abandons the launch instead of the process.
struct FaultCatcher {
  static constexpr int SIGNALS[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE};
  struct sigaction previous[std::size(SIGNALS)];

  FaultCatcher() {
    struct sigaction action = {};
    action.sa_handler = on_signal, action.sa_flags = SA_NODEFER;
    for (size_t i = 0; i < std::size(SIGNALS); ++i) sigaction(SIGNALS[i], &action, previous + i);
  }
  ~FaultCatcher() {
    for (size_t i = 0; i < std::size(SIGNALS); ++i) sigaction(SIGNALS[i], previous + i, nullptr);
  }
};

// A copy of an array that touches a fence: its end, or in reversed order its start, which then
// keeps the original's alignment.
void* fenced_copy(Fenced& fence, const void* array, size_t bytes) {
  if (bytes + 16 > ARRAY_BYTES) fail("an array is too large to emulate");
  char* room = fence.reserve(ARRAY_BYTES);
  char* copy = order == REVERSED ? room + uintptr_t(array) % 16 : room + ARRAY_BYTES - bytes;
  return memcpy(copy, array, bytes);
}

}  // namespace

void fail(const char* reason) {
  failure = reason;
  siglongjmp(abandoned, 1);
}

void meet_block(int line) { pause(AT_BLOCK, line); }

Message* outbox() { return &messages[fibers[threadIdx.x].meetings % 2][threadIdx.x]; }

const Message* meet_warp(int line) {
  const Message* first_lane = outbox() - threadIdx.x % WARP;
  ++fibers[threadIdx.x].meetings;
  pause(AT_WARP, line);
  return first_lane;
}

void* static_shared(const void* site, unsigned long bytes) {
  const auto known = std::find(declarations.begin(), declarations.end(), site);
  const size_t index = known - declarations.begin();
  if (index >= MOST_DECLARATIONS || bytes > MOST_SHARED) fail("too much static shared memory");
  char* memory = static_fences[index].reserve(MOST_SHARED) + MOST_SHARED - bytes;
  if (known == declarations.end()) {
    declarations.push_back(site);
    memset(memory, JUNK, bytes);
  }
  return memory;
}

void* dynamic_shared() { return shared; }

void defer_copy(void* destination, const void* value) {
  Copy& copy = fibers[threadIdx.x].copies.emplace_back();
  copy.destination = destination;
  memcpy(copy.value, value, sizeof copy.value);
}

void complete_copies() {
  std::vector<Copy>& copies = fibers[threadIdx.x].copies;
  for (const Copy& copy : copies) memcpy(copy.destination, copy.value, sizeof copy.value);
  copies.clear();
}

// Each argument is `sizes[i]` bytes at `addresses[i]`: a number, an array, or null.
// Returns what went wrong, or null.
extern "C" const char* launch(void (*kernel)(void**), int blocks, int threads, size_t shared_bytes,
                              int thread_order, int n_arguments, const Parameter* parameters,
                              void* const* addresses, const size_t* sizes) {
  if (blocks < 1 || threads < 1 || threads > MOST_THREADS || threads % WARP ||
      shared_bytes > MOST_SHARED || n_arguments > MOST_ARGUMENTS)
    return "an invalid launch configuration";

  const FaultCatcher catcher;
  if (sigsetjmp(abandoned, 0)) return failure;
  run_thread = kernel, order = Order(thread_order), gridDim = {unsigned(blocks), 1};
  shared = dynamic_fence.reserve(MOST_SHARED) + (MOST_SHARED - shared_bytes) / 16 * 16;

  static void* pointers[MOST_ARGUMENTS];
  for (int i = 0; i < n_arguments; ++i) {
    const bool is_array = parameters[i].is_pointer && addresses[i];
    pointers[i] = is_array ? fenced_copy(arrays[i], addresses[i], sizes[i]) : nullptr;
    cells[i] = parameters[i].is_pointer ? pointers + i : addresses[i];
  }
  static std::vector<int> block_order;
  arrange(block_order, blocks);
  for (int block : block_order) {
    blockIdx.x = block;
    run_block(threads, shared_bytes);
  }
  for (int i = 0; i < n_arguments; ++i)
    if (pointers[i] && parameters[i].is_writable) memcpy(addresses[i], pointers[i], sizes[i]);
  return nullptr;
}

extern "C" void restart_shuffling() { shuffler.seed(); }

}  // namespace emulator
