// One warp's share of a resident kernel's convolutions.
#ifndef COLEP_RESIDENT_WARP_CUH
#define COLEP_RESIDENT_WARP_CUH

#include "resident_planes.cuh"

// A block takes one sample of 32×32×16, two of 16×16×32 or four of 8×8×64. Side
// by side they are 32 pixels wide. Each of the four warps sums a strip of 16
// pixels by Rows rows by 8·Tiles channels, in 128 registers a lane.
// Windows reach Radius pixels from their centres.
template <int Side, int Rows, int Tiles, int Radius>
struct ResidentWarp {
  static constexpr int kWindow = 2 * Radius + 1;
  static constexpr int kDepth = 512 / Side, kSamples = 32 / Side;
  static constexpr int kColumns = kDepth / (8 * Tiles);
  static constexpr int kOwn = 2 * Tiles;  // consecutive channels that one lane holds
  static constexpr int kStepSize = kWindow * Tiles / 2 * 32;
  // A warp that spans all the rows skips the padding above and below them.
  static constexpr int kFrame = Rows < Side ? Radius : 0;
  static constexpr bool kStartsAtImage = Side == 32;
  static_assert(2 * (Side / Rows) * kColumns * 32 == kResidentThreads);

  // Shared memory holds two Activations, which can be read as one Doubled, or
  // else the input of a strided block.
  using Activations = Planes<Side, kDepth, kSamples, Radius, kFrame, 128 / Tiles>;
  using Doubled = Planes<Side, 2 * kDepth, kSamples, Radius, kFrame, 128 / Tiles>;
  using Input = Planes<2 * Side, kDepth / 2, kSamples, Radius, kFrame, 2048 / kDepth>;
  static_assert(Doubled::kBytes <= kResidentSharedBytes);
  static_assert(kStartsAtImage || Input::kBytes <= kResidentSharedBytes);

  // A step multiplies 16 input channels under one column of the window.
  struct Step {
    uint4 fragments[kWindow][Tiles / 2];
  };

  // A lane's outputs: in each row, those of two pixels eight apart.
  struct Outputs {
    Halves<kOwn> at[Rows][2];
  };

  // What a strided 1×1 convolution reads.
  struct Shortcut {
    uint32_t inputs[Input::kPlanes / 2][Rows][4];
  };

  int lane, strip, top, channel;
  const uint4* weights;
  const uint4* biases;
  Step next;  // read from L2 one step ahead of its use, also across layers
  Channels<kOwn> bias;
  float sums[Rows][Tiles][4];

  __device__ __forceinline__ explicit ResidentWarp(const ResidentStage& stage) {
    const int warp = threadIdx.x / 32, column = warp / 2 % kColumns;
    lane = threadIdx.x % 32;
    strip = warp % 2 * 16;
    top = Rows < Side ? warp / 2 / kColumns * Rows : 0;
    channel = (4 * column + lane % 4) * kOwn;
    weights = pointer<const uint4>(stage.weights) + column * stage.steps * kStepSize + lane;
    biases = pointer<const uint4>(stage.biases) + channel / 4;
    fetch_step();
    fetch_bias();
  }

  // Weights go from L2 straight to registers, one step ahead. Their packed order gives each
  // lane consecutive output channels, so results are stored without a shuffle.
  __device__ __forceinline__ void fetch_step() {
#pragma unroll
    for (int i = 0; i < kWindow * Tiles / 2; ++i) {
      next.fragments[i / (Tiles / 2)][i % (Tiles / 2)] = load_early(weights + 32 * i);
    }
    weights += kStepSize;
  }

  __device__ __forceinline__ void fetch_bias() {
#pragma unroll
    for (int i = 0; i < kOwn; i += 4) {
      const uint4 bits = load_early(biases + i / 4);
      bias.at[i] = __uint_as_float(bits.x);
      bias.at[i + 1] = __uint_as_float(bits.y);
      bias.at[i + 2] = __uint_as_float(bits.z);
      bias.at[i + 3] = __uint_as_float(bits.w);
    }
    biases += kDepth / 4;
  }

  __device__ __forceinline__ Halves<kOwn>& own(const Activations& planes, int row, int half) const {
    const unsigned pixel = strip + lane / 4 + 8 * half;
    return planes.template at<kOwn>(pixel / Side, top + row, pixel % Side, channel);
  }

  __device__ __forceinline__ float& sum(int row, int half, int i) {
    return sums[row][i / 2][2 * half + i % 2];
  }

  __device__ __forceinline__ void start_from_bias() {
#pragma unroll
    for (int place = 0; place < 2 * Rows; ++place) {
#pragma unroll
      for (int i = 0; i < kOwn; ++i) sum(place / 2, place % 2, i) = bias.at[i];
    }
  }

  // A lane reads only what it wrote itself, so this needs no barrier.
  __device__ __forceinline__ void start_from_residual(const Activations& planes) {
#pragma unroll
    for (int place = 0; place < 2 * Rows; ++place) {
      const Channels<kOwn> residual = unpack(own(planes, place / 2, place % 2));
#pragma unroll
      for (int i = 0; i < kOwn; ++i) sum(place / 2, place % 2, i) = bias.at[i] + residual.at[i];
    }
  }

