// The kernels for x86 processors with AVX-512. Each lane gets the bits that AVX2 gives it.

#define USE_AVX512
#define TARGET "avx512f,avx512dq,fma"
#define RUN colep_run_avx512
#include "x86.h"
