// Convolution and dense layers in float32, as a tiled matrix product whose
// rows are the batch's output pixels. Every output sums its terms in order.
#include "activation.cuh"

constexpr int kFloatThreads = 256;
constexpr int kFloatDepth = 16;  // of the tiles in shared memory

// A thread computes ThreadRows rows by four of the block's Columns.
template <int Columns, int ThreadRows>
struct FloatConvolution {
  static constexpr int kAcross = Columns / 4;
  static constexpr int kRows = kFloatThreads / kAcross * ThreadRows;
  static constexpr int kFetched = kRows / 64;  // rows of which a thread fetches one tap
  static constexpr int kPitch = kRows + 4;     // spreads the transposing stores over the banks

  const FloatConvolutionArguments& a;
  int top[kFetched], left[kFetched], start[kFetched];
  float4 inputs[kFetched], weights;
  float sums[ThreadRows][4];

  __device__ float* shared_inputs() { return reinterpret_cast<float*>(dynamic_shared()); }
  __device__ float4* shared_weights() {
    return reinterpret_cast<float4*>(shared_inputs() + kFloatDepth * kPitch);
  }
  __device__ int column() { return blockIdx.y * Columns + threadIdx.x % kAcross * 4; }
  __device__ bool fetches_weights() { return threadIdx.x < kFloatDepth * kAcross; }

  __device__ __forceinline__ void locate_windows() {
#pragma unroll
    for (int i = 0; i < kFetched; ++i) {
      const int row = blockIdx.x * kRows + 64 * i + threadIdx.x / 4;
      const int sample = row / a.out.width / a.out.height;
      const int y = row / a.out.width % a.out.height * a.window.stride_h - a.window.pad_top;
      const bool present = sample < a.samples;
      left[i] = row % a.out.width * a.window.stride_w - a.window.pad_left;
      top[i] = present ? y : a.in.height;
      start[i] = present ? offset_of(a.in, sample, y, left[i], 0) : 0;
    }
  }

  // Reads the next tiles into registers, while the last ones are multiplied.
  __device__ __forceinline__ void fetch(int depth) {
    const Tap tap = pointer<const Tap>(a.taps)[depth / 4 + threadIdx.x % 4];
#pragma unroll
    for (int i = 0; i < kFetched; ++i) {
      inputs[i] = make_float4(0, 0, 0, 0);
      if (contains(a.in, top[i] + tap.y, left[i] + tap.x)) {
        inputs[i] = pointer<const float4>(a.in.data)[(start[i] + tap.offset) / 4];
      }
    }
    if (fetches_weights()) {
      const size_t row = depth + threadIdx.x / kAcross;
      weights = pointer<const float4>(a.weights)[(row * a.columns + column()) / 4];
    }
  }

  __device__ __forceinline__ void share() {
#pragma unroll
    for (int i = 0; i < kFetched; ++i) {
      float* to = shared_inputs() + threadIdx.x % 4 * 4 * kPitch + 64 * i + threadIdx.x / 4;
      to[0] = inputs[i].x;
      to[kPitch] = inputs[i].y;
      to[2 * kPitch] = inputs[i].z;
      to[3 * kPitch] = inputs[i].w;
    }
    if (fetches_weights()) shared_weights()[threadIdx.x] = weights;
  }

  __device__ __forceinline__ void multiply() {
#pragma unroll
    for (int k = 0; k < kFloatDepth; ++k) {
      const float4 w = shared_weights()[k * kAcross + threadIdx.x % kAcross];
      const float* rows = shared_inputs() + k * kPitch + threadIdx.x / kAcross * ThreadRows;
#pragma unroll
      for (int i = 0; i < ThreadRows; i += 4) {
        const float4 four = *reinterpret_cast<const float4*>(rows + i);
        const float x[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          sums[i + j][0] = fmaf(x[j], w.x, sums[i + j][0]);
          sums[i + j][1] = fmaf(x[j], w.y, sums[i + j][1]);
          sums[i + j][2] = fmaf(x[j], w.z, sums[i + j][2]);
          sums[i + j][3] = fmaf(x[j], w.w, sums[i + j][3]);
        }
      }
    }
  }

  __device__ __forceinline__ void finish() {
    if (column() >= a.out.pitch) return;
    const float4 bias = pointer<const float4>(a.bias)[column() / 4];
    const int pixels = a.out.height * a.out.width;
#pragma unroll
    for (int i = 0; i < ThreadRows; ++i) {
      const int row = blockIdx.x * kRows + threadIdx.x / kAcross * ThreadRows + i;
      const int sample = row / pixels, within = row % pixels * a.out.pitch + column();
      if (sample >= a.samples) return;
      float4 residual = make_float4(0, 0, 0, 0);
      if (a.residual.data) {
        residual =
            pointer<const float4>(a.residual.data)[(sample * a.residual.stride + within) / 4];
      }
      pointer<float4>(a.out.data)[(sample * a.out.stride + within) / 4] =
          make_float4(activate_basic(a.activation, sums[i][0] + bias.x + residual.x),
                      activate_basic(a.activation, sums[i][1] + bias.y + residual.y),
                      activate_basic(a.activation, sums[i][2] + bias.z + residual.z),
                      activate_basic(a.activation, sums[i][3] + bias.w + residual.w));
    }
  }

  __device__ __forceinline__ void run() {
    locate_windows();
    fetch(0);
    for (int depth = 0; depth < a.depth; depth += kFloatDepth) {
      __syncthreads();
      share();
      __syncthreads();
      if (depth + kFloatDepth < a.depth) fetch(depth + kFloatDepth);
      multiply();
    }
    finish();
  }
};

extern "C" __global__ void __launch_bounds__(kFloatThreads, 2)
    convolve_float_256x16(const FloatConvolutionArguments a) {
  FloatConvolution<16, 4>{a}.run();
}

extern "C" __global__ void __launch_bounds__(kFloatThreads, 2)
    convolve_float_256x32(const FloatConvolutionArguments a) {
  FloatConvolution<32, 8>{a}.run();
}

extern "C" __global__ void __launch_bounds__(kFloatThreads, 2)
    convolve_float_128x64(const FloatConvolutionArguments a) {
  FloatConvolution<64, 8>{a}.run();
}
