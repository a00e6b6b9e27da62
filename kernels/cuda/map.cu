// The steps that multiply no matrices. A thread computes N channels of one
// output pixel: 8 where all tensors are fp16 and aligned for it, else 1.
#include "tensor.cuh"

struct Element {
  int sample, y, x, c;
};

// Finds this thread's element. It is false if there is none to compute: past
// the batch, or in the padding, which it clears.
template <int N>
__device__ __forceinline__ bool find_element(const MapArguments& a, Element& e) {
  const unsigned groups = a.out.pitch / N, pixel = thread_in_grid() / groups;
  const unsigned row = pixel / a.out.width;
  e.c = thread_in_grid() % groups * N;
  e.x = pixel % a.out.width;
  e.y = row % a.out.height;
  e.sample = row / a.out.height;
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

// The rows [top, bottom) and columns [left, right) of a tensor.
struct Box {
  int top, bottom, left, right;
};

// The inputs under the window of output (y, x).
__device__ __forceinline__ Box covered(const Window& w, const Tensor& in, int y, int x) {
  const int top = y * w.stride_h - w.pad_top, left = x * w.stride_w - w.pad_left;
  return {max(top, 0), min(top + w.height, in.height), max(left, 0), min(left + w.width, in.width)};
}

// The outputs whose windows cover input (y, x).
__device__ __forceinline__ Box covering(const Window& w, const Tensor& out, int y, int x) {
  y += w.pad_top;
  x += w.pad_left;
  return {max(y - w.height + w.stride_h, 0) / w.stride_h,
          min((y + w.stride_h) / w.stride_h, out.height),
          max(x - w.width + w.stride_w, 0) / w.stride_w,
          min((x + w.stride_w) / w.stride_w, out.width)};
}

__device__ __forceinline__ float divisor(const MapArguments& a, const Box& box) {
  return a.count_padding ? a.window.height * a.window.width
                         : (box.bottom - box.top) * (box.right - box.left);
}

template <int N>
__device__ __forceinline__ void affine(const MapArguments& a) {
  Element e;
  if (!find_element<N>(a, e)) return;
  Channels<N> v = load_at<N>(a.in, e);
  const Channels<N> residual = a.second.data ? load_at<N>(a.second, e) : filled<N>(0);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const float scaled = fmaf(v.at[i], __ldg(pointer<const float>(a.weights) + e.c + i),
                              __ldg(pointer<const float>(a.bias) + e.c + i));
    v.at[i] = activate(a.activation, scaled + residual.at[i]);
  }
  store_at(a.out, e, v);
}

template <int N, bool Largest>
__device__ __forceinline__ void pool(const MapArguments& a) {
  Element e;
  if (!find_element<N>(a, e)) return;
  const Box box = covered(a.window, a.in, e.y, e.x);
  Channels<N> result = filled<N>(Largest ? -INFINITY : 0);
  for (int y = box.top; y < box.bottom; ++y) {
    for (int x = box.left; x < box.right; ++x) {
      const Channels<N> v = load_at<N>(a.in, {e.sample, y, x, e.c});
#pragma unroll
      for (int i = 0; i < N; ++i) {
        result.at[i] = Largest ? max_or_nan(result.at[i], v.at[i]) : result.at[i] + v.at[i];
      }
    }
  }
  if (!Largest) {
#pragma unroll
    for (int i = 0; i < N; ++i) result.at[i] /= divisor(a, box);
  }
  store_at(a.out, e, result);
}

template <int N>
__device__ __forceinline__ void slice(const MapArguments& a) {
  Element e;
  if (!find_element<N>(a, e)) return;
  const Element from = {e.sample, e.y * a.window.stride_h - a.window.pad_top,
                        e.x * a.window.stride_w - a.window.pad_left, e.c + a.channel_offset};
  const bool inside = contains(a.in, from.y, from.x) && from.c >= 0 && from.c < a.in.channels;
  store_at(a.out, e, inside ? load_at<N>(a.in, from) : filled<N>(0));
}

