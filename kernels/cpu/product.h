// The matrix product under all convolutions and dense layers, and the direct
// convolution.

#pragma once

#include "activation.h"

// The sums of two pixels and six channels take 12 of AVX2's 16 registers, and
// need 8 loads for 12 multiplications.
enum { MAX_PIXELS = 2, MAX_PANEL = 6 };

// Weights are packed in the order that they are read, and asked for 2 KB ahead.
enum { PREFETCH_DISTANCE = 512 };

INLINE void accumulate_one(int pixels, int width, vec sums[MAX_PIXELS][MAX_PANEL], const vec *in0,
                           const vec *in1, const float *weights) {
    vec x0 = *in0, x1 = pixels == 2 ? *in1 : x0;
    UNROLL
    for (int c = 0; c < width; c++) {
        vec weight = splat(weights[c]);
        sums[0][c] = mad(x0, weight, sums[0][c]);
        if (pixels == 2) {
            sums[1][c] = mad(x1, weight, sums[1][c]);
        }
    }
}

// accumulate adds `depth` consecutive inputs of each pixel, times a panel of
// weights, to the sums. A thread that shares its core is held back by the number of
// instructions, not of multiplications, so it counts and prefetches once a stretch.
INLINE void accumulate(int pixels, int width, vec sums[MAX_PIXELS][MAX_PANEL], const vec *in0,
                       const vec *in1, const float *weights, int depth) {
    enum { STRETCH = 8, LINE = 64 / sizeof(float) };
    const vec *end = in0 + depth, *stretches_end = in0 + (depth & -STRETCH);
    ROLLED
    for (; in0 != stretches_end; in0 += STRETCH, in1 += STRETCH, weights += STRETCH * width) {
        UNROLL
        for (int ahead = 0; ahead < STRETCH * width; ahead += LINE) {
            __builtin_prefetch(weights + PREFETCH_DISTANCE + ahead);
        }
        UNROLL
        for (int k = 0; k < STRETCH; k++) {
            accumulate_one(pixels, width, sums, in0 + k, in1 + k, weights + k * width);
        }
    }
    ROLLED
    for (; in0 != end; in0++, in1++, weights += width) {
        accumulate_one(pixels, width, sums, in0, in1, weights);
    }
}

INLINE void direct_panel(int pixels, int width, const struct step *step, const struct task *task,
                         int channel, const vec *in, const vec *residual, vec *out) {
    vec sums[MAX_PIXELS][MAX_PANEL];
    UNROLL
    for (int p = 0; p < pixels; p++) {
        int64_t at = task->out[p] + channel;
        UNROLL
        for (int c = 0; c < width; c++) {
            if (!task->first) {
                sums[p][c] = out[at + c];
            } else if (residual) {
                sums[p][c] = residual[at + c] + step->bias[channel + c];
            } else {
                sums[p][c] = splat(step->bias[channel + c]);
            }
        }
    }

    const float *weights =
        step->weights + task->slab + (int64_t)channel * task->depth + task->skip * width;
    int64_t image_row = step->in_shape.width * step->in_shape.channels;
    int64_t window_row = step->window.width * step->in_shape.channels;
    for (int row = 0; row < task->rows; row++) {
        accumulate(pixels, width, sums, in + task->in[0], in + task->in[1], weights, task->run);
        in += image_row;
        weights += window_row * width;
    }

    vec floor = splat(task->last ? step->floor : -INFINITY);
    UNROLL
    for (int p = 0; p < pixels; p++) {
        vec *to = out + task->out[p] + channel;
        UNROLL
        for (int c = 0; c < width; c++) {
            to[c] = at_least(sums[p][c], floor);
        }
    }
}

INLINE void direct_task(int pixels, const struct step *step, const struct task *task, int channel,
                        int end, const vec *in, const vec *residual, vec *out) {
    while (channel < end) {
        int width = panel_width(step->out_shape.channels - channel);
        if (width == 6) {
            direct_panel(pixels, 6, step, task, channel, in, residual, out);
        } else if (width == 4) {
            direct_panel(pixels, 4, step, task, channel, in, residual, out);
        } else if (width == 3) {
            direct_panel(pixels, 3, step, task, channel, in, residual, out);
        } else {
            direct_panel(pixels, 1, step, task, channel, in, residual, out);
        }
        channel += width;
    }
}

// direct runs the tasks of the first so many groups. The residual, if there is
// one, may be the output itself.
NOINLINE void direct(const struct step *step, int groups, const vec *in, const vec *residual,
                     vec *out) {
    for (const struct task *task = step->tasks; task < step->tasks + step->count; task++) {
        if (task->group >= groups) {
            continue;
        }
        int from = task->channel_from, to = task->channel_to;
        int pixels = step->across_groups && task->group + 1 == groups ? 1 : task->pixels;
        if (pixels == 1) {
            direct_task(1, step, task, from, to, in, residual, out);
        } else {
            direct_task(2, step, task, from, to, in, residual, out);
        }
        for (int p = 0; task->last && step->activation.kind != IDENTITY && p < pixels; p++) {
            activate(&step->activation, out + task->out[p] + from, to - from);
        }
    }
}
