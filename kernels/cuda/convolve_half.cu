// Convolution and dense layers on tensor cores: fp16 operands, float32 sums.
//
// A block computes a tile of samples × rows × columns of the output. The input
// under that tile, its patch, is copied to shared memory once, a slice of the
// channels at a time, and every tap of the window reads it there: a 3×3 layer
// moves a ninth of the bytes that gathering each window would. The host lays
// out the patch in tables (cgo/cuda/patch.go), so one kernel serves all windows.
//
// The weights come in the order that the lanes need them. Their columns are
// permuted so that a lane's sums are consecutive channels, which it stores in
// one access without a pass through shared memory.
#include "tensor.cuh"

#if COLEP_TENSOR_CORES

// A block has WarpsDown × WarpsAcross warps, each with Down × Across matrices
// of 16 rows × 8 channels. Staged weights travel with the patch through shared
// memory; others go from the cache straight to registers, a step ahead.
template <int WarpsDown, int WarpsAcross, int Down, int Across, bool Staged>
struct HalfConvolution {
  static constexpr int kThreads = 32 * WarpsDown * WarpsAcross;
  static constexpr int kRun = Across < 4 ? 4 : 8;  // consecutive channels in a lane
  static constexpr int kRuns = 2 * Across / kRun;
  static constexpr int kLoads = Across / 2;                      // of weights, a lane and step
  static constexpr int kStepWeights = WarpsAcross * kLoads * 32;  // in 16 bytes

  const HalfConvolutionArguments& a;
  int first_sample, first_y, first_x, channel_tile;
  float sums[Down][Across][4];

  __device__ int lane() { return threadIdx.x % 32; }
  __device__ int warp_across() { return threadIdx.x / 32 % WarpsAcross; }
  __device__ int warp_row() { return threadIdx.x / 32 / WarpsAcross * Down * 16; }
  __device__ int channel(int run) {
    return (channel_tile * WarpsAcross + warp_across()) * Across * 8 + (run * 4 + lane() % 4) * kRun;
  }
  __device__ float& sum(int row, int run, int i) {
    return sums[row / 2][(run * kRun + i) / 2][row % 2 * 2 + i % 2];
  }

  // Shared memory holds the taps, each cell's source, then the stages.
  __device__ int* taps() { return reinterpret_cast<int*>(dynamic_shared()); }
  __device__ int* sources() { return taps() + 2 * a.steps; }
  __device__ unsigned char* stage(int i) {
    return dynamic_shared() + a.table_bytes + i * a.stage_bytes;
  }
  __device__ const uint4* slice_weights(int slice) {
    return pointer<const uint4>(a.weights) +
           static_cast<size_t>(channel_tile * a.slices + slice) * a.steps * kStepWeights;
  }

  // Permutes the chunks of each 128 bytes, so that the same chunk of eight
  // consecutive cells lies in eight different banks.
  __device__ uint32_t swizzle(uint32_t address) {
    return address ^ ((address >> 3) & ((16u << a.chunk_shift) - 16));
  }

  __device__ __forceinline__ void locate_tile() {
    // Layers alternate in direction, and so begin with what is still in L2.
    first_sample = (a.backwards ? gridDim.y - 1 - blockIdx.y : blockIdx.y) * a.tile_samples;
    channel_tile = blockIdx.x % a.channel_tiles;
    first_x = blockIdx.x / a.channel_tiles % a.tiles_across * a.tile_width;
    first_y = blockIdx.x / a.channel_tiles / a.tiles_across * a.tile_height;
  }

  __device__ __forceinline__ void fill_tables() {
    const int top = first_y * a.window.stride_h - a.window.pad_top;
    const int left = first_x * a.window.stride_w - a.window.pad_left;
    for (int i = threadIdx.x; i < a.cell_count; i += kThreads) {
      const Place cell = __ldg(pointer<const Place>(a.cells) + i);
      const int sample = first_sample + (cell >> 20);
      const int y = top + (cell >> 10 & 1023), x = left + (cell & 1023);
      const bool inside = cell >= 0 && sample < a.samples && contains(a.in, y, x);
      sources()[i] = inside ? offset_of(a.in, sample, y, x, 0) : -1;
    }
    for (int i = threadIdx.x; i < 2 * a.steps; i += kThreads) {
      taps()[i] = __ldg(pointer<const int>(a.taps) + i);
    }
  }

