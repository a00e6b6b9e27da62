// The stand-in driver's own state. docs/internals/stand-in-driver.md says what it checks.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <string>
#include <vector>

#include "machine.h"

namespace standin {

struct Queue;

// A Mark is the point where a queue has finished so many tasks.
struct Mark {
  std::shared_ptr<Queue> queue;
  uint64_t tasks = 0;
};

// A Queue is a stream's work, which runs only when something waits for it.
struct Queue {
  struct Task {
    std::vector<Mark> after;
    std::function<void()> run;
  };
  CUcontext context;
  bool blocking;  // whether it keeps in order with the default stream
  std::deque<Task> pending;
  uint64_t finished = 0;
};

}  // namespace standin

struct CUctx_st {
  CUdevice device;
  int references = 0;
  CUresult failure = CUDA_SUCCESS;  // sticky, as on hardware
  std::vector<std::shared_ptr<standin::Queue>> queues;  // the default stream's comes first
};

namespace standin {

// Every driver call holds this lock, so devices take turns.
extern std::recursive_mutex driver_lock;
extern std::mt19937 shuffler;

// Call opens a driver call that needs a healthy current context.
struct Call {
  Call();
  std::lock_guard<std::recursive_mutex> lock{driver_lock};
  CUcontext context;
  CUresult error;
};

// refuse prints why a call is wrong, and returns the code.
__attribute__((format(printf, 2, 3))) CUresult refuse(CUresult code, const char *format, ...);

// setting reads COLEP_STANDIN_<name> anew each time, so that tests can change it.
long setting(const char *name, long otherwise);
std::string text_setting(const char *name);

// A Trigger fires on the n-th event since its setting became n.
struct Trigger {
  const char *name;
  long target = 0, seen = 0;
  bool fires();
  // exceeded_by counts so many events at once, and is true past the n-th.
  bool exceeded_by(long events);
};

int driver_version();
int capability();
size_t shared_memory_limit();
size_t memory_size();

// An Allocation is a range of a device's memory, or of pinned host memory.
struct Allocation {
  char *begin;
  size_t size;
  CUcontext context;
  bool pinned;
};

// allocation_of returns the live allocation that holds the whole range, or null.
const Allocation *allocation_of(const void *address, size_t size);
void free_allocations(CUcontext context);

// queue_of returns null for a stream that is not the context's.
std::shared_ptr<Queue> queue_of(CUcontext context, CUstream stream);
void enqueue(const std::shared_ptr<Queue> &queue, std::function<void()> run, Mark after = {});
CUresult drain(const std::shared_ptr<Queue> &queue);
CUresult drain(CUcontext context);

struct Launch {
  const Kernel *kernel;
  CUcontext context;
  int capability;
  uint3 grid, block;
  size_t shared_size;
  std::vector<std::string> arguments;
};

// run executes a launch now, and returns its fault.
CUresult run(const Launch &launch);
// run_with_faults is run, unless the settings ask for this kernel to go wrong.
CUresult run_with_faults(Launch launch);

// The launch and the thread that are running; the thread is -1 outside a kernel.
extern const Launch *running_launch;
extern int running_thread;
bool on_own_stack(const void *address);

// begin_block poisons shared memory and forgets who used it.
void begin_block();
// order_warps makes all that the warps in the mask have done visible to each other.
void order_warps(uint32_t mask);

}  // namespace standin
