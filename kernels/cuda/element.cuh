// For the kernels in which a thread takes N channels of a pixel at a time: 8 where
// all tensors are fp16 and aligned for it, else 1.
#ifndef COLEP_ELEMENT_CUH
#define COLEP_ELEMENT_CUH

#include "activation.cuh"

struct Element {
  int sample, y, x, c;
};

// Pixels count on through the batch.
__device__ __forceinline__ Element element_of_pixel(const Tensor& t, unsigned pixel, int c) {
  const unsigned row = pixel / t.width;
  return {int(row / t.height), int(row % t.height), int(pixel % t.width), c};
}

// Finds this thread's element. It is false if there is none to compute: past
// the batch, or in the padding, which it clears.
template <int N>
__device__ __forceinline__ bool find_element(const MapArguments& a, Element& e) {
  const unsigned chunks = a.out.pitch / N;
  e = element_of_pixel(a.out, thread_in_grid() / chunks, thread_in_grid() % chunks * N);
  if (e.sample >= a.samples) return false;
  if (e.c < a.out.channels) return true;
  store(a.out, offset_of(a.out, e.sample, e.y, e.x, e.c), filled<N>(0));
  return false;
}

template <int N>
__device__ __forceinline__ Channels<N> load_at(const Tensor& t, const Element& e) {
  return load<N>(t, offset_of(t, e.sample, e.y, e.x, e.c));
}

template <int N>
__device__ __forceinline__ void store_at(const Tensor& t, const Element& e, const Channels<N>& v) {
  store(t, offset_of(t, e.sample, e.y, e.x, e.c), v);
}

template <int N>
__device__ __forceinline__ Channels<N> residual_at(const MapArguments& a, const Element& e) {
  return a.second.data ? load_at<N>(a.second, e) : filled<N>(0);
}

// Ends a step with its weight and bias by channel, its residual and its activation.
template <int N>
__device__ __forceinline__ void store_affine(const MapArguments& a, const Element& e,
                                             Channels<N> v) {
  const Channels<N> weights = load_floats<N>(a.weights, e.c), bias = load_floats<N>(a.bias, e.c);
  const Channels<N> residual = residual_at<N>(a, e);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    v.at[i] = activate(a.activation, fmaf(v.at[i], weights.at[i], bias.at[i]) + residual.at[i]);
  }
  store_at(a.out, e, v);
}

// The rows [top, bottom) and columns [left, right) of a tensor.
struct Box {
  int top, bottom, left, right;
};

// The inputs under the window of output (y, x).
__device__ __forceinline__ Box covered(const Window& w, const Tensor& in, int y, int x) {
  const int top = y * w.stride_h - w.pad_top, left = x * w.stride_w - w.pad_left;
  return {max(top, 0), min(top + w.height, in.height), max(left, 0), min(left + w.width, in.width)};
}

// Defines the kernels name_1 and name_8, from a function of N.
#define COLEP_MAP_OF(name, width, ...)                               \
  extern "C" __global__ void name##_##width(const MapArguments a) { \
    constexpr int N = width;                                        \
    __VA_ARGS__(a);                                                 \
  }
#define COLEP_MAP(name, ...) COLEP_MAP_OF(name, 1, __VA_ARGS__) COLEP_MAP_OF(name, 8, __VA_ARGS__)

#endif  // COLEP_ELEMENT_CUH
