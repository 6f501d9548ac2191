/* Matrix products with Q4_K, Q5_K and Q6_K weights on AVX2. See docs/performance.md.
 *
 * The arithmetic is llama.cpp's: activations are rounded to 8 bits in blocks of 256, and products are summed
 * as integers. The gain is in the order of work. Sixteen rows of weights are unpacked once into the L1 cache,
 * transposed so that each row has its own lane, and then meet every token with no horizontal sum; products
 * stay in 16 bits for as long as they cannot overflow. Weights are read where they lie in the mapped file.
 */
#include <immintrin.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "ggml.h"

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

enum { BLOCK = 256, STEPS = BLOCK / 4, ROWS = 16, MAX_TOKENS = 512 };

typedef __m256i vec;

typedef struct { /* one block of one token */
    int8_t values[BLOCK];
    int16_t sums16[16], sums32[8];
    float scale, padding[3];
} activations;

typedef struct { /* one block of 16 rows, in two halves of 8; a weight is d * scale * value - dmin * offset */
    vec values[STEPS][2], scales[16][2], offsets[8][2];
    __m256 d[2], dmin[2];
} panel;

typedef struct {
    activations *scratch;
    size_t capacity;
    atomic_int arrived, round, next_row;
} products;

typedef struct { /* the weights that are needed next, as far as this block's work should fetch them */
    const char *at, *end;
} lookahead;

/* Called all through the arithmetic: a burst of prefetches would stall it until they had arrived. */
INLINE void fetch(lookahead *ahead, int lines) {
    if (ahead->at >= ahead->end) return;
    UNROLL for (int i = 0; i < lines; i++) _mm_prefetch(ahead->at + 64 * i, _MM_HINT_T1);
    ahead->at += 64 * lines;
}

/* Sixteen bytes of each of eight rows, as four vectors that hold four bytes of every row. */
INLINE void gather(const uint8_t *at, size_t stride, vec out[4], lookahead *ahead) {
    vec r[4];
    fetch(ahead, 1);
    UNROLL for (int i = 0; i < 4; i++)
        r[i] = _mm256_loadu2_m128i((const __m128i *)(at + (i + 4) * stride), (const __m128i *)(at + i * stride));
    vec a = _mm256_unpacklo_epi32(r[0], r[1]), b = _mm256_unpackhi_epi32(r[0], r[1]);
    vec c = _mm256_unpacklo_epi32(r[2], r[3]), d = _mm256_unpackhi_epi32(r[2], r[3]);
    out[0] = _mm256_unpacklo_epi64(a, c), out[1] = _mm256_unpackhi_epi64(a, c);
    out[2] = _mm256_unpacklo_epi64(b, d), out[3] = _mm256_unpackhi_epi64(b, d);
}

/* Each byte shifted right (left, if negative) and masked. */
INLINE vec bits(vec v, int shift, int mask) {
    return (shift >= 0 ? _mm256_srli_epi16(v, shift) : _mm256_slli_epi16(v, -shift)) & _mm256_set1_epi8(mask);
}

/* Two of each row's four bytes, as its two signed 16-bit values. */
INLINE vec pick(vec v, int first, int second) {
    vec lanes = _mm256_setr_epi32(0, 0x04000400, 0x08000800, 0x0c000c00, 0, 0x04000400, 0x08000800, 0x0c000c00);
    vec order = _mm256_add_epi32(lanes, _mm256_set1_epi32(second << 24 | first << 8));
    return _mm256_srai_epi16(_mm256_shuffle_epi8(v, order), 8);
}

INLINE __m256 halves_to_floats(vec v) {
    return _mm256_cvtph_ps(_mm_packus_epi32(_mm256_castsi256_si128(v), _mm256_extracti128_si256(v, 1)));
}

