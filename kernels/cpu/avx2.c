// The kernels for x86 processors with AVX2 and FMA.

#include "batch.h"

#if defined(__x86_64__)

#include <immintrin.h>
#include <math.h>
#include <string.h>

bool colep_has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#define USE_AVX2
#include "run.h"

void colep_run_avx2(const struct batch *batch) { run_batch(batch); }

#if defined(__clang__)
#pragma clang attribute pop
#endif

#else

bool colep_has_avx2(void) { return false; }

void colep_run_avx2(const struct batch *batch) { __builtin_trap(); }

#endif
