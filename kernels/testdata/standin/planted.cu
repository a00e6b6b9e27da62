// Small kernels that are right, unless `planted` gives each its one fault.

extern "C" __global__ void __launch_bounds__(64) reverse(int *out, bool planted) {
  int *staged = reinterpret_cast<int *>(dynamic_shared());
  staged[threadIdx.x] = threadIdx.x;
  if (!planted) __syncthreads();
  out[threadIdx.x] = staged[63 - threadIdx.x];
}

extern "C" __global__ void overwrite(int *out, bool planted) {
  int *staged = reinterpret_cast<int *>(dynamic_shared());
  staged[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = staged[63 - threadIdx.x];
  if (!planted) __syncthreads();
  staged[threadIdx.x] = 0;
}

extern "C" __global__ void swap_lanes(int *out, bool planted) {
  int *staged = reinterpret_cast<int *>(dynamic_shared());
  staged[threadIdx.x] = 63 - (threadIdx.x ^ 1);
  if (!planted) __syncwarp();
  out[threadIdx.x] = staged[threadIdx.x ^ 1];
}

extern "C" __global__ void overrun(int *out, bool planted) {
  out[threadIdx.x + planted] = 63 - threadIdx.x;
}

extern "C" __global__ void underrun(int *out, bool planted) {
  out[int(threadIdx.x) - planted] = 63 - threadIdx.x;
}

extern "C" __global__ void overrun_shared(int *out, bool planted) {
  reinterpret_cast<int *>(dynamic_shared())[192 + threadIdx.x + planted] = 0;
  out[threadIdx.x] = 63 - threadIdx.x;
}

extern "C" __global__ void misalign(int *out, bool planted) {
  if (threadIdx.x == 0) *reinterpret_cast<int4 *>(out + 2 * planted) = make_int4(63, 62, 61, 60);
  if (threadIdx.x >= 4) out[threadIdx.x] = 63 - threadIdx.x;
}

extern "C" __global__ void diverge(int *out, bool planted) {
  if (planted && threadIdx.x == 5) return;
  out[threadIdx.x] = __shfl_xor_sync(~0u, 63 - (threadIdx.x ^ 3), 3);
}

extern "C" __global__ void read_unwritten(int *out, bool planted) {
  int *staged = reinterpret_cast<int *>(dynamic_shared());
  if (!planted) staged[threadIdx.x] = 0;
  out[threadIdx.x] = 63 - threadIdx.x + staged[threadIdx.x];
}

#if COLEP_TENSOR_CORES

extern "C" __global__ void copy_early(int *out, bool planted) {
  int *staged = reinterpret_cast<int *>(dynamic_shared());
  out[threadIdx.x] = 63 - threadIdx.x;
  __syncthreads();
  if (threadIdx.x < 16) {
    copy_async(shared_address(staged + 4 * threadIdx.x), out + 4 * threadIdx.x, true);
  }
  commit_copies();
  planted ? wait_copies<1>() : wait_copies<0>();
  __syncthreads();
  out[threadIdx.x] = staged[threadIdx.x];
}

// Multiplies a[row][k] = 16 row + k by the matrix that picks columns 15 down to 8.
extern "C" __global__ void pick_columns(int *out, bool planted) {
  const int lane = threadIdx.x;
  if (lane >= 32) return;
  uint32_t *staged = reinterpret_cast<uint32_t *>(dynamic_shared());
  for (int pair = lane; pair < 128; pair += 32) staged[pair] = pack_halves(2 * pair, 2 * pair + 1);
  __syncwarp();
  uint32_t a[4];
  load_matrices(a, shared_address(staged) + lane % 16 * 32 + lane / 16 * 16 + 8 * planted);
  const int k = 8 + lane % 4 * 2, picked = 15 - lane / 4;
  float sum[4] = {};
  multiply_add(sum, a, 0, pack_halves(k == picked, k + 1 == picked));
  for (int i = 0; i < 2; i++) {
    const int row = lane / 4, column = lane % 4 * 2 + i;
    const bool right = sum[i] == 16 * row + 15 - column && sum[i + 2] == sum[i] + 128;
    out[2 * lane + i] = right ? 63 - 2 * lane - i : -1;
  }
}

#endif  // COLEP_TENSOR_CORES
