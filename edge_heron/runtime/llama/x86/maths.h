/* Arithmetic on vectors of floats. */
#pragma once
#include <math.h>

#include "vectors.h"

/* Adding this to a float under 2^22 rounds it, and leaves that integer in the sum's low bits. */
#define ROUNDER 12582912.0f
#define ROUNDER_BITS 0x4b400000
#define LOG2_E 1.44269504f

INLINE floats splat(float value) {
    return (floats)everywhere(&value);
}

INLINE floats load(const float *at) {
    floats value;
    memcpy(&value, at, sizeof value);
    return value;
}

INLINE void store(float *at, floats value) {
    memcpy(at, &value, sizeof value);
}

INLINE floats fused(floats a, floats b, floats c) {
    return F3(fmadd, a, b, c);
}

/* 2^x within 4e-6, for x up to 127. Below -60 it is 2^-60, whose square is not yet a slow subnormal. */
INLINE floats power_of_two(floats x) {
    x = F2(max, splat(-60), x); /* in this order, a NaN stays */
    floats whole = x + ROUNDER;
    floats rest = x - (whole - ROUNDER);
    floats sum = fused(rest, splat(9.5700970e-3f), splat(5.5917860e-2f));
    sum = fused(rest, sum, splat(2.4024745e-1f));
    sum = fused(rest, sum, splat(6.9312181e-1f));
    sum = fused(rest, sum, splat(9.9999926e-1f));
    return (floats)((vec)sum + ((vec)whole << 23));
}

/* The tanh form, written as x * sigmoid. */
INLINE floats gelu(floats x) {
    const float slope = -2 * 0.79788456f * LOG2_E;
    floats exponent = x * fused(x * x, splat(slope * 0.044715f), splat(slope));
    return x / (1 + power_of_two(F2(min, splat(60), exponent)));
}

INLINE __m256 load_halves(const uint16_t *at) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)at));
}

INLINE float half_to_float(uint16_t half) {
    return _mm_cvtph_ps(_mm_cvtsi32_si128(half))[0];
}

INLINE float sum_of_eight(__m256 v) {
    __m128 four = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    return (four[0] + four[2]) + (four[1] + four[3]);
}
