// Compiles the kernels for the x86 features TARGET, as the function RUN.

#include "batch.h"

#if defined(__x86_64__)

#include <immintrin.h>
#include <math.h>
#include <string.h>

#define PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#define COMPILE_FOR(features)                                                                      \
    PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#else
#define COMPILE_FOR(features) PRAGMA(GCC target(features))
#endif

COMPILE_FOR(TARGET)

#include "run.h"

void RUN(const struct batch *batch) { run_batch(batch); }

#if defined(__clang__)
#pragma clang attribute pop
#endif

#else

void RUN(const struct batch *batch) { __builtin_trap(); }

#endif
