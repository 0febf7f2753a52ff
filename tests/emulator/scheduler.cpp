// Runs a launch on one host thread, with a fiber for each CUDA thread.
//
// In forward and reversed order, blocks run one after another. A warp runs as far ahead of the
// others as the barriers allow, and so does a lane within its warp. In shuffled order the warps
// also interleave. In concurrent order several blocks do too, and a thread gives way before each
// atomic access, so races that real threads would rarely lose are lost on every run.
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

constexpr int WARP = 32, MOST_THREADS = 1024, MOST_ARGUMENTS = 40, MOST_DECLARATIONS = 16;
constexpr int MOST_RESIDENT = 8;
constexpr size_t STACK_BYTES = 256 << 10, ARRAY_BYTES = 1 << 30;
constexpr size_t MOST_SHARED = 64 << 10;  // Turing's limit, the least of the supported cards.
constexpr int JUNK = 0x7f;  // A huge float or integer, and NaN as a half.

enum Order { FORWARD, REVERSED, SHUFFLED, CONCURRENT };
enum Status { NEW, GIVING_WAY, AT_WARP, AT_BLOCK, FINISHED };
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

struct Block {
  int index, running_warps;
  std::vector<const void*> declarations;
  char* shared;
  Fenced dynamic_fence, static_fences[MOST_DECLARATIONS];
};

Fiber fibers[MOST_THREADS];
Block residents[MOST_RESIDENT];
int current, block_threads;  // The fiber that runs. Each resident block has a run of them.
Fenced stacks[MOST_THREADS], arrays[MOST_ARGUMENTS];
// Two sets, because a lane may post its next message before the others have read its last.
Message messages[2][MOST_THREADS];
Checkpoint scheduler;
sigjmp_buf abandoned;
const char* failure;
void (*run_thread)(void**);
void* cells[MOST_ARGUMENTS];
Order order;
std::minstd_rand shuffler;

// The builtins save three words, where swapcontext would make a system call.
[[gnu::noinline, noreturn]] void jump(Checkpoint to) { __builtin_longjmp(to, 1); }
[[gnu::noipa]] void transfer(Checkpoint from, Checkpoint to) {
  if (!__builtin_setjmp(from)) jump(to);
}

void pause(Status status, int line) {
  Fiber& fiber = fibers[current];
  fiber.status = status, fiber.line = line;
  transfer(fiber.paused, scheduler);
}

// Never returns, so `start` stays valid even after a launch is abandoned half-way.
void fiber_main() {
  if (!__builtin_setjmp(fibers[current].start)) jump(scheduler);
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
  current = thread;
  if (!__builtin_setjmp(scheduler)) setcontext(&context);
  fibers[thread].created = true;
}

void arrange(std::vector<int>& indices, int count) {
  indices.resize(count);
  std::iota(indices.begin(), indices.end(), 0);
  if (order == REVERSED) std::reverse(indices.begin(), indices.end());
  if (order >= SHUFFLED) std::shuffle(indices.begin(), indices.end(), shuffler);
}

// Where a group of threads has stopped. CUDA leaves it undefined if they disagree.
Status common_status(const Fiber* group, int count, const char* complaint) {
  for (int i = 1; i < count; ++i)
    if (group[i].status != group->status || group[i].line != group->line) fail(complaint);
  return group->status;
}

Block& block_of(int fiber) { return residents[fiber / block_threads]; }

// Runs each lane to its next wait. Returns whether the warp can go on without the other warps.
bool step_warp(int warp) {
  Fiber* group = fibers + warp * WARP;
  auto gives_way = [](const Fiber& fiber) { return fiber.status == GIVING_WAY; };
  const bool has_stragglers = std::any_of(group, group + WARP, gives_way);
  const int first_thread = warp * WARP % block_threads;
  blockIdx.x = block_of(warp * WARP).index;
  static std::vector<int> lanes;
  arrange(lanes, WARP);
  for (int lane : lanes) {
    Fiber& fiber = group[lane];
    if (has_stragglers && !gives_way(fiber)) continue;
    current = warp * WARP + lane, threadIdx.x = first_thread + lane;
    transfer(scheduler, fiber.status == NEW ? fiber.start : fiber.paused);
  }
  return std::any_of(group, group + WARP, gives_way) ||
         common_status(group, WARP, "a warp's lanes wait at different places") == AT_WARP;
}

