// What the host hands to the resident kernels. Plain C, which cgo reads too.
#ifndef COLEP_RESIDENT_H
#define COLEP_RESIDENT_H

#include "arguments.h"

enum {
  kResidentThreads = 128,
  kResidentNetworks = 32,  // the most in one launch
  kResidentSharedBytes = 78 * 1024,
};

// One stage of one network. Its tensors are fp16.
typedef struct {
  Address in, out;
  Address weights;  // [column of warps][step][window row][pair of tiles][lane], 16 bytes each
  Address biases;   // [layer][channel], in fp32
  int32_t in_stride, out_stride;  // elements from one sample to the next
  int32_t blocks;                 // residual blocks, a strided one included
  int32_t steps;                  // in one column's weights
  int32_t averaged;               // whether a residual stage ends in each channel's mean
} ResidentStage;

typedef struct {
  ResidentStage stages[kResidentNetworks];  // by blockIdx.y
  int32_t samples;
} ResidentArguments;

#endif  // COLEP_RESIDENT_H
