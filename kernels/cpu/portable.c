// The kernels for any processor, in vectors of 128 bits, and the tests for the others.

#include "run.h"

void colep_run_portable(const struct batch *batch) { run_batch(batch); }

int colep_most_lanes(void) {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq");
        return wide ? AVX512_LANES : AVX2_LANES;
    }
#endif
    return PORTABLE_LANES;
}

bool colep_has_pairs(void) {
#if defined(COMPILES_BF16)
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512bf16");
#else
    return false;
#endif
}
