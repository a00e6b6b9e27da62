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
//
// In shallow layers the addressing costs more than the products. So one thread
// works out each pixel's address, and the lanes that need it look it up.
#include "activation.cuh"

#if COLEP_TENSOR_CORES

// A block has WarpsDown × WarpsAcross warps, each with Down × Across matrices
// of 16 rows × 8 channels. Staged weights travel with the patch through shared
// memory; others go from the cache straight to registers, a step ahead.
template <int WarpsDown, int WarpsAcross, int Down, int Across, bool Staged>
struct HalfConvolution {
  static constexpr int kThreads = 32 * WarpsDown * WarpsAcross;
  static constexpr int kRows = 16 * Down * WarpsDown;
  static constexpr int kRun = Across < 4 ? 4 : 8;  // consecutive channels in a lane
  static constexpr int kRuns = 2 * Across / kRun;
  static constexpr int kLoads = Across / 2;                       // of weights, a lane and step
  static constexpr int kStepWeights = WarpsAcross * kLoads * 32;  // in 16 bytes
  static constexpr int kStagedSteps = 4;  // at most: 64 channels of a layer without a window
  static_assert(!Staged || kStepWeights % kThreads == 0);

  const HalfConvolutionArguments& a;
  int first_sample, first_y, first_x, channel_tile;
  float sums[Down][Across][4];

  __device__ int lane() { return threadIdx.x % 32; }
  __device__ int warp_across() { return threadIdx.x / 32 % WarpsAcross; }
  __device__ int warp_row() { return threadIdx.x / 32 / WarpsAcross * Down * 16; }
  __device__ int channel(int run) {
    return (channel_tile * WarpsAcross + warp_across()) * Across * 8 +
           (run * 4 + lane() % 4) * kRun;
  }
  __device__ float& sum(int row, int run, int i) {
    return sums[row / 2][(run * kRun + i) / 2][row % 2 * 2 + i % 2];
  }

  // Shared memory holds the offset of each row's output and residual and of each
  // cell's input (negative for none), then the taps, then two stages.
  __device__ int* targets() { return reinterpret_cast<int*>(dynamic_shared()); }
  __device__ int* residuals() { return targets() + kRows; }
  __device__ int* sources() { return residuals() + kRows; }
  __device__ int* taps() { return sources() + a.cell_count; }
  __device__ unsigned char* stage(int slice) {
    return dynamic_shared() + a.table_bytes + slice % 2 * a.stage_bytes;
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
    const uint32_t tile = blockIdx.x * a.channel_tiles.reciprocal >> 40;
    const uint32_t tile_row = tile * a.tiles_across.reciprocal >> 40;
    channel_tile = blockIdx.x - tile * a.channel_tiles.value;
    first_x = (tile - tile_row * a.tiles_across.value) * a.tile_width;
    first_y = tile_row * a.tile_height;
  }

  __device__ __forceinline__ void locate_inputs() {
    const int top = first_y * a.window.stride_h - a.window.pad_top;
    const int left = first_x * a.window.stride_w - a.window.pad_left;
#pragma unroll 2
    for (int i = threadIdx.x; i < a.cell_count; i += kThreads) {
      const Place cell = __ldg(pointer<const Place>(a.cells) + i);
      const int sample = first_sample + (cell >> 20);
      const int y = top + (cell >> 10 & 1023), x = left + (cell & 1023);
      const bool inside = cell >= 0 && sample < a.samples && contains(a.in, y, x);
      sources()[i] = inside ? offset_of(a.in, sample, y, x, 0) : -1;
    }
#pragma unroll 1
    for (int i = threadIdx.x; i < 2 * a.steps; i += kThreads) {
      taps()[i] = __ldg(pointer<const int>(a.taps) + i);
    }
  }

  // Of a 2×2 that is pooled, only the first pixel has a target.
  __device__ __forceinline__ void locate_outputs() {
#pragma unroll
    for (int i = 0; i < kRows; i += kThreads) {
      const int row = i + threadIdx.x;
      if (kRows % kThreads != 0 && row >= kRows) break;
      const Place place = __ldg(&pointer<const Row>(a.rows)[row].place);
      const int sample = first_sample + (place >> 20);
      const int y = first_y + (place >> 10 & 1023), x = first_x + (place & 1023);
      const bool present = place >= 0 && sample < a.samples && y < a.out.height && x < a.out.width;
      if (a.pooled.data) {
        targets()[row] = present && x % 2 == 0 ? offset_of(a.pooled, sample, y / 2, x / 2, 0) : -1;
      } else {
        targets()[row] = present ? offset_of(a.out, sample, y, x, 0) : -1;
      }
      if (a.residual.data) residuals()[row] = present ? offset_of(a.residual, sample, y, x, 0) : -1;
    }
  }

