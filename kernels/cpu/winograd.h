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
// the planes comes a pixel that takes unwanted outputs.

#pragma once

#include "product.h"
#include "winograd_input.h"
#include "winograd_output.h"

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

// A form is the transforms of one side and precision. As functions of their own, they have
// the registers to themselves.
struct form {
    int side;
    void (*read)(const struct step *step, int top, int left, int tiles, const vec *in, vec *planes);
    void (*write)(const struct step *step, int top, int left, const vec *planes,
                  const vec *residual, vec *out, vec *unwanted);
};

#define FORM(name, side, paired)                                                                   \
    NOINLINE void read_##name(const struct step *step, int top, int left, int tiles,               \
                              const vec *in, vec *planes) {                                        \
        read_tiles(side, paired, step, top, left, tiles, in, planes);                              \
    }                                                                                              \
    NOINLINE void write_##name(const struct step *step, int top, int left, const vec *planes,      \
                               const vec *residual, vec *out, vec *unwanted) {                     \
        write_tile(side, paired, step, top, left, planes, residual, out, unwanted);                \
    }                                                                                              \
    static const struct form name = {side, read_##name, write_##name}

FORM(window3, 6, false);
FORM(window3_paired, 6, true);
FORM(window5, 8, false);
FORM(strided, 9, false);
FORM(strided_paired, 9, true);

INLINE struct form form_of(const struct step *step) {
    if (step->window.stride_x == 2) {
        return step->paired ? strided_paired : strided;
    }
    return step->paired ? window3_paired : step->window.width == 3 ? window3 : window5;
}

// winograd convolves one group. The residual, if there is one, may be the
// output itself.
NOINLINE void winograd(const struct step *step, const vec *in, const vec *residual, vec *out,
                       vec *planes) {
    struct form form = form_of(step);
    int positions = form.side * form.side, outputs = step->out_shape.channels;
    int inputs = vectors_for(step->paired, step->in_shape.channels);
    vec *unwanted = planes + (int64_t)(positions + 1) * step->plane;
    int across = (step->out_shape.width + TILE - 1) / TILE;
    int total = (step->out_shape.height + TILE - 1) / TILE * across;
    for (int first = 0; first < total; first += step->tiles) {
        int tiles = min_int(step->tiles, total - first);
        for (int t = 0, in_row; t < tiles; t += in_row) {
            int top = (first + t) / across * TILE, left = (first + t) % across * TILE;
            in_row = min_int(tiles - t, across - left / TILE);
            form.read(step, top, left, in_row, in, planes + step->plane + t * inputs);
        }
        multiply_planes(step, positions, tiles, planes);
        for (int t = 0; t < tiles; t++) {
            int top = (first + t) / across * TILE, left = (first + t) % across * TILE;
            form.write(step, top, left, planes + t * outputs, residual, out, unwanted);
        }
    }
}
