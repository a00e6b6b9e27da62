// Layer and group normalisation, their gradient, and softmax.

#pragma once

#include "activation.h"
#include "pairs.h"

// A region is the elements that share a mean and a variance: a run of channels
// in every pixel of a rectangle.
struct region {
    int height, width, channels, pixel_stride;
};

// A term of a sum over a region is (a - a_mean) * (b - b_mean), or else just a.
struct factors {
    const vec *a, *b;
    vec a_mean, b_mean;
};

INLINE vec add_term(struct factors f, int at, vec sum) {
    return f.b ? mad(f.a[at] - f.a_mean, f.b[at] - f.b_mean, sum) : f.a[at] + sum;
}

// mean_over sums each row by itself, which keeps the rounding of large images small.
INLINE vec mean_over(struct region region, struct factors f) {
    vec total = splat(0);
    for (int y = 0, start = 0; y < region.height; y++) {
        vec sums[CHAINS] = {{0}};
        for (int x = 0; x < region.width; x++, start += region.pixel_stride) {
            int c = 0;
            for (; c + CHAINS <= region.channels; c += CHAINS) {
                UNROLL
                for (int i = 0; i < CHAINS; i++) {
                    sums[i] = add_term(f, start + c + i, sums[i]);
                }
            }
            for (; c < region.channels; c++) {
                sums[0] = add_term(f, start + c, sums[0]);
            }
        }
        total += (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
    return total / (float)(region.height * region.width * region.channels);
}

INLINE vec inverse_deviation(const struct step *step, struct region region, const vec *x,
                             vec mean) {
    return 1 / square_root(mean_over(region, (struct factors){x, x, mean, mean}) + step->epsilon);
}

// The regions of a step are its groups or, if it has none, its pixels. They
// start `channels` apart.
INLINE struct region region_of(const struct step *step, int *count) {
    struct shape shape = step->in_shape;
    if (step->groups == 0) {
        *count = shape.height * shape.width;
        return (struct region){1, 1, shape.channels, shape.channels};
    }
    *count = step->groups;
    int channels = shape.channels / step->groups;
    return (struct region){shape.height, shape.width, channels, shape.channels};
}

// normalize takes each pixel of a paired output through the scratch tensor.
static void normalize(const struct step *step, const vec *in, const vec *residual, vec *out,
                      vec *scratch) {
    int count;
    struct region region = region_of(step, &count);
    vec floor = splat(step->floor);
    for (int start = 0; start < count * region.channels; start += region.channels) {
        vec mean = mean_over(region, (struct factors){.a = in + start});
        vec scale = inverse_deviation(step, region, in + start, mean);
        const float *weights = step->weights + start % region.pixel_stride;
        const float *bias = step->bias + start % region.pixel_stride;
        for (int pixel = 0; pixel < region.height * region.width; pixel++) {
            int at = start + pixel * region.pixel_stride;
            vec *to = step->out.paired ? scratch : out + at;
            for (int c = 0; c < region.channels; c++) {
                vec y = mad((in[at + c] - mean) * scale, splat(weights[c]), splat(bias[c]));
                to[c] = at_least(residual ? y + residual[at + c] : y, floor);
            }
            activate(&step->activation, to, region.channels);
            if (step->out.paired) {
                round_to_pairs(to, region.channels, out + at / 2);
            }
        }
    }
}

// normalize_gradient is (d - mean(d) - z * mean(d * z)) / deviation, where z is
// x standardised.
static void normalize_gradient(const struct step *step, const vec *d, const vec *x, vec *out) {
    int count;
    struct region region = region_of(step, &count);
    for (int start = 0; start < count * region.channels; start += region.channels) {
        vec mean = mean_over(region, (struct factors){.a = x + start});
        vec scale = inverse_deviation(step, region, x + start, mean);
        vec d_mean = mean_over(region, (struct factors){.a = d + start});
        vec along = mean_over(region, (struct factors){d + start, x + start, d_mean, mean}) * scale;
        for (int pixel = 0; pixel < region.height * region.width; pixel++) {
            int first = start + pixel * region.pixel_stride;
            for (int at = first; at < first + region.channels; at++) {
                out[at] = mad((mean - x[at]) * scale, along, d[at] - d_mean) * scale;
            }
        }
    }
}

// softmax may write over its input. A NaN spoils its pixel's total.
static void softmax(const struct step *step, const vec *in, vec *out) {
    int channels = step->in_shape.channels, pixels = step->in_shape.height * step->in_shape.width;
    for (int pixel = 0; pixel < pixels; pixel++, in += channels, out += channels) {
        vec top = in[0], total = splat(0);
        for (int c = 1; c < channels; c++) {
            top = at_least(in[c], top);
        }
        for (int c = 0; c < channels; c++) {
            out[c] = exponential(in[c] - top);
            total += out[c];
        }
        vec share = 1 / total;
        for (int c = 0; c < channels; c++) {
            out[c] *= share;
        }
    }
}