// Copies one input of a concatenation. With a whole row as its share, it
// changes a tensor's padding or precision.
template <int N>
__device__ __forceinline__ void place(const MapArguments& a) {
  Element e;
  if (!find_element<N>(a, e)) return;
  const int column = e.c - a.channel_offset;
  if (column < 0 || column >= a.share) return;
  const int flat = (e.y * a.out.width + e.x) * a.share + column;
  store_at(a.out, e, load<N>(a.in, offset_of_flat(a.in, e.sample, flat)));
}

extern "C" __global__ void affine_1(const MapArguments a) { affine<1>(a); }
extern "C" __global__ void affine_8(const MapArguments a) { affine<8>(a); }
extern "C" __global__ void max_pool_1(const MapArguments a) { pool<1, true>(a); }
extern "C" __global__ void max_pool_8(const MapArguments a) { pool<8, true>(a); }
extern "C" __global__ void average_pool_1(const MapArguments a) { pool<1, false>(a); }
extern "C" __global__ void average_pool_8(const MapArguments a) { pool<8, false>(a); }
extern "C" __global__ void slice_1(const MapArguments a) { slice<1>(a); }
extern "C" __global__ void slice_8(const MapArguments a) { slice<8>(a); }
extern "C" __global__ void place_1(const MapArguments a) { place<1>(a); }
extern "C" __global__ void place_8(const MapArguments a) { place<8>(a); }

extern "C" __global__ void gather_1(const MapArguments a) {
  Element e;
  if (!find_element<1>(a, e)) return;
  const int flat = pointer<const int>(a.index)[(e.y * a.out.width + e.x) * a.out.channels + e.c];
  store_at(a.out, e, flat < 0 ? filled<1>(0) : load<1>(a.in, offset_of_flat(a.in, e.sample, flat)));
}

// The slope of an activation at the point where it gave y.
__device__ __forceinline__ float slope_at(const Activation& f, float y) {
  switch (f.kind) {
    case kIdentity:
      return 1;
    case kReLU:
      return y > 0;
    case kLeakyReLU:
      return y > 0 ? 1 : f.slope;
    case kClip:
      return y > f.min && y < f.max;
    case kSigmoid:
      return y * (1 - y);
    case kTanh:
      return 1 - y * y;
    default:
      return unknown_kind();
  }
}

extern "C" __global__ void activation_gradient_1(const MapArguments a) {
  Element e;
  if (!find_element<1>(a, e)) return;
  const float slope = slope_at(a.activation, load_at<1>(a.second, e).at[0]);
  store_at<1>(a.out, e, {{load_at<1>(a.in, e).at[0] * slope}});
}

// Whether e is the first largest element of the box.
__device__ __forceinline__ bool wins(const Tensor& t, const Element& e, const Box& box) {
  const float own = load_at<1>(t, e).at[0];
  for (int y = box.top; y < box.bottom; ++y) {
    for (int x = box.left; x < box.right; ++x) {
      const float other = load_at<1>(t, {e.sample, y, x, e.c}).at[0];
      const bool earlier = y < e.y || (y == e.y && x < e.x);
      if (other > own || (earlier && other == own)) return false;
    }
  }
  return true;
}

// Each input of the pool collects from the outputs that cover it, in a fixed
// order. Scattering with atomics would make the sum depend on timing.
template <bool Largest>
__device__ __forceinline__ void pool_gradient(const MapArguments& a) {
  Element e;
  if (!find_element<1>(a, e)) return;
  const Box outputs = covering(a.window, a.in, e.y, e.x);
  float sum = 0;
  for (int y = outputs.top; y < outputs.bottom; ++y) {
    for (int x = outputs.left; x < outputs.right; ++x) {
      const float gradient = load_at<1>(a.in, {e.sample, y, x, e.c}).at[0];
      const Box box = covered(a.window, a.out, y, x);
      if (!Largest) {
        sum += gradient / divisor(a, box);
      } else if (wins(a.second, e, box)) {
        sum += gradient;
      }
    }
  }
  store_at<1>(a.out, e, {{sum}});
}

extern "C" __global__ void max_pool_gradient_1(const MapArguments a) { pool_gradient<true>(a); }
extern "C" __global__ void average_pool_gradient_1(const MapArguments a) {
  pool_gradient<false>(a);
}
