// Whole stages of small networks, with the activations in shared memory from a
// stage's first convolution to its last. docs/internals/kernels.md counts the
// operations and the bytes.
//
// Each stage has a launch of its own so that a block can hold 32 KiB of activations a
// layer, which is several draws in the later stages. With one draw a block, ResNet-56
// would read three times the weights from L2 (1.7 MB a draw) to save 0.1 MB of device memory.
#include "ptx.cuh"

#if COLEP_TENSOR_CORES

#include "resident_warp.cuh"

// A stage of a CIFAR ResNet: its first convolution or a strided block, and then
// basic blocks. The trunk holds each block's input, and the branch its middle.
template <typename Warp>
__device__ __forceinline__ void run_residual(const ResidentStage& stage, int samples) {
  using Activations = typename Warp::Activations;
  const int first = blockIdx.x * Warp::kSamples, present = samples - first;
  const uint16_t* in = pointer<const uint16_t>(stage.in) + first * stage.in_stride;
  const Activations trunk{dynamic_shared()}, branch{dynamic_shared() + Activations::kBytes};
  Warp warp(stage);

  if constexpr (!Warp::kStartsAtImage) {
    // The input is twice the size and lies over both buffers, so nothing is
    // written until every warp has taken its shortcut too.
    const typename Warp::Input input{dynamic_shared()};
    input.clear_borders();
    input.load(in, stage.in_stride, present);
    __syncthreads();
    warp.start_from_bias();
    warp.template convolve<3, 2>(input);
    const typename Warp::Outputs outputs = warp.finish();
    const typename Warp::Shortcut shortcut = warp.read_shortcut(input);
    __syncthreads();
    warp.write(branch, outputs);
    trunk.clear_borders();
    branch.clear_borders();
    warp.start_from_bias();
    warp.add_shortcut(shortcut);
  } else {
    trunk.clear_borders();
    branch.clear_borders();
    branch.load_image(in);
    __syncthreads();
    warp.start_from_bias();
    warp.template convolve<1, 1>(branch);
    warp.write(trunk, warp.finish());
  }

  const auto first_half = [&] {
    __syncthreads();
    warp.start_from_bias();
    warp.template convolve<3, 1>(trunk);
    warp.write(branch, warp.finish());
    warp.start_from_residual(trunk);
  };
#pragma unroll 1
  for (int remaining = stage.blocks;;) {
    if constexpr (Warp::kStartsAtImage) first_half();
    __syncthreads();
    warp.template convolve<3, 1>(branch);
    warp.write(trunk, warp.finish());
    if (--remaining == 0) break;
    if constexpr (!Warp::kStartsAtImage) first_half();
  }

  uint16_t* out = pointer<uint16_t>(stage.out) + first * stage.out_stride;
  __syncthreads();
  if (stage.averaged) {
    trunk.store_means(out, stage.out_stride, present);
  } else {
    trunk.store(out, stage.out_stride, present);
  }
}

// Two convolutions and a max pool. Each yields twice the channels that the warps
// sum at once, so it takes two passes. The first's second pass replaces its input.
template <typename Warp>
__device__ __forceinline__ void run_pooled(const ResidentStage& stage, int samples) {
  using Activations = typename Warp::Activations;
  const int first = blockIdx.x * Warp::kSamples, present = samples - first;
  const uint16_t* in = pointer<const uint16_t>(stage.in) + first * stage.in_stride;
  const typename Warp::Doubled middle{dynamic_shared()};
  const Activations input{dynamic_shared() + Activations::kBytes};
  Warp warp(stage);

  middle.clear_borders();
  if constexpr (Warp::kStartsAtImage) {
    input.load_image(in);
  } else {
    input.load(in, stage.in_stride, present);
  }
  __syncthreads();
#pragma unroll 1
  for (int pass = 0; pass < 2; ++pass) {
    warp.start_from_bias();
    warp.template convolve<(Warp::kStartsAtImage ? 1 : Warp::kWindow), 1>(input);
    if (pass == 1) __syncthreads();
    warp.write(Activations{dynamic_shared() + pass * Activations::kBytes}, warp.finish());
  }
  __syncthreads();
  uint16_t* out = pointer<uint16_t>(stage.out) + first * stage.out_stride;
#pragma unroll 1
  for (int pass = 0; pass < 2; ++pass) {
    warp.start_from_bias();
    warp.template convolve<Warp::kWindow, 1>(middle);
    warp.store_maxima(warp.finish(), out + pass * Warp::kDepth, stage.out_stride, present);
  }
}

// Two blocks share a multiprocessor: one multiplies while the other ends a layer.
#define COLEP_RESIDENT(name, run, side, rows, tiles, radius)                      \
  extern "C" __global__ void __launch_bounds__(kResidentThreads, 2)               \
      name(const ResidentArguments a) {                                           \
    run<ResidentWarp<side, rows, tiles, radius>>(a.stages[blockIdx.y], a.samples); \
  }

COLEP_RESIDENT(resident_residual_16_3x3, run_residual, 32, 16, 2, 1)
COLEP_RESIDENT(resident_residual_32_3x3, run_residual, 16, 16, 2, 1)
COLEP_RESIDENT(resident_residual_64_3x3, run_residual, 8, 8, 4, 1)
COLEP_RESIDENT(resident_pooled_32_3x3, run_pooled, 32, 16, 2, 1)
COLEP_RESIDENT(resident_pooled_32_5x5, run_pooled, 32, 16, 2, 2)
COLEP_RESIDENT(resident_pooled_64_3x3, run_pooled, 16, 16, 2, 1)
COLEP_RESIDENT(resident_pooled_128_3x3, run_pooled, 8, 8, 4, 1)

#endif  // COLEP_TENSOR_CORES
