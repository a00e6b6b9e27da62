// Steps that treat each element by itself.

#pragma once

#include "activation.h"

static void affine(const struct step *step, const vec *in, const vec *residual, vec *out) {
    int size = shape_size(step->out_shape), channels = step->out_shape.channels;
    vec floor = splat(step->floor);
    for (int pixel = 0; pixel < size; pixel += channels) {
        for (int c = 0; c < channels; c++) {
            vec x = mad(in[pixel + c], splat(step->weights[c]), splat(step->bias[c]));
            out[pixel + c] = at_least(residual ? x + residual[pixel + c] : x, floor);
        }
        activate(&step->activation, out + pixel, channels);
    }
}

// multiply repeats the second factor along its axes of size 1. It may write over the first.
static void multiply(const struct step *step, const vec *in, const vec *second, vec *out) {
    struct shape shape = step->out_shape, part = step->second_shape;
    int x_stride = part.width > 1 ? part.channels : 0, c_stride = part.channels > 1;
    int y_stride = part.height > 1 ? part.width * part.channels : 0;
    for (int y = 0; y < shape.height; y++) {
        for (int x = 0; x < shape.width; x++, in += shape.channels, out += shape.channels) {
            const vec *factors = second + y * y_stride + x * x_stride;
            for (int c = 0; c < shape.channels; c++) {
                out[c] = in[c] * factors[c * c_stride];
            }
        }
    }
}

static void activation_gradient(const struct step *step, const vec *gradient, const vec *forward,
                                vec *out) {
    struct activation activation = step->activation;
    for (int i = 0, size = shape_size(step->out_shape); i < size; i++) {
        out[i] = gradient[i] * slope_at(activation, forward[i]);
    }
}

static void copy_spans(const struct step *step, const vec *in, vec *out) {
    for (const struct span *span = step->spans; span < step->spans + step->count; span++) {
        if (span->from < 0) {
            memset(out + span->to, 0, span->length * sizeof(vec));
        } else {
            memcpy(out + span->to, in + span->from, span->length * sizeof(vec));
        }
    }
}
