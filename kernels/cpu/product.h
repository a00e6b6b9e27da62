// The matrix product under all convolutions and dense layers, and the direct
// convolution. If a product is paired, so are its inputs and weights, and depths
// count pairs.

#pragma once

#include "activation.h"
#include "pairs.h"

// The sums of two pixels and six channels take 12 of AVX2's 16 registers, and
// need 8 loads for 12 multiplications.
enum { MAX_PIXELS = 2, MAX_PANEL = 6 };

// Weights are packed in the order that they are read, and asked for 2 KB ahead.
enum { PREFETCH_DISTANCE = 512 };

// A tile is the sums that stay in registers. Its fields are constants where it is used.
struct tile {
    int pixels, width;
    bool paired;
};

#define FOR_EACH_SUM(p, c, tile)                                                                   \
    UNROLL for (int p = 0; p < tile.pixels; p++) UNROLL for (int c = 0; c < tile.width; c++)

INLINE void accumulate_one(struct tile tile, vec sums[MAX_PIXELS][MAX_PANEL], const vec *in0,
                           const vec *in1, const float *weights) {
    vec x0 = *in0, x1 = tile.pixels == 2 ? *in1 : x0;
    UNROLL
    for (int c = 0; c < tile.width; c++) {
        vec weight = tile.paired ? repeat_bits(weights + c) : splat(weights[c]);
        add_products(tile.paired, &sums[0][c], x0, weight);
        if (tile.pixels == 2) {
            add_products(tile.paired, &sums[1][c], x1, weight);
        }
    }
}

// accumulate adds `depth` consecutive inputs of each pixel, times a panel of
// weights, to the sums. A thread that shares its core is held back by the number of
// instructions, not of multiplications, so it counts and prefetches once a stretch.
INLINE void accumulate(struct tile tile, vec sums[MAX_PIXELS][MAX_PANEL], const vec *in0,
                       const vec *in1, const float *weights, int depth) {
    enum { STRETCH = 8, LINE = 64 / sizeof(float) };
    const vec *end = in0 + depth, *stretches_end = in0 + (depth & -STRETCH);
    ROLLED
    for (; in0 != stretches_end; in0 += STRETCH, in1 += STRETCH, weights += STRETCH * tile.width) {
        UNROLL
        for (int ahead = 0; ahead < STRETCH * tile.width; ahead += LINE) {
            __builtin_prefetch(weights + PREFETCH_DISTANCE + ahead);
        }
        UNROLL
        for (int k = 0; k < STRETCH; k++) {
            accumulate_one(tile, sums, in0 + k, in1 + k, weights + k * tile.width);
        }
    }
    ROLLED
    for (; in0 != end; in0++, in1++, weights += tile.width) {
        accumulate_one(tile, sums, in0, in1, weights);
    }
}

// write_pairs finishes a tile of a paired output, which cannot be activated afterwards.
INLINE void write_pairs(struct tile tile, const struct step *step, vec sums[MAX_PIXELS][MAX_PANEL],
                        vec *out, const int64_t *at) {
    vec values[MAX_PIXELS * MAX_PANEL];
    FOR_EACH_SUM (p, c, tile) {
        values[p * tile.width + c] = sums[p][c];
    }
    activate_registers(&step->activation, values, tile.pixels * tile.width);
    FOR_EACH_SUM (p, c, tile) {
        const vec *value = &values[p * tile.width + c];
        if (c % 2 == 1) {
            out[(at[p] >> 1) + c / 2] = pair_of(value[-1], value[0]);
        }
    }
}

