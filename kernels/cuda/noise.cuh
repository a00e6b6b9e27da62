// Gaussian noise as a pure function of where it is used.
#ifndef COLEP_NOISE_CUH
#define COLEP_NOISE_CUH

#include "tensor.cuh"

__device__ __forceinline__ uint4 philox(uint4 counter, uint64_t seed) {
  constexpr uint64_t kMultiplier0 = 0xD2511F53, kMultiplier1 = 0xCD9E8D57;
  uint32_t key0 = static_cast<uint32_t>(seed), key1 = static_cast<uint32_t>(seed >> 32);
#pragma unroll
  for (int round = 0; round < 10; ++round) {
    const uint64_t product0 = kMultiplier0 * counter.x, product1 = kMultiplier1 * counter.z;
    counter = make_uint4(
        static_cast<uint32_t>(product1 >> 32) ^ counter.y ^ key0, static_cast<uint32_t>(product1),
        static_cast<uint32_t>(product0 >> 32) ^ counter.w ^ key1, static_cast<uint32_t>(product0));
    key0 += 0x9E3779B9;
    key1 += 0xBB67AE85;
  }
  return counter;
}

__device__ __forceinline__ void box_muller(uint32_t radial, uint32_t angular, float* normals) {
  constexpr float kStep = 0x1p-32f;
  // Near 1, a float cannot hold u but does hold 1 − u. What rounding u loses
  // there is, to first order, what its logarithm lacks.
  const bool upper = radial >> 31;
  const float distance = kStep * ((upper ? ~radial : radial) + 0.5f);
  const float u = upper ? 1 - distance : distance;
  const float log_u = logf(u) + (upper ? (1 - u) - distance : 0);
  const float radius = sqrtf(-2 * log_u);
  float sine, cosine;
  sincospif(2 * kStep * (static_cast<int32_t>(angular) + 0.5f), &sine, &cosine);
  normals[0] = radius * cosine;
  normals[1] = radius * sine;
}

// The standard normals of the pixels 4*quad to 4*quad + 3.
__device__ __forceinline__ Channels<4> normals_of(const NoiseArguments& a, Draw draw, int quad) {
  const uint32_t index = pointer<const Image>(a.batch.images)[draw.image].index;
  const uint4 words = philox(make_uint4(quad, draw.number, index, a.purpose), a.seed);
  Channels<4> normals;
  box_muller(words.x, words.y, normals.at);
  box_muller(words.z, words.w, normals.at + 2);
  return normals;
}

// Adds the noise in float32, then normalises.
__device__ __forceinline__ float noisy_value(const NoiseArguments& a, float pixel, float normal,
                                             int channel) {
  return fmaf(fmaf(a.sigma, normal, pixel), __ldg(pointer<const float>(a.scale) + channel),
              __ldg(pointer<const float>(a.shift) + channel));
}

#endif  // COLEP_NOISE_CUH