  __device__ __forceinline__ void start_copy(int slice, int to_stage) {
    if (slice < a.slices) {
      const uint32_t start = shared_address(stage(to_stage)) + 16 * threadIdx.x;
      const int c = 8 * ((slice << a.chunk_shift) + (threadIdx.x & ((1 << a.chunk_shift) - 1)));
      uint32_t to = swizzle(start);
#pragma unroll 4
      for (int i = threadIdx.x >> a.chunk_shift; i < a.cell_count; i += kThreads >> a.chunk_shift) {
        const int source = sources()[i];
        const bool wanted = source >= 0 && c < a.in.pitch;
        copy_async(to, pointer<const uint16_t>(a.in.data) + (wanted ? source + c : 0), wanted);
        to += 16 * kThreads;
      }
      if (Staged) {
        const uint4* from = slice_weights(slice) + threadIdx.x;
#pragma unroll 4
        for (int i = 0; i + threadIdx.x < a.steps * kStepWeights; i += kThreads) {
          copy_async(start + a.patch_bytes + 16 * i, from + i, true);
        }
      }
    }
    commit_copies();
  }

  // A lane holds 2*Down rows. This finds the output pixel of one, if it has any.
  __device__ __forceinline__ bool locate_row(int row, int& sample, int& y, int& x) {
    const Place place = __ldg(&pointer<const Row>(a.rows)[warp_row() + 8 * row + lane() / 4].place);
    sample = first_sample + (place >> 20);
    y = first_y + (place >> 10 & 1023);
    x = first_x + (place & 1023);
    return place >= 0 && sample < a.samples && y < a.out.height && x < a.out.width;
  }

  // The sums start as bias plus residual, whose wait thus overlaps the patch's.
  __device__ __forceinline__ void start_sums() {
    Halves<kRun> residuals[2 * Down][kRuns] = {};
    if (a.residual.data) {
#pragma unroll
      for (int row = 0; row < 2 * Down; ++row) {
        int sample, y, x;
        const bool present = locate_row(row, sample, y, x);
#pragma unroll
        for (int run = 0; run < kRuns; ++run) {
          if (present && channel(run) < a.out.pitch) {
            residuals[row][run] =
                halves_at<kRun>(a.residual, offset_of(a.residual, sample, y, x, channel(run)));
          }
        }
      }
    }
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const float4* four = pointer<const float4>(a.bias) + channel(run) / 4;
      const float4 low = __ldg(four), high = __ldg(four + kRun / 8);
      const float bias[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
      for (int row = 0; row < 2 * Down; ++row) {
        const Channels<kRun> residual = unpack(residuals[row][run]);
#pragma unroll
        for (int i = 0; i < kRun; ++i) sum(row, run, i) = bias[i] + residual.at[i];
      }
    }
  }

  // One step: 16 of the depth, for all of the warp's rows and channels.
  __device__ __forceinline__ void multiply(const int (&starts)[Down], uint32_t tap,
                                           const uint4 (&weights)[kLoads]) {
    uint32_t inputs[Down][4];
#pragma unroll
    for (int i = 0; i < Down; ++i) load_matrices(inputs[i], swizzle(starts[i] + tap));
#pragma unroll
    for (int i = 0; i < Down; ++i) {
#pragma unroll
      for (int j = 0; j < kLoads; ++j) {
        multiply_add(sums[i][2 * j], inputs[i], weights[j].x, weights[j].y);
        multiply_add(sums[i][2 * j + 1], inputs[i], weights[j].z, weights[j].w);
      }
    }
  }

  __device__ __forceinline__ void accumulate() {
    int starts[Down];
#pragma unroll
    for (int i = 0; i < Down; ++i) {
      starts[i] = __ldg(&pointer<const Row>(a.rows)[warp_row() + 16 * i + lane() % 16].start);
    }
    const int own_weights = warp_across() * kLoads * 32 + lane();
    const uint4* stream = slice_weights(0) + own_weights;
    uint4 weights[kLoads], next[kLoads];
    if (!Staged) {
#pragma unroll
      for (int j = 0; j < kLoads; ++j) next[j] = load_early(stream + 32 * j);
    }
    int reading = 0, writing = a.stages - 1;
    for (int slice = 0; slice < a.slices; ++slice) {
      if (a.stages == 3) {
        wait_copies<1>();
      } else {
        wait_copies<0>();
      }
      __syncthreads();
      start_copy(slice + a.stages - 1, writing);
      const uint32_t patch = shared_address(stage(reading));
      const uint4* staged = reinterpret_cast<uint4*>(stage(reading) + a.patch_bytes) + own_weights;
#pragma unroll 2
      for (int step = 0; step < a.steps; ++step) {
        stream += kStepWeights;
#pragma unroll
        for (int j = 0; j < kLoads; ++j) {
          weights[j] = Staged ? staged[step * kStepWeights + 32 * j] : next[j];
          if (!Staged) next[j] = load_early(stream + 32 * j);
        }
        multiply(starts, patch + taps()[2 * step + lane() / 16], weights);
      }
      writing = reading;
      reading = reading + 1 == a.stages ? 0 : reading + 1;
    }
  }