  // A lane holds 2*Down rows. This is one's entry in a table, or negative if
  // the lane's run lies past the last channel.
  __device__ __forceinline__ int entry(const int* table, int row, int run) {
    return table[warp_row() + 8 * row + lane() / 4] | (channel(run) < a.out.pitch ? 0 : -1);
  }

  // The lane's run of the pixel at an offset.
  template <typename Element, typename Run>
  __device__ __forceinline__ Run& run_at(const Tensor& t, int offset, int run) {
    const uint32_t element = offset + channel(run);
    return *reinterpret_cast<Run*>(pointer<Element>(t.data) + element);
  }

  __device__ __forceinline__ void start_copy(int slice) {
    const int thread = threadIdx.x, shift = a.chunk_shift;
    const uint32_t start = shared_address(stage(slice)) + 16 * thread;
    const int c = 8 * ((slice << shift) + (thread & ((1 << shift) - 1)));
    const int least = c < a.in.pitch ? 0 : INT32_MAX;  // of the sources that are read
    const int stride = kThreads >> shift;
    uint32_t to = swizzle(start);
#pragma unroll 1
    for (int first = thread >> shift; first < a.cell_count; first += 4 * stride) {
      // Four are looked up together, since a lookup may not pass a copy.
      int from[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) from[i] = sources()[min(first + i * stride, a.cell_count - 1)];
#pragma unroll
      for (int i = 0; i < 4; ++i, to += 16 * kThreads) {
        const uint16_t* input = pointer<uint16_t>(a.in.data) + static_cast<uint32_t>(from[i] + c);
        if (first + i * stride < a.cell_count) copy_async(to, input, from[i] >= least);
      }
    }
    if (Staged) {
      const uint4* weights = slice_weights(slice) + thread;
#pragma unroll
      for (int i = 0; i < kStagedSteps * kStepWeights; i += kThreads) {
        if (i < a.steps * kStepWeights)
          copy_async(start + a.patch_bytes + 16 * i, weights + i, true);
      }
    }
    commit_copies();
  }

