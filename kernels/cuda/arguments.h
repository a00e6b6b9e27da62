// What the host hands to the kernels. Every kernel takes one of these structs
// by value. This file is plain C, so that cgo reads the same definitions.
#ifndef COLEP_ARGUMENTS_H
#define COLEP_ARGUMENTS_H

#include <stdint.h>

// A place in device memory; 0 is none.
typedef uint64_t Address;

// A batch of tensors. Element (y, x, c) of a sample is at
// sample*stride + (y*width + x)*pitch + c, which the host keeps below 2³¹.
// The channels from `channels` up to `pitch` are padding, and hold finite values.
typedef struct {
  Address data;
  int32_t height, width, channels, pitch, stride;
  int32_t is_half;
} Tensor;

typedef struct {
  int32_t height, width, stride_h, stride_w, pad_top, pad_left;
} Window;

// cgo/cuda/kinds.go gives the Go counterpart of each.
enum { kIdentity, kReLU, kLeakyReLU, kClip, kSigmoid, kTanh };
enum { kSiLU = kTanh + 1, kGELU, kTanhGELU, kHardSwish, kELU, kSqrt, kReciprocal, kSoftplus };
enum { kLinear, kLogSumExp, kLog, kExp };
enum { kLAC, kAPS, kVote };
enum { kSoftmaxHead, kSigmoidHead, kProbabilityHead };

typedef struct {
  int32_t kind;
  float slope, min, max;
} Activation;

typedef struct {
  uint32_t index;
  float uniform;
} Image;

// Consecutive (image, draw) pairs. Sample s is draw from + (skip + s) % draws
// of image first_image + (skip + s) / draws.
typedef struct {
  Address images;
  uint32_t first_image, from, draws, skip;
  int32_t samples;
} Batch;

typedef struct {
  Tensor out;
  Batch batch;
  Address pixels;
  Address scale, shift;  // the normalisation, by channel
  uint64_t seed;
  uint32_t purpose;
  float sigma;
} NoiseArguments;

enum { kDepthwiseThreads = 128, kDepthwiseRun = 4, kMeanChannels = 32 };

// For the kernels of element.cuh. The second tensor is an operand or the residual.
typedef struct {
  Tensor in, second, out;
  Window window;
  Activation activation;
  Address weights, bias, index;
  int32_t samples;
  int32_t count_padding;
  int32_t channel_offset;
  int32_t share;  // of each output row that this input fills, from channel_offset
  int32_t groups;
  int32_t team;  // the lanes that share a pixel, a power of two
  float epsilon;
} MapArguments;

// A list of matrices in a tensor, as plan.Matrices describes it.
typedef struct {
  Tensor tensor;
  int32_t rows, columns, heads, offset, transposed;
} Matrices;

enum { kProductThreads = 128, kProductSide = 64, kProductSharedBytes = 2 * 64 * 33 * 4 };

typedef struct {
  Matrices left, right, out;
  int32_t depth, tiles_down, tiles_across;
  float scale;
} ProductArguments;

enum { kAttentionThreads = 128, kAttentionTile = 64 };

typedef struct {
  Matrices queries, keys, values, out;
  int32_t tiles;  // of one head's queries
  float scale;
} AttentionArguments;

// Four consecutive channels under one place of a window.
typedef struct {
  int32_t y, x, offset;
} Tap;

typedef struct {
  Tensor in, residual, out;
  Window window;
  Activation activation;
  Address weights;  // [depth][columns]
  Address bias, taps;
  int32_t samples, depth, columns;
} FloatConvolutionArguments;

// A number, and 2⁴⁰ over it rounded up, which makes a division a multiplication.
typedef struct {
  uint64_t reciprocal;
  uint32_t value;
} Divisor;

// A place in a tile: sample << 20 | y << 10 | x, or negative for none.
typedef int32_t Place;

// A row of a block's matrix product: the output that it yields, and the byte
// of the patch at which its window starts.
typedef struct {
  Place place;
  int32_t start;
} Row;

typedef struct {
  Tensor in, residual, out;
  Tensor pooled;  // receives the output's 2×2 maxima
  Window window;
  Activation activation;
  Address weights, bias;
  Address cells;  // the Place of each pixel of the patch
  Address rows;
  Address taps;  // for each 8 of a slice's depth, its bytes from a window's start
  int32_t samples;
  int32_t tile_samples, tile_height, tile_width;
  Divisor tiles_across, channel_tiles;
  int32_t cell_count;
  int32_t chunk_shift;  // a slice has 8 << chunk_shift channels
  int32_t slices, steps;
  int32_t stage_bytes, patch_bytes, table_bytes;
  int32_t backwards;
} HalfConvolutionArguments;

typedef struct {
  int32_t first, count, activation;
  float temperature;
} Head;

typedef struct {
  int32_t column, leaf, model;
} HeadColumn;

// The circuit's registers are [register][sample].
typedef struct {
  Batch batch;
  Address logits, registers, heads, columns;
  Address fault;  // the least image << 32 | model that gave a bad output
  int32_t width, leaves, head_count;
} LeavesArguments;

typedef struct {
  int32_t op, out, first, count;
  float bias;
} Instruction;

typedef struct {
  int32_t source;
  float coefficient;
} Term;

typedef struct {
  Address registers, instructions, terms;
  int32_t samples, count;
} CircuitArguments;

enum { kBins = 2048, kPiece = 256 };

typedef struct {
  Batch batch;
  Address registers;
  Address sources;  // the register of each column
  Address sums, squares, histograms, edges;
  int32_t columns, images, pieces;
  int32_t sums_stride, lists_stride;  // the columns, and the histograms, of one image
  int32_t first_list;                 // the histogram of the first column
  int32_t listed;                     // whether that is a uint16 for each draw instead of counts
  int32_t kind, free_ranks;
  float penalty;
} StatisticsArguments;

#endif  // COLEP_ARGUMENTS_H
