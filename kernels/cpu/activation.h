// Activations and their slopes.

#pragma once

#include "functions.h"

// SiLU and both forms of GELU are x * sigmoid(logit(x)). Each is one long chain
// of dependent instructions, so they take several values through it side by side.
enum { CHAINS = 4 };

#define FOR_EACH_CHAIN(i, count) UNROLL for (int i = 0; i < count; i++)

// The tanh form of GELU has the logit LINEAR * x + CUBIC * x^3.
static const float TANH_GELU_LINEAR = 1.59576912f, TANH_GELU_CUBIC = 0.0713548163f;

INLINE void polynomials(int count, const vec *x, const float *coefficients, int terms, vec *sums) {
    FOR_EACH_CHAIN (i, count) {
        sums[i] = splat(coefficients[0]);
    }
    UNROLL
    for (int term = 1; term < terms; term++) {
        FOR_EACH_CHAIN (i, count) {
            sums[i] = mad(sums[i], x[i], splat(coefficients[term]));
        }
    }
}

INLINE void gate_logits(int count, enum activation_kind kind, const vec *x, vec *logits) {
    // The logit of the normal distribution function, fitted so that GELU is within 1e-7.
    static const float normal[] = {3.61821816e-9f,  -2.67273492e-7f, 7.94593479e-6f,
                                   -1.10553985e-4f, -6.59152179e-5f, 0.0726678298f,
                                   1.59576898f};
    const float cubic[] = {TANH_GELU_CUBIC, TANH_GELU_LINEAR};
    vec squares[CHAINS];
    FOR_EACH_CHAIN (i, count) {
        squares[i] = at_most(x[i] * x[i], splat(36)); // beyond, the gate is 0 or 1
    }
    polynomials(count, squares, kind == GELU ? normal : cubic, kind == GELU ? 7 : 2, logits);
    FOR_EACH_CHAIN (i, count) {
        logits[i] = kind == SILU ? x[i] : x[i] * logits[i];
    }
}

// gate spares the work that would keep the digits of a tiny sigmoid.
INLINE void gate(int count, enum activation_kind kind, vec *x) {
    // A minimax fit of 2^r for |r| <= 1/2, within 1e-7.
    static const float fit[] = {0.00132647313f, 0.00967153284f, 0.0555073393f,
                                0.240222418f,   0.693146977f,   1};
    // Adding this leaves the nearest integer, as a biased exponent, in the low bits.
    const vec rounder = splat(0x1.8p23f + 127);

    vec logits[CHAINS], shifted[CHAINS], rests[CHAINS], mantissas[CHAINS];
    gate_logits(count, kind, x, logits);
    FOR_EACH_CHAIN (i, count) {
        vec power = clamp(logits[i] * -1.44269504f, -126, 128); // 2^128 is infinity
        shifted[i] = power + rounder;
        rests[i] = power - (shifted[i] - rounder);
    }
    polynomials(count, rests, fit, 6, mantissas);
    FOR_EACH_CHAIN (i, count) {
        x[i] /= mad(mantissas[i], (vec)((uvec)shifted[i] << 23), splat(1));
    }
}

INLINE vec gate_at(enum activation_kind kind, vec x) {
    vec logit;
    gate_logits(1, kind, &x, &logit);
    return sigmoid(logit);
}

// coarse_gelu is within 2.2e-4, in half the work. It fits the gap below a ReLU, which is
// the same on both sides of 0, and next to nothing past 4.
INLINE vec coarse_gelu(vec x) {
    static const float fit[] = {0.000642105825f, -0.00735397326f, 0.0282304503f,
                                -0.0275298882f,  -0.0661368821f,  0.125f};
    vec size = at_most((vec)((uvec)x & 0x7fffffff), splat(4));
    return mad(size * (size - 4), polynomial(size, fit, 6), at_least(x, splat(0)));
}

INLINE vec exponential_less_one(vec x) {
    // Near 0 the subtraction would leave only the exponential's rounding.
    static const float taylor[] = {1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 1.f / 2, 1};
    return choose(x * x < 0.0625f, x * polynomial(x, taylor, 6), exponential(x) - 1);
}