  // The sums start as bias plus residual, whose wait thus overlaps the patch's.
  template <bool Residual>
  __device__ __forceinline__ void start_sums() {
    Halves<kRun> residual[2 * Down][kRuns] = {};
#pragma unroll
    for (int i = 0; i < (Residual ? 2 * Down * kRuns : 0); ++i) {
      const int row = i / kRuns, run = i % kRuns, offset = entry(residuals(), row, run);
      if (offset >= 0) residual[row][run] = run_at<uint16_t, Halves<kRun>>(a.residual, offset, run);
    }
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const float4* four = pointer<const float4>(a.bias) + channel(run) / 4;
      const float4 low = __ldg(four), high = __ldg(four + kRun / 8);
      const float bias[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
      for (int row = 0; row < 2 * Down; ++row) {
        const Channels<kRun> added = unpack(residual[row][run]);
#pragma unroll
        for (int i = 0; i < kRun; ++i)
          sum(row, run, i) = Residual ? bias[i] + added.at[i] : bias[i];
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

  __device__ __forceinline__ void accumulate(const int (&starts)[Down]) {
    const int own_weights = warp_across() * kLoads * 32 + lane();
    const uint4* stream = slice_weights(0) + own_weights;
    uint4 weights[kLoads], next[kLoads];
    if (!Staged) {
#pragma unroll
      for (int j = 0; j < kLoads; ++j) next[j] = load_early(stream + 32 * j);
    }
    for (int slice = 0; slice < a.slices; ++slice) {
      wait_copies<0>();
      __syncthreads();
      if (slice + 1 < a.slices) start_copy(slice + 1);
      const uint32_t patch = shared_address(stage(slice));
      const uint4* staged = reinterpret_cast<uint4*>(stage(slice) + a.patch_bytes) + own_weights;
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

  // Rounding to fp16 includes the ReLU.
  __device__ __forceinline__ void activate_sums() {
    if (a.activation.kind == kReLU && (a.out.is_half || a.pooled.data)) return;
    activate_fused(a.activation, [&](auto function) { apply(function); });
  }

  template <bool Rectify>
  __device__ __forceinline__ Halves<kRun> packed(int row, int run) {
    Halves<kRun> halves;
#pragma unroll
    for (int i = 0; i < kRun / 2; ++i) {
      const float low = sum(row, run, 2 * i), high = sum(row, run, 2 * i + 1);
      halves.pairs[i] = Rectify ? pack_rectified(low, high) : pack_halves(low, high);
    }
    return halves;
  }

  // For pooling, the host orders the rows so that a lane holds two pixels that
  // are above one another, and the lane four further their neighbours.
  template <bool Rectify>
  __device__ __forceinline__ Halves<kRun> maxima(int row, int run) {
    Halves<kRun> largest = packed<Rectify>(row, run);
    const Halves<kRun> below = packed<Rectify>(row + 1, run);
#pragma unroll
    for (int i = 0; i < kRun / 2; ++i) {
      const uint32_t column = max_halves(largest.pairs[i], below.pairs[i]);
      largest.pairs[i] = max_halves(column, __shfl_xor_sync(~0u, column, 4));
    }
    return largest;
  }

  // Calls store(row, run, offset) for every Step-th of the lane's rows. All the
  // offsets are read first, as the compiler would not move a read past a store.
  template <int Step, typename Store>
  __device__ __forceinline__ void each_target(Store store) {
    int offsets[2 * Down * kRuns];
#pragma unroll
    for (int i = 0; i < 2 * Down * kRuns; ++i) offsets[i] = entry(targets(), i / kRuns, i % kRuns);
#pragma unroll
    for (int i = 0; i < 2 * Down * kRuns; ++i) {
      if (i / kRuns % Step == 0) store(i / kRuns, i % kRuns, offsets[i]);
    }
  }

  template <bool Rectify>
  __device__ __forceinline__ void store_halves() {
    if (a.pooled.data) {
      each_target<2>([&](int row, int run, int offset) {
        const Halves<kRun> halves = maxima<Rectify>(row, run);
        if (offset >= 0) run_at<uint16_t, Halves<kRun>>(a.pooled, offset, run) = halves;
      });
    } else {
      each_target<1>([&](int row, int run, int offset) {
        const Halves<kRun> halves = packed<Rectify>(row, run);
        if (offset >= 0) run_at<uint16_t, Halves<kRun>>(a.out, offset, run) = halves;
      });
    }
  }

  __device__ __forceinline__ void store_floats() {
    each_target<1>([&](int row, int run, int offset) {
#pragma unroll
      for (int i = 0; i < kRun && offset >= 0; i += 2) {
        run_at<float, float2>(a.out, offset + i, run) =
            make_float2(sum(row, run, i), sum(row, run, i + 1));
      }
    });
  }

  __device__ __forceinline__ void run() {
    int starts[Down];
#pragma unroll
    for (int i = 0; i < Down; ++i) {
      starts[i] = __ldg(&pointer<const Row>(a.rows)[warp_row() + 16 * i + lane() % 16].start);
    }
    locate_tile();
    locate_outputs();
    locate_inputs();
    __syncthreads();
    start_copy(0);
    a.residual.data ? start_sums<true>() : start_sums<false>();
    accumulate(starts);
    activate_sums();
    if (!a.out.is_half && !a.pooled.data) {
      store_floats();
    } else {
      a.activation.kind == kReLU ? store_halves<true>() : store_halves<false>();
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

COLEP_CONVOLUTION(convolve_mma_256x16_4x1, 4, 1, 4, 2, false, 6)
COLEP_CONVOLUTION(convolve_mma_256x32_4x1, 4, 1, 4, 4, false, 4)
COLEP_CONVOLUTION(convolve_mma_128x32_4x1, 4, 1, 2, 4, false, 7)
COLEP_CONVOLUTION(convolve_mma_128x64_2x2, 2, 2, 4, 4, false, 4)
COLEP_CONVOLUTION(convolve_mma_128x64_2x2_staged, 2, 2, 4, 4, true, 4)
COLEP_CONVOLUTION(convolve_mma_64x64_2x2, 2, 2, 2, 4, false, 7)
COLEP_CONVOLUTION(convolve_mma_64x128_1x4, 1, 4, 4, 4, false, 4)
COLEP_CONVOLUTION(convolve_mma_128x128_2x4_staged, 2, 4, 4, 4, true, 2)

#endif  // COLEP_TENSOR_CORES
