// What a kernel sees of the stand-in GPU. This header is compiled into the
// instrumented kernels too, so it must not use the standard library's templates.
#pragma once

#include <cuda.h>
#include <vector_types.h>

#include <cstddef>
#include <cstdint>

namespace standin {

constexpr int kLanes = 32;
constexpr int kMaxThreads = 1024;

// Fresh memory holds this byte, which is NaN in every floating-point format.
constexpr int kPoison = 0xff;

struct Kernel {
  const char *name;
  int least_capability;  // older cards lack it
  int max_threads;
  const size_t *argument_sizes;  // ends with 0
  void (*invoke)(void *const *arguments);
};

bool register_kernel(const Kernel &kernel);

// These never change while a CUDA thread lives.
__attribute__((const)) uint3 thread_index();
__attribute__((const)) uint3 block_index();
__attribute__((const)) uint3 block_size();
__attribute__((const)) uint3 grid_size();
__attribute__((const)) unsigned char *shared_memory();

// fault ends the launch, and leaves the error on its context.
[[noreturn]] __attribute__((format(printf, 2, 3))) void fault(CUresult code, const char *format,
                                                              ...);

// require_capability faults on a card older than `least`, such as 80.
void require_capability(int least, const char *instruction);

// barrier waits for so many threads, or with 0 for all that still run.
void barrier(int name, int threads);
void warp_barrier();

// collective waits for the whole warp, then runs the operation once on every
// lane's operands.
using Collective = void (*)(void *const *lanes);
void collective(Collective operation, void *operands);

enum class Access {
  kRead,
  kWarpRead,  // done by all the lanes together, so it cannot race with any of them
  kWrite,
  kAtomic,
};

// check faults on an access that is out of bounds, misaligned or part of a
// race in shared memory.
void check(const void *address, size_t size, size_t alignment, Access access);
bool is_shared(const void *address);

// An asynchronous copy poisons its target at once, and lands when its group is
// waited for. Bytes past source_size become 0.
void copy_async(void *target, const void *source, size_t size, size_t source_size);
void commit_copies();
void wait_for_copies(int groups_left);

}  // namespace standin
