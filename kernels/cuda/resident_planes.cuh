// How the resident kernels keep activations in shared memory.
#ifndef COLEP_RESIDENT_PLANES_CUH
#define COLEP_RESIDENT_PLANES_CUH

#include "resident.h"
#include "tensor.cuh"

// A block's square tensors, as one plane for every eight channels. A cell is
// those channels of one pixel, so any eight pixels in a row fill the banks once
// and every tap of a window is a constant offset. Border columns of zeros stand
// between rows, and Frame rows of zeros around samples. Each plane starts Skew
// bytes further round the banks than the last. Strided convolutions have
// two-way conflicts.
template <int Side, int Depth, int Samples, int Border, int Frame, int Skew>
struct Planes {
  static constexpr int kCell = 16;
  static constexpr int kPlanes = Depth / 8;
  static constexpr int kRowBytes = (Side + Border) * kCell;
  static constexpr int kRows = Samples * (Side + Frame) + Frame;
  static constexpr int kPlaneBytes = (kRows * kRowBytes + Border * kCell + 127) / 128 * 128 + Skew;
  static constexpr int kBytes = kPlanes * kPlaneBytes;

  unsigned char* start;

  __device__ __forceinline__ unsigned char* cell(int plane, int sample, int y, int x) const {
    const int row = sample * (Side + Frame) + y + Frame;
    return start + plane * kPlaneBytes + row * kRowBytes + (x + Border) * kCell;
  }

  template <int N>
  __device__ __forceinline__ Halves<N>& at(int sample, int y, int x, int channel) const {
    return *reinterpret_cast<Halves<N>*>(cell(channel / 8, sample, y, x) + channel % 8 * 2);
  }

  __device__ __forceinline__ void clear_borders() const {
    for (unsigned i = threadIdx.x; i < kPlanes * (kRows + 1); i += kResidentThreads) {
#pragma unroll
      for (int x = -Border; x < 0; ++x) at<8>(0, int(i / kPlanes) - Frame, x, i % kPlanes * 8) = {};
    }
    for (unsigned i = threadIdx.x; i < (Samples + 1) * kPlanes * Side; i += kResidentThreads) {
#pragma unroll
      for (int y = -Frame; y < 0; ++y) {
        at<8>(i / Side / kPlanes, y, i % Side, i / Side % kPlanes * 8) = {};
      }
    }
  }

  // Calls visit(sample, y, x, channel, offset within the sample) for this
  // thread's share of the cells, in the order of device memory.
  template <typename Visit>
  __device__ __forceinline__ void for_each_cell(Visit visit) const {
    constexpr int kCells = Side * Side * kPlanes;
#pragma unroll 8
    for (unsigned i = threadIdx.x; i < Samples * kCells; i += kResidentThreads) {
      const unsigned pixel = i % kCells / kPlanes;
      visit(i / kCells, pixel / Side, pixel % Side, i % kPlanes * 8, i % kCells * 8);
    }
  }

  // Samples from `present` on become zeros.
  __device__ __forceinline__ void load(const uint16_t* in, int stride, int present) const {
    for_each_cell([&](int sample, int y, int x, int channel, int offset) {
      const bool wanted = sample < present;
      copy_async(shared_address(cell(channel / 8, sample, y, x)),
                 in + (wanted ? sample * stride + offset : 0), wanted);
    });
    commit_copies();
    wait_copies<0>();
  }

  // Loads a colour image so that each pixel holds a whole row of its window,
  // which then is one column of cells: five pixels' first two channels, and then
  // their third.
  __device__ __forceinline__ void load_image(const uint16_t* in) const {
    static_assert(Samples == 1 && Depth == 16 && Border <= 2);
    const uint2* pixels = reinterpret_cast<const uint2*>(in);
#pragma unroll
    for (int first = 0; first < Side * Side; first += kResidentThreads) {
      const unsigned i = first + threadIdx.x, y = i / Side, x = i % Side;
      uint2 row[5] = {};
#pragma unroll
      for (int tap = 0; tap <= 2 * Border; ++tap) {
        if (x + tap - Border < Side) row[tap] = __ldg(pixels + i + tap - Border);
      }
      const auto thirds = [](uint2 low, uint2 high) { return (low.y & 0xffff) | high.y << 16; };
      at<8>(0, y, x, 0) = {{row[0].x, row[1].x, row[2].x, row[3].x}};
      at<8>(0, y, x, 8) = {
          {row[4].x, thirds(row[0], row[1]), thirds(row[2], row[3]), thirds(row[4], {})}};
    }
  }

  __device__ __forceinline__ void store(uint16_t* out, int stride, int present) const {
    for_each_cell([&](int sample, int y, int x, int channel, int offset) {
      if (sample >= present) return;
      *reinterpret_cast<Halves<8>*>(out + sample * stride + offset) = at<8>(sample, y, x, channel);
    });
  }

  __device__ __forceinline__ void store_means(uint16_t* out, int stride, int present) const {
    const int sample = threadIdx.x / (Depth / 2), channel = threadIdx.x % (Depth / 2) * 2;
    if (sample >= min(present, Samples)) return;
    float low = 0, high = 0;
    for (int y = 0; y < Side; ++y) {
#pragma unroll
      for (int x = 0; x < Side; ++x) {
        const uint32_t pair = at<2>(sample, y, x, channel).pairs[0];
        low += low_half(pair);
        high += high_half(pair);
      }
    }
    *reinterpret_cast<uint32_t*>(out + sample * stride + channel) =
        pack_halves(low / (Side * Side), high / (Side * Side));
  }
};

#endif  // COLEP_RESIDENT_PLANES_CUH
