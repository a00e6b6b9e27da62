// Depthwise convolution.
//
// The pixels of a wide tensor fall into the same few cache sets, so a band of
// channels is copied, a row at a time, to a ring of window.height rows with the
// padding written out. The scratch tensor is that ring, `plane` vectors a row,
// and then a row of outputs. Weights are [band][tap][channel], and they and the
// bias are filled up to whole bands.

#pragma once

#include "activation.h"

// depthwise_strip gives DEPTHWISE_STRIP pixels of two channels, from the taps
// of some rows of the ring that begin with `slot`.
INLINE void depthwise_strip(int stride, const struct step *step, const vec *ring, int slot,
                            int rows, const float *weights, const float *bias, vec *out) {
    vec sums[DEPTHWISE_STRIP][2];
    UNROLL
    for (int p = 0; p < DEPTHWISE_STRIP; p++) {
        sums[p][0] = splat(bias[0]), sums[p][1] = splat(bias[1]);
    }
    for (int row = 0; row < rows; row++, slot = slot + 1 == step->window.height ? 0 : slot + 1) {
        const vec *in = ring + (int64_t)slot * step->plane;
        ROLLED
        for (int tap = 0; tap < step->window.width; tap++, in += BAND, weights += BAND) {
            UNROLL
            for (int c = 0; c < 2; c++) {
                vec weight = splat(weights[c]);
                UNROLL
                for (int p = 0; p < DEPTHWISE_STRIP; p++) {
                    sums[p][c] = mad(in[p * stride * BAND + c], weight, sums[p][c]);
                }
            }
        }
    }
    vec floor = splat(step->floor);
    UNROLL
    for (int p = 0; p < DEPTHWISE_STRIP; p++) {
        out[p * BAND] = at_least(sums[p][0], floor), out[p * BAND + 1] = at_least(sums[p][1], floor);
    }
}

INLINE void depthwise_row_at(int stride, const struct step *step, int y, int channel, int channels,
                             const vec *ring, vec *out) {
    struct window window = step->window;
    int top = y * window.stride_y - window.pad_top, first = max_int(top, 0);
    int rows = min_int(top + window.height, step->in_shape.height) - first;
    int slot = first % window.height;
    const float *weights = step->weights + (int64_t)channel * window.height * window.width +
                           min_int(first - top, window.height) * window.width * BAND;
    for (int x = 0; x < step->out_shape.width; x += DEPTHWISE_STRIP) {
        for (int c = 0; c < channels; c += 2) {
            depthwise_strip(stride, step, ring + x * stride * BAND + c, slot, rows, weights + c,
                            step->bias + channel + c, out + x * BAND + c);
        }
    }
}

NOINLINE void depthwise_row(const struct step *step, int y, int channel, int channels,
                            const vec *ring, vec *out) {
    if (step->window.stride_x == 1) {
        depthwise_row_at(1, step, y, channel, channels, ring, out);
    } else if (step->window.stride_x == 2) {
        depthwise_row_at(2, step, y, channel, channels, ring, out);
    } else {
        depthwise_row_at(step->window.stride_x, step, y, channel, channels, ring, out);
    }
}

// copy_pixels moves a few channels of each pixel between rows of two tensors.
INLINE void copy_pixels(int pixels, int channels, const vec *from, int from_stride, vec *to,
                        int to_stride) {
    for (int x = 0; x < pixels; x++, from += from_stride, to += to_stride) {
        if (channels == BAND) {
            UNROLL
            for (int c = 0; c < BAND; c++) {
                to[c] = from[c];
            }
        } else {
            memcpy(to, from, channels * sizeof(vec));
        }
    }
}

static void depthwise(const struct step *step, const vec *in, vec *out, vec *ring) {
    struct shape from = step->in_shape, to = step->out_shape;
    struct window window = step->window;
    vec *results = ring + (int64_t)window.height * step->plane;
    memset(ring, 0, (results - ring) * sizeof(vec));
    for (int channel = 0; channel < from.channels; channel += BAND) {
        int channels = min_int(BAND, from.channels - channel), loaded = 0;
        for (int y = 0; y < to.height; y++) {
            int top = y * window.stride_y - window.pad_top;
            int end = min_int(top + window.height, from.height);
            for (loaded = max_int(loaded, top); loaded < end; loaded++) {
                vec *slot = ring + (int64_t)(loaded % window.height) * step->plane;
                copy_pixels(from.width, channels,
                            in + (int64_t)loaded * from.width * from.channels + channel,
                            from.channels, slot + window.pad_left * BAND, BAND);
            }
            depthwise_row(step, y, channel, channels, ring, results);
            activate(&step->activation, results, to.width * BAND);
            copy_pixels(to.width, channels, results, BAND,
                        out + (int64_t)y * to.width * to.channels + channel, to.channels);
        }
    }
}