// direct_panels runs the panels of one width from `channel` until `end`. The number of
// rows is known when compiling, or else 0.
INLINE void direct_panels(struct tile tile, int rows, const struct step *step,
                          const struct task *task, int64_t channel, int64_t end, const vec *in,
                          const vec *residual, vec *out) {
    int width = tile.width;
    const float *bias = step->bias + channel, *bias_end = step->bias + end;
    const float *weights = step->weights + task->slab + channel * task->depth + task->skip * width;
    const vec *in0 = in + task->in[0], *in1 = in + task->in[1];
    int64_t at[MAX_PIXELS] = {task->out[0] + channel, task->out[1] + channel};
    bool has_floor = task->last && step->floor > -INFINITY;
    ROLLED
    for (; bias < bias_end; bias += width, weights += task->depth * width) {
        vec sums[MAX_PIXELS][MAX_PANEL];
        if (!tile.paired && !task->first) {
            FOR_EACH_SUM (p, c, tile) {
                sums[p][c] = out[at[p] + c];
            }
        } else if (tile.paired && residual && step->second.paired) {
            FOR_EACH_SUM (p, c, tile) {
                sums[p][c] = element_at(true, residual + (at[p] >> 1), c) + bias[c];
            }
        } else if (residual) {
            FOR_EACH_SUM (p, c, tile) {
                sums[p][c] = residual[at[p] + c] + bias[c];
            }
        } else {
            FOR_EACH_SUM (p, c, tile) {
                sums[p][c] = splat(bias[c]);
            }
        }
        for (int64_t row = 0; row < (rows ? rows : task->rows); row++) {
            int64_t skipped = row * step->in_shape.channels, below = skipped * step->in_shape.width;
            accumulate(tile, sums, in0 + below, in1 + below,
                       weights + skipped * step->window.width * width, task->run);
        }
        if (has_floor) {
            FOR_EACH_SUM (p, c, tile) {
                sums[p][c] = at_least(sums[p][c], splat(step->floor));
            }
        }
        if (tile.paired && step->out.paired) {
            write_pairs(tile, step, sums, out, at);
        } else {
            FOR_EACH_SUM (p, c, tile) {
                out[at[p] + c] = sums[p][c];
            }
        }
        at[0] += width;
        at[1] += width;
    }
}

// pointwise_panels is nearly all the work of a mobile network or a transformer. Apart from
// the other cases, it has the registers to itself.
NOINLINE void pointwise_panels(const struct step *step, const struct task *task, int channel,
                               int end, const vec *in, const vec *residual, vec *out) {
    struct tile single = {MAX_PIXELS, MAX_PANEL, false}, paired = {MAX_PIXELS, MAX_PANEL, true};
    if (step->paired) {
        direct_panels(paired, 1, step, task, channel, end, in, residual, out);
    } else {
        direct_panels(single, 1, step, task, channel, end, in, residual, out);
    }
}

INLINE void any_panels_of(int pixels, bool paired, int width, const struct step *step,
                          const struct task *task, int channel, int end, const vec *in,
                          const vec *residual, vec *out) {
    struct tile six = {pixels, 6, paired}, four = {pixels, 4, paired};
    struct tile three = {pixels, 3, paired}, one = {pixels, 1, paired};
    if (width == 6) {
        direct_panels(six, 0, step, task, channel, end, in, residual, out);
    } else if (width == 4) {
        direct_panels(four, 0, step, task, channel, end, in, residual, out);
    } else if (width == 3) {
        direct_panels(three, 0, step, task, channel, end, in, residual, out);
    } else {
        direct_panels(one, 0, step, task, channel, end, in, residual, out);
    }
}

NOINLINE void any_panels(int pixels, int width, const struct step *step, const struct task *task,
                         int channel, int end, const vec *in, const vec *residual, vec *out) {
    if (step->paired && pixels == 1) {
        any_panels_of(1, true, width, step, task, channel, end, in, residual, out);
    } else if (step->paired) {
        any_panels_of(2, true, width, step, task, channel, end, in, residual, out);
    } else if (pixels == 1) {
        any_panels_of(1, false, width, step, task, channel, end, in, residual, out);
    } else {
        any_panels_of(2, false, width, step, task, channel, end, in, residual, out);
    }
}

INLINE void direct_task(int pixels, const struct step *step, const struct task *task, int channel,
                        int end, const vec *in, const vec *residual, vec *out) {
    int channels = step->out_shape.channels;
    for (int next; channel < end; channel = next) {
        int width = panel_width(channels - channel);
        next = width == MAX_PANEL ? min_int(end, widest_panels_end(channels)) : channel + width;
        if (pixels == MAX_PIXELS && width == MAX_PANEL && task->rows == 1) {
            pointwise_panels(step, task, channel, next, in, residual, out);
        } else {
            any_panels(pixels, width, step, task, channel, next, in, residual, out);
        }
    }
}

// direct runs the tasks of the first so many groups. The residual, if there is
// one, may be the output itself.
NOINLINE void direct(const struct step *step, int groups, const vec *in, const vec *residual,
                     vec *out) {
    bool activates = step->activation.kind != IDENTITY && !step->out.paired;
    for (const struct task *task = step->tasks; task < step->tasks + step->count; task++) {
        if (task->group >= groups) {
            continue;
        }
        int from = task->channel_from, to = task->channel_to;
        int pixels = step->across_groups && task->group + 1 == groups ? 1 : task->pixels;
        direct_task(pixels, step, task, from, to, in, residual, out);
        for (int p = 0; task->last && activates && p < pixels; p++) {
            activate(&step->activation, out + task->out[p] + from, to - from);
        }
    }
}
