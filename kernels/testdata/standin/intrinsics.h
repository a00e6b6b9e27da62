// As much of CUDA C++ as the kernels use, for the host's compiler.
#pragma once

#include <math.h>
#include <vector_functions.h>

#include <utility>

#include "machine.h"

#undef __global__
#undef __shared__
#undef __launch_bounds__
#ifndef STANDIN_LISTING  // list-kernels.cmake looks for these two
#define __global__
#define __launch_bounds__(...)
#endif
#define __shared__ _Pragma("GCC error \"use dynamic_shared(), whose bounds can be checked\"")
#define __noinline__ __attribute__((noinline))

#define threadIdx (standin::thread_index())
#define blockIdx (standin::block_index())
#define blockDim (standin::block_size())
#define gridDim (standin::grid_size())

// Marks code that checks its own accesses.
#define STANDIN_UNCHECKED __attribute__((no_sanitize("thread")))

namespace standin {

template <auto Function>
struct Entry;

template <typename... Arguments, void (*Function)(Arguments...)>
struct Entry<Function> {
  static constexpr size_t sizes[] = {sizeof(Arguments)..., 0};

  template <size_t... Places>
  STANDIN_UNCHECKED static void call(void *const *arguments, std::index_sequence<Places...>) {
    Function(*static_cast<const Arguments *>(arguments[Places])...);
  }

  static void invoke(void *const *arguments) {
    call(arguments, std::index_sequence_for<Arguments...>());
  }
};

template <auto Function>
bool register_kernel(const char *name, int least_capability, int max_threads = kMaxThreads,
                     int /* blocks per multiprocessor */ = 0) {
  return register_kernel(
      {name, least_capability, max_threads, Entry<Function>::sizes, Entry<Function>::invoke});
}

inline void require_full_warp(unsigned mask) {
  if (mask != ~0u) fault(CUDA_ERROR_NOT_SUPPORTED, "only whole warps are imitated");
}

inline int lane() {
  return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % kLanes;
}

template <typename T>
struct Shuffle {
  T given, taken;
  int source;

  STANDIN_UNCHECKED static void run(void *const *lanes) {
    for (int lane = 0; lane < kLanes; lane++) {
      auto *own = static_cast<Shuffle *>(lanes[lane]);
      own->taken = static_cast<Shuffle *>(lanes[own->source])->given;
    }
  }
};

template <typename T>
T shuffle(unsigned mask, T value, int source) {
  require_full_warp(mask);
  Shuffle<T> operands{value, {}, source & (kLanes - 1)};
  collective(Shuffle<T>::run, &operands);
  return operands.taken;
}

template <typename T, typename Update>
STANDIN_UNCHECKED T atomic(T *address, Update update) {
  check(address, sizeof(T), sizeof(T), Access::kAtomic);
  const T old = *address;
  *address = update(old);
  return old;
}

}  // namespace standin

inline void __syncthreads() { standin::barrier(0, 0); }

inline void __trap() { standin::fault(CUDA_ERROR_LAUNCH_FAILED, "the kernel trapped"); }

inline void __syncwarp(unsigned mask = ~0u) {
  standin::require_full_warp(mask);
  standin::warp_barrier();
}

template <typename T>
T __shfl_sync(unsigned mask, T value, int lane) {
  return standin::shuffle(mask, value, lane);
}

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int flipped) {
  return standin::shuffle(mask, value, standin::lane() ^ flipped);
}

template <typename T>
T min(T a, T b) {
  return b < a ? b : a;
}

template <typename T>
T max(T a, T b) {
  return a < b ? b : a;
}

template <typename T, typename Value>
T atomicAdd(T *address, Value value) {
  return standin::atomic(address, [value](T old) { return T(old + value); });
}

template <typename T, typename Value>
T atomicMin(T *address, Value value) {
  return standin::atomic(address, [value](T old) { return min(old, T(value)); });
}

template <typename T, typename Value>
T atomicMax(T *address, Value value) {
  return standin::atomic(address, [value](T old) { return max(old, T(value)); });
}

template <typename T>
T __ldg(const T *address) {
  if (standin::is_shared(address)) {
    standin::fault(CUDA_ERROR_ILLEGAL_ADDRESS, "__ldg of shared memory");
  }
  return *address;
}

inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }

inline void sincospif(float x, float *sine, float *cosine) {
  *sine = sin(M_PI * x);
  *cosine = cos(M_PI * x);
}
