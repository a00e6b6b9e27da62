// Pooling, its gradients, and resampling.

#pragma once

#include "vector.h"

// A patch is the part of a window that lies inside the image, as offsets of
// channel 0: rows from `start` up to `end`, each `run` long.
struct patch {
    int start, end, run, row_stride, area;
};

INLINE struct patch patch_at(struct window window, struct shape image, int y, int x) {
    int top = y * window.stride_y - window.pad_top, left = x * window.stride_x - window.pad_left;
    int height = max_int(0, min_int(top + window.height, image.height) - max_int(top, 0));
    int width = max_int(0, min_int(left + window.width, image.width) - max_int(left, 0));
    int row_stride = image.width * image.channels;
    int start = max_int(top, 0) * row_stride + max_int(left, 0) * image.channels;
    return (struct patch){start, start + height * row_stride, width * image.channels, row_stride,
                          height * width};
}

#define FOR_EACH_PIXEL(at, patch, channels)                                                        \
    for (int row = patch.start; row < patch.end; row += patch.row_stride)                          \
        for (int at = row; at < row + patch.run; at += channels)

INLINE float averaging_factor(const struct step *step, struct patch patch) {
    return 1.f / (step->count_padding ? step->window.height * step->window.width : patch.area);
}

// larger is NaN if either operand is: a mask of all ones is a NaN.
INLINE vec larger(vec best, vec x) { return (vec)((ivec)at_least(best, x) | (x != x)); }

static void max_pool(const struct step *step, const vec *in, vec *out) {
    int channels = step->in_shape.channels;
    for (int y = 0; y < step->out_shape.height; y++) {
        for (int x = 0; x < step->out_shape.width; x++, out += channels) {
            struct patch patch = patch_at(step->window, step->in_shape, y, x);
            for (int c = 0; c < channels; c++) {
                out[c] = splat(-INFINITY);
            }
            FOR_EACH_PIXEL (at, patch, channels) {
                for (int c = 0; c < channels; c++) {
                    out[c] = larger(out[c], in[at + c]);
                }
            }
        }
    }
}

static void average_pool(const struct step *step, const vec *in, vec *out) {
    int channels = step->in_shape.channels;
    for (int y = 0; y < step->out_shape.height; y++) {
        for (int x = 0; x < step->out_shape.width; x++, out += channels) {
            struct patch patch = patch_at(step->window, step->in_shape, y, x);
            vec factor = splat(averaging_factor(step, patch));
            memset(out, 0, channels * sizeof(vec));
            FOR_EACH_PIXEL (at, patch, channels) {
                for (int c = 0; c < channels; c++) {
                    out[c] = mad(in[at + c], factor, out[c]);
                }
            }
        }
    }
}

static void max_pool_gradient(const struct step *step, const vec *gradient, const vec *forward,
                              vec *out) {
    int channels = step->in_shape.channels;
    memset(out, 0, shape_size(step->out_shape) * sizeof(vec));
    for (int y = 0; y < step->in_shape.height; y++) {
        for (int x = 0; x < step->in_shape.width; x++, gradient += channels) {
            struct patch patch = patch_at(step->window, step->out_shape, y, x);
            for (int c = 0; c < channels; c++) {
                vec best = splat(-INFINITY), unclaimed = gradient[c];
                FOR_EACH_PIXEL (at, patch, channels) {
                    best = at_least(forward[at + c], best);
                }
                FOR_EACH_PIXEL (at, patch, channels) {
                    ivec loses = forward[at + c] < best;
                    out[at + c] += choose(loses, splat(0), unclaimed);
                    unclaimed = choose(loses, unclaimed, splat(0));
                }
            }
        }
    }
}

static void average_pool_gradient(const struct step *step, const vec *gradient, vec *out) {
    int channels = step->in_shape.channels;
    memset(out, 0, shape_size(step->out_shape) * sizeof(vec));
    for (int y = 0; y < step->in_shape.height; y++) {
        for (int x = 0; x < step->in_shape.width; x++, gradient += channels) {
            struct patch patch = patch_at(step->window, step->out_shape, y, x);
            vec factor = splat(averaging_factor(step, patch));
            FOR_EACH_PIXEL (at, patch, channels) {
                for (int c = 0; c < channels; c++) {
                    out[at + c] = mad(gradient[c], factor, out[at + c]);
                }
            }
        }
    }
}

static void resample(const struct step *step, const vec *in, vec *out) {
    int channels = step->out_shape.channels;
    const struct term *rows = step->rows->terms;
    for (int y = 0; y < step->out_shape.height; rows += step->rows->counts[y++]) {
        const struct term *columns = step->columns->terms;
        for (int x = 0; x < step->out_shape.width; columns += step->columns->counts[x++]) {
            memset(out, 0, channels * sizeof(vec));
            for (int i = 0; i < step->rows->counts[y]; i++) {
                for (int j = 0; j < step->columns->counts[x]; j++) {
                    const vec *pixel = in + rows[i].source + columns[j].source;
                    vec weight = splat(rows[i].coefficient * columns[j].coefficient);
                    for (int c = 0; c < channels; c++) {
                        out[c] = mad(pixel[c], weight, out[c]);
                    }
                }
            }
            out += channels;
        }
    }
}
