// Winograd convolution with output tiles of 4x4 (Lavin and Gray, 2016).
//
// A 3x3 window reads tiles of side 6 and needs 36 products per pair of channels
// instead of 144; a 5x5 window reads tiles of side 8 and needs 64 instead of
// 400. The interpolation points are 0, 1, -1, 2, -2, for side 8 also 1/2 and
// -1/2, and infinity. Go transforms the weights to match.
//
// The scratch tensor is a plane per position in the tile, each [tile][channel],
// and a spare one. The product of a position overwrites the plane that the
// position before it has just read, which halves what must stay in cache. After
// the planes come a pixel of zeros and a pixel that takes unwanted outputs.

#pragma once

#include "product.h"

enum { TILE = 4, MAX_SIDE = 8 };

INLINE void transform_input(int side, const vec *d, vec *t) {
    if (side == 6) {
        vec even1 = mad(d[2], splat(-4), d[4]), odd1 = mad(d[1], splat(-4), d[3]);
        vec even2 = d[4] - d[2], odd2 = d[3] - d[1];
        t[0] = mad(d[0] - d[2], splat(4), even2);
        t[1] = even1 + odd1;
        t[2] = even1 - odd1;
        t[3] = mad(odd2, splat(2), even2);
        t[4] = mad(odd2, splat(-2), even2);
        t[5] = mad(odd2, splat(-4), d[5] - d[3]);
        return;
    }
    vec even1 = mad(d[4], splat(-4.25f), d[2] + d[6]);
    vec odd1 = mad(d[3], splat(-4.25f), d[1] + d[5]);
    vec even2 = mad(d[4], splat(-1.25f), mad(d[2], splat(0.25f), d[6]));
    vec odd2 = mad(d[3], splat(-1.25f), mad(d[1], splat(0.25f), d[5]));
    vec even3 = mad(d[4], splat(-5), mad(d[2], splat(4), d[6]));
    vec odd3 = mad(d[3], splat(-5), mad(d[1], splat(4), d[5]));
    t[0] = mad(d[2] - d[4], splat(5.25f), d[6] - d[0]);
    t[1] = even1 + odd1;
    t[2] = even1 - odd1;
    t[3] = mad(odd2, splat(2), even2);
    t[4] = mad(odd2, splat(-2), even2);
    t[5] = mad(odd3, splat(0.5f), even3);
    t[6] = mad(odd3, splat(-0.5f), even3);
    t[7] = mad(d[3] - d[5], splat(5.25f), d[7] - d[1]);
}

INLINE void transform_output(int side, const vec *m, vec *y) {
    vec even1 = m[1] + m[2], odd1 = m[1] - m[2];
    vec even2 = m[3] + m[4], odd2 = m[3] - m[4];
    y[0] = (m[0] + even1) + even2;
    y[1] = mad(odd2, splat(2), odd1);
    y[2] = mad(even2, splat(4), even1);
    y[3] = mad(odd2, splat(8), odd1) + m[side - 1];
    if (side == 8) {
        vec even3 = m[5] + m[6], odd3 = m[5] - m[6];
        y[0] += even3;
        y[1] = mad(odd3, splat(0.5f), y[1]);
        y[2] = mad(even3, splat(0.25f), y[2]);
        y[3] = mad(odd3, splat(0.125f), y[3]);
    }
}

// read_tile transforms the input tile under the output pixel (top, left).
INLINE void read_tile(int side, const struct step *step, int top, int left, const vec *in,
                      const vec *zeros, vec *planes) {
    struct shape shape = step->in_shape;
    int64_t plane = step->plane;
    const vec *pixels[MAX_SIDE][MAX_SIDE];
    for (int i = 0; i < side; i++) {
        for (int j = 0; j < side; j++) {
            int y = top - step->window.pad_top + i, x = left - step->window.pad_left + j;
            bool inside = y >= 0 && y < shape.height && x >= 0 && x < shape.width;
            pixels[i][j] = inside ? in + (y * shape.width + x) * shape.channels : zeros;
        }
    }
    for (int c = 0; c < shape.channels; c++) {
        vec columns[MAX_SIDE][MAX_SIDE], line[MAX_SIDE], result[MAX_SIDE];
        UNROLL for (int j = 0; j < side; j++) {
            UNROLL for (int i = 0; i < side; i++) {
                line[i] = pixels[i][j][c];
            }
            transform_input(side, line, columns[j]);
        }
        vec *to = planes + c;
        UNROLL for (int i = 0; i < side; i++) {
            UNROLL for (int j = 0; j < side; j++) {
                line[j] = columns[j][i];
            }
            transform_input(side, line, result);
            UNROLL for (int j = 0; j < side; j++) {
                *to = result[j];
                to += plane;
            }
        }
    }
}

