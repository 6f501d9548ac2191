/* Rounding a token's activations to 8 bits, as llama.cpp does for each type of weight. */
#pragma once
#include <stdbool.h>

#include "panels.h"

typedef struct { /* one block of one token */
    int8_t values[BLOCK];
    union {
        struct { int16_t sums16[16], sums32[8], narrow_seeds[16]; float scale; bool is_narrow; }; /* for K-quants */
        struct { int32_t seeds[8]; float scales[8]; }; /* for Q8_0: where each 32's sum starts, and its scale */
    };
} activations;

/* The largest magnitude; NaN for NaN or infinity, which must reach the logits and not turn into zeros. */
INLINE float largest(const float *x, int count) {
    __m256 tops = _mm256_setzero_ps(), taint = tops;
    UNROLL for (int i = 0; i < count; i += 8) {
        __m256 v = _mm256_loadu_ps(x + i);
        tops = _mm256_max_ps(tops, _mm256_andnot_ps(_mm256_set1_ps(-0.0f), v));
        taint += v - v;
    }
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(tops), _mm256_extractf128_ps(tops, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return (two[0] > two[1] ? two[0] : two[1]) + sum_of_eight(taint);
}

/* Rounds 32 values, and gives the sum of each 16. */
INLINE void round_group(const float *x, float top, int8_t *out, int16_t sums16[2]) {
    __m256 factor = _mm256_set1_ps(top > 1e-30f ? 127 / top : 0);
    __m256i q[4];
    UNROLL for (int i = 0; i < 4; i++) q[i] = _mm256_cvtps_epi32(_mm256_loadu_ps(x + 8 * i) * factor);
    __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(q[0], q[1]), _mm256_packs_epi32(q[2], q[3]));
    bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    _mm256_storeu_si256((__m256i *)out, bytes);
    __m256i sums = _mm256_sad_epu8(bytes ^ _mm256_set1_epi8(-128), _mm256_setzero_si256());
    sums16[0] = sums[0] + sums[1] - 16 * 128, sums16[1] = sums[2] + sums[3] - 16 * 128;
}

/* Whether every 16 values' product with Q6_K's weights, which lie from -32 to 31, must fit in 16 bits. Most do. */
INLINE bool is_narrow(const int8_t *values) {
    __m256i largest_sums = _mm256_setzero_si256();
    UNROLL for (int i = 0; i < BLOCK; i += 32) {
        __m256i sizes = _mm256_abs_epi8(_mm256_loadu_si256((const __m256i *)(values + i)));
        __m256i eights = _mm256_sad_epu8(sizes, _mm256_setzero_si256());
        largest_sums = _mm256_max_epi32(largest_sums, _mm256_add_epi32(eights, _mm256_srli_si256(eights, 8)));
    }
    return 32 * largest_sums[0] <= INT16_MAX && 32 * largest_sums[2] <= INT16_MAX;
}

static void round_block(const float *x, activations *a) {
    float top = largest(x, BLOCK);
    a->scale = top / 127;
    for (int group = 0; group < 8; group++) {
        round_group(x + 32 * group, top, a->values + 32 * group, a->sums16 + 2 * group);
        a->sums32[group] = a->sums16[2 * group] + a->sums16[2 * group + 1];
    }
    for (int group = 0; group < 16; group++) a->narrow_seeds[group] = -32 * a->sums16[group];
    a->is_narrow = is_narrow(a->values);
}

static void round_groups(const float *x, activations *a, int groups) {
    for (int group = 0; group < groups; group++, x += 32) {
        int16_t sums[2];
        float top = largest(x, 32);
        round_group(x, top, a->values + 32 * group, sums);
        a->seeds[group] = ROUNDER_BITS - Q8_EXCESS * (sums[0] + sums[1]);
        a->scales[group] = _mm_cvtph_ps(_mm_cvtps_ph(_mm_set1_ps(top / 127), 0))[0]; /* llama.cpp keeps a half */
    }
}
