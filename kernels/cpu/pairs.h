// Pairs of bfloat16 numbers.
//
// A lane of a paired vector holds two consecutive elements of one sample, the
// first in its low half. AVX-512 BF16 rounds and multiplies such pairs, and the
// AVX-512 kernels are given them only where the processor has it. The others
// follow the definitions of those instructions, to the same bits.

#pragma once

#include "vector.h"

INLINE vec first_of(vec pair) { return (vec)((uvec)pair << 16); }
INLINE vec second_of(vec pair) { return (vec)((uvec)pair & 0xffff0000); }

// rounded is the nearest bfloat16, or the even one of two, and 0 for a subnormal number.
INLINE vec rounded(vec x) {
    uvec bits = (uvec)x;
    vec nearest = (vec)(bits + 0x7fff + (bits >> 16 & 1));
    nearest = choose((bits & 0x7f800000) == 0, (vec)(bits & 0x80000000), nearest);
    return second_of(choose(x != x, (vec)(bits | 0x400000), nearest));
}

INLINE vec pair_of(vec first, vec second) {
#if defined(USE_AVX512) && defined(COMPILES_BF16)
    // The conversion leaves the first vector's numbers before the second's.
    const uvec lane = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const uvec interleaving = lane | (lane + LANES) << 16;
    vec pair;
    __asm__ volatile("vcvtne2ps2bf16 %1, %2, %0\n\tvpermw %0, %3, %0"
                     : "=&v"(pair)
                     : "v"(first), "v"(second), "v"(interleaving));
    return pair;
#else
    return (vec)((uvec)rounded(first) >> 16 | (uvec)rounded(second));
#endif
}

// add_products is add_product for vectors that may be paired. Each of a pair's
// products is added and rounded by itself, the second one first.
INLINE void add_products(bool paired, vec *sum, vec a, vec b) {
    if (!paired) {
        add_product(sum, a, b);
        return;
    }
#if defined(USE_AVX512) && defined(COMPILES_BF16)
    __asm__ volatile("vdpbf16ps %2, %1, %0" : "+v"(*sum) : "v"(a), "v"(b));
#else
    add_product(sum, second_of(a), second_of(b));
    add_product(sum, first_of(a), first_of(b));
#endif
}

// repeat_bits is splat for a weight that may be a pair, which arithmetic could change.
INLINE vec repeat_bits(const float *weight) {
    uint32_t bits;
    memcpy(&bits, weight, sizeof bits);
    return (vec)(bits + (uvec){0});
}

// vectors_for is the room that so many elements take.
INLINE int64_t vectors_for(bool paired, int64_t elements) { return elements >> paired; }

INLINE vec element_at(bool paired, const vec *tensor, int64_t i) {
    return !paired ? tensor[i] : i & 1 ? second_of(tensor[i >> 1]) : first_of(tensor[i >> 1]);
}

// round_to_pairs may write over its input.
INLINE void round_to_pairs(const vec *from, int count, vec *to) {
    for (int i = 0; i < count / 2; i++) {
        to[i] = pair_of(from[2 * i], from[2 * i + 1]);
    }
}