// write_tile transforms the products back and finishes the output tile.
INLINE void write_tile(int side, bool has_residual, const struct step *step, int top, int left,
                       const vec *planes, const vec *residual, vec *out, vec *unwanted) {
    struct shape shape = step->out_shape;
    int64_t plane = step->plane;
    vec *pixels[TILE][TILE];
    const vec *residuals[TILE][TILE];
    for (int i = 0; i < TILE; i++) {
        for (int j = 0; j < TILE; j++) {
            bool inside = top + i < shape.height && left + j < shape.width;
            int at = inside ? ((top + i) * shape.width + left + j) * shape.channels : 0;
            pixels[i][j] = inside ? out + at : unwanted;
            residuals[i][j] = has_residual ? residual + at : NULL;
        }
    }
    vec floor = splat(step->floor);
    for (int c = 0; c < shape.channels; c++) {
        vec rows[MAX_SIDE][TILE], line[MAX_SIDE], result[TILE];
        const vec *from = planes + c;
        UNROLL for (int i = 0; i < side; i++) {
            UNROLL for (int j = 0; j < side; j++) {
                line[j] = *from;
                from += plane;
            }
            // The product at the point (1, 1) counts once in every output.
            if (i == 1) {
                line[1] += step->bias[c];
            }
            transform_output(side, line, rows[i]);
        }
        UNROLL for (int j = 0; j < TILE; j++) {
            UNROLL for (int i = 0; i < side; i++) {
                line[i] = rows[i][j];
            }
            transform_output(side, line, result);
            UNROLL for (int i = 0; i < TILE; i++) {
                vec sum = has_residual ? result[i] + residuals[i][j][c] : result[i];
                pixels[i][j][c] = at_least(sum, floor);
            }
        }
    }
}

INLINE void multiply_tiles(int pixels, int width, int inputs, int outputs, const vec *in,
                           const float *weights, vec *out) {
    vec sums[MAX_PIXELS][MAX_PANEL] = {{{0}}};
    accumulate(pixels, width, sums, in, in + inputs, weights, inputs);
    UNROLL for (int p = 0; p < pixels; p++) {
        UNROLL for (int c = 0; c < width; c++) {
            out[p * outputs + c] = sums[p][c];
        }
    }
}

INLINE void multiply_panel(int width, int tiles, int inputs, int outputs, const vec *in,
                           const float *weights, vec *out) {
    for (; tiles >= 2; tiles -= 2, in += 2 * inputs, out += 2 * outputs) {
        multiply_tiles(2, width, inputs, outputs, in, weights, out);
    }
    if (tiles) {
        multiply_tiles(1, width, inputs, outputs, in, weights, out);
    }
}

NOINLINE void multiply_planes(const struct step *step, int positions, int tiles, vec *planes) {
    int inputs = step->in_shape.channels, outputs = step->out_shape.channels;
    const float *weights = step->weights;
    for (int position = 0; position < positions; position++, planes += step->plane) {
        const vec *in = planes + step->plane;
        for (int channel = 0; channel < outputs;) {
            int width = panel_width(outputs - channel);
            if (width == 6) {
                multiply_panel(6, tiles, inputs, outputs, in, weights, planes + channel);
            } else if (width == 4) {
                multiply_panel(4, tiles, inputs, outputs, in, weights, planes + channel);
            } else if (width == 3) {
                multiply_panel(3, tiles, inputs, outputs, in, weights, planes + channel);
            } else {
                multiply_panel(1, tiles, inputs, outputs, in, weights, planes + channel);
            }
            channel += width;
            weights += width * inputs;
        }
    }
}

INLINE void winograd_of_side(int side, const struct step *step, const vec *in, const vec *residual,
                             vec *out, vec *planes) {
    int inputs = step->in_shape.channels, outputs = step->out_shape.channels;
    vec *zeros = planes + (int64_t)(side * side + 1) * step->plane, *unwanted = zeros + inputs;
    memset(zeros, 0, inputs * sizeof(vec));

    int across = (step->out_shape.width + TILE - 1) / TILE;
    int total = (step->out_shape.height + TILE - 1) / TILE * across;
    for (int first = 0; first < total; first += step->tiles) {
        int tiles = min_int(step->tiles, total - first);
        for (int t = 0; t < tiles; t++) {
            int top = (first + t) / across * TILE, left = (first + t) % across * TILE;
            read_tile(side, step, top, left, in, zeros, planes + step->plane + t * inputs);
        }
        multiply_planes(step, side * side, tiles, planes);
        for (int t = 0; t < tiles; t++) {
            int top = (first + t) / across * TILE, left = (first + t) % across * TILE;
            const vec *products = planes + t * outputs;
            if (residual) {
                write_tile(side, true, step, top, left, products, residual, out, unwanted);
            } else {
                write_tile(side, false, step, top, left, products, NULL, out, unwanted);
            }
        }
    }
}

// winograd convolves one group. The residual, if there is one, may be the
// output itself.
NOINLINE void winograd(const struct step *step, const vec *in, const vec *residual, vec *out,
                       vec *scratch) {
    if (step->window.width == 3) {
        winograd_of_side(6, step, in, residual, out, scratch);
    } else {
        winograd_of_side(8, step, in, residual, out, scratch);
    }
}
