// Depthwise convolution.
//
// The pixels of a wide tensor fall into the same few cache sets, so a band of
// channels is brought, a row at a time, into a ring of window.height rows with
// the padding written out. The scratch tensor is that ring, `plane` vectors a
// row. A convolution that feeds only this one fills the ring itself, so that the
// widest tensors of a mobile network never exist whole.
//
// Weights are [channel][tap].

#pragma once

#include "product.h"

// An output of more bytes than this is streamed. It could not stay in cache, and would
// push out the input, which each band reads again.
enum { LARGE_OUTPUT = 12 << 20 };

// A pass is one output row of one band.
struct pass {
    int channel, channels;
    int first_tap, first_slot, rows; // the window's rows that lie inside the image
    const vec *upcoming;             // input that the next pass copies, or NULL
    vec *out;
    vec *means; // of the band's channels, or NULL
};

// add_row adds one row of the window to DEPTHWISE_STRIP pixels of one channel. It
// loads each input once, which needs a width that is known when compiling, or else 0.
INLINE void add_row(int width, int stride, int taps, const vec *in, const float *weights,
                    vec sums[DEPTHWISE_STRIP]) {
    if (width == 0) {
        for (int tap = 0; tap < taps; tap++) {
            UNROLL
            for (int p = 0; p < DEPTHWISE_STRIP; p++) {
                sums[p] = mad(in[(p * stride + tap) * BAND], splat(weights[tap]), sums[p]);
            }
        }
        return;
    }
    UNROLL
    for (int x = 0; x < (DEPTHWISE_STRIP - 1) * stride + width; x++) {
        vec input = in[x * BAND];
        UNROLL
        for (int p = 0; p < DEPTHWISE_STRIP; p++) {
            int tap = x - p * stride;
            if (tap >= 0 && tap < width) {
                add_product(&sums[p], input, splat(weights[tap]));
            }
        }
    }
}

// depthwise_strip gives DEPTHWISE_STRIP pixels of the band. Like the width, the
// number of rows is known when compiling, or else 0.
INLINE void depthwise_strip(int width, int stride, int rows, const struct step *step,
                            const struct pass *pass, const vec *ring, vec *results) {
    int taps = width ? width : step->window.width, area = step->window.height * taps;
    const float *weights = step->weights + pass->channel * area + pass->first_tap;
    const float *bias = step->bias + pass->channel;
    const vec *ring_end = ring + (int64_t)step->window.height * step->plane;
    const vec *first = ring + (int64_t)pass->first_slot * step->plane;
    int64_t plane = step->plane;
    int count = rows ? rows : pass->rows, channels = pass->channels;
    vec floor = splat(step->floor);
    for (int c = 0; c < channels; c++, weights += area) {
        vec sums[DEPTHWISE_STRIP];
        UNROLL
        for (int p = 0; p < DEPTHWISE_STRIP; p++) {
            sums[p] = splat(bias[c]);
        }
        const vec *in = first;
        for (int row = 0; row < count; row++) {
            add_row(width, stride, taps, in + c, weights + row * taps, sums);
            in = in + plane == ring_end ? ring : in + plane;
        }
        UNROLL
        for (int p = 0; p < DEPTHWISE_STRIP; p++) {
            results[p * BAND + c] = at_least(sums[p], floor);
        }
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
        } else if (channels == BAND / 2) {
            UNROLL
            for (int c = 0; c < BAND / 2; c++) {
                to[c] = from[c];
            }
        } else {
            memcpy(to, from, channels * sizeof(vec));
        }
    }
}

INLINE void stream_pixels(int pixels, int channels, const vec *band, vec *to, int to_stride) {
    for (int x = 0; x < pixels; x++, band += BAND, to += to_stride) {
        for (int c = 0; c < channels; c++) {
            stream(to + c, band[c]);
        }
    }
}

// Processors do not foresee a band's short runs by themselves.
INLINE void prefetch_band(bool paired, const vec *pixel) {
    UNROLL
    for (int c = 0; c < vectors_for(paired, BAND); c += 64 / sizeof(vec)) {
        __builtin_prefetch(pixel + c);
    }
}

INLINE void add_to_means(const struct step *step, const struct pass *pass, const vec *results,
                         int pixels) {
    vec sums[BAND] = {{0}};
    for (int p = 0; p < pixels; p++) {
        UNROLL
        for (int c = 0; c < BAND; c++) {
            sums[c] += results[p * BAND + c];
        }
    }
    UNROLL
    for (int c = 0; c < BAND; c++) {
        if (c < pass->channels) {
            pass->means[c] = mad(sums[c], splat(step->mean_factor), pass->means[c]);
        }
    }
}

