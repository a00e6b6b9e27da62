// Vectors, and the few operations that differ between instruction sets.

#pragma once

#include <math.h>
#include <string.h>

#include "batch.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#if defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#define UNROLL _Pragma("clang loop unroll(full)")
#define UNROLL_TWICE _Pragma("unroll 2")
#define ROLLED _Pragma("nounroll")
#else
#define UNROLL _Pragma("GCC unroll 32")
#define UNROLL_TWICE _Pragma("GCC unroll 2")
#define ROLLED _Pragma("GCC unroll 1")
#endif

// INLINE functions take sizes that are constants where they are called, so
// that their loops unroll and their arrays live in registers.
#define INLINE static inline __attribute__((always_inline))
#define NOINLINE static __attribute__((noinline))

// HIDE makes the compiler forget how a pointer was found. Else GCC keeps an offset for
// each use of it in a loop, and runs out of registers.
#define HIDE(pointer) __asm__("" : "+r"(pointer))

// X86 names an intrinsic at the vectors' width.
#if defined(USE_AVX512)
enum { LANES = AVX512_LANES };
#define X86(operation) _mm512_##operation
#elif defined(USE_AVX2)
enum { LANES = AVX2_LANES };
#define X86(operation) _mm256_##operation
#else
enum { LANES = PORTABLE_LANES };
#endif

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));

INLINE int min_int(int a, int b) { return a < b ? a : b; }
INLINE int max_int(int a, int b) { return a > b ? a : b; }

INLINE int shape_size(struct shape shape) { return shape.height * shape.width * shape.channels; }

INLINE vec *locate(vec *arena, struct tensor tensor, int group) {
    return arena + tensor.offset + group * tensor.stride;
}

INLINE vec splat(float x) { return x - (vec){0}; }

INLINE vec to_float(ivec x) { return __builtin_convertvector(x, vec); }

INLINE vec choose(ivec mask, vec yes, vec no) {
    return (vec)((mask & (ivec)yes) | (~mask & (ivec)no));
}

// mad is a * b + c.
INLINE vec mad(vec a, vec b, vec c) {
#if defined(X86)
    return X86(fmadd_ps)(a, b, c);
#elif defined(__aarch64__)
    return (vec)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
#else
    return a * b + c;
#endif
}

// add_product is mad in place. Left to itself in a long unrolled loop, GCC moves
// sums from register to register, and spills some.
INLINE void add_product(vec *sum, vec a, vec b) {
#if defined(X86)
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(*sum) : "v"(a), "v"(b));
#else
    *sum = mad(a, b, *sum);
#endif
}

// at_least and at_most pass on a NaN in x.
INLINE vec at_least(vec x, vec low) {
#if defined(X86)
    return X86(max_ps)(low, x);
#else
    return choose(low > x, low, x);
#endif
}

INLINE vec at_most(vec x, vec high) {
#if defined(X86)
    return X86(min_ps)(high, x);
#else
    return choose(high < x, high, x);
#endif
}

INLINE vec clamp(vec x, float low, float high) {
    return at_most(at_least(x, splat(low)), splat(high));
}

// stream stores past the caches, without first reading the line that it writes.
// end_streams must follow.
INLINE void stream(vec *to, vec x) {
#if defined(X86)
    X86(stream_ps)((float *)to, x);
#else
    *to = x;
#endif
}

INLINE void end_streams(void) {
#if defined(X86)
    _mm_sfence();
#endif
}

INLINE vec square_root(vec x) {
#if defined(X86)
    return X86(sqrt_ps)(x);
#else
    for (int lane = 0; lane < LANES; lane++) {
        x[lane] = sqrtf(x[lane]);
    }
    return x;
#endif
}

// multiply_wide gives both halves of the 64-bit products.
INLINE void multiply_wide(uvec x, uint32_t factor, uvec *high, uvec *low) {
#if defined(USE_AVX512)
    __m512i factors = _mm512_set1_epi32(factor);
    __m512i even = _mm512_mul_epu32((__m512i)x, factors);
    __m512i odd = _mm512_mul_epu32(_mm512_shuffle_epi32((__m512i)x, 0xB1), factors);
    *high = (uvec)_mm512_mask_shuffle_epi32(odd, 0x5555, even, 0xB1);
    *low = (uvec)_mm512_mask_shuffle_epi32(even, 0xAAAA, odd, 0xB1);
#elif defined(USE_AVX2)
    __m256i factors = _mm256_set1_epi32(factor);
    __m256i even = _mm256_mul_epu32((__m256i)x, factors);
    __m256i odd = _mm256_mul_epu32(_mm256_shuffle_epi32((__m256i)x, 0xB1), factors);
    *high = (uvec)_mm256_blend_epi32(_mm256_shuffle_epi32(even, 0xB1), odd, 0xAA);
    *low = (uvec)_mm256_blend_epi32(even, _mm256_shuffle_epi32(odd, 0xB1), 0xAA);
#else
    typedef uint64_t wide __attribute__((vector_size(8 * LANES)));
    wide product = __builtin_convertvector(x, wide) * factor;
    *high = __builtin_convertvector(product >> 32, uvec);
    *low = __builtin_convertvector(product, uvec);
#endif
}
