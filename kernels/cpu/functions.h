// Elementary functions, to a few units in the last place. They are ours rather
// than the C library's so that results are the same on every system.

#pragma once

#include "vector.h"

// ln 2 in two parts, of which the first has an exact product with an exponent.
static const float LN2_HIGH = 0.693359375f, LN2_LOW = -2.12194440e-4f;

// polynomial takes the coefficients from the highest power down.
INLINE vec polynomial(vec x, const float *coefficients, int count) {
    vec sum = splat(coefficients[0]);
    UNROLL
    for (int i = 1; i < count; i++) {
        sum = mad(sum, x, splat(coefficients[i]));
    }
    return sum;
}

// exponential is 0 below -87, and stays at its value at 88 above that.
INLINE vec exponential(vec x) {
    static const float taylor[] = {1.f / 5040, 1.f / 720, 1.f / 120, 1.f / 24,
                                   1.f / 6,    1.f / 2,   1,         1};
    // Adding this leaves the nearest integer in the low bits.
    const vec rounder = splat(0x1.8p23f);

    vec bounded = clamp(x, -87, 88);
    vec shifted = mad(bounded, splat(1.44269504f), rounder);
    vec power = shifted - rounder;
    vec rest = mad(power, splat(-LN2_LOW), mad(power, splat(-LN2_HIGH), bounded));
    vec scale = (vec)(((uvec)shifted + 127) << 23);
    return choose(x < -87.f, splat(0), polynomial(rest, taylor, 8) * scale);
}

// split_exponent writes a positive x as (1 + fraction) * 2^exponent, with
// 1 + fraction between the square roots of 1/2 and 2.
INLINE void split_exponent(vec x, vec *fraction, ivec *exponent) {
    const int32_t root_half = 0x3f3504f3;
    *exponent = ((ivec)x - root_half) >> 23;
    *fraction = (vec)((uvec)x - ((uvec)*exponent << 23)) - 1;
}

// logarithm_of_parts uses ln(1 + f) = 2 artanh(f / (2 + f)).
INLINE vec logarithm_of_parts(vec fraction, ivec exponent) {
    static const float series[] = {2.f / 9, 2.f / 7, 2.f / 5, 2.f / 3, 2};
    vec ratio = fraction / (fraction + 2);
    vec power = to_float(exponent);
    vec small = mad(power, splat(LN2_LOW), ratio * polynomial(ratio * ratio, series, 5));
    return mad(power, splat(LN2_HIGH), small);
}

// logarithm takes a positive number, and gives NaN for one that is not finite.
INLINE vec logarithm(vec x) {
    vec fraction;
    ivec exponent;
    split_exponent(x, &fraction, &exponent);
    return logarithm_of_parts(fraction, exponent) + x * 0;
}

INLINE vec sigmoid(vec x) {
    ivec negative = x < 0.f;
    vec small = exponential(choose(negative, x, -x));
    return choose(negative, small, splat(1)) / (1 + small);
}

INLINE vec hyperbolic_tangent(vec x) {
    // Near 0 the sigmoid's rounding would swamp the result.
    static const float taylor[] = {62.f / 2835, -17.f / 315, 2.f / 15, -1.f / 3, 1};
    vec square = x * x;
    return choose(square < 0.0625f, x * polynomial(square, taylor, 5), 2 * sigmoid(2 * x) - 1);
}
