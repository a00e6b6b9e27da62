// How the transforms of winograd.h go through a tile.
//
// A store costs more than a multiplication, and a whole tile does not fit the registers. So
// a paired transform makes several passes, each for two lines of the tile that share their
// arithmetic, and keeps those in registers; the compiler drops the work for the other lines.
// Float32 would lose more by reading its inputs again, and takes all lines in one pass.

#pragma once

#include "pairs.h"

enum { TILE = 4, MAX_SIDE = 9, MAX_STRIP = 2 };

#define ROOT_TWO 1.41421356f

// The lines of a pass are rows of an input tile, or columns of an output tile.
struct lines {
    int count, index[MAX_SIDE];
};

INLINE struct lines first_lines(int count) {
    return (struct lines){count, {0, 1, 2, 3, 4, 5, 6, 7, 8}};
}

#define FOR_EACH_LINE(c, line, channels, lines)                                                    \
    UNROLL for (int c = 0; c < channels; c++) UNROLL for (int line = 0; line < lines.count; line++)

// A pass takes a strip of channels, so that it uses a cache line whole when it meets it: the
// pixels of a tile fall into the same few sets of the L1 cache, and do not stay there.
INLINE int strip_width(bool paired) { return paired || sizeof(vec) < 64 ? MAX_STRIP : 1; }