INLINE void depthwise_pass_of(int width, int stride, const struct step *step,
                              const struct pass *pass, const vec *ring) {
    int channels = step->out_shape.channels, outputs = step->out_shape.width;
    int64_t in_row = step->in_shape.width * channels;
    bool paired = step->out.paired;
    int pixel = vectors_for(paired, channels), kept = vectors_for(paired, pass->channels);
    bool streams = vectors_for(paired, shape_size(step->out_shape)) * sizeof(vec) > LARGE_OUTPUT;
    vec results[DEPTHWISE_STRIP * BAND];
    if (pass->channels < BAND) { // the activation reads the whole band
        memset(results, 0, sizeof results);
    }
    for (int x = 0; x < outputs; x += DEPTHWISE_STRIP, ring += DEPTHWISE_STRIP * stride * BAND) {
        int pixels = min_int(DEPTHWISE_STRIP, outputs - x);
        for (int p = x; p < x + pixels; p++) {
            if (!streams) {
                prefetch_band(paired, pass->out + p * pixel);
            }
            for (int i = 0; width > 0 && pass->upcoming && i < stride * stride; i++) {
                int column = p * stride + i % stride;
                prefetch_band(false, pass->upcoming + i / stride * in_row + column * channels);
            }
        }
        if (width == 3 && pass->rows == 3) {
            depthwise_strip(width, stride, 3, step, pass, ring, results);
        } else {
            depthwise_strip(width, stride, 0, step, pass, ring, results);
        }
        activate(&step->activation, results, pixels * BAND);
        if (pass->means) {
            add_to_means(step, pass, results, pixels);
        }
        for (int p = 0; paired && p < pixels; p++) {
            round_to_pairs(results + p * BAND, BAND, results + p * BAND);
        }
        if (streams) {
            stream_pixels(pixels, kept, results, pass->out + x * pixel, pixel);
        } else {
            copy_pixels(pixels, kept, results, BAND, pass->out + x * pixel, pixel);
        }
    }
}

NOINLINE void depthwise_pass(const struct step *step, const struct pass *pass, const vec *ring) {
    int width = step->window.width, stride = step->window.stride_x;
    if (width == 3 && stride == 1) {
        depthwise_pass_of(3, 1, step, pass, ring);
    } else if (width == 3 && stride == 2) {
        depthwise_pass_of(3, 2, step, pass, ring);
    } else if (width == 5 && stride == 1) {
        depthwise_pass_of(5, 1, step, pass, ring);
    } else if (width == 5 && stride == 2) {
        depthwise_pass_of(5, 2, step, pass, ring);
    } else if (width == 7 && stride == 1) {
        depthwise_pass_of(7, 1, step, pass, ring);
    } else {
        depthwise_pass_of(0, stride, step, pass, ring);
    }
}

// fill_row brings a band of one row of the input, or of the feeder's output, into the ring.
static void fill_row(const struct step *step, const struct pass *pass, int y, const vec *in,
                     vec *ring) {
    struct shape shape = step->in_shape;
    vec *row = ring + (int64_t)(y % step->window.height) * step->plane;
    row += step->window.pad_left * BAND;
    const struct step *feeder = step->feeder;
    int from = pass->channel, to = from + pass->channels;
    if (!feeder) {
        in += y * shape.width * shape.channels + from;
        copy_pixels(shape.width, pass->channels, in, shape.channels, row, BAND);
        return;
    }
    for (int i = step->feeder_rows[y]; i < step->feeder_rows[y + 1]; i++) {
        const struct task *task = &feeder->tasks[i];
        direct_task(task->pixels, feeder, task, from, to, in, NULL, row - from);
    }
    activate(&feeder->activation, row, shape.width * BAND);
}

NOINLINE void depthwise(const struct step *step, const vec *in, vec *out, vec *means, vec *ring) {
    struct shape from = step->in_shape, to = step->out_shape;
    struct window window = step->window;
    memset(ring, 0, (int64_t)window.height * step->plane * sizeof(vec));
    for (int channel = 0; channel < from.channels; channel += BAND) {
        struct pass pass = {.channel = channel, .channels = min_int(BAND, from.channels - channel)};
        pass.means = step->mean_factor != 0 ? means + channel : NULL;
        for (int y = 0, filled = 0; y < to.height; y++) {
            int top = y * window.stride_y - window.pad_top, first = max_int(top, 0);
            int end = min_int(top + window.height, from.height);
            for (filled = max_int(filled, first); filled < end; filled++) {
                fill_row(step, &pass, filled, in, ring);
            }
            pass.first_tap = min_int(first - top, window.height) * window.width;
            pass.first_slot = first % window.height;
            pass.rows = end - first;
            // After a band's last row comes the first of the next band.
            int upcoming = filled < from.height ? filled * from.width * from.channels : BAND;
            pass.upcoming = step->feeder ? NULL : in + upcoming + channel;
            pass.out = out + vectors_for(step->out.paired, y * to.width * to.channels + channel);
            depthwise_pass(step, &pass, ring);
        }
    }
    end_streams();
}
