// All the kernels, as the one translation unit that becomes the fatbin.
#include "convolve_float.cu"
#include "convolve_half.cu"
#include "map.cu"
#include "noise.cu"
#include "reduce.cu"
#include "resident.cu"
