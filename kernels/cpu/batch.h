// The work of one call into the kernels, as Go lays it out.
//
// A batch is a few groups of samples; a group fills the lanes of a vector.
// Tensors are [y][x][channel][lane] in a thread's own arena, and offsets count
// vectors. Everything else is read-only and shared by the threads.

#ifndef COLEP_BATCH_H
#define COLEP_BATCH_H

#include <stdbool.h>
#include <stdint.h>

enum { AVX512_LANES = 16, AVX2_LANES = 8, PORTABLE_LANES = 4 };

// Older compilers know nothing of AVX-512 BF16.
#if defined(__x86_64__) && (__GNUC__ >= 10 || __clang_major__ >= 12)
#define COMPILES_BF16
#endif

// A tensor of group g starts at offset + g * stride. The stride is 0 where the
// groups take turns in the same memory. A paired tensor is in bfloat16; see pairs.h.
struct tensor {
    int64_t offset, stride;
    bool paired;
};

struct shape {
    int32_t height, width, channels;
};

struct window {
    int32_t height, width, stride_y, stride_x, pad_top, pad_left;
};

enum activation_kind {
    IDENTITY,
    RELU,
    LEAKY_RELU,
    CLIP,
    SIGMOID,
    TANH,
    SILU,
    GELU,
    TANH_GELU,
    HARD_SWISH,
    ELU,
    SQUARE_ROOT,
    RECIPROCAL,
    SOFTPLUS,
    COARSE_GELU, // for an output that is rounded to bfloat16
};

struct activation {
    enum activation_kind kind;
    float slope, min, max;
};

// Weights are packed in panels of a few output channels, as [input][channel].
// This is the width of the next panel when so many channels are left.
static inline int panel_width(int left) {
    if (left >= 6 && left != 8) {
        return 6;
    }
    return left >= 4 ? 4 : left == 3 ? 3 : 1;
}

// widest_panels_end is where the first narrower panel of so many channels starts.
static inline int widest_panels_end(int channels) {
    int left = channels % 6;
    return left == 2 && channels > 2 ? channels - 8 : channels - left;
}

// A task is part of a direct convolution: one or two output pixels, a range of
// output channels, and one slab of the weights. It reads `rows` runs of inputs
// that lie inside the image, so that padding costs nothing.
struct task {
    int64_t slab;  // offset of the slab in the weights
    int32_t depth; // inputs that the slab covers
    int32_t skip;  // of those, how many precede the first run
    int32_t rows, run;
    int32_t in[2], out[2];
    int32_t channel_from, channel_to;
    int32_t group; // the first group that it serves, in a step across groups
    int8_t pixels;
    bool first, last; // among the tasks that add to these outputs
};

// A span copies consecutive elements, or writes zeros if `from` is negative.
struct span {
    int32_t from, to, length;
};

// A depthwise convolution takes a band of channels at a time, and a strip of pixels.
enum { BAND = 12, DEPTHWISE_STRIP = 7 };

// A product of matrices takes so many rows of A, and so much of the depth, at a
// time. B is packed in panels of columns.
enum { MATMUL_ROWS = 8, MATMUL_DEPTH = 68, MATMUL_PANEL = 3 };

// Matrix m of a tensor is head m % heads of block m / heads.
struct matrices {
    int32_t offset, heads;
    int32_t block_stride, head_stride, row_stride, column_stride;
};

struct product {
    struct matrices a, b, out;
    int32_t count, rows, columns, depth;
    float scale;
};

struct term {
    int32_t source;
    float coefficient;
};

// Taps give each row, or each column, of a resampled image so many terms.
struct taps {
    const int32_t *counts;
    const struct term *terms;
};

enum op {
    OP_DIRECT,
    OP_WINOGRAD,
    OP_DEPTHWISE,
    OP_AFFINE,
    OP_NORMALIZE,
    OP_MULTIPLY,
    OP_MATMUL,
    OP_SOFTMAX,
    OP_RESAMPLE,
    OP_COPY,
    OP_ROUND,
    OP_MAX_POOL,
    OP_AVERAGE_POOL,
    OP_ACTIVATION_GRADIENT,
    OP_NORMALIZE_GRADIENT,
    OP_MAX_POOL_GRADIENT,
    OP_AVERAGE_POOL_GRADIENT,
};

struct step {
    enum op op;
    bool across_groups; // serves all groups at once, to read its weights once
    bool paired;        // multiplies pairs, and its weights are pairs
    bool has_residual, count_padding;
    struct tensor in, out, scratch;
    struct tensor second; // the residual, or the second operand
    struct shape in_shape, second_shape, out_shape;
    struct window window;
    float floor;                  // 0 for a ReLU, applied in registers, else minus infinity
    struct activation activation; // any but a ReLU, or the one whose slope is taken
    const float *weights, *bias;
    const struct task *tasks;
    const struct span *spans;
    int32_t count; // of tasks or spans
    int32_t tiles; // in a block of Winograd's algorithm
    int32_t plane; // vectors in a plane or a row of the scratch tensor

    // A depthwise convolution's neighbours.
    const struct step *feeder;  // a direct convolution that makes its input, or NULL
    const int32_t *feeder_rows; // where the feeder's tasks for each row begin
    float mean_factor;          // if not 0, the outputs times this are added to `second`

    int32_t groups; // of a normalisation, or 0 for one of each pixel
    float epsilon;
    const struct product *product;
    const struct taps *rows, *columns;
};

enum head_kind { HEAD_SOFTMAX, HEAD_SIGMOID, HEAD_PROBABILITY };

struct head {
    enum head_kind kind;
    float temperature;
    int32_t count;
    const int32_t *columns, *leaves;
};

enum instruction_op { CIRCUIT_LINEAR, CIRCUIT_LOG_SUM_EXP, CIRCUIT_LOG, CIRCUIT_EXP };

// An instruction's terms follow those of the instruction before it.
struct instruction {
    enum instruction_op op;
    int32_t out, terms;
    float bias;
};

enum score_kind { SCORE_LAC, SCORE_APS, SCORE_VOTE };

struct score {
    enum score_kind kind;
    float penalty;
    int32_t free_ranks, instruction_count;
    const struct instruction *instructions;
    const struct term *terms;
    const int32_t *outputs; // the register of each class
};

// A reduction turns the output into the values that statistics are kept of:
// the leaves, then each score's classes, then the sample's fault, which is 0
// or one more than a column that cannot be turned into probabilities.
struct reduction {
    int32_t classes, leaves, head_count, score_count;
    const struct head *heads;
    const struct score *scores;
    struct tensor registers, values;
};

// A port is a tensor that Go supplies or receives as [sample][element].
struct port {
    struct tensor tensor;
    int32_t size;
    float *data; // NULL leaves the tensor alone
};

struct sample {
    const float *pixels;
    uint32_t image, draw;
    float uniform;
};

struct noise {
    uint64_t seed;
    uint32_t purpose;
    float sigma;
};

enum { MAX_INPUTS = 2 };

// The stages run in the order of the fields, and each may be absent.
struct batch {
    void *arena;
    int32_t count; // samples
    const struct sample *samples;
    struct port inputs[MAX_INPUTS];
    bool has_noise; // the noisy copies of the samples become the first input
    struct noise noise;
    const struct step *steps;
    int32_t step_count;
    struct port output;
    const struct reduction *reduction;
};

int colep_most_lanes(void);
bool colep_has_pairs(void);
void colep_run_avx512(const struct batch *batch);
void colep_run_avx2(const struct batch *batch);
void colep_run_portable(const struct batch *batch);

#endif
