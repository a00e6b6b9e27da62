// Checks every load and store of a kernel. The kernels are compiled with
// -fsanitize=thread,alignment, and the hooks that the compiler calls are these.
#include <algorithm>
#include <cstring>

#include "driver.h"

// The linker's bounds of this binary, where the kernels' constant tables lie.
extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], _end[];

namespace standin {
namespace {

constexpr int kWarps = kMaxThreads / kLanes;
constexpr size_t kSharedSpace = 256 << 10;

alignas(1024) unsigned char shared[kSharedSpace];

// Races are found with vector clocks: what warp v did before time
// ordered_until[w][v] happened before all that warp w does from now on.
uint64_t now = 1;
uint64_t ordered_until[kWarps][kWarps];

struct Use {
  uint64_t time : 48, thread : 12;
  Access access : 4;
};

// The last write and read of each two bytes.
struct History {
  Use write, read;
} histories[kSharedSpace / 2];

struct Copy {
  void *target;
  unsigned char bytes[16];
  size_t size;
  int group;
};

struct Copies {
  std::vector<Copy> pending;
  int committed;
} copies[kMaxThreads];

bool races(Use earlier, Access access) {
  const int own_warp = running_thread / kLanes, other_warp = earlier.thread / kLanes;
  if (earlier.time < ordered_until[own_warp][other_warp]) return false;
  if (earlier.access == Access::kAtomic && access == Access::kAtomic) return false;
  if (earlier.access == Access::kWarpRead) return other_warp != own_warp;
  return access == Access::kWarpRead || int(earlier.thread) != running_thread;
}

void check_shared(size_t offset, size_t size, Access access) {
  if (offset + size > running_launch->shared_size) {
    fault(CUDA_ERROR_ILLEGAL_ADDRESS, "%zu bytes at %zu are out of bounds of %zu shared bytes",
          size, offset, running_launch->shared_size);
  }
  const bool writes = access == Access::kWrite || access == Access::kAtomic;
  const Use use{now, uint64_t(running_thread), access};
  for (size_t pair = offset / 2; pair < offset / 2 + size / 2; pair++) {
    History &history = histories[pair];
    const bool after_write = races(history.write, access);
    if (after_write || (writes && races(history.read, access))) {
      fault(CUDA_ERROR_LAUNCH_FAILED, "race: %s shared byte %zu that thread %d %s, with no barrier",
            writes ? "writes" : "reads", 2 * pair,
            int((after_write ? history.write : history.read).thread),
            after_write ? "wrote" : "read");
    }
    (writes ? history.write : history.read) = use;
  }
}

}  // namespace

unsigned char *shared_memory() { return shared; }

bool is_shared(const void *address) {
  return uintptr_t(address) - uintptr_t(shared) < kSharedSpace;
}

void begin_block() {
  memset(shared, kPoison, running_launch->shared_size);
  now++;
  std::fill_n(&ordered_until[0][0], kWarps * kWarps, now);
  const uint3 size = running_launch->block;
  for (unsigned thread = 0; thread < size.x * size.y * size.z; thread++) {
    copies[thread].pending.clear();
    copies[thread].committed = 0;
  }
}

void order_warps(uint32_t mask) {
  now++;
  uint64_t merged[kWarps] = {};
  for (int warp = 0; warp < kWarps; warp++) {
    if (!(mask >> warp & 1)) continue;
    ordered_until[warp][warp] = now;
    for (int v = 0; v < kWarps; v++) merged[v] = std::max(merged[v], ordered_until[warp][v]);
  }
  for (int warp = 0; warp < kWarps; warp++) {
    if (mask >> warp & 1) std::copy_n(merged, kWarps, ordered_until[warp]);
  }
}

void check(const void *address, size_t size, size_t alignment, Access access) {
  if (running_thread < 0 || on_own_stack(address)) return;
  if (uintptr_t(address) & (alignment - 1)) {
    fault(CUDA_ERROR_MISALIGNED_ADDRESS, "%zu bytes at %p are misaligned", size, address);
  }
  if (is_shared(address)) return check_shared(uintptr_t(address) - uintptr_t(shared), size, access);
  const Allocation *allocation = allocation_of(address, size);
  if (allocation && allocation->context == running_launch->context) return;
  if (access == Access::kRead && address >= __ehdr_start && address < _end) return;
  fault(CUDA_ERROR_ILLEGAL_ADDRESS, "%s %zu bytes at %p, out of bounds of this context's memory",
        access == Access::kRead ? "reads" : "writes", size, address);
}

void copy_async(void *target, const void *source, size_t size, size_t source_size) {
  require_capability(80, "cp.async");
  if (!is_shared(target) || is_shared(source) || source_size > size) {
    fault(CUDA_ERROR_ILLEGAL_ADDRESS, "cp.async goes from global to shared memory");
  }
  Copies &own = copies[running_thread];
  Copy copy{target, {}, size, own.committed};
  if (source_size > 0) {
    check(source, source_size, size, Access::kRead);
    memcpy(copy.bytes, source, source_size);
  }
  check(target, size, size, Access::kWrite);
  memset(target, kPoison, size);
  own.pending.push_back(copy);
}

void commit_copies() { copies[running_thread].committed++; }

void wait_for_copies(int groups_left) {
  Copies &own = copies[running_thread];
  auto copy = own.pending.begin();
  for (; copy != own.pending.end() && copy->group < own.committed - groups_left; ++copy) {
    check(copy->target, copy->size, copy->size, Access::kWrite);
    memcpy(copy->target, copy->bytes, copy->size);
  }
  own.pending.erase(own.pending.begin(), copy);
}

}  // namespace standin

#pragma GCC visibility push(hidden)
extern "C" {

using standin::Access;
using standin::check;

// Alignment is checked by type, in the last hook: the compiler may join accesses.
#define HOOKS(size)                                                                   \
  void __tsan_read##size(void *address) { check(address, size, 1, Access::kRead); }   \
  void __tsan_write##size(void *address) { check(address, size, 1, Access::kWrite); }
HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)

void __tsan_read_range(void *address, size_t size) { check(address, size, 1, Access::kRead); }
void __tsan_write_range(void *address, size_t size) { check(address, size, 1, Access::kWrite); }
void __tsan_init() {}

struct SourcePlace {
  const char *file;
  uint32_t line;
};

void __ubsan_handle_type_mismatch_v1_abort(const SourcePlace *place, void *address) {
  standin::fault(CUDA_ERROR_MISALIGNED_ADDRESS, "%s:%u: %p is misaligned", place->file, place->line,
                 address);
}

}  // extern "C"
#pragma GCC visibility pop
