// Checks that the stand-in driver passes right code and catches planted faults.
#include <cuda.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "matrices.h"

namespace {

int failures;

#define EXPECT(condition) \
  ((condition) || (failures++, printf("FAIL line %d: %s\n", __LINE__, #condition)))

constexpr int kWords = 64;
constexpr size_t kBytes = kWords * sizeof(int);

// Setting holds an environment variable for a while.
struct Setting {
  const char *name;
  Setting(const char *name, const char *value) : name(name) { setenv(name, value, 1); }
  ~Setting() { unsetenv(name); }
};

// Bench is a fresh context. A right kernel leaves 63 down to 0 in its buffer.
struct Bench {
  CUcontext context;
  CUmodule module;
  CUstream first, second;
  CUdeviceptr buffer;
  int *pinned;

  Bench() {
    const unsigned fatbin = 0xba55ed50;
    EXPECT(!cuCtxCreate(&context, 0, 0) && !cuModuleLoadData(&module, &fatbin));
    for (CUstream *stream : {&first, &second}) {
      EXPECT(!cuStreamCreate(stream, CU_STREAM_NON_BLOCKING));
    }
    EXPECT(!cuMemAlloc(&buffer, kBytes));
    EXPECT(!cuMemAllocHost(reinterpret_cast<void **>(&pinned), kBytes));
  }
  ~Bench() { EXPECT(!cuCtxDestroy(context)); }

  CUresult launch(const char *name, bool planted = false, int threads = kWords, int shared = 1024) {
    CUfunction function;
    if (CUresult error = cuModuleGetFunction(&function, module, name)) return error;
    void *arguments[] = {&buffer, &planted};
    return cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, shared, first, arguments, nullptr);
  }

  CUresult download(CUstream stream) {
    if (CUresult error = cuMemcpyDtoHAsync(pinned, buffer, kBytes, stream)) return error;
    return cuStreamSynchronize(stream);
  }

  bool right() const {
    for (int i = 0; i < kWords; i++) {
      if (pinned[i] != kWords - 1 - i) return false;
    }
    return true;
  }
};

void test_kernel_faults() {
  // Success means that the fault shows as poison in the result.
  const std::pair<const char *, CUresult> cases[] = {
      {"reverse", CUDA_ERROR_LAUNCH_FAILED},
      {"overwrite", CUDA_ERROR_LAUNCH_FAILED},
      {"swap_lanes", CUDA_ERROR_LAUNCH_FAILED},
      {"overrun", CUDA_ERROR_ILLEGAL_ADDRESS},
      {"underrun", CUDA_ERROR_ILLEGAL_ADDRESS},
      {"overrun_shared", CUDA_ERROR_ILLEGAL_ADDRESS},
      {"misalign", CUDA_ERROR_MISALIGNED_ADDRESS},
      {"diverge", CUDA_ERROR_LAUNCH_TIMEOUT},
      {"read_unwritten", CUDA_SUCCESS},
      {"copy_early", CUDA_SUCCESS},
      {"pick_columns", CUDA_ERROR_MISALIGNED_ADDRESS},
  };
  for (const auto &[name, expected] : cases) {
    printf("%s\n", name);
    Bench bench;
    EXPECT(!bench.launch(name) && !bench.download(bench.first) && bench.right());
    EXPECT(!bench.launch(name, true) && bench.download(bench.first) == expected);
    EXPECT(expected ? cuCtxSynchronize() == expected : !bench.right());
  }
}

void test_missing_waits() {
  Bench bench;
  EXPECT(!bench.launch("reverse") && !bench.download(bench.second) && !bench.right());

  CUevent event;
  EXPECT(!cuEventCreate(&event, 0) && !cuEventRecord(event, bench.first));
  EXPECT(!cuStreamWaitEvent(bench.second, event, 0));
  EXPECT(!cuMemcpyDtoHAsync(bench.pinned, bench.buffer, kBytes, bench.second) && !bench.right());
  EXPECT(!cuStreamSynchronize(bench.second) && bench.right());

  // A pinned buffer that is refilled too soon uploads its new contents.
  EXPECT(!cuMemcpyHtoDAsync(bench.buffer, bench.pinned, kBytes, bench.first));
  std::fill_n(bench.pinned, kWords, 7);
  EXPECT(!bench.download(bench.first) && bench.pinned[0] == 7);

  const int pageable[kWords] = {9};
  EXPECT(!cuMemcpyHtoD(bench.buffer, pageable, kBytes));
  EXPECT(!bench.download(bench.first) && bench.pinned[0] == 7);
  EXPECT(!cuCtxSynchronize() && !bench.download(bench.first) && bench.pinned[0] == 9);
}

void test_limits() {
  Bench bench;
  EXPECT(bench.launch("reverse", false, 96) == CUDA_ERROR_INVALID_VALUE);
  EXPECT(bench.launch("overrun", false, 1025) == CUDA_ERROR_INVALID_VALUE);
  EXPECT(bench.launch("reverse", false, kWords, 49 << 10) == CUDA_ERROR_INVALID_VALUE);
  EXPECT(cuMemcpyDtoHAsync(bench.pinned, bench.buffer + 4, kBytes, bench.first));

  Setting ampere("COLEP_STANDIN_CAPABILITY", "86");
  CUfunction function;
  EXPECT(!cuModuleGetFunction(&function, bench.module, "reverse"));
  const auto attribute = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  EXPECT(cuFuncSetAttribute(function, attribute, 100 << 10));
  EXPECT(!cuFuncSetAttribute(function, attribute, 99 << 10));
  EXPECT(!bench.launch("reverse", false, kWords, 99 << 10));

  EXPECT(!cuMemFree(bench.buffer) && cuMemFree(bench.buffer));
  EXPECT(!bench.launch("reverse") && cuCtxSynchronize() == CUDA_ERROR_ILLEGAL_ADDRESS);

  Setting volta("COLEP_STANDIN_CAPABILITY", "70");
  EXPECT(Bench().launch("pick_columns") == CUDA_ERROR_NOT_FOUND);
}

void test_injected_failures() {
  Bench bench;
  CUdeviceptr address;
  Setting memory("COLEP_STANDIN_MEMORY_MB", "2");
  EXPECT(!cuMemAlloc(&address, 1 << 20));
  EXPECT(cuMemAlloc(&address, 1 << 20) == CUDA_ERROR_OUT_OF_MEMORY);
  Setting largest("COLEP_STANDIN_LARGEST_ALLOCATION", "100");
  EXPECT(cuMemAlloc(&address, 101) == CUDA_ERROR_OUT_OF_MEMORY);
  Setting allocation("COLEP_STANDIN_FAIL_ALLOCATION", "2");
  EXPECT(!cuMemAlloc(&address, 100) && cuMemAlloc(&address, 100) && !cuMemAlloc(&address, 100));

  Setting launch("COLEP_STANDIN_FAIL_LAUNCH", "2");
  EXPECT(!bench.launch("reverse") && !cuCtxSynchronize());
  EXPECT(!bench.launch("reverse") && cuCtxSynchronize() == CUDA_ERROR_LAUNCH_FAILED);
}

void test_devices() {
  int count;
  Setting three("COLEP_STANDIN_DEVICES", "3");
  EXPECT(!cuDeviceGetCount(&count) && count == 3);
  Setting two("CUDA_VISIBLE_DEVICES", "2,0,7,1");
  EXPECT(!cuDeviceGetCount(&count) && count == 2);
  Setting none("CUDA_VISIBLE_DEVICES", "");
  EXPECT(cuInit(0) == CUDA_ERROR_NO_DEVICE);
}

void test_halves() {
  using standin::from_half;
  using standin::to_half;
  EXPECT(from_half(0x3c00) == 1 && from_half(0xfbff) == -65504 && from_half(1) == 0x1p-24f);
  for (uint16_t bits = 0; bits < 0x7bff; bits++) {
    const float middle = (from_half(bits) + from_half(bits + 1)) / 2;
    EXPECT(to_half(std::nextafter(middle, 0.f)) == bits && to_half(middle) == bits + bits % 2);
  }
}

}  // namespace

int main() {
  unsetenv("CUDA_VISIBLE_DEVICES");
  setvbuf(stdout, nullptr, _IOLBF, 0);
  test_kernel_faults();
  test_missing_waits();
  test_limits();
  test_injected_failures();
  test_devices();
  test_halves();
  return failures > 0;
}
