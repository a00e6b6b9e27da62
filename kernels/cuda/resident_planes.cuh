// How the resident kernels keep activations in shared memory.
#ifndef COLEP_RESIDENT_PLANES_CUH
#define COLEP_RESIDENT_PLANES_CUH

#include "resident.h"
#include "tensor.cuh"

// A block's square tensors, as one plane for every eight channels. A cell is
// those channels of one pixel, so any eight pixels in a row fill the banks once
// and every tap of a window is a constant offset. A column of zeros stands
// between rows, and if Framed a row of zeros between samples. Each plane starts
// Skew bytes further round the banks than the last.
template <int Side, int Depth, int Samples, bool Framed, int Skew>
struct Planes {
  static constexpr int kCell = 16;
  static constexpr int kPlanes = Depth / 8;
  static constexpr int kRowBytes = (Side + 1) * kCell;
  static constexpr int kRows = Samples * (Side + Framed) + Framed;
  static constexpr int kPlaneBytes = (kRows * kRowBytes + kCell + 127) / 128 * 128 + Skew;
  static constexpr int kBytes = kPlanes * kPlaneBytes;

  unsigned char* start;

  __device__ __forceinline__ unsigned char* cell(int plane, int sample, int y, int x) const {
    const int row = sample * (Side + Framed) + y + Framed;
    return start + plane * kPlaneBytes + row * kRowBytes + (x + 1) * kCell;
  }

  template <int N>
  __device__ __forceinline__ Halves<N>& at(int sample, int y, int x, int channel) const {
    return *reinterpret_cast<Halves<N>*>(cell(channel / 8, sample, y, x) + channel % 8 * 2);
  }

  __device__ __forceinline__ void clear_borders() const {
    for (unsigned i = threadIdx.x; i < kPlanes * (kRows + 1); i += kResidentThreads) {
      at<8>(0, int(i / kPlanes) - Framed, -1, i % kPlanes * 8) = {};
    }
    if constexpr (Framed) {
      for (unsigned i = threadIdx.x; i < (Samples + 1) * kPlanes * Side; i += kResidentThreads) {
        at<8>(i / Side / kPlanes, -1, i % Side, i / Side % kPlanes * 8) = {};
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

  // Loads an image of four channels so that each pixel holds its left neighbour,
  // itself and its right neighbour. A 3×3 window is then one column of cells.
  __device__ __forceinline__ void load_image(const uint16_t* in) const {
    static_assert(Samples == 1 && Depth == 16);
    const uint2* pixels = reinterpret_cast<const uint2*>(in);
#pragma unroll
    for (int first = 0; first < Side * Side; first += kResidentThreads) {
      const unsigned i = first + threadIdx.x, y = i / Side, x = i % Side;
      const uint2 left = x > 0 ? __ldg(pixels + i - 1) : make_uint2(0, 0);
      const uint2 middle = __ldg(pixels + i);
      const uint2 right = x < Side - 1 ? __ldg(pixels + i + 1) : make_uint2(0, 0);
      at<8>(0, y, x, 0) = {{left.x, left.y, middle.x, middle.y}};
      at<8>(0, y, x, 8) = {{right.x, right.y, 0, 0}};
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
