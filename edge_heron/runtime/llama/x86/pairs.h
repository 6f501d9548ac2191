/* Products of vectors that are rounded to 16-bit integers, which take half the instructions of float32.
 *
 * A vector of about 100 elements is scaled to a length of 32,000. So no product of two overflows 32 bits, and a
 * typical element keeps 11 or 12 bits; a half has 11. A unit is what the integer 1 then stands for.
 */
#pragma once
#include "maths.h"

enum { PARTS = LANES / 4, STRIP = PARTS * LANES, COLUMNS = 4 }; /* as many sums as the registers hold */
#define FULL_LENGTH 32000.0f

/* From the squares of vectors' lengths. It is NaN for NaN or infinity, which must reach the logits. */
INLINE __m256 units_for(__m256 squares) {
    return _mm256_sqrt_ps(squares + 1e-30f) * (1 / FULL_LENGTH) + (squares - squares);
}

/* Returns the unit. */
INLINE float round_vector(const float *x, int size, int32_t *pairs) {
    __m256 squares = _mm256_setzero_ps();
    for (int i = 0; i < size; i += 8) squares = _mm256_fmadd_ps(_mm256_loadu_ps(x + i), _mm256_loadu_ps(x + i), squares);
    const float unit = units_for(_mm256_set1_ps(sum_of_eight(squares)))[0];
    const float factor = 1 / unit;
    for (int i = 0; i < size; i += 8) {
        __m256i whole = _mm256_cvtps_epi32(_mm256_loadu_ps(x + i) * factor);
        __m128i packed = _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
        _mm_storeu_si128((__m128i *)(pairs + i / 2), packed);
    }
    return unit;
}

#define EACH_COLUMN UNROLL for (int c = 0; c < COLUMNS; c++) UNROLL for (int part = 0; part < PARTS; part++)

/* The products of a strip of vectors, one in each lane, with COLUMNS vectors, over `steps` pairs of elements. */
INLINE void multiply_pairs(
    vec (*lanes)[PARTS], const int32_t *columns, size_t column_stride, size_t step_stride, int steps, vec (*sums)[PARTS]
) {
    EACH_COLUMN sums[c][part] = (vec){0};
    for (int step = 0; step < steps; step++, columns += step_stride) {
        vec pairs[PARTS];
        UNROLL for (int part = 0; part < PARTS; part++) pairs[part] = lanes[step][part];
        UNROLL for (int c = 0; c < COLUMNS; c++) {
            vec pair = everywhere(columns + c * column_stride);
            UNROLL for (int part = 0; part < PARTS; part++) {
                sums[c][part] = add_pairs(sums[c][part], pairs[part], pair);
                PIN(sums[c][part]);
            }
        }
    }
}