  // The row of 16 bytes that this lane names to load_matrices, at the centre of
  // the window of the warp's first row of outputs.
  template <int Stride, typename From>
  __device__ __forceinline__ uint32_t origin(const From& from) const {
    const unsigned pixel = strip + lane % 16;
    return shared_address(from.cell(lane / 16, pixel / Side, top * Stride, pixel % Side * Stride));
  }

  // Adds a convolution over all the window's rows and Width of its columns.
  template <int Width, int Stride, typename From>
  __device__ __forceinline__ void convolve(const From& from) {
#pragma unroll 1
    for (int plane = 0; plane < From::kPlanes; plane += 2) {
      const uint32_t centre = origin<Stride>(from) + plane * From::kPlaneBytes;
#pragma unroll
      for (int x = -(Width / 2); x <= Width / 2; ++x) {
        add_step<Stride, From::kRowBytes>(centre + x * From::kCell);
      }
    }
  }

  // Each row of inputs is read once, and serves all the rows of the window.
  template <int Stride, int RowBytes>
  __device__ __forceinline__ void add_step(uint32_t column) {
    const Step current = next;
    fetch_step();
#pragma unroll
    for (int y = -Radius; y <= (Rows - 1) * Stride + Radius; ++y) {
      if (kFrame == 0 && (y < 0 || y >= Side * Stride)) continue;
      uint32_t inputs[4];
      load_matrices(inputs, column + y * RowBytes);
#pragma unroll
      for (int centre = y - Radius; centre <= y + Radius; ++centre) {
        if (centre < 0 || centre % Stride != 0 || centre / Stride >= Rows) continue;
        multiply(sums[centre / Stride], inputs, current.fragments[y - centre + Radius]);
      }
    }
  }

  __device__ __forceinline__ Shortcut read_shortcut(const Input& input) const {
    Shortcut shortcut;
#pragma unroll
    for (int i = 0; i < Input::kPlanes / 2 * Rows; ++i) {
      const int offset = i / Rows * 2 * Input::kPlaneBytes + i % Rows * 2 * Input::kRowBytes;
      load_matrices(shortcut.inputs[i / Rows][i % Rows], origin<2>(input) + offset);
    }
    return shortcut;
  }

  __device__ __forceinline__ void add_shortcut(const Shortcut& shortcut) {
#pragma unroll
    for (const auto& rows : shortcut.inputs) {
#pragma unroll
      for (int row = 0; row < Rows; ++row) multiply(sums[row], rows[row], next.fragments[0]);
      fetch_step();
    }
  }

  __device__ __forceinline__ static void multiply(float (&row)[Tiles][4],
                                                  const uint32_t (&inputs)[4],
                                                  const uint4 (&fragments)[Tiles / 2]) {
#pragma unroll
    for (int pair = 0; pair < Tiles / 2; ++pair) {
      multiply_add(row[2 * pair], inputs, fragments[pair].x, fragments[pair].y);
      multiply_add(row[2 * pair + 1], inputs, fragments[pair].z, fragments[pair].w);
    }
  }

  // Ends a layer with its ReLU.
  __device__ __forceinline__ Outputs finish() {
    fetch_bias();
    Outputs outputs;
#pragma unroll
    for (int place = 0; place < 2 * Rows; ++place) {
      const int row = place / 2, half = place % 2;
#pragma unroll
      for (int i = 0; i < kOwn; i += 2) {
        outputs.at[row][half].pairs[i / 2] =
            pack_rectified(sum(row, half, i), sum(row, half, i + 1));
      }
    }
    return outputs;
  }

  __device__ __forceinline__ void write(const Activations& planes, const Outputs& outputs) const {
#pragma unroll
    for (int place = 0; place < 2 * Rows; ++place) {
      own(planes, place / 2, place % 2) = outputs.at[place / 2][place % 2];
    }
  }

  // Stores the 2×2 maxima in a tensor of 2·kDepth channels. Lanes four apart hold
  // neighbouring pixels; one takes their left pair and the other their right.
  __device__ __forceinline__ void store_maxima(const Outputs& outputs, uint16_t* out, int stride,
                                               int present) const {
    const bool right = lane / 4 % 2;
    const unsigned pixel = strip + lane / 4 + 8 * right;
    const int sample = pixel / Side;
    out += sample * stride + (top / 2 * Side / 2 + pixel % Side / 2) * 2 * kDepth + channel;
#pragma unroll
    for (int row = 0; row < Rows; row += 2) {
      const auto &upper = outputs.at[row], &lower = outputs.at[row + 1];
      Halves<kOwn> maxima;
#pragma unroll
      for (int i = 0; i < Tiles; ++i) {
        const uint32_t first = max_halves(upper[0].pairs[i], lower[0].pairs[i]);
        const uint32_t second = max_halves(upper[1].pairs[i], lower[1].pairs[i]);
        const uint32_t neighbour = __shfl_xor_sync(~0u, right ? first : second, 4);
        maxima.pairs[i] = max_halves(right ? second : first, neighbour);
      }
      if (sample < present) {
        *reinterpret_cast<Halves<kOwn>*>(out + row / 2 * Side * kDepth) = maxima;
      }
    }
  }
};

#endif  // COLEP_RESIDENT_WARP_CUH