  template <typename Function>
  __device__ __forceinline__ void apply(Function function) {
#pragma unroll
    for (int i = 0; i < Down * Across * 4; ++i) {
      float& value = sums[i / 4 / Across][i / 4 % Across][i % 4];
      value = function(value);
    }
  }

  // The kind is tested once, outside the unrolled loops. The host runs sigmoid
  // and tanh as a step of their own, since their code would dwarf the rest.
  __device__ __forceinline__ void activate_sums() {
    const Activation f = a.activation;
    if (f.kind == kReLU) {
      apply([](float x) { return max_or_nan(x, 0); });
    } else if (f.kind == kLeakyReLU) {
      apply([f](float x) { return max_or_nan(x, f.slope * x); });
    } else if (f.kind == kClip) {
      apply([f](float x) { return clip(x, f.min, f.max); });
    }
  }

  __device__ __forceinline__ Halves<kRun> packed(int row, int run) {
    Channels<kRun> channels;
#pragma unroll
    for (int i = 0; i < kRun; ++i) channels.at[i] = sum(row, run, i);
    return pack(channels);
  }

  __device__ __forceinline__ void store_sums() {
#pragma unroll
    for (int row = 0; row < 2 * Down; ++row) {
      int sample, y, x;
      if (!locate_row(row, sample, y, x)) continue;
#pragma unroll
      for (int run = 0; run < kRuns; ++run) {
        if (channel(run) >= a.out.pitch) continue;
        const int offset = offset_of(a.out, sample, y, x, channel(run));
        if (a.out.is_half) {
          halves_at<kRun>(a.out, offset) = packed(row, run);
          continue;
        }
#pragma unroll
        for (int i = 0; i < kRun; i += 2) {
          pointer<float2>(a.out.data)[(offset + i) / 2] =
              make_float2(sum(row, run, i), sum(row, run, i + 1));
        }
      }
    }
  }

  // For pooling, the host orders the rows so that a lane holds two pixels that
  // are above one another, and the lane four further their neighbours.
  __device__ __forceinline__ void store_maxima() {
#pragma unroll
    for (int row = 0; row < 2 * Down; row += 2) {
      int sample, y, x;
      const bool stores = locate_row(row, sample, y, x) && x % 2 == 0;
#pragma unroll
      for (int run = 0; run < kRuns; ++run) {
        Halves<kRun> largest = packed(row, run);
        const Halves<kRun> below = packed(row + 1, run);
#pragma unroll
        for (int i = 0; i < kRun / 2; ++i) {
          const uint32_t column = max_halves(largest.pairs[i], below.pairs[i]);
          largest.pairs[i] = max_halves(column, __shfl_xor_sync(~0u, column, 4));
        }
        if (stores && channel(run) < a.pooled.pitch) {
          halves_at<kRun>(a.pooled, offset_of(a.pooled, sample, y / 2, x / 2, channel(run))) =
              largest;
        }
      }
    }
  }

  __device__ __forceinline__ void run() {
    locate_tile();
    fill_tables();
    __syncthreads();
    for (int i = 0; i < a.stages - 1; ++i) start_copy(i, i);
    start_sums();
    accumulate();
    activate_sums();
    if (a.pooled.data) {
      store_maxima();
    } else {
      store_sums();
    }
  }
};

// The name gives the block's rows × channels and its warps. cgo/cuda/tile.go
// lists the same kernels, and chooses among them.
#define COLEP_CONVOLUTION(name, warps_down, warps_across, down, across, staged, blocks) \
  extern "C" __global__ void __launch_bounds__(32 * warps_down * warps_across, blocks)  \
      name(const HalfConvolutionArguments a) {                                          \
    HalfConvolution<warps_down, warps_across, down, across, staged>{a}.run();           \
  }

COLEP_CONVOLUTION(convolve_mma_256x16_4x1, 4, 1, 4, 2, false, 5)
COLEP_CONVOLUTION(convolve_mma_256x32_4x1, 4, 1, 4, 4, false, 4)
COLEP_CONVOLUTION(convolve_mma_128x64_2x2, 2, 2, 4, 4, false, 4)
COLEP_CONVOLUTION(convolve_mma_256x64_4x1, 4, 1, 4, 8, false, 2)
COLEP_CONVOLUTION(convolve_mma_128x128_2x2, 2, 2, 4, 8, false, 2)
COLEP_CONVOLUTION(convolve_mma_128x128_2x2_staged, 2, 2, 4, 8, true, 2)

#endif  // COLEP_TENSOR_CORES
