// The kernels for x86 processors with AVX2 and FMA.

#define USE_AVX2
#define TARGET "avx2,fma"
#define RUN colep_run_avx2
#include "x86.h"
