// Products of two tensors' matrices, as in attention. Both factors differ from
// lane to lane, so they take far more cache than weights would, and are
// packed for it: the scratch tensor holds a block of A's rows, which stays in
// L1, and then a slice of B, as panels of columns.

#pragma once

#include "pairs.h"

// The sums take 12 registers, and the factors the other four.
enum { TILE_ROWS = 4, TILE_COLUMNS = MATMUL_PANEL };

INLINE int64_t matrix_start(struct matrices m, int matrix) {
    int64_t block = matrix / m.heads, head = matrix % m.heads;
    return m.offset + block * m.block_stride + head * m.head_stride;
}

// pack_lines writes `count` rows or columns as panels of [depth][width]. Past the
// last, a panel repeats it. Pairs run along the depth, and an odd one ends in 0.
INLINE void pack_lines(bool paired, int width, const vec *from, int count, int line_stride,
                       int depth, int depth_stride, float scale, vec *to) {
    for (int first = 0; first < count; first += width) {
        const vec *lines[TILE_ROWS];
        UNROLL
        for (int i = 0; i < width; i++) {
            lines[i] = from + min_int(first + i, count - 1) * line_stride;
        }
        for (int k = 0; k < depth; k += 1 + paired, to += width) {
            UNROLL
            for (int i = 0; i < width; i++) {
                const vec *at = lines[i] + k * depth_stride;
                vec x = *at * scale;
                vec next = paired && k + 1 < depth ? at[depth_stride] * scale : splat(0);
                to[i] = paired ? pair_of(x, next) : x;
            }
        }
    }
}

// multiply_tile writes, or adds to, the first so many rows and columns of a tile.
INLINE void multiply_tile(bool paired, const vec *a, const vec *b, int depth, bool adds, int rows,
                          int columns, vec *out, int row_stride) {
    vec sums[TILE_ROWS][TILE_COLUMNS] = {{{0}}};
    UNROLL_TWICE
    for (int k = 0; k < depth; k++, a += TILE_ROWS, b += TILE_COLUMNS) {
        UNROLL
        for (int i = 0; i < TILE_ROWS; i++) {
            UNROLL
            for (int j = 0; j < TILE_COLUMNS; j++) {
                add_products(paired, &sums[i][j], a[i], b[j]);
            }
        }
    }
    UNROLL
    for (int i = 0; i < TILE_ROWS; i++) {
        UNROLL
        for (int j = 0; j < TILE_COLUMNS; j++) {
            if (i < rows && j < columns) {
                vec *to = out + i * row_stride + j;
                *to = adds ? *to + sums[i][j] : sums[i][j];
            }
        }
    }
}

INLINE void multiply_block_of(bool paired, const vec *a, const vec *b, int depth, bool adds,
                              int rows, int columns, vec *out, int row_stride) {
    for (int column = 0; column < columns; column += TILE_COLUMNS) {
        for (int row = 0; row < rows; row += TILE_ROWS) {
            multiply_tile(paired, a + row * depth, b + column * depth, depth, adds, rows - row,
                          columns - column, out + row * row_stride + column, row_stride);
        }
    }
}

NOINLINE void multiply_block(bool paired, const vec *a, const vec *b, int depth, bool adds,
                             int rows, int columns, vec *out, int row_stride) {
    if (paired) {
        multiply_block_of(true, a, b, (depth + 1) / 2, adds, rows, columns, out, row_stride);
    } else {
        multiply_block_of(false, a, b, depth, adds, rows, columns, out, row_stride);
    }
}

static void matmul(const struct step *step, const vec *left, const vec *right, vec *products,
                   vec *scratch) {
    const struct product *p = step->product;
    bool paired = step->paired;
    vec *packed_a = scratch, *packed_b = scratch + MATMUL_ROWS * MATMUL_DEPTH;
    int deepest = MATMUL_DEPTH << paired, slices = (p->depth + deepest - 1) / deepest;
    int slice = (p->depth + slices - 1) / slices;
    for (int matrix = 0; matrix < p->count; matrix++) {
        vec *out = products + matrix_start(p->out, matrix);
        for (int k = 0; k < p->depth; k += slice) {
            int depth = min_int(slice, p->depth - k);
            const vec *a = left + matrix_start(p->a, matrix) + k * p->a.column_stride;
            const vec *b = right + matrix_start(p->b, matrix) + k * p->b.row_stride;
            pack_lines(paired, TILE_COLUMNS, b, p->columns, p->b.column_stride, depth,
                       p->b.row_stride, p->scale, packed_b);
            for (int row = 0; row < p->rows; row += MATMUL_ROWS) {
                int rows = min_int(MATMUL_ROWS, p->rows - row);
                pack_lines(paired, TILE_ROWS, a + row * p->a.row_stride, rows, p->a.row_stride,
                           depth, p->a.column_stride, 1, packed_a);
                multiply_block(paired, packed_a, packed_b, depth, k > 0, rows, p->columns,
                               out + row * p->out.row_stride, p->out.row_stride);
            }
        }
    }
}
