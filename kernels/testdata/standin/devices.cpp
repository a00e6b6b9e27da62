// Settings, devices and contexts.
#include <cstdarg>
#include <cstdio>
#include <sstream>

#include "driver.h"

namespace standin {

std::recursive_mutex driver_lock;
std::mt19937 shuffler(setting("SEED", 1));

namespace {

thread_local std::vector<CUcontext> context_stack;
std::map<CUdevice, CUcontext> primary_contexts;

// visible_devices follows the driver: the list ends at its first invalid entry.
std::vector<int> visible_devices() {
  const int installed = setting("DEVICES", 1);
  std::vector<int> devices;
  if (const char *list = getenv("CUDA_VISIBLE_DEVICES")) {
    std::istringstream entries(list);
    for (int device; entries >> device && device >= 0 && device < installed; entries.ignore()) {
      devices.push_back(device);
    }
  } else {
    for (int device = 0; device < installed; device++) devices.push_back(device);
  }
  return devices;
}

bool exists(CUdevice device) { return size_t(device) < visible_devices().size(); }

// Contexts are never deleted, so that a stale handle gives an error and no crash.
CUcontext new_context(CUdevice device) {
  auto *context = new CUctx_st{device, 0, CUDA_SUCCESS, {}};
  context->queues.push_back(std::make_shared<Queue>(Queue{context, true, {}}));
  return context;
}

CUresult release(CUcontext context) {
  std::lock_guard lock(driver_lock);
  if (!context || context->references == 0) return CUDA_ERROR_INVALID_CONTEXT;
  if (--context->references > 0) return CUDA_SUCCESS;
  drain(context);
  free_allocations(context);
  context->queues.resize(1);
  context->failure = CUDA_SUCCESS;
  return CUDA_SUCCESS;
}

}  // namespace

Call::Call() : context(context_stack.empty() ? nullptr : context_stack.back()) {
  error = context && context->references > 0
              ? context->failure
              : refuse(CUDA_ERROR_INVALID_CONTEXT, "this thread has no live context");
}

CUresult refuse(CUresult code, const char *format, ...) {
  va_list values;
  va_start(values, format);
  fputs("stand-in driver: ", stderr);
  vfprintf(stderr, format, values);
  fputc('\n', stderr);
  va_end(values);
  return code;
}

std::string text_setting(const char *name) {
  const char *text = getenv((std::string("COLEP_STANDIN_") + name).c_str());
  return text ? text : "";
}

long setting(const char *name, long otherwise) {
  const std::string text = text_setting(name);
  return text.empty() ? otherwise : atol(text.c_str());
}

bool Trigger::exceeded_by(long events) {
  if (const long wanted = setting(name, 0); wanted != target) {
    target = wanted;
    seen = 0;
  }
  seen += events;
  return target > 0 && seen > target;
}

bool Trigger::fires() { return !exceeded_by(1) && seen == target; }

int driver_version() { return setting("DRIVER_VERSION", CUDA_VERSION); }
int capability() { return setting("CAPABILITY", 90); }
size_t memory_size() { return setting("MEMORY_MB", 512) << 20; }

size_t shared_memory_limit() {
  static const std::map<int, size_t> kilobytes{{70, 96}, {75, 64},  {80, 163}, {86, 99},
                                               {89, 99}, {90, 227}, {100, 227}, {120, 99}};
  const auto found = kilobytes.find(capability());
  return (found == kilobytes.end() ? 48 : found->second) << 10;
}

}  // namespace standin

using namespace standin;

CUresult cuInit(unsigned) {
  return visible_devices().empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
  *version = driver_version();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  *count = visible_devices().size();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  *device = ordinal;
  return exists(ordinal) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  if (!exists(device)) return CUDA_ERROR_INVALID_DEVICE;
  snprintf(name, size, "GPU %d of the stand-in driver", visible_devices()[device]);
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
  *bytes = memory_size();
  return exists(device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  if (!exists(device)) return CUDA_ERROR_INVALID_DEVICE;
  const std::map<CUdevice_attribute, long> values{
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, capability() / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, capability() % 10},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, setting("MULTIPROCESSORS", 2)},
      {CU_DEVICE_ATTRIBUTE_WARP_SIZE, kLanes},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kMaxThreads},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 48 << 10},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, shared_memory_limit()},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, shared_memory_limit() + 1024},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 4 << 20},
  };
  if (!values.count(attribute)) {
    return refuse(CUDA_ERROR_NOT_SUPPORTED, "device attribute %d is not imitated", attribute);
  }
  *value = values.at(attribute);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  std::lock_guard lock(driver_lock);
  if (!exists(device)) return CUDA_ERROR_INVALID_DEVICE;
  CUcontext &primary = primary_contexts[device];
  if (!primary) primary = new_context(device);
  primary->references++;
  *context = primary;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  std::lock_guard lock(driver_lock);
  return release(primary_contexts[device]);
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned) {
  return exists(device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuCtxCreate(CUcontext *context, unsigned, CUdevice device) {
  if (!exists(device)) return CUDA_ERROR_INVALID_DEVICE;
  *context = new_context(device);
  (*context)->references = 1;
  return cuCtxPushCurrent(*context);
}

CUresult cuCtxDestroy(CUcontext context) {
  if (!context_stack.empty() && context_stack.back() == context) context_stack.pop_back();
  return release(context);
}

CUresult cuCtxPushCurrent(CUcontext context) {
  context_stack.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  if (context_stack.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  if (context) *context = context_stack.back();
  context_stack.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  if (!context_stack.empty()) context_stack.pop_back();
  return context ? cuCtxPushCurrent(context) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  *context = context_stack.empty() ? nullptr : context_stack.back();
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  Call call;
  return call.error ? call.error : drain(call.context);
}
