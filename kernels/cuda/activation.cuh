// The activations and their slopes. NaN passes through every kind.
#ifndef COLEP_ACTIVATION_CUH
#define COLEP_ACTIVATION_CUH

#include "tensor.cuh"

__device__ __forceinline__ float clip(float x, float low, float high) {
  return -max_or_nan(-max_or_nan(x, low), -high);
}

__device__ __forceinline__ float sigmoid(float x) { return 1 / (1 + expf(-x)); }

__device__ __forceinline__ float normal_cdf(float x) { return 0.5f + 0.5f * erff(0.70710678f * x); }

__device__ __forceinline__ float hard_swish(float x) {
  return x * clip(x * (1.f / 6) + 0.5f, 0, 1);
}

// SiLU and the tanh form of GELU are both x·sigmoid(linear·x + cubic·x³).
struct Gate {
  float linear, cubic;

  __device__ explicit Gate(int kind)
      : linear(kind == kSiLU ? 1 : 1.5957691f), cubic(kind == kSiLU ? 0 : 0.071354816f) {}
  __device__ float argument(float x) const { return x * fmaf(cubic * x, x, linear); }
};

// The kinds that plan calls basic.
__device__ __forceinline__ float activate_basic(const Activation& f, float x) {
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

__device__ __forceinline__ float activate(const Activation& f, float x) {
  switch (f.kind) {
    case kSiLU:
    case kTanhGELU:
      return x * sigmoid(Gate(f.kind).argument(x));
    case kGELU:
      return x * normal_cdf(x);
    case kHardSwish:
      return hard_swish(x);
    case kELU:
      return x > 0 ? x : f.slope * expm1f(x);
    case kSqrt:
      return sqrtf(x);
    case kReciprocal:
      return 1 / x;
    case kSoftplus:
      return max_or_nan(x, 0) + log1pf(expf(-fabsf(x)));
    default:
      return activate_basic(f, x);
  }
}

// Hands a kernel's loop the function to apply to all its sums, so that the kind is
// tested once. These kinds are cheap, and as exact as fp16 needs. The others,
// whose code would dwarf the rest, are separate steps.
template <typename Loop>
__device__ __forceinline__ void activate_fused(const Activation f, Loop loop) {
  if (f.kind == kIdentity) return;
  if (f.kind == kReLU) {
    loop([](float x) { return max_or_nan(x, 0); });
  } else if (f.kind == kLeakyReLU) {
    loop([f](float x) { return max_or_nan(x, f.slope * x); });
  } else if (f.kind == kClip) {
    loop([f](float x) { return clip(x, f.min, f.max); });
  } else if (f.kind == kSiLU || f.kind == kTanhGELU) {
    const Gate gate(f.kind);
    loop([gate](float x) { return fast_divide(x, 1 + fast_exp(-gate.argument(x))); });
  } else if (f.kind == kGELU) {
    loop([](float x) { return x * normal_cdf(x); });
  } else if (f.kind == kHardSwish) {
    loop([](float x) { return hard_swish(x); });
  } else if (f.kind == kELU) {
    loop([f](float x) { return x > 0 ? x : f.slope * (fast_exp(x) - 1); });
  } else {
    unknown_kind();
  }
}

// The slope of an activation, at its output for a basic kind and else at its input.
__device__ __forceinline__ float slope_at(const Activation& f, float at) {
  const float x = at, y = at;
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
    case kSiLU:
    case kTanhGELU: {
      const Gate gate(f.kind);
      const float open = sigmoid(gate.argument(x));
      return open * (1 + x * (1 - open) * fmaf(3 * gate.cubic * x, x, gate.linear));
    }
    case kGELU:
      return normal_cdf(x) + 0.39894228f * x * expf(-0.5f * x * x);
    case kHardSwish:
      return x <= -3 ? 0 : x >= 3 ? 1 : x / 3 + 0.5f;
    case kELU:
      return x > 0 ? 1 : f.slope * expf(x);
    case kSqrt:
      return x == 0 ? 0 : 0.5f / sqrtf(x);
    case kReciprocal:
      return -1 / (x * x);
    case kSoftplus:
      return sigmoid(x);
    default:
      return unknown_kind();
  }
}

#endif  // COLEP_ACTIVATION_CUH