INLINE vec activation_at(enum activation_kind kind, struct activation activation, vec x) {
    switch (kind) {
    case IDENTITY:
        return x;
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
    case SILU:
    case GELU:
    case TANH_GELU:
        gate(1, kind, &x);
        return x;
    case HARD_SWISH:
        return x * clamp(mad(x, splat(1.f / 6), splat(0.5f)), 0, 1);
    case ELU:
        return choose(x > 0.f, x, exponential_less_one(x) * activation.slope);
    case SQUARE_ROOT:
        return square_root(x);
    case RECIPROCAL:
        return 1 / x;
    case SOFTPLUS:
        return at_least(x, splat(0)) + logarithm(1 + exponential(choose(x < 0.f, x, -x)));
    case COARSE_GELU:
        return coarse_gelu(x);
    }
    return splat(__builtin_nanf("")); // an unknown kind must not pass for the identity
}

// gated_slope is that of x * sigmoid(logit), where the logit rises by `rise`.
INLINE vec gated_slope(enum activation_kind kind, vec x, vec rise) {
    vec share = gate_at(kind, x);
    return mad(share * (1 - share) * rise, x, share);
}

// slope_at takes the output of the kinds up to TANH, and the input of the others.
INLINE vec slope_at(struct activation activation, vec at) {
    const vec x = at, y = at;
    switch (activation.kind) {
    case IDENTITY:
        return splat(1);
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
    case SILU:
        return gated_slope(SILU, x, splat(1));
    case GELU:
    case COARSE_GELU:
        return mad(x * 0.398942280f, exponential(x * x * -0.5f), gate_at(GELU, x));
    case TANH_GELU:
        return gated_slope(TANH_GELU, x,
                           mad(x * x, splat(3 * TANH_GELU_CUBIC), splat(TANH_GELU_LINEAR)));
    case HARD_SWISH:
        return choose(x <= -3.f, splat(0),
                      choose(x >= 3.f, splat(1), mad(x, splat(1.f / 3), splat(0.5f))));
    case ELU:
        return choose(x > 0.f, splat(1), exponential(x) * activation.slope);
    case SQUARE_ROOT:
        return choose(x == 0.f, splat(0), 0.5f / square_root(x));
    case RECIPROCAL:
        return -1 / (x * x);
    case SOFTPLUS:
        return sigmoid(x);
    }
    return splat(__builtin_nanf(""));
}

INLINE void activate_as(enum activation_kind kind, struct activation activation, vec *values,
                        int count) {
    int i = 0;
    bool gated = kind == SILU || kind == GELU || kind == TANH_GELU;
    for (; gated && i + CHAINS <= count; i += CHAINS) {
        gate(CHAINS, kind, values + i);
    }
    UNROLL_TWICE
    for (; i < count; i++) {
        values[i] = activation_at(kind, activation, values[i]);
    }
}

// activate is called by each kernel on what it has just written, while that is
// still in cache. The kinds that are common after large layers have loops of their own.
NOINLINE void activate(const struct activation *activation, vec *values, int count) {
    switch (activation->kind) {
    case IDENTITY:
        break;
    case CLIP:
        activate_as(CLIP, *activation, values, count);
        break;
    case SILU:
        activate_as(SILU, *activation, values, count);
        break;
    case GELU:
        activate_as(GELU, *activation, values, count);
        break;
    case TANH_GELU:
        activate_as(TANH_GELU, *activation, values, count);
        break;
    case COARSE_GELU:
        activate_as(COARSE_GELU, *activation, values, count);
        break;
    case HARD_SWISH:
        activate_as(HARD_SWISH, *activation, values, count);
        break;
    default:
        activate_as(activation->kind, *activation, values, count);
    }
}

// activate_registers takes a few values, which stay in registers if there is no activation.
INLINE void activate_registers(const struct activation *activation, vec *values, int count) {
    enum { MOST = 12 };
    if (activation->kind != IDENTITY) {
        vec copies[MOST];
        UNROLL
        for (int i = 0; i < count; i++) {
            copies[i] = values[i];
        }
        activate(activation, copies, count);
        UNROLL
        for (int i = 0; i < count; i++) {
            values[i] = copies[i];
        }
    }
}
