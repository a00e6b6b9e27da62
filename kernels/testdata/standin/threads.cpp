// Runs a launch with one fiber per CUDA thread. Blocks, warps and lanes go in
// shuffled order, and a warp runs as far ahead of the others as barriers allow.
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <numeric>

#include "driver.h"

namespace standin {

const Launch *running_launch;
int running_thread = -1;

namespace {

constexpr size_t kStackSize = 256 << 10, kGuardSize = 64 << 10;
constexpr int kBarriers = 16;

// The compiler's own jumps save three words and make no system call.
using JumpBuffer = void *[5];

struct Fiber {
  JumpBuffer start, resume;
  void **next;  // which of the two it goes on from
  char *stack;
};

struct Warp {
  Collective operation;
  int arrived;
  void *operands[kLanes];
};

struct Barrier {
  int expected;
  std::vector<int> waiting;
};

Fiber fibers[kMaxThreads];
Warp warps[kMaxThreads / kLanes];
Barrier barriers[kBarriers];
std::vector<int> ready;  // the last runs next
std::vector<void *> arguments;
int block_threads, live_threads;
uint3 running_block;
JumpBuffer host;
ucontext_t creator;
CUresult outcome;

[[noreturn]] __attribute__((noinline)) void jump(void **buffer) { __builtin_longjmp(buffer, 1); }

[[noreturn]] void run_next() {
  if (ready.empty()) {
    if (live_threads > 0) {
      fault(CUDA_ERROR_LAUNCH_TIMEOUT,
            "deadlock: %d threads wait at a barrier or warp instruction that others never reach",
            live_threads);
    }
    jump(host);
  }
  running_thread = ready.back();
  ready.pop_back();
  jump(fibers[running_thread].next);
}

__attribute__((noinline)) void suspend() {
  Fiber &self = fibers[running_thread];
  self.next = self.resume;
  if (__builtin_setjmp(self.resume) == 0) run_next();
}

// wake makes threads ready in a new order that keeps each warp's lanes together.
void wake(std::vector<int> &threads) {
  const unsigned scramble = shuffler();
  std::sort(threads.begin(), threads.end(),
            [scramble](unsigned a, unsigned b) { return (a ^ scramble) < (b ^ scramble); });
  ready.insert(ready.end(), threads.begin(), threads.end());
  threads.clear();
}

void release_if_full(Barrier &barrier) {
  const int arrived = barrier.waiting.size();
  if (arrived == 0 || arrived < (barrier.expected ? barrier.expected : live_threads)) return;
  uint32_t mask = 0;
  for (int thread : barrier.waiting) mask |= 1u << thread / kLanes;
  order_warps(barrier.expected ? mask : ~0u);
  wake(barrier.waiting);
}

void fiber_main() {
  if (__builtin_setjmp(fibers[running_thread].start) == 0) setcontext(&creator);
  running_launch->kernel->invoke(arguments.data());
  live_threads--;
  release_if_full(barriers[0]);
  run_next();
}

void create_fiber(int thread) {
  char *stack = static_cast<char *>(
      mmap(nullptr, kStackSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(stack, kGuardSize, PROT_NONE);
  fibers[thread].stack = stack;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stack;
  // Staggered stacks do not compete for the same sets of the cache.
  context.uc_stack.ss_size = kStackSize - thread % kLanes * 1216;
  context.uc_link = nullptr;
  makecontext(&context, fiber_main, 0);
  running_thread = thread;
  swapcontext(&creator, &context);
}

__attribute__((noinline)) void run_block() {
  begin_block();
  for (Warp &warp : warps) warp.arrived = 0;
  for (Barrier &barrier : barriers) barrier.waiting.clear();
  std::vector<int> threads(block_threads);
  std::iota(threads.begin(), threads.end(), 0);
  for (int thread : threads) fibers[thread].next = fibers[thread].start;
  live_threads = block_threads;
  ready.clear();
  wake(threads);
  if (__builtin_setjmp(host) == 0) run_next();
}

uint3 unflatten(size_t index, uint3 size) {
  return {unsigned(index % size.x), unsigned(index / size.x % size.y),
          unsigned(index / size.x / size.y)};
}

void order_own_warp(void *const *) { order_warps(1u << running_thread / kLanes); }

}  // namespace

CUresult run(const Launch &launch) {
  running_launch = &launch;
  block_threads = launch.block.x * launch.block.y * launch.block.z;
  for (int thread = 0; thread < block_threads; thread++) {
    if (!fibers[thread].stack) create_fiber(thread);
  }
  arguments.clear();
  for (const std::string &bytes : launch.arguments) {
    arguments.push_back(const_cast<char *>(bytes.data()));
  }
  std::vector<size_t> blocks(size_t(launch.grid.x) * launch.grid.y * launch.grid.z);
  std::iota(blocks.begin(), blocks.end(), 0);
  std::shuffle(blocks.begin(), blocks.end(), shuffler);
  outcome = CUDA_SUCCESS;
  for (size_t i = 0; i < blocks.size() && outcome == CUDA_SUCCESS; i++) {
    running_block = unflatten(blocks[i], launch.grid);
    run_block();
  }
  running_thread = -1;
  return outcome;
}

uint3 thread_index() { return unflatten(running_thread, running_launch->block); }
uint3 block_index() { return running_block; }
uint3 block_size() { return running_launch->block; }
uint3 grid_size() { return running_launch->grid; }

bool on_own_stack(const void *address) {
  return uintptr_t(address) - uintptr_t(fibers[running_thread].stack) < kStackSize;
}

void fault(CUresult code, const char *format, ...) {
  char cause[256];
  va_list values;
  va_start(values, format);
  vsnprintf(cause, sizeof cause, format, values);
  va_end(values);
  outcome = refuse(code, "%s, block (%u, %u, %u), thread %d: %s", running_launch->kernel->name,
                   running_block.x, running_block.y, running_block.z, running_thread, cause);
  jump(host);
}

void require_capability(int least, const char *instruction) {
  if (running_launch->capability < least) {
    fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "%s needs sm_%d", instruction, least);
  }
}

void barrier(int name, int threads) {
  if (name < 0 || name >= kBarriers || threads % kLanes != 0) {
    fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "barrier %d for %d threads", name, threads);
  }
  barriers[name].expected = threads;
  barriers[name].waiting.push_back(running_thread);
  release_if_full(barriers[name]);
  suspend();
}

void warp_barrier() { collective(order_own_warp, nullptr); }

void collective(Collective operation, void *operands) {
  Warp &warp = warps[running_thread / kLanes];
  if (warp.arrived > 0 && warp.operation != operation) {
    fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "lanes of one warp wait in different instructions");
  }
  warp.operation = operation;
  warp.operands[running_thread % kLanes] = operands;
  if (++warp.arrived < kLanes) return suspend();
  warp.arrived = 0;
  operation(warp.operands);
  const int first = running_thread / kLanes * kLanes, scramble = shuffler() % kLanes;
  for (int lane = 0; lane < kLanes; lane++) {
    const int thread = first + (lane ^ scramble);
    if (thread != running_thread) ready.push_back(thread);
  }
}

}  // namespace standin