void run_together(const int* blocks, int count, size_t shared_bytes) {
  static std::vector<int> running, warps;
  const int block_warps = block_threads / WARP;
  auto release = [=](int resident) {
    arrange(warps, residents[resident].running_warps = block_warps);
    for (int warp : warps) running.push_back(resident * block_warps + warp);
  };
  running.clear();
  for (int resident = 0; resident < count; ++resident) {
    Block& block = residents[resident];
    block.index = blocks[resident];
    block.declarations.clear();
    block.shared = block.dynamic_fence.reserve(MOST_SHARED);
    block.shared += (MOST_SHARED - shared_bytes) / 16 * 16;
    memset(block.shared, JUNK, shared_bytes);
    release(resident);
  }
  for (int thread = 0; thread < count * block_threads; ++thread) {
    Fiber& fiber = fibers[thread];
    if (!fiber.created) create_fiber(thread);
    fiber.status = NEW, fiber.meetings = 0;
    fiber.copies.clear();
  }
  const char* complaint = "a block's threads wait at different barriers";
  while (!running.empty()) {
    const auto warp = running.begin() + (order >= SHUFFLED ? shuffler() % running.size() : 0);
    const int resident = *warp / block_warps;
    if (step_warp(*warp)) continue;
    running.erase(warp);
    if (--residents[resident].running_warps == 0 &&
        common_status(fibers + resident * block_threads, block_threads, complaint) == AT_BLOCK)
      release(resident);
  }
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

void give_way() {
  if (order == CONCURRENT) pause(GIVING_WAY, 0);
}

Message* outbox() { return &messages[fibers[current].meetings % 2][current]; }

const Message* meet_warp(int line) {
  const Message* first_lane = outbox() - threadIdx.x % WARP;
  ++fibers[current].meetings;
  pause(AT_WARP, line);
  return first_lane;
}

void* static_shared(const void* site, unsigned long bytes) {
  Block& block = block_of(current);
  auto& declarations = block.declarations;
  const auto known = std::find(declarations.begin(), declarations.end(), site);
  const size_t index = known - declarations.begin();
  if (index >= MOST_DECLARATIONS || bytes > MOST_SHARED) fail("too much static shared memory");
  char* memory = block.static_fences[index].reserve(MOST_SHARED) + MOST_SHARED - bytes;
  if (known == declarations.end()) {
    declarations.push_back(site);
    memset(memory, JUNK, bytes);
  }
  return memory;
}

void* dynamic_shared() { return block_of(current).shared; }

void defer_copy(void* destination, const void* value) {
  Copy& copy = fibers[current].copies.emplace_back();
  copy.destination = destination;
  memcpy(copy.value, value, sizeof copy.value);
}

void complete_copies() {
  std::vector<Copy>& copies = fibers[current].copies;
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
  block_threads = threads;

  static void* pointers[MOST_ARGUMENTS];
  for (int i = 0; i < n_arguments; ++i) {
    const bool is_array = parameters[i].is_pointer && addresses[i];
    pointers[i] = is_array ? fenced_copy(arrays[i], addresses[i], sizes[i]) : nullptr;
    cells[i] = parameters[i].is_pointer ? pointers + i : addresses[i];
  }
  static std::vector<int> block_order;
  arrange(block_order, blocks);
  const int together = order == CONCURRENT ? std::min(MOST_RESIDENT, MOST_THREADS / threads) : 1;
  for (int first = 0; first < blocks; first += together)
    run_together(&block_order[first], std::min(together, blocks - first), shared_bytes);
  for (int i = 0; i < n_arguments; ++i)
    if (pointers[i] && parameters[i].is_writable) memcpy(addresses[i], pointers[i], sizes[i]);
  return nullptr;
}

extern "C" void restart_shuffling() { shuffler.seed(); }

}  // namespace emulator
