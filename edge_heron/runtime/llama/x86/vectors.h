/* One vocabulary for AVX2, AVX-VNNI and AVX-512 VNNI. A vector has a 32-bit lane for each of LANES rows. */
#pragma once
#include <stdint.h>
#include <string.h>

#ifdef EMULATED /* for the tests, on a processor that lacks the instructions */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#define PIN(v)
#else
#include <immintrin.h>
#define PIN(v) __asm__ volatile("" : "+v"(v)) /* or the compiler reorders the sums, and spills them */
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#ifndef LANES
#define LANES 8
#endif

typedef int32_t vec __attribute__((vector_size(4 * LANES), may_alias));
typedef float floats __attribute__((vector_size(4 * LANES), may_alias));
typedef uint16_t words __attribute__((vector_size(4 * LANES), may_alias));
typedef int16_t signed_words __attribute__((vector_size(4 * LANES), may_alias));

#if LANES == 16
#define V(op, a, b) ((vec)_mm512_##op((__m512i)(a), (__m512i)(b)))
#define V3(op, a, b, c) ((vec)_mm512_##op##_epi32((__m512i)(a), (__m512i)(b), (__m512i)(c)))
#define F1(op, a) ((floats)_mm512_##op##_ps(a))
#define F2(op, a, b) ((floats)_mm512_##op##_ps(a, b))
#define F3(op, a, b, c) ((floats)_mm512_##op##_ps(a, b, c))
#else
#define V(op, a, b) ((vec)_mm256_##op((__m256i)(a), (__m256i)(b)))
#ifdef EMULATED
#define V3(op, a, b, c) ((vec)simde_mm256_##op##_epi32((__m256i)(a), (__m256i)(b), (__m256i)(c)))
#else
#define V3(op, a, b, c) ((vec)_mm256_##op##_avx_epi32((__m256i)(a), (__m256i)(b), (__m256i)(c)))
#endif
#define F1(op, a) ((floats)_mm256_##op##_ps(a))
#define F2(op, a, b) ((floats)_mm256_##op##_ps(a, b))
#define F3(op, a, b, c) ((floats)_mm256_##op##_ps(a, b, c))
#endif

/* Each lane's two 16-bit products, added to `sum`. */
INLINE vec add_pairs(vec sum, vec a, vec b) {
#ifdef VNNI
    return V3(dpwssd, sum, a, b);
#else
    return sum + V(madd_epi16, a, b);
#endif
}

INLINE vec everywhere(const void *four_bytes) {
    int32_t value;
    memcpy(&value, four_bytes, 4);
    return (vec){0} + value;
}

INLINE floats to_floats(vec v) {
    return __builtin_convertvector(v, floats);
}

/* The half-precision number in each lane's low 16 bits. The others must be 0. */
INLINE floats halves_to_floats(vec v) {
#if LANES == 16 && !defined EMULATED
    return _mm512_cvtph_ps(_mm512_cvtepi32_epi16((__m512i)v));
#else
    union { vec v; floats f; __m128i in[LANES / 4]; __m256 out[LANES / 8]; } u = {v};
    UNROLL for (int i = 0; i < LANES / 8; i++) u.out[i] = _mm256_cvtph_ps(_mm_packus_epi32(u.in[2 * i], u.in[2 * i + 1]));
    return u.f;
#endif
}

/* Sixteen bytes of every fourth row. */
INLINE vec load_rows(const uint8_t *at, size_t stride) {
#define ROW(n) _mm_loadu_si128((const __m128i *)(at + 4 * (n) * stride))
#if LANES == 16
    __m512i two = _mm512_inserti32x4(_mm512_castsi128_si512(ROW(0)), ROW(1), 1);
    return (vec)_mm512_inserti32x4(_mm512_inserti32x4(two, ROW(2), 2), ROW(3), 3);
#else
    return (vec)_mm256_inserti128_si256(_mm256_castsi128_si256(ROW(0)), ROW(1), 1);
#endif
}

/* Each byte shifted right (left, if negative) and masked. */
INLINE vec bits(vec v, int shift, int mask) {
    return (vec)(shift >= 0 ? (words)v >> shift : (words)v << -shift) & (int32_t)(mask * 0x01010101u);
}

/* Two of each row's four bytes, as its two signed 16-bit values. */
INLINE vec pick(vec v, int first, int second) {
    vec order;
    UNROLL for (int lane = 0; lane < LANES; lane++) order[lane] = lane % 4 * 0x04000400 + (second << 24 | first << 8);
    return (vec)((signed_words)V(shuffle_epi8, v, order) >> 8);
}
