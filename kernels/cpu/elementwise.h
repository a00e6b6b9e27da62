// Steps that treat each element by itself.

#pragma once

#include "activation.h"
#include "pairs.h"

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
    bool from_pairs = step->in.paired, to_pairs = step->out.paired;
    for (int y = 0; y < shape.height; y++) {
        for (int x = 0; x < shape.width; x++) {
            const vec *factors = second + y * y_stride + x * x_stride;
            for (int c = 0; !to_pairs && c < shape.channels; c++) {
                out[c] = element_at(from_pairs, in, c) * factors[c * c_stride];
            }
            for (int c = 0; to_pairs && c < shape.channels; c += 2) {
                const vec *two = in + vectors_for(from_pairs, c);
                out[c / 2] = pair_of(element_at(from_pairs, two, 0) * factors[c * c_stride],
                                     element_at(from_pairs, two, 1) * factors[(c + 1) * c_stride]);
            }
            in += vectors_for(from_pairs, shape.channels);
            out += vectors_for(to_pairs, shape.channels);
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
