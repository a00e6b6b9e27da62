// Matrices within tensors, and their way from shared memory to the tensor cores.
#ifndef COLEP_MATRICES_CUH
#define COLEP_MATRICES_CUH

#include "tensor.cuh"

// The offset of a matrix's first entry.
__device__ __forceinline__ int matrix_start(const Matrices& m, int sample, int matrix) {
  const int block = matrix / m.heads, head = matrix % m.heads;
  return offset_of(m.tensor, sample, 0, block * m.rows, m.offset + head * m.columns);
}

#if COLEP_TENSOR_CORES

// This lane's address for load_matrices of 16×16 halves, whose lines are rows of
// the left operand. With load_transposed they are terms of the right one.
__device__ __forceinline__ uint32_t row_fragments(const uint16_t* corner, int pitch) {
  const int lane = threadIdx.x % 32;
  return shared_address(corner + lane % 16 * pitch + lane / 16 * 8);
}

// The same where the lines are columns of the right operand.
__device__ __forceinline__ uint32_t column_fragments(const uint16_t* corner, int pitch) {
  const int lane = threadIdx.x % 32;
  return shared_address(corner + (lane / 16 * 8 + lane % 8) * pitch + lane / 8 % 2 * 8);
}

// Adds a 16×16 product, as its left and right eight columns.
__device__ __forceinline__ void multiply_add_pair(float (&left)[4], float (&right)[4],
                                                  const uint32_t (&a)[4], const uint32_t (&b)[4]) {
  multiply_add(left, a, b[0], b[1]);
  multiply_add(right, a, b[2], b[3]);
}

#endif  // COLEP_TENSOR_CORES
#endif  // COLEP_MATRICES_CUH
