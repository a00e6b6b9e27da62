// Reading and writing tensors of either precision, and what else all kernels share.
#ifndef COLEP_TENSOR_CUH
#define COLEP_TENSOR_CUH

#include "arguments.h"
#include "ptx.cuh"

template <typename T>
__device__ __forceinline__ T* pointer(Address address) {
  return reinterpret_cast<T*>(address);
}

__device__ __forceinline__ int thread_in_grid() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ __forceinline__ int offset_of(const Tensor& t, int sample, int y, int x, int c) {
  return sample * t.stride + (y * t.width + x) * t.pitch + c;
}

// The offset of the element that would be the flat-th without padding.
__device__ __forceinline__ int offset_of_flat(const Tensor& t, int sample, int flat) {
  return sample * t.stride + flat / t.channels * t.pitch + flat % t.channels;
}

__device__ __forceinline__ bool contains(const Tensor& t, int y, int x) {
  return y >= 0 && y < t.height && x >= 0 && x < t.width;
}

// N consecutive channels. Only fp16 tensors are read and written several at once.
template <int N>
struct Channels {
  float at[N];
};

template <int N>
__device__ __forceinline__ Channels<N> filled(float value) {
  Channels<N> channels;
#pragma unroll
  for (int i = 0; i < N; ++i) channels.at[i] = value;
  return channels;
}

// N channels in fp16, aligned so that they move in one access.
template <int N>
struct alignas(2 * N) Halves {
  uint32_t pairs[N / 2];
};

template <int N>
__device__ __forceinline__ Halves<N>& halves_at(const Tensor& t, int offset) {
  return *reinterpret_cast<Halves<N>*>(pointer<uint16_t>(t.data) + offset);
}

template <int N>
__device__ __forceinline__ Halves<N> pack(const Channels<N>& channels) {
  Halves<N> halves;
#pragma unroll
  for (int i = 0; i < N / 2; ++i) {
    halves.pairs[i] = pack_halves(channels.at[2 * i], channels.at[2 * i + 1]);
  }
  return halves;
}

template <int N>
__device__ __forceinline__ Channels<N> unpack(const Halves<N> halves) {
  Channels<N> channels;
#pragma unroll
  for (int i = 0; i < N / 2; ++i) {
    channels.at[2 * i] = low_half(halves.pairs[i]);
    channels.at[2 * i + 1] = high_half(halves.pairs[i]);
  }
  return channels;
}

template <int N>
__device__ __forceinline__ Channels<N> load(const Tensor& t, int offset) {
  if constexpr (N > 1) {
    return unpack(halves_at<N>(t, offset));
  } else if (t.is_half) {
    return {{low_half(pointer<const uint16_t>(t.data)[offset])}};
  } else {
    return {{pointer<const float>(t.data)[offset]}};
  }
}

template <int N>
__device__ __forceinline__ void store(const Tensor& t, int offset, const Channels<N>& channels) {
  if constexpr (N > 1) {
    halves_at<N>(t, offset) = pack(channels);
  } else if (t.is_half) {
    pointer<uint16_t>(t.data)[offset] = static_cast<uint16_t>(pack_halves(channels.at[0], 0));
  } else {
    pointer<float>(t.data)[offset] = channels.at[0];
  }
}

// Reads N float32 constants, from a multiple of N.
template <int N>
__device__ __forceinline__ Channels<N> load_floats(Address constants, int first) {
  if constexpr (N == 1) {
    return {{__ldg(pointer<const float>(constants) + first)}};
  } else {
    const float4* fours = pointer<const float4>(constants) + first / 4;
    const float4 low = __ldg(fours), high = __ldg(fours + 1);
    return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
  }
}

// Fails the launch, on a kind that the kernel does not know.
__device__ __forceinline__ float unknown_kind() {
  __trap();
  return NAN;
}

// Whether an output can be turned into a probability.
__device__ __forceinline__ bool is_usable(const Head& head, float z) {
  return head.activation == kProbabilityHead ? z >= 0 && z <= 1 : fabsf(z) < INFINITY;
}

// Keeps the least image << 32 | model that gave an output that is not usable.
__device__ __forceinline__ void report_fault(Address fault, unsigned long long image, int model) {
  atomicMin(pointer<unsigned long long>(fault), image << 32 | model);
}

// The sum over a warp, in a fixed order and in every lane.
template <typename T>
__device__ __forceinline__ T sum_over_warp(T value) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(~0u, value, distance);
  }
  return value;
}

// The same over a block, through a value of shared memory for each warp.
template <typename T>
__device__ __forceinline__ T sum_over_block(T value) {
  T* of_warps = reinterpret_cast<T*>(dynamic_shared());
  value = sum_over_warp(value);
  __syncthreads();  // the last sum has been read
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
  __syncthreads();
  T sum = 0;
  for (int warp = 0; warp < blockDim.x / 32; ++warp) sum += of_warps[warp];
  return sum;
}

// Which image of the call, and which of its draws, a sample of a batch is.
struct Draw {
  uint32_t image, number;
};

__device__ __forceinline__ Draw draw_of(const Batch& batch, int sample) {
  const uint32_t position = batch.skip + sample;
  return {batch.first_image + position / batch.draws, batch.from + position % batch.draws};
}

#endif  // COLEP_TENSOR_CUH
