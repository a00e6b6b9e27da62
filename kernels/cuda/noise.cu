// Noisy, normalised copies of the images.
#include "noise.cuh"

// Any image. A thread has four values of one sample.
extern "C" __global__ void noise_any(const NoiseArguments a) {
  const int size = a.out.height * a.out.width * a.out.channels, quads = (size + 3) / 4;
  const int sample = thread_in_grid() / quads, quad = thread_in_grid() % quads;
  if (sample >= a.batch.samples) return;
  const Draw draw = draw_of(a.batch, sample);
  const float* pixels = pointer<const float>(a.pixels) + static_cast<size_t>(draw.image) * size;
  const Channels<4> normals = normals_of(a, draw, quad);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int flat = 4 * quad + i, channel = flat % a.out.channels;
    if (flat >= size) return;
    const int offset = offset_of_flat(a.out, sample, flat);
    store<1>(a.out, offset, {{noisy_value(a, pixels[flat], normals.at[i], channel)}});
    if (channel == a.out.channels - 1) {
      for (int pad = 1; channel + pad < a.out.pitch; ++pad) store<1>(a.out, offset + pad, {{0}});
    }
  }
}

// Three channels at a pitch of four, in fp16. A thread has four whole pixels,
// which are three Philox blocks and two 16-byte stores.
extern "C" __global__ void noise_colour(const NoiseArguments a) {
  const int groups = a.out.height * a.out.width / 4;
  const int sample = thread_in_grid() / groups, group = thread_in_grid() % groups;
  if (sample >= a.batch.samples) return;
  const Draw draw = draw_of(a.batch, sample);
  const float4* quads =
      pointer<const float4>(a.pixels) + static_cast<size_t>(draw.image) * groups * 3;
  Channels<8> pairs[2] = {};
#pragma unroll
  for (int q = 0; q < 3; ++q) {
    const float4 quad = quads[3 * group + q];
    const float pixels[4] = {quad.x, quad.y, quad.z, quad.w};
    const Channels<4> normals = normals_of(a, draw, 3 * group + q);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int pixel = (4 * q + i) / 3, channel = (4 * q + i) % 3;
      pairs[pixel / 2].at[pixel % 2 * 4 + channel] =
          noisy_value(a, pixels[i], normals.at[i], channel);
    }
  }
  store(a.out, sample * a.out.stride + 16 * group, pairs[0]);
  store(a.out, sample * a.out.stride + 16 * group + 8, pairs[1]);
}
