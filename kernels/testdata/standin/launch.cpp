// Modules and launches. A module's kernels are those compiled into this library.
#include <cstring>
#include <fstream>

#include "driver.h"

struct CUfunc_st {
  const standin::Kernel *kernel;
  CUcontext context;  // null once its module is unloaded
  size_t shared_limit = 48 << 10;
};

struct CUmod_st {
  CUcontext context;
  std::map<std::string, CUfunc_st> functions;
};

namespace standin {
namespace {

constexpr uint32_t kFatbinMagic = 0xba55ed50;

Trigger launch_failure{"FAIL_LAUNCH"};

std::map<std::string, Kernel> &kernels() {
  static std::map<std::string, Kernel> all;
  return all;
}

// log adds a line to the file that the setting LOG names, if there is one.
void log(const char *event, const char *kernel) {
  if (const std::string path = text_setting("LOG"); !path.empty()) {
    std::ofstream(path, std::ios::app) << event << ' ' << kernel << '\n';
  }
}

CUresult check_limits(const Launch &launch, size_t shared_limit) {
  const char *name = launch.kernel->name;
  const uint3 grid = launch.grid, block = launch.block;
  if (!grid.x || !grid.y || !grid.z || grid.x > INT32_MAX || grid.y > 65535 || grid.z > 65535) {
    return refuse(CUDA_ERROR_INVALID_VALUE, "%s: a grid of %u×%u×%u", name, grid.x, grid.y,
                  grid.z);
  }
  const double threads = double(block.x) * block.y * block.z;
  if (threads == 0 || threads > launch.kernel->max_threads || block.z > 64) {
    return refuse(CUDA_ERROR_INVALID_VALUE, "%s: a block of %u×%u×%u; the limit is %d threads",
                  name, block.x, block.y, block.z, launch.kernel->max_threads);
  }
  if (launch.shared_size > shared_limit) {
    return refuse(CUDA_ERROR_INVALID_VALUE, "%s: %zu bytes of shared memory; the limit is %zu",
                  name, launch.shared_size, shared_limit);
  }
  return CUDA_SUCCESS;
}

}  // namespace

bool register_kernel(const Kernel &kernel) { return kernels().emplace(kernel.name, kernel).second; }

}  // namespace standin

using namespace standin;

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  Call call;
  if (call.error) return call.error;
  if (memcmp(image, &kFatbinMagic, sizeof kFatbinMagic) != 0) return CUDA_ERROR_INVALID_IMAGE;
  if (capability() < 70) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  // Cards after these get the PTX, which only a driver as new as the toolkit can read.
  if (capability() >= 130 && driver_version() < CUDA_VERSION) {
    return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  }
  *module = new CUmod_st{call.context, {}};
  for (const auto &[name, kernel] : kernels()) {
    if (capability() < kernel.least_capability) continue;
    (*module)->functions[name] = {&kernel, call.context};
    log("loaded", kernel.name);
  }
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  Call call;
  if (call.error) return call.error;
  if (!module || module->context != call.context) return CUDA_ERROR_INVALID_HANDLE;
  module->context = nullptr;
  for (auto &[name, function] : module->functions) function.context = nullptr;
  return drain(call.context);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  Call call;
  if (call.error) return call.error;
  if (!module || module->context != call.context) return CUDA_ERROR_INVALID_HANDLE;
  if (!module->functions.count(name)) return CUDA_ERROR_NOT_FOUND;
  *function = &module->functions[name];
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  Call call;
  if (call.error) return call.error;
  if (!function || function->context != call.context) return CUDA_ERROR_INVALID_HANDLE;
  if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) return CUDA_SUCCESS;
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ||
      size_t(value) > shared_memory_limit()) {
    return refuse(CUDA_ERROR_INVALID_VALUE, "%s: attribute %d cannot be %d on sm_%d",
                  function->kernel->name, attribute, value, capability());
  }
  function->shared_limit = value;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_size,
                        CUstream stream, void **arguments, void **) {
  Call call;
  if (call.error) return call.error;
  const auto queue = queue_of(call.context, stream);
  if (!queue || !function || function->context != call.context) return CUDA_ERROR_INVALID_HANDLE;
  Launch launch{function->kernel,          call.context, capability(), {grid_x, grid_y, grid_z},
                {block_x, block_y, block_z}, shared_size,  {}};
  if (CUresult error = check_limits(launch, function->shared_limit)) return error;
  for (const size_t *size = launch.kernel->argument_sizes; *size; size++) {
    launch.arguments.emplace_back(static_cast<const char *>(*arguments++), *size);
  }
  log("launched", launch.kernel->name);
  enqueue(queue, [launch, fails = launch_failure.fires()] {
    launch.context->failure = fails ? CUDA_ERROR_LAUNCH_FAILED : run_with_faults(launch);
  });
  return CUDA_SUCCESS;
}
