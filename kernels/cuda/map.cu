// The steps in which a thread computes N channels of one output pixel by itself.
#include "element.cuh"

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
  if (find_element<N>(a, e)) store_affine(a, e, load_at<N>(a.in, e));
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

template <int N>
__device__ __forceinline__ void gather(const MapArguments& a) {
  Element e;
  if (!find_element<N>(a, e)) return;
  const int flat = pointer<const int>(a.index)[(e.y * a.out.width + e.x) * a.out.channels + e.c];
  store_at(a.out, e, flat < 0 ? filled<N>(0) : load<N>(a.in, offset_of_flat(a.in, e.sample, flat)));
}

// The second operand is repeated along its sides of 1.
template <int N>
__device__ __forceinline__ void multiply(const MapArguments& a) {
  Element e;
  if (!find_element<N>(a, e)) return;
  const Tensor& t = a.second;
  const Channels<N> factor = load_at<N>(
      t, {e.sample, min(e.y, t.height - 1), min(e.x, t.width - 1), min(e.c, t.channels - 1)});
  Channels<N> v = load_at<N>(a.in, e);
#pragma unroll
  for (int i = 0; i < N; ++i) v.at[i] *= factor.at[i];
  store_at(a.out, e, v);
}

// The weights are the taps of each row and then of each column, and the index
// says where each list starts.
template <int N>
__device__ __forceinline__ void resample(const MapArguments& a) {
  Element e;
  if (!find_element<N>(a, e)) return;
  const Term* taps = pointer<const Term>(a.weights);
  const int* rows = pointer<const int>(a.index) + e.y;
  const int* columns = pointer<const int>(a.index) + a.out.height + e.x;
  Channels<N> sums = filled<N>(0);
  for (int row = rows[0]; row < rows[1]; ++row) {
    for (int column = columns[0]; column < columns[1]; ++column) {
      const float weight = taps[row].coefficient * taps[column].coefficient;
      const Element from = {e.sample, taps[row].source, taps[column].source, e.c};
      const Channels<N> v = load_at<N>(a.in, from);
#pragma unroll
      for (int i = 0; i < N; ++i) sums.at[i] = fmaf(weight, v.at[i], sums.at[i]);
    }
  }
  store_at(a.out, e, sums);
}

template <int N>
__device__ __forceinline__ void activation_gradient(const MapArguments& a) {
  Element e;
  if (!find_element<N>(a, e)) return;
  const Channels<N> at = load_at<N>(a.second, e);
  Channels<N> v = load_at<N>(a.in, e);
#pragma unroll
  for (int i = 0; i < N; ++i) v.at[i] *= slope_at(a.activation, at.at[i]);
  store_at(a.out, e, v);
}

// Clears the gradients of the channels in which e is not the box's first largest element.
template <int N>
__device__ __forceinline__ void keep_winners(const Tensor& t, const Element& e, const Box& box,
                                             Channels<N>& gradients) {
  const Channels<N> own = load_at<N>(t, e);
  for (int y = box.top; y < box.bottom; ++y) {
    for (int x = box.left; x < box.right; ++x) {
      const Channels<N> other = load_at<N>(t, {e.sample, y, x, e.c});
      const bool earlier = y < e.y || (y == e.y && x < e.x);
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (other.at[i] > own.at[i] || (earlier && other.at[i] == own.at[i])) gradients.at[i] = 0;
      }
    }
  }
}

// Each input of the pool collects from the outputs that cover it, in a fixed
// order. Scattering with atomics would make the sum depend on timing.
template <int N, bool Largest>
__device__ __forceinline__ void pool_gradient(const MapArguments& a) {
  Element e;
  if (!find_element<N>(a, e)) return;
  const Box outputs = covering(a.window, a.in, e.y, e.x);
  Channels<N> sums = filled<N>(0);
  for (int y = outputs.top; y < outputs.bottom; ++y) {
    for (int x = outputs.left; x < outputs.right; ++x) {
      Channels<N> gradients = load_at<N>(a.in, {e.sample, y, x, e.c});
      const Box box = covered(a.window, a.out, y, x);
      if (Largest) keep_winners(a.second, e, box, gradients);
#pragma unroll
      for (int i = 0; i < N; ++i) {
        sums.at[i] += Largest ? gradients.at[i] : gradients.at[i] / divisor(a, box);
      }
    }
  }
  store_at(a.out, e, sums);
}

COLEP_MAP(affine, affine<N>)
COLEP_MAP(max_pool, pool<N, true>)
COLEP_MAP(average_pool, pool<N, false>)
COLEP_MAP(slice, slice<N>)
COLEP_MAP(place, place<N>)
COLEP_MAP(gather, gather<N>)
COLEP_MAP(multiply, multiply<N>)
COLEP_MAP(resample, resample<N>)
COLEP_MAP(activation_gradient, activation_gradient<N>)
COLEP_MAP(max_pool_gradient, pool_gradient<N, true>)
COLEP_MAP(average_pool_gradient, pool_gradient<N, false>)
