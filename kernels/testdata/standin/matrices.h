// The tensor cores' instructions, each computed once for a whole warp.
#pragma once

#include "machine.h"

namespace standin {

// The 32-bit address of shared memory's first byte. It is not 0 on hardware either.
constexpr uint32_t kSharedBase = 1024;

unsigned char *shared_pointer(uint32_t address);

__attribute__((const)) float from_half(uint16_t bits);
__attribute__((const)) uint16_t to_half(float value);

// ldmatrix.m8n8.x4.b16
void load_matrices(uint32_t *fragment, uint32_t address);
// ldmatrix.m8n8.x4.trans.b16
void load_transposed(uint32_t *fragment, uint32_t address);
// mma.m16n8k16.row.col.f32.f16.f16.f32
void multiply_add(float *sum, const uint32_t *a, uint32_t b0, uint32_t b1);

}  // namespace standin
