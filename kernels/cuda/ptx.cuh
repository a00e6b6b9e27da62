// All the inline PTX, and the only way to dynamic shared memory. The stand-in
// driver replaces this header with a C++ twin and compiles the rest unchanged.
#ifndef COLEP_PTX_CUH
#define COLEP_PTX_CUH

#include <stdint.h>

// Whether this pass of the compiler has mma, ldmatrix and cp.async.
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
#define COLEP_TENSOR_CORES 1
#else
#define COLEP_TENSOR_CORES 0
#endif

// The block's dynamic shared memory.
__device__ __forceinline__ unsigned char* dynamic_shared() {
  extern __shared__ __align__(128) unsigned char block_memory[];
  return block_memory;
}

// The 32-bit address that copy_async and load_matrices take.
__device__ __forceinline__ uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// The larger of two numbers, or NaN if either is. fmaxf would drop the NaN.
__device__ __forceinline__ float max_or_nan(float a, float b) {
#if COLEP_TENSOR_CORES
  float result;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
#else
  return a > b || a != a ? a : b;
#endif
}

// These two are exact to about six digits, and take a few instructions.
__device__ __forceinline__ float fast_exp(float x) { return __expf(x); }
__device__ __forceinline__ float fast_divide(float x, float y) { return __fdividef(x, y); }

// Rounds two floats to fp16, to nearest even. What is too large becomes NaN,
// not an infinity, which a later ReLU or clip could hide.
__device__ __forceinline__ uint32_t pack_halves(float low, float high) {
  uint32_t pair;
#if COLEP_TENSOR_CORES
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
#else
  asm("{.reg .f16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h};}"
      : "=r"(pair)
      : "f"(low), "f"(high));
#endif
  asm("fma.rn.f16x2 %0, %0, %1, %0;" : "+r"(pair) : "r"(0u));
  return pair;
}

__device__ __forceinline__ float low_half(uint32_t pair) {
  float value;
  asm("{.reg .f16 l, h; mov.b32 {l, h}, %1; cvt.f32.f16 %0, l;}" : "=f"(value) : "r"(pair));
  return value;
}

__device__ __forceinline__ float high_half(uint32_t pair) {
  float value;
  asm("{.reg .f16 l, h; mov.b32 {l, h}, %1; cvt.f32.f16 %0, h;}" : "=f"(value) : "r"(pair));
  return value;
}

#if COLEP_TENSOR_CORES

// max_or_nan on both halves.
__device__ __forceinline__ uint32_t max_halves(uint32_t a, uint32_t b) {
  uint32_t result;
  asm("max.NaN.f16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
  return result;
}

// pack_halves after a ReLU that lets NaN pass.
__device__ __forceinline__ uint32_t pack_rectified(float low, float high) {
  uint32_t pair;
  asm("cvt.rn.relu.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  asm("fma.rn.f16x2 %0, %0, %1, %0;" : "+r"(pair) : "r"(0u));
  return pair;
}

// Reads 16 bytes that no kernel writes. The compiler keeps the read where it
// stands, so that it can be issued well ahead of its use.
__device__ __forceinline__ uint4 load_early(const uint4* global) {
  uint4 value;
  asm volatile("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(value.x), "=r"(value.y), "=r"(value.z), "=r"(value.w)
               : "l"(global));
  return value;
}

// Starts to copy 16 aligned bytes. If they are not wanted it reads nothing and
// writes zeros.
__device__ __forceinline__ void copy_async(uint32_t shared, const void* global, bool wanted) {
  asm volatile(
      "{.reg .pred ignore; setp.eq.u32 ignore, %2, 0;"
      " cp.async.cg.shared.global [%0], [%1], 16, ignore;}"
      :
      : "r"(shared), "l"(global), "r"(static_cast<uint32_t>(wanted))
      : "memory");
}

// Closes the group of this thread's copies since the last commit.
__device__ __forceinline__ void commit_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits for all but this thread's latest Pending groups.
template <int Pending>
__device__ __forceinline__ void wait_copies() {
  asm volatile("cp.async.wait_group %0;" : : "n"(Pending) : "memory");
}

// Loads four 8×8 fp16 matrices. Lane l gives the address of row l%8 of matrix
// l/8, and receives from each the columns 2(l%4) and 2(l%4)+1 of row l/4.
__device__ __forceinline__ void load_matrices(uint32_t (&fragment)[4], uint32_t shared) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
               : "r"(shared)
               : "memory");
}

// The same, but lane l receives the rows 2(l%4) and 2(l%4)+1 of column l/4.
__device__ __forceinline__ void load_transposed(uint32_t (&fragment)[4], uint32_t shared) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
               : "r"(shared)
               : "memory");
}

// The warp adds a (16×16, fp16) times b (16×8, fp16) to sum (16×8, fp32).
__device__ __forceinline__ void multiply_add(float (&sum)[4], const uint32_t (&a)[4], uint32_t b0,
                                             uint32_t b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

#endif  // COLEP_TENSOR_CORES
#endif  // COLEP_PTX_CUH
