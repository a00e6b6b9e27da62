// The twin of kernels/cuda/ptx.cuh, written from the PTX manual. It is included
// first and takes that header's guard. It tests indexing, not the hardware.
#define COLEP_PTX_CUH

#include "intrinsics.h"

#ifndef COLEP_TENSOR_CORES
#define COLEP_TENSOR_CORES 1
#endif

#include "matrices.h"

inline unsigned char *dynamic_shared() { return standin::shared_memory(); }

inline uint32_t shared_address(const void *pointer) {
  return uintptr_t(pointer) - uintptr_t(dynamic_shared()) + standin::kSharedBase;
}

inline float max_or_nan(float a, float b) { return a > b || a != a ? a : b; }

inline float fast_exp(float x) { return expf(x); }
inline float fast_divide(float x, float y) { return x / y; }

inline float low_half(uint32_t pair) { return standin::from_half(pair); }
inline float high_half(uint32_t pair) { return standin::from_half(pair >> 16); }

inline uint32_t pack_halves(float low, float high) {
  const auto round = [](float value) -> uint32_t {
    const uint16_t half = standin::to_half(value);
    return isinf(standin::from_half(half)) ? 0x7fff : half;
  };
  return round(low) | round(high) << 16;
}

#if COLEP_TENSOR_CORES

inline uint32_t max_halves(uint32_t a, uint32_t b) {
  return standin::to_half(max_or_nan(low_half(a), low_half(b))) |
         uint32_t(standin::to_half(max_or_nan(high_half(a), high_half(b)))) << 16;
}

inline uint32_t pack_rectified(float low, float high) {
  return pack_halves(max_or_nan(low, 0), max_or_nan(high, 0));
}

inline uint4 load_early(const uint4 *global) { return __ldg(global); }

inline void copy_async(uint32_t shared, const void *global, bool wanted) {
  standin::copy_async(standin::shared_pointer(shared), global, 16, wanted ? 16 : 0);
}

inline void commit_copies() { standin::commit_copies(); }

template <int Pending>
void wait_copies() {
  standin::wait_for_copies(Pending);
}

inline void load_matrices(uint32_t (&fragment)[4], uint32_t shared) {
  standin::load_matrices(fragment, shared);
}

inline void load_transposed(uint32_t (&fragment)[4], uint32_t shared) {
  standin::load_transposed(fragment, shared);
}

inline void multiply_add(float (&sum)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  standin::multiply_add(sum, a, b0, b1);
}

#endif  // COLEP_TENSOR_CORES
