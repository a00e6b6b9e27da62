// Reading and writing tensors of either precision, and the activations.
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

// N consecutive channels. Only fp16 tensors are read and written 4 or 8 at once.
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

__device__ __forceinline__ float clip(float x, float low, float high) {
  return -max_or_nan(-max_or_nan(x, low), -high);
}

__device__ __forceinline__ float sigmoid(float x) { return 1 / (1 + expf(-x)); }

// Fails the launch, on a kind that the kernel does not know.
__device__ __forceinline__ float unknown_kind() {
  __trap();
  return NAN;
}

// NaN passes through every kind.
__device__ __forceinline__ float activate(const Activation& f, float x) {
  switch (f.kind) {
    case kIdentity:
      return x;
    case kReLU:
      return max_or_nan(x, 0);
    case kLeakyReLU:
      return x > 0 ? x : f.slope * x;
    case kClip:
      return clip(x, f.min, f.max);
    case kSigmoid:
      return sigmoid(x);
    case kTanh:
      return tanhf(x);
    default:
      return unknown_kind();
  }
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
