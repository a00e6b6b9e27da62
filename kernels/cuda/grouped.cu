// Convolutions within groups of channels, which give tensor cores too little to do.
#include "element.cuh"

// Any groups and precision. A thread has one output. Weights are
// [window row][window column][channel of the group][output channel].
extern "C" __global__ void grouped_convolution_1(const MapArguments a) {
  Element e;
  if (!find_element<1>(a, e)) return;
  const Window& w = a.window;
  const int depth = a.in.channels / a.groups, first = e.c / (a.out.channels / a.groups) * depth;
  const int top = e.y * w.stride_h - w.pad_top, left = e.x * w.stride_w - w.pad_left;
  const Box box = covered(w, a.in, e.y, e.x);
  float sum = load_floats<1>(a.bias, e.c).at[0];
  for (int y = box.top; y < box.bottom; ++y) {
    for (int x = box.left; x < box.right; ++x) {
      const int tap = (y - top) * w.width + x - left;
      for (int c = 0; c < depth; ++c) {
        const int term = tap * depth + c;
        const float weight = load_floats<1>(a.weights, term * a.out.channels + e.c).at[0];
        sum = fmaf(load_at<1>(a.in, {e.sample, y, x, first + c}).at[0], weight, sum);
      }
    }
  }
  store_at<1>(a.out, e, {{activate(a.activation, sum + residual_at<1>(a, e).at[0])}});
}

// One channel a group, in fp16. A thread has eight channels of kDepthwiseRun
// outputs in a row, which share most of their inputs: at 3×3 it makes 18 loads
// where four threads would make 36.
template <int Width, int Stride>
struct Depthwise {
  const MapArguments& a;
  Element first;
  Channels<8> sums[kDepthwiseRun];

  __device__ __forceinline__ bool locate() {
    const unsigned chunks = a.out.channels / 8;
    const unsigned runs = (a.out.width + kDepthwiseRun - 1) / kDepthwiseRun;
    const unsigned run = thread_in_grid() / chunks, row = run / runs;
    first.c = thread_in_grid() % chunks * 8;
    first.x = run % runs * kDepthwiseRun;
    first.y = row % a.out.height;
    first.sample = row / a.out.height;
    return first.sample < a.samples;
  }

  __device__ Element output(int i) { return {first.sample, first.y, first.x + i, first.c}; }

  __device__ __forceinline__ void add_row(int y, int window_row) {
    Channels<8> weights[Width];
#pragma unroll
    for (int x = 0; x < Width; ++x) {
      weights[x] = load_floats<8>(a.weights, (window_row * Width + x) * a.out.channels + first.c);
    }
    const int left = first.x * Stride - a.window.pad_left;
#pragma unroll
    for (int x = 0; x < (kDepthwiseRun - 1) * Stride + Width; ++x) {
      Halves<8> halves = {};
      if (left + x >= 0 && left + x < a.in.width) {
        halves = halves_at<8>(a.in, offset_of(a.in, first.sample, y, left + x, first.c));
      }
      const Channels<8> input = unpack(halves);
#pragma unroll
      for (int i = 0; i < kDepthwiseRun; ++i) {
        const int tap = x - i * Stride;
        if (tap < 0 || tap >= Width) continue;
#pragma unroll
        for (int c = 0; c < 8; ++c) {
          sums[i].at[c] = fmaf(input.at[c], weights[tap].at[c], sums[i].at[c]);
        }
      }
    }
  }

  __device__ __forceinline__ void run() {
    if (!locate()) return;
    const Channels<8> bias = load_floats<8>(a.bias, first.c);
#pragma unroll
    for (int i = 0; i < kDepthwiseRun; ++i) {
      sums[i] = first.x + i < a.out.width ? residual_at<8>(a, output(i)) : filled<8>(0);
#pragma unroll
      for (int c = 0; c < 8; ++c) sums[i].at[c] += bias.at[c];
    }
    const Box box = covered(a.window, a.in, first.y, first.x);
    const int top = first.y * a.window.stride_h - a.window.pad_top;
#pragma unroll 1
    for (int y = box.top; y < box.bottom; ++y) add_row(y, y - top);
    activate_fused(a.activation, [&](auto function) {
#pragma unroll
      for (int i = 0; i < kDepthwiseRun * 8; ++i) {
        sums[i / 8].at[i % 8] = function(sums[i / 8].at[i % 8]);
      }
    });
#pragma unroll
    for (int i = 0; i < kDepthwiseRun; ++i) {
      if (first.x + i < a.out.width) store_at(a.out, output(i), sums[i]);
    }
  }
};

// The name gives the window's width and stride. cgo/cuda/grouped.go lists the same.
#define COLEP_DEPTHWISE(width, stride)                                              \
  extern "C" __global__ void __launch_bounds__(kDepthwiseThreads, width > 5 ? 3 : 4) \
      depthwise_##width##_stride_##stride(const MapArguments a) {                   \
    Depthwise<width, stride>{a}.run();                                              \
  }

COLEP_DEPTHWISE(3, 1)
COLEP_DEPTHWISE(3, 2)
COLEP_DEPTHWISE(5, 1)
COLEP_DEPTHWISE(5, 2)
COLEP_DEPTHWISE(7, 1)
