// Gaussian noise from Philox4x32-10 and the Box-Muller transform.

#pragma once

#include "functions.h"

INLINE void philox(uvec words[4], uint64_t seed) {
    uint32_t key0 = (uint32_t)seed, key1 = (uint32_t)(seed >> 32);
    UNROLL
    for (int round = 0; round < 10; round++) {
        uvec high0, low0, high1, low1;
        multiply_wide(words[0], 0xD2511F53, &high0, &low0);
        multiply_wide(words[2], 0xCD9E8D57, &high1, &low1);
        words[0] = high1 ^ (words[1] ^ key0);
        words[1] = low1;
        words[2] = high0 ^ (words[3] ^ key1);
        words[3] = low0;
        key0 += 0x9E3779B9;
        key1 += 0xBB67AE85;
    }
}

// radius_of is the square root of -2 ln u, for u = (word + 0.5) / 2^32.
INLINE vec radius_of(uvec word) {
    vec high = to_float((ivec)(word >> 16)) * 0x1p-16f;
    vec low = mad(to_float((ivec)(word & 0xFFFF)), splat(0x1p-32f), splat(0x1p-33f));
    vec fraction;
    ivec exponent;
    split_exponent(high + low, &fraction, &exponent);
    // Near 1, rounding u itself would lose the digits that the logarithm needs.
    fraction = choose(exponent == 0, (high - 1) + low, fraction);
    return square_root(-2 * logarithm_of_parts(fraction, exponent));
}

// direction_of is the cosine and sine of 2 pi (word + 0.5) / 2^32.
INLINE void direction_of(uvec word, vec *cosine, vec *sine) {
    static const float cosine_taylor[] = {1.f / 40320, -1.f / 720, 1.f / 24, -1.f / 2, 1};
    static const float sine_taylor[] = {1.f / 362880, -1.f / 5040, 1.f / 120, -1.f / 6, 1};
    const float unit = 6.28318531f * 0x1p-32f;

    // Taking off the nearest quarter turn is exact in integers.
    uvec quarters = (word + (1u << 29)) & (3u << 30);
    vec angle = mad(to_float((ivec)(word - quarters)), splat(unit), splat(unit / 2));
    vec c = polynomial(angle * angle, cosine_taylor, 5);
    vec s = polynomial(angle * angle, sine_taylor, 5) * angle;

    ivec odd = (ivec)(quarters << 1) < 0;
    uvec half_turn = quarters & (1u << 31);
    *cosine = (vec)((uvec)choose(odd, -s, c) ^ half_turn);
    *sine = (vec)((uvec)choose(odd, c, s) ^ half_turn);
}

// load_images puts each sample's pixels in its lane.
static void load_images(const struct sample *samples[LANES], int size, vec *out) {
    bool one_image = true;
    for (int lane = 1; lane < LANES; lane++) {
        one_image &= samples[lane]->pixels == samples[0]->pixels;
    }
    if (one_image) {
        const float *pixels = samples[0]->pixels;
        for (int i = 0; i < size; i++) {
            out[i] = splat(pixels[i]);
        }
        return;
    }
    for (int i = 0; i < size; i++) {
        UNROLL
        for (int lane = 0; lane < LANES; lane++) {
            out[i][lane] = samples[lane]->pixels[i];
        }
    }
}

static void add_noise(struct noise noise, const struct sample *samples[LANES], int size, vec *out) {
    uvec draws = {0}, images = {0};
    for (int lane = 0; lane < LANES; lane++) {
        draws[lane] = samples[lane]->draw;
        images[lane] = samples[lane]->image;
    }
    // Each stage is one long chain of dependent instructions. Short loops over
    // a strip of pixels let the processor work on several chains at once.
    enum { STRIP = 128 };
    for (int start = 0; start < size; start += STRIP) {
        int count = min_int(STRIP, size - start);
        uvec words[STRIP];
        vec normals[STRIP];
        for (int i = 0; i < count; i += 4) {
            uvec counter[4] = {(uvec){0} + (uint32_t)(start + i) / 4, draws, images,
                               (uvec){0} + noise.purpose};
            philox(counter, noise.seed);
            UNROLL
            for (int j = 0; j < 4; j++) {
                words[i + j] = counter[j];
            }
        }
        for (int i = 0; i < count; i += 2) {
            normals[i] = radius_of(words[i]);
        }
        for (int i = 0; i < count; i += 2) {
            vec radius = normals[i], cosine, sine;
            direction_of(words[i + 1], &cosine, &sine);
            normals[i] = radius * cosine;
            normals[i + 1] = radius * sine;
        }
        for (int i = 0; i < count; i++) {
            out[start + i] = mad(normals[i], splat(noise.sigma), out[start + i]);
        }
    }
}
