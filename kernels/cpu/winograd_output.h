// The transform of the planes of winograd.h back into output tiles.

#pragma once

#include "activation.h"
#include "winograd_lines.h"

INLINE void transform_output(int side, const vec *m, vec *y) {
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

#define FOR_EACH_OUTPUT(c, i, count)                                                               \
    UNROLL for (int c = 0; c < count; c++) UNROLL for (int i = 0; i < TILE; i++)

struct output_tile {
    vec *pixels[TILE][TILE];
    const vec *residuals[TILE][TILE];
};

// write_column finishes a strip of a column of the output tile.
INLINE void write_column(int side, bool paired, int count, const struct step *step,
                         vec sums[MAX_STRIP][TILE], int j, int channel,
                         const struct output_tile *tile) {
    // Powers of 1/√2 turn the usual points of side 6 into the paired ones.
    static const float scales[TILE] = {1, ROOT_TWO / 2, 0.5f, ROOT_TWO / 4};
    bool two = paired && count == 2;
    FOR_EACH_OUTPUT (c, i, count) {
        if (paired) {
            float scale = side == 6 ? scales[i] * scales[j] : 1;
            sums[c][i] = mad(sums[c][i], splat(scale), splat(step->bias[channel + c]));
        }
    }
    if (tile->residuals[0][0] && two && step->second.paired) {
        FOR_EACH_OUTPUT (c, i, count) {
            sums[c][i] += element_at(true, tile->residuals[i][j] + (channel >> 1), c);
        }
    } else if (tile->residuals[0][0]) {
        FOR_EACH_OUTPUT (c, i, count) {
            sums[c][i] += tile->residuals[i][j][channel + c];
        }
    }
    FOR_EACH_OUTPUT (c, i, count) {
        sums[c][i] = at_least(sums[c][i], splat(step->floor));
    }
    if (two && step->out.paired) {
        activate_registers(&step->activation, sums[0], MAX_STRIP * TILE);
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

// write_lines finishes some columns of the output tile.
INLINE void write_lines(int side, bool paired, int count, struct lines columns,
                        const struct step *step, const vec *planes, int channel,
                        const struct output_tile *tile) {
    int64_t plane = step->plane;
    vec kept[MAX_STRIP][TILE][MAX_SIDE], row[MAX_STRIP][MAX_SIDE], sums[MAX_STRIP][TILE];
    planes += channel;
    UNROLL
    for (int i = 0; i < side; i++) {
        UNROLL
        for (int j = 0; j < side; j++, planes += plane) {
            HIDE(planes);
            UNROLL
            for (int c = 0; c < count; c++) {
                row[c][j] = planes[c];
            }
        }
        UNROLL
        for (int c = 0; c < count; c++) {
            // The product at the point (1, 1) counts once in every output, unless paired.
            if (i == 1 && !paired) {
                row[c][1] += step->bias[channel + c];
            }
            transform_output(side, row[c], sums[c]);
            UNROLL
            for (int line = 0; line < columns.count; line++) {
                kept[c][line][i] = sums[c][columns.index[line]];
            }
        }
    }
    UNROLL
    for (int line = 0; line < columns.count; line++) {
        UNROLL
        for (int c = 0; c < count; c++) {
            transform_output(side, kept[c][line], sums[c]);
        }
        write_column(side, paired, count, step, sums, columns.index[line], channel, tile);
    }
}

INLINE void write_strip(int side, bool paired, int count, const struct step *step,
                        const vec *planes, int channel, const struct output_tile *tile) {
    struct lines all = first_lines(TILE), even = {2, {0, 2}}, odd = {2, {1, 3}};
    write_lines(side, paired, count, paired ? even : all, step, planes, channel, tile);
    if (paired) {
        write_lines(side, paired, count, odd, step, planes, channel, tile);
    }
}

// write_tile transforms the products back and finishes the output tile.
INLINE void write_tile(int side, bool paired, const struct step *step, int top, int left,
                       const vec *planes, const vec *residual, vec *out, vec *unwanted) {
    struct shape shape = step->out_shape;
    struct output_tile tile;
    for (int i = 0; i < TILE; i++) {
        for (int j = 0; j < TILE; j++) {
            bool inside = top + i < shape.height && left + j < shape.width;
            int at = inside ? ((top + i) * shape.width + left + j) * shape.channels : 0;
            tile.pixels[i][j] = inside ? out + vectors_for(step->out.paired, at) : unwanted;
            tile.residuals[i][j] =
                residual ? residual + vectors_for(step->second.paired, at) : NULL;
        }
    }
    int channel = 0, strip = strip_width(paired);
    for (; channel + strip <= shape.channels; channel += strip) {
        write_strip(side, paired, strip, step, planes, channel, &tile);
    }
    if (strip > 1 && channel < shape.channels) {
        write_strip(side, paired, 1, step, planes, channel, &tile);
    }
    bool activates = step->activation.kind != IDENTITY && !step->out.paired;
    for (int i = 0; activates && i < TILE && top + i < shape.height; i++) {
        activate(&step->activation, tile.pixels[i][0],
                 min_int(TILE, shape.width - left) * shape.channels);
    }
}