/* Q4_K: d, dmin, 12 bytes of 6-bit scales and offsets, 128 of nibbles. Q5_K has 32 of fifth bits between. */
INLINE void unpack_4_or_5(const uint8_t *at, size_t stride, panel *p, int half, int width, lookahead *ahead) {
    vec head[4], low[4], fifth[4];
    gather(at, stride, head, ahead);
    p->d[half] = halves_to_floats(head[0] & _mm256_set1_epi32(0xffff));
    p->dmin[half] = halves_to_floats(_mm256_srli_epi32(head[0], 16));
    vec scales[2] = {bits(head[1], 0, 63), bits(head[3], 0, 15) | bits(head[1], 2, 48)};
    vec offsets[2] = {bits(head[2], 0, 63), bits(head[3], 4, 15) | bits(head[2], 2, 48)};
    UNROLL for (int j = 0; j < 8; j++) p->scales[j][half] = pick(scales[j / 4], j % 4, j % 4);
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
    uint16_t d[8];
    UNROLL for (int row = 0; row < 8; row++) memcpy(&d[row], at + row * stride + 208, 2);
    p->d[half] = _mm256_cvtph_ps(_mm_setr_epi16(d[0], d[1], d[2], d[3], d[4], d[5], d[6], d[7]));
    gather(at + 192, stride, scales, ahead);
    UNROLL for (int j = 0; j < 16; j++) p->scales[j][half] = pick(scales[j / 4], j % 4, j % 4);
    UNROLL for (int j = 0; j < 8; j++)
        p->offsets[j][half] = _mm256_slli_epi16(pick(scales[j / 2], j % 2 * 2, j % 2 * 2 + 1), 5);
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

INLINE vec everywhere(const void *four_bytes) {
    return _mm256_castps_si256(_mm256_broadcast_ss(four_bytes));
}

/* Adds one block of 16 rows times `tokens` (at most 4) tokens to `out`. */
INLINE void multiply(const panel *p, const activations *a, __m256 (*out)[2], int tokens, int width, lookahead *ahead) {
    /* A step adds two products, of at most 127 * (2^width - 1), and 16 bits hold this many steps. */
    const int run = 128 >> width, steps_per_scale = width == 6 ? 4 : 8, offset_pairs = 32 / steps_per_scale;
    vec wide[4][2] = {0};
    _Pragma("GCC unroll 1") for (int start = 0; start < STEPS; start += run) {
        vec narrow[4][2];
        fetch(ahead, width == 4 ? 2 : 1);
        UNROLL for (int i = 0; i < run; i++) {
            vec w[2] = {p->values[start + i][0], p->values[start + i][1]};
            UNROLL for (int t = 0; t < tokens; t++) {
                vec x = everywhere(a[t].values + 4 * (start + i));
                UNROLL for (int h = 0; h < 2; h++) {
                    vec product = _mm256_maddubs_epi16(w[h], x);
                    narrow[t][h] = i ? _mm256_add_epi16(narrow[t][h], product) : product;
                    __asm__ volatile("" : "+x"(narrow[t][h])); /* or the sums are reordered, and spill */
                }
            }
        }
        const vec *scales = p->scales[start / steps_per_scale];
        UNROLL for (int t = 0; t < tokens; t++) UNROLL for (int h = 0; h < 2; h++)
            wide[t][h] = _mm256_add_epi32(wide[t][h], _mm256_madd_epi16(narrow[t][h], scales[h]));
    }
    UNROLL for (int t = 0; t < tokens; t++) UNROLL for (int h = 0; h < 2; h++) {
        const int16_t *sums = width == 6 ? a[t].sums16 : a[t].sums32;
        vec offset = _mm256_setzero_si256();
        UNROLL for (int j = 0; j < offset_pairs; j++)
            offset = _mm256_add_epi32(offset, _mm256_madd_epi16(p->offsets[j][h], everywhere(sums + 2 * j)));
        __m256 sum;
        if (width == 6) sum = p->d[h] * _mm256_cvtepi32_ps(_mm256_sub_epi32(wide[t][h], offset));
        else sum = _mm256_fmsub_ps(p->d[h], _mm256_cvtepi32_ps(wide[t][h]), p->dmin[h] * _mm256_cvtepi32_ps(offset));
        out[t][h] = _mm256_fmadd_ps(sum, _mm256_set1_ps(a[t].scale), out[t][h]);
    }
}

static void round_block(const float *x, activations *a) {
    __m256 tops = _mm256_setzero_ps(), taint = tops;
    for (int i = 0; i < BLOCK; i += 8) {
        __m256 v = _mm256_loadu_ps(x + i);
        tops = _mm256_max_ps(tops, _mm256_andnot_ps(_mm256_set1_ps(-0.0f), v));
        taint += v - v; /* NaN for NaN or infinity, which must reach the logits and not turn into zeros */
    }
    float top = 0, bad = 0;
    for (int i = 0; i < 8; i++) top = tops[i] > top ? tops[i] : top, bad += taint[i];
    __m256 factor = _mm256_set1_ps(top > 1e-30f ? 127 / top : 0);
    a->scale = top / 127 + bad;
    for (int group = 0; group < 8; group++) {
        vec q[4];
        UNROLL for (int i = 0; i < 4; i++) q[i] = _mm256_cvtps_epi32(_mm256_loadu_ps(x + 32 * group + 8 * i) * factor);
        vec bytes = _mm256_packs_epi16(_mm256_packs_epi32(q[0], q[1]), _mm256_packs_epi32(q[2], q[3]));
        bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
        _mm256_storeu_si256((vec *)(a->values + 32 * group), bytes);
        vec sums = _mm256_sad_epu8(bytes ^ _mm256_set1_epi8(-128), _mm256_setzero_si256());
        int first = sums[0] + sums[1] - 16 * 128, second = sums[2] + sums[3] - 16 * 128;
        a->sums16[2 * group] = first, a->sums16[2 * group + 1] = second, a->sums32[group] = first + second;
    }
}

static void meet(products *s, int threads) {
    int round = s->round;
    if (atomic_fetch_add(&s->arrived, 1) == threads - 1) {
        s->arrived = s->next_row = 0;
        s->round = round + 1;
    }
    for (int spins = 0; s->round == round; spins++) spins < 2000 ? _mm_pause() : (void)sched_yield();
}

INLINE void product(struct ggml_tensor *out, const struct ggml_tensor *weights, products *s, int width) {
    const int rows = out->ne[0], tokens = out->ne[1], blocks = weights->ne[0] / BLOCK;
    const size_t stride = weights->nb[1], block_bytes = weights->nb[0];
    __m256 sums[MAX_TOKENS][2];
    panel p;
    /* A thread claims its next rows early, and has them fetched from memory while it works on these. */
    for (int row = atomic_fetch_add(&s->next_row, ROWS), next; row < rows; row = next) {
        next = atomic_fetch_add(&s->next_row, ROWS);
        const uint8_t *at = (const uint8_t *)weights->data + row * stride;
        const char *upcoming = (const char *)weights->data + (next < rows ? next : row) * stride;
        lookahead ahead = {upcoming, upcoming};
        memset(sums, 0, tokens * sizeof sums[0]);
        for (int block = 0; block < blocks; block++, at += block_bytes) {
            ahead.end += ROWS * block_bytes;
            for (int half = 0; half < 2; half++) {
                if (width == 6) unpack_6(at + 8 * half * stride, stride, &p, half, &ahead);
                else unpack_4_or_5(at + 8 * half * stride, stride, &p, half, width, &ahead);
            }
            const activations *a = s->scratch + (size_t)block * tokens;
            int t = 0;
            for (; t + 4 <= tokens; t += 4) multiply(&p, a + t, sums + t, 4, width, &ahead);
            if (t + 2 <= tokens) multiply(&p, a + t, sums + t, 2, width, &ahead), t += 2;
            if (t < tokens) multiply(&p, a + t, sums + t, 1, width, &ahead);
            while (ahead.at < ahead.end) fetch(&ahead, 1);
        }
        for (int t = 0; t < tokens; t++)
            memcpy((char *)out->data + t * out->nb[1] + row * sizeof(float), sums[t], sizeof sums[t]);
    }
}

static void multiply_node(
    struct ggml_tensor *out, const struct ggml_tensor *weights, const struct ggml_tensor *in, int thread,
    int threads, void *user
) {
    products *s = user;
    const int64_t tokens = in->ne[1], count = tokens * (in->ne[0] / BLOCK);
    for (int64_t i = count * thread / threads; i < count * (thread + 1) / threads; i++)
        round_block((const float *)((char *)in->data + i % tokens * in->nb[1]) + i / tokens * BLOCK, s->scratch + i);
    meet(s, threads);
    if (weights->type == GGML_TYPE_Q4_K) product(out, weights, s, 4);
    else if (weights->type == GGML_TYPE_Q5_K) product(out, weights, s, 5);
    else product(out, weights, s, 6);
}

static bool is_k_quant_product(const struct ggml_tensor *node) {
    const struct ggml_tensor *weights = node->src[0], *in = node->src[1];
    return node->op == GGML_OP_MUL_MAT
        && (weights->type == GGML_TYPE_Q4_K || weights->type == GGML_TYPE_Q5_K || weights->type == GGML_TYPE_Q6_K)
        && !weights->extra /* not repacked */ && ggml_is_contiguous(weights) && weights->ne[1] % ROWS == 0
        && in->type == GGML_TYPE_F32 && in->nb[0] == sizeof(float) && in->ne[1] > 0 && in->ne[1] <= MAX_TOKENS
        && node->type == GGML_TYPE_F32 && node->ne[2] * node->ne[3] == 1;
}

static bool make_room(products *s, size_t blocks) {
    if (blocks <= s->capacity) return true;
    activations *larger = aligned_alloc(64, blocks * sizeof(activations));
    if (!larger) return false;
    free(s->scratch);
    s->scratch = larger, s->capacity = blocks;
    return true;
}
