// Winograd convolution with output tiles of 4x4 (Lavin and Gray, 2016).
//
// A 3x3 window reads tiles of side 6 and needs 36 products per pair of channels
// instead of 144; a 5x5 window reads tiles of side 8 and needs 64 instead of
// 400. The interpolation points are 0, 1, -1, 2, -2, for side 8 also 1/2 and
// -1/2, and infinity. A 3x3 window at stride 2 reads tiles of side 9 and needs
// 81 products instead of 144: along each axis its outer taps are a window of 2
// over the even inputs, with the points 0, 1, -1, 2 and infinity, and its middle
// tap multiplies the odd inputs as they are. Go transforms the weights to match.
//
// The transforms magnify the rounding of a paired product. Tiles of side 6 then take
// the points 0, ±1/√2 and ±√2, which halve that, and those of side 8 are never paired.
//
// The scratch tensor is a plane per position in the tile, each [tile][channel],
// and a spare one. The product of a position overwrites the plane that the
// position before it has just read, which halves what must stay in cache. After
// the planes come a pixel of zeros and a pixel that takes unwanted outputs.

#pragma once

#include "product.h"

enum { TILE = 4, MAX_SIDE = 9, STRIP = 4 };

static const float ROOT_TWO = 1.41421356f;

INLINE void transform_input(int side, bool paired, const vec *d, vec *t) {
    if (side == 9) {
        t[3] = d[6] - d[2];
        t[0] = mad(d[0] - d[4], splat(2), t[3]);
        t[1] = mad(d[2], splat(-2), d[6] - d[4]);
        t[2] = mad(d[2] - d[4], splat(2), d[6] - d[4]);
        t[4] = mad(t[3], splat(-2), d[8] - d[4]);
        UNROLL
        for (int i = 0; i < TILE; i++) {
            t[5 + i] = d[2 * i + 1];
        }
        return;
    }
    if (side == 6 && paired) {
        vec even1 = mad(d[2], splat(-2), d[4]), odd1 = mad(d[1], splat(-2), d[3]);
        vec even2 = mad(d[2], splat(-0.5f), d[4]), odd2 = mad(d[1], splat(-0.5f), d[3]);
        t[0] = mad(d[2], splat(-2.5f), d[0] + d[4]);
        t[1] = mad(odd1, splat(ROOT_TWO / 2), even1);
        t[2] = mad(odd1, splat(-ROOT_TWO / 2), even1);
        t[3] = mad(odd2, splat(ROOT_TWO), even2);
        t[4] = mad(odd2, splat(-ROOT_TWO), even2);
        t[5] = mad(d[3], splat(-2.5f), d[1] + d[5]);
        return;
    }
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

INLINE void transform_output(int side, bool paired, const vec *m, vec *y) {
    vec even1 = m[1] + m[2], odd1 = m[1] - m[2];
    if (side == 9) {
        y[0] = (m[0] + even1) + (m[3] + m[5]);
        y[1] = mad(m[3], splat(2), odd1) + m[6];
        y[2] = mad(m[3], splat(4), even1) + m[7];
        y[3] = mad(m[3], splat(8), odd1) + (m[4] + m[8]);
        return;
    }
    vec even2 = m[3] + m[4], odd2 = m[3] - m[4];
    y[0] = (m[0] + even1) + even2;
    if (side == 6 && paired) {
        y[1] = mad(odd2, splat(2), odd1) * (ROOT_TWO / 2);
        y[2] = mad(even1, splat(0.5f), even2 + even2);
        y[3] = mad(mad(odd2, splat(8), odd1), splat(ROOT_TWO / 4), m[5]);
        return;
    }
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

// The transforms take a strip of channels at a time, so that they use a cache
// line whole when they meet it: the pixels of a tile fall into the same few
// sets of the L1 cache, and do not stay there.
INLINE void read_strip(int side, bool paired, int count, const vec *pixels[MAX_SIDE][MAX_SIDE],
                       int channel, vec *planes, int64_t plane) {
    vec columns[MAX_SIDE][STRIP][MAX_SIDE], line[MAX_SIDE], results[2][MAX_SIDE];
    ROLLED
    for (int j = 0; j < side; j++) {
        UNROLL
        for (int c = 0; c < count; c++) {
            UNROLL
            for (int i = 0; i < side; i++) {
                line[i] = element_at(paired, pixels[i][j] + vectors_for(paired, channel), c);
            }
            transform_input(side, paired, line, columns[j][c]);
        }
    }
    ROLLED
    for (int i = 0; i < side; i++, planes += side * plane) {
        UNROLL
        for (int c = 0; c < count; c++) {
            UNROLL
            for (int j = 0; j < side; j++) {
                line[j] = columns[j][c][i];
            }
            transform_input(side, paired, line, results[c % 2]);
            UNROLL
            for (int j = 0; j < side; j++) {
                if (!paired) {
                    planes[j * plane + channel + c] = results[c % 2][j];
                } else if (c % 2 == 1) {
                    vec pair = pair_of(results[0][j], results[1][j]);
                    planes[j * plane + (channel >> 1) + c / 2] = pair;
                }
            }
        }
    }
}

// read_tile transforms the input tile under the output pixel (top, left).
INLINE void read_tile(int side, bool paired, const struct step *step, int top, int left,
                      const vec *in, const vec *zeros, vec *planes) {
    struct shape shape = step->in_shape;
    const vec *pixels[MAX_SIDE][MAX_SIDE];
    top = top * step->window.stride_y - step->window.pad_top;
    left = left * step->window.stride_x - step->window.pad_left;
    for (int y = top; y < top + side; y++) {
        for (int x = left; x < left + side; x++) {
            bool inside = y >= 0 && y < shape.height && x >= 0 && x < shape.width;
            pixels[y - top][x - left] =
                inside ? in + vectors_for(paired, (y * shape.width + x) * shape.channels) : zeros;
        }
    }
    int channel = 0;
    for (; channel + STRIP <= shape.channels; channel += STRIP) {
        read_strip(side, paired, STRIP, pixels, channel, planes, step->plane);
    }
    for (; channel < shape.channels; channel += 1 + paired) {
        read_strip(side, paired, 1 + paired, pixels, channel, planes, step->plane);
    }
}

#define FOR_EACH_OUTPUT(c, i, count)                                                               \
    UNROLL for (int c = 0; c < count; c++) UNROLL for (int i = 0; i < TILE; i++)

struct output_tile {
    vec *pixels[TILE][TILE];
    const vec *residuals[TILE][TILE];
};

// write_column finishes one or two channels of a column of the output tile.
INLINE void write_column(bool paired, int count, bool has_residual, const struct step *step,
                         vec sums[2][TILE], int j, int channel, const struct output_tile *tile) {
    bool two = paired && count == 2;
    if (has_residual && two && step->second.paired) {
        FOR_EACH_OUTPUT (c, i, count) {
            sums[c][i] += element_at(true, tile->residuals[i][j] + (channel >> 1), c);
        }
    } else if (has_residual) {
        FOR_EACH_OUTPUT (c, i, count) {
            sums[c][i] += tile->residuals[i][j][channel + c];
        }
    }
    FOR_EACH_OUTPUT (c, i, count) {
        vec sum = paired ? sums[c][i] + step->bias[channel + c] : sums[c][i];
        sums[c][i] = at_least(sum, splat(step->floor));
    }
    if (two && step->out.paired) {
        activate_registers(&step->activation, sums[0], TILE);
        activate_registers(&step->activation, sums[1], TILE);
        UNROLL
        for (int i = 0; i < TILE; i++) {
            tile->pixels[i][j][channel >> 1] = pair_of(sums[0][i], sums[1][i]);
        }
    } else {
        FOR_EACH_OUTPUT (c, i, count) {
            tile->pixels[i][j][channel + c] = sums[c][i];
        }
    }
}

INLINE void write_strip(int side, bool paired, int count, bool has_residual,
                        const struct step *step, const vec *planes, int channel,
                        const struct output_tile *tile) {
    int64_t plane = step->plane;
    vec rows[MAX_SIDE][STRIP][TILE], line[MAX_SIDE];
    ROLLED
    for (int i = 0; i < side; i++, planes += side * plane) {
        UNROLL
        for (int c = 0; c < count; c++) {
            UNROLL
            for (int j = 0; j < side; j++) {
                line[j] = planes[j * plane + channel + c];
            }
            // The product at the point (1, 1) counts once in every output, unless paired.
            if (i == 1 && !paired) {
                line[1] += step->bias[channel + c];
            }
            transform_output(side, paired, line, rows[i][c]);
        }
    }
    int together = paired && count > 1 ? 2 : 1;
    ROLLED
    for (int j = 0; j < TILE; j++) {
        vec sums[2][TILE];
        UNROLL
        for (int c = 0; c < count; c++) {
            UNROLL
            for (int i = 0; i < side; i++) {
                line[i] = rows[i][c][j];
            }
            transform_output(side, paired, line, sums[c % together]);
            if ((c + 1) % together == 0) {
                int first = channel + c + 1 - together;
                write_column(paired, together, has_residual, step, sums, j, first, tile);
            }
        }
    }
}

// write_tile transforms the products back and finishes the output tile.
INLINE void write_tile(int side, bool paired, bool has_residual, const struct step *step, int top,
                       int left, const vec *planes, const vec *residual, vec *out, vec *unwanted) {
    struct shape shape = step->out_shape;
    struct output_tile tile;
    for (int i = 0; i < TILE; i++) {
        for (int j = 0; j < TILE; j++) {
            bool inside = top + i < shape.height && left + j < shape.width;
            int at = inside ? ((top + i) * shape.width + left + j) * shape.channels : 0;
            tile.pixels[i][j] = inside ? out + vectors_for(step->out.paired, at) : unwanted;
            tile.residuals[i][j] =
                has_residual ? residual + vectors_for(step->second.paired, at) : NULL;
        }
    }
    int channel = 0;
    for (; channel + STRIP <= shape.channels; channel += STRIP) {
        write_strip(side, paired, STRIP, has_residual, step, planes, channel, &tile);
    }
    for (; paired && channel + 2 <= shape.channels; channel += 2) {
        write_strip(side, paired, 2, has_residual, step, planes, channel, &tile);
    }
    for (; channel < shape.channels; channel++) {
        write_strip(side, paired, 1, has_residual, step, planes, channel, &tile);
    }
    bool activates = step->activation.kind != IDENTITY && !step->out.paired;
    for (int i = 0; activates && i < TILE && top + i < shape.height; i++) {
        activate(&step->activation, tile.pixels[i][0],
                 min_int(TILE, shape.width - left) * shape.channels);
    }
}

INLINE void multiply_tiles(struct tile tile, int inputs, int outputs, const vec *in,
                           const float *weights, vec *out) {
    vec sums[MAX_PIXELS][MAX_PANEL] = {{{0}}};
    accumulate(tile, sums, in, in + inputs, weights, inputs);
    FOR_EACH_SUM (p, c, tile) {
        out[p * outputs + c] = sums[p][c];
    }
}

INLINE void multiply_panel(int width, bool paired, int tiles, int inputs, int outputs,
                           const vec *in, const float *weights, vec *out) {
    for (; tiles >= 2; tiles -= 2, in += 2 * inputs, out += 2 * outputs) {
        multiply_tiles((struct tile){2, width, paired}, inputs, outputs, in, weights, out);
    }
    if (tiles) {
        multiply_tiles((struct tile){1, width, paired}, inputs, outputs, in, weights, out);
    }
}

INLINE void multiply_planes_of(bool paired, const struct step *step, int positions, int tiles,
                               vec *planes) {
    int inputs = vectors_for(paired, step->in_shape.channels), outputs = step->out_shape.channels;
    const float *weights = step->weights;
    for (int position = 0; position < positions; position++, planes += step->plane) {
        const vec *in = planes + step->plane;
        for (int channel = 0; channel < outputs;) {
            int width = panel_width(outputs - channel);
            if (width == 6) {
                multiply_panel(6, paired, tiles, inputs, outputs, in, weights, planes + channel);
            } else if (width == 4) {
                multiply_panel(4, paired, tiles, inputs, outputs, in, weights, planes + channel);
            } else if (width == 3) {
                multiply_panel(3, paired, tiles, inputs, outputs, in, weights, planes + channel);
            } else {
                multiply_panel(1, paired, tiles, inputs, outputs, in, weights, planes + channel);
            }
            channel += width;
            weights += width * inputs;
        }
    }
}

NOINLINE void multiply_planes(const struct step *step, int positions, int tiles, vec *planes) {
    if (step->paired) {
        multiply_planes_of(true, step, positions, tiles, planes);
    } else {
        multiply_planes_of(false, step, positions, tiles, planes);
    }
}

INLINE void winograd_of_side(int side, bool paired, const struct step *step, const vec *in,
                             const vec *residual, vec *out, vec *planes) {
    int inputs = step->in_shape.channels, outputs = step->out_shape.channels;
    vec *zeros = planes + (int64_t)(side * side + 1) * step->plane, *unwanted = zeros + inputs;
    memset(zeros, 0, inputs * sizeof(vec));

    int across = (step->out_shape.width + TILE - 1) / TILE;
    int total = (step->out_shape.height + TILE - 1) / TILE * across;
    for (int first = 0; first < total; first += step->tiles) {
        int tiles = min_int(step->tiles, total - first);
        for (int t = 0; t < tiles; t++) {
            int top = (first + t) / across * TILE, left = (first + t) % across * TILE;
            vec *transformed = planes + step->plane + t * vectors_for(paired, inputs);
            read_tile(side, paired, step, top, left, in, zeros, transformed);
        }
        multiply_planes(step, side * side, tiles, planes);
        for (int t = 0; t < tiles; t++) {
            int top = (first + t) / across * TILE, left = (first + t) % across * TILE;
            const vec *products = planes + t * outputs;
            if (residual) {
                write_tile(side, paired, true, step, top, left, products, residual, out, unwanted);
            } else {
                write_tile(side, paired, false, step, top, left, products, NULL, out, unwanted);
            }
        }
    }
}

// winograd convolves one group. The residual, if there is one, may be the
// output itself.
NOINLINE void winograd(const struct step *step, const vec *in, const vec *residual, vec *out,
                       vec *scratch) {
    bool strided = step->window.stride_x == 2;
    if (strided && step->paired) {
        winograd_of_side(9, true, step, in, residual, out, scratch);
    } else if (strided) {
        winograd_of_side(9, false, step, in, residual, out, scratch);
    } else if (step->paired) {
        winograd_of_side(6, true, step, in, residual, out, scratch);
    } else if (step->window.width == 3) {
        winograd_of_side(6, false, step, in, residual, out, scratch);
    } else {
        winograd_of_side(8, false, step, in, residual, out, scratch);
    }
}
