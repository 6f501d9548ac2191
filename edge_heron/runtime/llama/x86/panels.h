/* Unpacking one block of ROWS rows of weights into the L1 cache, transposed so that each row has its lane. */
#pragma once
#include "maths.h"

enum { BLOCK = 256, STEPS = BLOCK / 4, ROWS = 2 * LANES };

typedef struct { /* in two halves of LANES rows; a weight is d * scale * value - dmin * offset */
    vec values[STEPS][2], scales[16][2], narrow_scales[16][2], offsets[8][2];
    floats d[2], dmin[2];
} panel;

typedef struct { /* the weights that are needed next, as far as this block's work should fetch them */
    const char *at, *end;
} lookahead;

/* Called all through the arithmetic: a burst of prefetches would stall it until they had arrived. */
INLINE void fetch(lookahead *ahead, int lines) {
    if (ahead->at >= ahead->end) return;
    UNROLL for (int i = 0; i < lines; i++) _mm_prefetch(ahead->at + 64 * i, _MM_HINT_T1);
    ahead->at += 64 * lines;
}

/* Sixteen bytes of each of LANES rows, as four vectors that hold four bytes of every row. */
INLINE void gather(const uint8_t *at, size_t stride, vec out[4], lookahead *ahead) {
    vec r[4];
    fetch(ahead, LANES / 8);
    UNROLL for (int i = 0; i < 4; i++) r[i] = load_rows(at + i * stride, stride);
    vec a = V(unpacklo_epi32, r[0], r[1]), b = V(unpackhi_epi32, r[0], r[1]);
    vec c = V(unpacklo_epi32, r[2], r[3]), d = V(unpackhi_epi32, r[2], r[3]);
    out[0] = V(unpacklo_epi64, a, c), out[1] = V(unpackhi_epi64, a, c);
    out[2] = V(unpacklo_epi64, b, d), out[3] = V(unpackhi_epi64, b, d);
}

/* One of each row's four bytes, in the form that `multiply` scales its sums by. */
INLINE vec scale_of(vec v, int byte) {
#ifdef VNNI
    return v << (24 - 8 * byte) >> 24;
#else
    return pick(v, byte, byte);
#endif
}

/* Q4_K: d, dmin, 12 bytes of 6-bit scales and offsets, 128 of nibbles. Q5_K has 32 of fifth bits between. */
INLINE void unpack_4_or_5(const uint8_t *at, size_t stride, panel *p, int half, int width, lookahead *ahead) {
    vec head[4], low[4], fifth[4];
    gather(at, stride, head, ahead);
    p->d[half] = halves_to_floats(head[0] & 0xffff);
    p->dmin[half] = halves_to_floats(head[0] >> 16 & 0xffff);
    vec scales[2] = {bits(head[1], 0, 63), bits(head[3], 0, 15) | bits(head[1], 2, 48)};
    vec offsets[2] = {bits(head[2], 0, 63), bits(head[3], 4, 15) | bits(head[2], 2, 48)};
    UNROLL for (int j = 0; j < 8; j++) p->scales[j][half] = scale_of(scales[j / 4], j % 4);
    UNROLL for (int j = 0; j < 4; j++) p->offsets[j][half] = pick(offsets[j / 2], j % 2 * 2, j % 2 * 2 + 1);
    UNROLL for (int part = 0; part < 2; part++) {
        if (width == 5) gather(at + 16 + 16 * part, stride, fifth, ahead);
        UNROLL for (int j = 0; j < 8; j += 2) {
            gather(at + (width == 5 ? 48 : 16) + 16 * (j + part), stride, low, ahead);
            UNROLL for (int i = 0; i < 8; i++) {
                int group = j + i / 4;
                vec value = bits(low[i % 4], i / 4 * 4, 15);
                if (width == 5) value |= bits(fifth[i % 4], group - 4, 16);
                p->values[8 * group + 4 * part + i % 4][half] = value;
            }
        }
    }
}

/* Q6_K: 128 bytes of nibbles, 64 of upper bit pairs, 16 signed scales, d. Every value is 32 too high. */
INLINE void unpack_6(const uint8_t *at, size_t stride, panel *p, int half, lookahead *ahead) {
    vec scales[4], low[4], high[4];
    gather(at + 194, stride, scales, ahead); /* the block's last bytes */
    p->d[half] = halves_to_floats(scales[3] >> 16 & 0xffff);
    gather(at + 192, stride, scales, ahead);
    UNROLL for (int j = 0; j < 16; j++) p->scales[j][half] = scale_of(scales[j / 4], j % 4);
#ifdef VNNI
    UNROLL for (int j = 0; j < 16; j++) p->narrow_scales[j][half] = p->scales[j][half] & 0xffff;
#endif
    UNROLL for (int j = 0; j < 8; j++)
        p->offsets[j][half] = (vec)((words)pick(scales[j / 2], j % 2 * 2, j % 2 * 2 + 1) << 5);
    UNROLL for (int part = 0; part < 4; part++) {
        gather(at + 128 + 16 * part, stride, high, ahead);
        UNROLL for (int j = 0; j < 2; j++) {
            gather(at + 64 * (part / 2) + 32 * j + 16 * (part % 2), stride, low, ahead);
            UNROLL for (int i = 0; i < 8; i++) {
                int quarter = j + i / 4 * 2;
                p->values[32 * (part / 2) + 8 * quarter + 4 * (part % 2) + i % 4][half] =
                    bits(low[i % 4], i / 4 * 4, 15) | bits(high[i % 4], 2 * quarter - 4, 48);
            }
        }
    }
}

#ifdef VNNI
enum { Q8_EXCESS = 128 }; /* VNNI takes unsigned weights, so each is made this much too high */
#else
enum { Q8_EXCESS = 0 };
#endif

/* Q8_0: up to eight blocks of d and 32 signed bytes. */
INLINE void unpack_8(const uint8_t *at, size_t stride, panel *p, int half, int groups, lookahead *ahead) {
    for (int group = 0; group < groups; group++, at += 34) {
        vec bytes[4];
        gather(at, stride, bytes, ahead);
        floats d = halves_to_floats(bytes[0] & 0xffff);
        p->scales[group][half] = (vec)d;
        p->offsets[group][half] = (vec)(d * -ROUNDER);
        UNROLL for (int part = 0; part < 2; part++) {
            gather(at + 2 + 16 * part, stride, bytes, ahead);
            UNROLL for (int i = 0; i < 4; i++) p->values[8 * group + 4 * part + i][half] = bytes[i] ^ (int32_t)(Q8_EXCESS * 0x01010101u);
        }
    }
}
