// Steps that treat each element by itself.

#pragma once

#include "functions.h"

static void affine(const struct step *step, const vec *in, const vec *residual, vec *out) {
    int size = shape_size(step->out_shape), channels = step->out_shape.channels;
    vec floor = splat(step->floor);
    for (int pixel = 0; pixel < size; pixel += channels) {
        for (int c = 0; c < channels; c++) {
            vec x = mad(in[pixel + c], splat(step->weights[c]), splat(step->bias[c]));
            out[pixel + c] = at_least(residual ? x + residual[pixel + c] : x, floor);
        }
    }
}

INLINE vec activation_at(struct activation activation, vec x) {
    switch (activation.kind) {
    case RELU:
        return at_least(x, splat(0));
    case LEAKY_RELU:
        return choose(x > 0.f, x, x * activation.slope);
    case CLIP:
        return clamp(x, activation.min, activation.max);
    case SIGMOID:
        return sigmoid(x);
    case TANH:
        return hyperbolic_tangent(x);
    case IDENTITY:
        return x;
    }
    return splat(__builtin_nanf("")); // an unknown kind must not pass for the identity
}

// slope_at is the activation's slope where it gave y.
INLINE vec slope_at(struct activation activation, vec y) {
    switch (activation.kind) {
    case RELU:
        return choose(y > 0.f, splat(1), splat(0));
    case LEAKY_RELU:
        return choose(y > 0.f, splat(1), splat(activation.slope));
    case CLIP:
        return choose((y > activation.min) & (y < activation.max), splat(1), splat(0));
    case SIGMOID:
        return y * (1 - y);
    case TANH:
        return 1 - y * y;
    case IDENTITY:
        return splat(1);
    }
    return splat(__builtin_nanf(""));
}

static void activate(const struct step *step, vec *values) {
    struct activation activation = step->activation;
    for (int i = 0, size = shape_size(step->out_shape); i < size; i++) {
        values[i] = activation_at(activation, values[i]);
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
