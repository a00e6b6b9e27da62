// The transform of input tiles into the planes of winograd.h.

#pragma once

#include "winograd_lines.h"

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

// A cursor walks along the rows of the input that lie under a row of tiles.
struct cursor {
    const vec *pixels[MAX_SIDE];
    int64_t strides[MAX_SIDE]; // 0 in the padding
    int x, width;
};

// read_column transforms the column at the cursor, keeps some rows of it, and moves on.
INLINE void read_column(int side, bool paired, int count, struct lines rows, struct cursor *cursor,
                        vec kept[MAX_STRIP][MAX_SIDE][MAX_SIDE], int j) {
    if ((unsigned)cursor->x++ >= (unsigned)cursor->width) {
        FOR_EACH_LINE (c, line, count, rows) {
            kept[c][line][j] = splat(0);
        }
        return;
    }
    vec column[MAX_SIDE], transformed[MAX_SIDE];
    UNROLL
    for (int c = 0; c < count; c++) {
        UNROLL
        for (int i = 0; i < side; i++) {
            column[i] = element_at(paired, cursor->pixels[i], c);
        }
        transform_input(side, paired, column, transformed);
        UNROLL
        for (int line = 0; line < rows.count; line++) {
            kept[c][line][j] = transformed[rows.index[line]];
        }
    }
    UNROLL
    for (int i = 0; i < side; i++) {
        cursor->pixels[i] += cursor->strides[i];
    }
}

// read_lines transforms some rows of each tile. Neighbours overlap, and share those columns.
INLINE void read_lines(int side, bool paired, int count, struct lines rows, struct cursor cursor,
                       int tiles, int64_t pixel, vec *planes, int64_t plane) {
    int shared = side == 9 ? 1 : side - TILE;
    vec kept[MAX_STRIP][MAX_SIDE][MAX_SIDE], results[MAX_STRIP][MAX_SIDE];
    UNROLL
    for (int j = side - shared; j < side; j++) {
        read_column(side, paired, count, rows, &cursor, kept, j);
    }
    ROLLED
    for (int t = 0; t < tiles; t++, planes += pixel) {
        UNROLL
        for (int j = 0; j < side; j++) {
            if (j >= shared) {
                read_column(side, paired, count, rows, &cursor, kept, j);
                continue;
            }
            FOR_EACH_LINE (c, line, count, rows) {
                kept[c][line][j] = kept[c][line][side - shared + j];
            }
        }
        UNROLL
        for (int line = 0; line < rows.count; line++) {
            UNROLL
            for (int c = 0; c < count; c++) {
                transform_input(side, paired, kept[c][line], results[c]);
            }
            vec *to = planes + rows.index[line] * side * plane;
            UNROLL
            for (int j = 0; j < side; j++, to += plane) {
                HIDE(to);
                UNROLL
                for (int c = 0; c < vectors_for(paired, count); c++) {
                    to[c] = paired ? pair_of(results[0][j], results[1][j]) : results[c][j];
                }
            }
        }
    }
}

// read_strip transforms so many tiles side by side, from the input pixel (top, left).
INLINE void read_strip(int side, bool paired, int count, const struct step *step, int top, int left,
                       int tiles, const vec *in, vec *planes) {
    static const vec padding[MAX_STRIP];
    struct shape shape = step->in_shape;
    int64_t pixel = vectors_for(paired, shape.channels);
    struct cursor cursor = {.x = left, .width = shape.width};
    UNROLL
    for (int i = 0; i < side; i++) {
        bool inside = top + i >= 0 && top + i < shape.height;
        cursor.pixels[i] =
            inside ? in + ((top + i) * shape.width + max_int(left, 0)) * pixel : padding;
        cursor.strides[i] = inside ? pixel : 0;
    }
    if (!paired) {
        read_lines(side, paired, count, first_lines(side), cursor, tiles, pixel, planes,
                   step->plane);
        return;
    }
    // The first and last rows, then those of each point and its opposite.
    UNROLL
    for (int row = 0; row < side; row += 2) {
        struct lines rows = {row == side - 1 ? 1 : 2, {max_int(row - 1, 0), row ? row : side - 1}};
        read_lines(side, paired, count, rows, cursor, tiles, pixel, planes, step->plane);
    }
}

// read_tiles transforms the input under so many output tiles of one row, from (top, left).
INLINE void read_tiles(int side, bool paired, const struct step *step, int top, int left, int tiles,
                       const vec *in, vec *planes) {
    top = top * step->window.stride_y - step->window.pad_top;
    left = left * step->window.stride_x - step->window.pad_left;
    int channel = 0, channels = step->in_shape.channels, strip = strip_width(paired);
    for (; channel + strip <= channels; channel += strip) {
        int64_t at = vectors_for(paired, channel);
        read_strip(side, paired, strip, step, top, left, tiles, in + at, planes + at);
    }
    if (!paired && strip > 1 && channel < channels) {
        read_strip(side, false, 1, step, top, left, tiles, in + channel, planes + channel);
    }
}
