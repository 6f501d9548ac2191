/* Matrix products with Q4_K, Q5_K, Q6_K and Q8_0 weights. See docs/performance.md.
 *
 * The arithmetic is llama.cpp's: activations are rounded to 8 bits, and products are summed as integers. The
 * gain is in the order of work. A panel of weights is unpacked once, and then meets every token with no
 * horizontal sum. Weights are read where they lie in the mapped file. Every variant gives the same bits.
 */
#pragma once
#include "activations.h"
#include "epilogue.h"
#include "team.h"

enum { TOKENS = LANES == 16 ? 6 : 4 }; /* as many as the registers hold sums for */
enum { TILE_TOKENS = 264, BAND_PANELS = 4 }; /* the most in one piece of work */
enum { FEW_TOKENS = 16, FEW_BLOCKS = 96, ROUNDED_TOKENS = 8 };

#define EACH_SUM UNROLL for (int t = 0; t < tokens; t++) UNROLL for (int h = 0; h < 2; h++)

/* Adds the products of `run` steps to `sums`: in 32 bits with VNNI, and otherwise in pairs of 16. */
INLINE void dot(const panel *p, const activations *a, vec (*sums)[2], int tokens, int start, int run) {
    UNROLL for (int i = start; i < start + run; i++) {
        vec w[2] = {p->values[i][0], p->values[i][1]};
        UNROLL for (int t = 0; t < tokens; t++) {
            vec x = everywhere(a[t].values + 4 * i);
            UNROLL for (int h = 0; h < 2; h++) {
#ifdef VNNI
                sums[t][h] = V3(dpbusd, sums[t][h], w[h], x);
#else
                sums[t][h] = (vec)((words)sums[t][h] + (words)V(maddubs_epi16, w[h], x));
#endif
                PIN(sums[t][h]);
            }
        }
    }
}

/* Adds one block of a panel of K-quants times `tokens` tokens to `out`. */
INLINE void multiply(const panel *p, const activations *a, floats (*out)[2], int tokens, int width, lookahead *ahead) {
    const int steps_per_scale = width == 6 ? 4 : 8, offset_pairs = 32 / steps_per_scale;
#ifdef VNNI
    const int run = width == 4 ? 4 : steps_per_scale; /* 16 four-bit products fit the 16 bits that add_pairs takes */
#else
    const int run = 128 >> width; /* a step adds two products of at most 127 * (2^width - 1), in 16 bits */
#endif
    vec wide[TOKENS][2] = {0};
    _Pragma("GCC unroll 1") for (int start = 0; start < STEPS; start += run) {
        vec sums[TOKENS][2] = {0};
        fetch(ahead, (run == 8 && width == 4) || LANES == 16 ? 2 : 1);
        dot(p, a, sums, tokens, start, run);
        const vec *scales = p->scales[start / steps_per_scale];
#ifdef VNNI
        if (width != 4) EACH_SUM wide[t][h] += sums[t][h] * scales[h];
        else
#endif
            EACH_SUM wide[t][h] = add_pairs(wide[t][h], sums[t][h], scales[h]);
    }
    EACH_SUM {
        const int16_t *sums = width == 6 ? a[t].sums16 : a[t].sums32;
        vec offset = {0};
        UNROLL for (int j = 0; j < offset_pairs; j++) offset = add_pairs(offset, p->offsets[j][h], everywhere(sums + 2 * j));
        floats sum;
        if (width == 6) sum = p->d[h] * to_floats(wide[t][h] - offset);
        else sum = F3(fmsub, p->d[h], to_floats(wide[t][h]), p->dmin[h] * to_floats(offset));
        out[t][h] = F3(fmadd, sum, (floats)everywhere(&a[t].scale), out[t][h]);
    }
}

/* Q6_K, for narrow tokens. The sums start at minus the weights' excess, so they end within 16 bits, and then one
 * instruction scales them, in place of three. The integers are the same.
 */
INLINE void multiply_narrow_6(const panel *p, const activations *a, floats (*out)[2], int tokens, lookahead *ahead) {
    vec wide[TOKENS][2] = {0};
    _Pragma("GCC unroll 1") for (int group = 0; group < 16; group++) {
        vec sums[TOKENS][2];
        fetch(ahead, LANES / 8);
        EACH_SUM sums[t][h] = everywhere(a[t].narrow_seeds + group); /* only the low 16 bits count */
        dot(p, a, sums, tokens, 4 * group, 4);
        EACH_SUM wide[t][h] = add_pairs(wide[t][h], sums[t][h], p->narrow_scales[group][h]);
    }
    __asm__ volatile("" ::: "memory"); /* or the compiler holds d in registers that the sums need */
    EACH_SUM out[t][h] = fused(p->d[h] * to_floats(wide[t][h]), splat(a[t].scale), out[t][h]);
}

INLINE bool are_narrow(const activations *a, int tokens) {
#ifdef VNNI
    bool all = true;
    UNROLL for (int t = 0; t < tokens; t++) all &= a[t].is_narrow;
    return all;
#else
    return false; /* it scales in one instruction anyway */
#endif
}

/* Without VNNI, two products of whole bytes would saturate 16 bits. So the weights' signs move to the tokens. */
INLINE void dot_8(const panel *p, const activations *a, vec (*sums)[2], int tokens, int start) {
#ifdef VNNI
    dot(p, a, sums, tokens, start, 8);
#else
    const vec ones = (vec){0} + 0x00010001;
    UNROLL for (int i = start; i < start + 8; i++) {
        vec w[2] = {p->values[i][0], p->values[i][1]};
        vec sizes[2] = {(vec)_mm256_abs_epi8((__m256i)w[0]), (vec)_mm256_abs_epi8((__m256i)w[1])};
        EACH_SUM {
            vec x = V(sign_epi8, everywhere(a[t].values + 4 * i), w[h]);
            sums[t][h] = add_pairs(sums[t][h], V(maddubs_epi16, sizes[h], x), ones);
            PIN(sums[t][h]);
        }
    }
#endif
}

/* A sum starts from ROUNDER's bits, so it needs no conversion: read as a float, it is ROUNDER too high. */
INLINE void multiply_8(const panel *p, const activations *a, floats (*out)[2], int tokens, int groups, lookahead *ahead) {
    floats total[TOKENS][2];
    EACH_SUM total[t][h] = out[t][h];
    _Pragma("GCC unroll 1") for (int group = 0; group < groups; group++) {
        vec sums[TOKENS][2];
        fetch(ahead, 2);
        EACH_SUM sums[t][h] = everywhere(a[t].seeds + group);
        dot_8(p, a, sums, tokens, 8 * group);
        EACH_SUM {
            floats scaled = fused((floats)sums[t][h], (floats)p->scales[group][h], (floats)p->offsets[group][h]);
            total[t][h] = fused(scaled, splat(a[t].scales[group]), total[t][h]);
        }
    }
    EACH_SUM out[t][h] = total[t][h];
}

/* A row of Q8_0 may end within a block. */
INLINE int groups_in(int64_t length, int block) {
    return length >= (block + 1) * BLOCK ? 8 : length % BLOCK / 32;
}

INLINE void multiply_panel(
    const uint8_t *at, size_t stride, const activations *a, floats (*sums)[2], int tokens, int width,
    int groups, lookahead *ahead
) {
    panel p;
    for (int h = 0; h < 2; h++) {
        const uint8_t *from = at + LANES * h * stride;
        if (width == 8) unpack_8(from, stride, &p, h, groups, ahead);
        else if (width == 6) unpack_6(from, stride, &p, h, ahead);
        else unpack_4_or_5(from, stride, &p, h, width, ahead);
    }
#define MULTIPLY(count) \
    for (; t + count <= tokens; t += count) { \
        if (width == 8) multiply_8(&p, a + t, sums + t, count, groups, ahead); \
        else if (width == 6 && are_narrow(a + t, count)) multiply_narrow_6(&p, a + t, sums + t, count, ahead); \
        else multiply(&p, a + t, sums + t, count, width, ahead); \
    }
    int t = 0;
    if (TOKENS > 4 && width != 5) MULTIPLY(TOKENS) /* Q5_K needs more registers */
    MULTIPLY(4)
    MULTIPLY(2)
    MULTIPLY(1)
}

static void store_sums(
    struct ggml_tensor *out, const epilogue *then, floats (*sums)[TILE_TOKENS][2], int row, int panels, int first, int tokens
) {
    for (int t = 0; t < tokens; t++)
        for (int half = 0; half < 2 * panels; half++)
            finish(out, then, sums[half / 2][t][half % 2], first + t, row + half * LANES);
}

/* A piece of work is a few panels of rows and a tile of tokens, whose activations then stay in the L2 cache. */
INLINE void product(
    struct ggml_tensor *out, const epilogue *then, const activations *rounded, team *crew, int threads, int width
) {
    const struct ggml_tensor *weights = out->src[0];
    const int rows = out->ne[0], all_tokens = out->ne[1], blocks = pieces_of(weights->ne[0], BLOCK);
    const size_t stride = weights->nb[1], block_bytes = weights->nb[0] * (width == 8 ? 8 : 1);
    const int tiles = pieces_of(all_tokens, TILE_TOKENS);
    const int tile_tokens = pieces_of(all_tokens, tiles * TOKENS) * TOKENS;
    const int fair_panels = pieces_of(rows / ROWS * tiles, 16 * threads); /* so that no thread ends long after the rest */
    const int band_rows = (all_tokens > FEW_TOKENS ? least(least(BAND_PANELS, fair_panels), rows / ROWS) : 1) * ROWS;
    const int bands = pieces_of(rows, band_rows), pieces = bands * pieces_of(all_tokens, tile_tokens);
    floats sums[BAND_PANELS][TILE_TOKENS][2];
    /* A thread claims its next piece early, and has those weights fetched from memory while it works on these. */
    for (int piece = claim(crew), next; piece < pieces; piece = next) {
        next = claim(crew);
        const int start = piece % bands * band_rows, panels = pieces_of(least(band_rows, rows - start), ROWS);
        const int row = least(start, rows - panels * ROWS); /* the last band may repeat some rows, with the same bits */
        const int first = piece / bands * tile_tokens, tokens = least(tile_tokens, all_tokens - first);
        const char *upcoming = (const char *)weights->data + (next < pieces ? next % bands * band_rows : row) * stride;
        lookahead ahead = {upcoming, upcoming};
        for (int i = 0; i < panels; i++) memset(sums[i], 0, tokens * sizeof sums[0][0]);
        for (int block = 0; block < blocks; block++) {
            const int groups = groups_in(weights->ne[0], block);
            const activations *a = rounded + (size_t)block * all_tokens + first;
            for (int i = 0; i < panels; i++) {
                const uint8_t *at = (const uint8_t *)weights->data + (row + i * ROWS) * stride + block * block_bytes;
                ahead.end += ROWS * block_bytes * groups / 8;
                multiply_panel(at, stride, a, sums[i], tokens, width, groups, &ahead);
                while (ahead.at < ahead.end) fetch(&ahead, 1);
            }
        }
        store_sums(out, then, sums, row, panels, first, tokens);
    }
}

/* `rounded` is [block][token]. */
static void round_tokens(const struct ggml_tensor *node, int first, int count, activations *rounded) {
    const struct ggml_tensor *in = node->src[1];
    for (int token = first; token < first + count; token++) {
        const float *x = (const float *)((char *)in->data + token * in->nb[1]);
        for (int block = 0; block * BLOCK < in->ne[0]; block++, x += BLOCK) {
            activations *a = rounded + block * in->ne[1] + token;
            if (node->src[0]->type == GGML_TYPE_Q8_0) round_groups(x, a, groups_in(in->ne[0], block));
            else round_block(x, a);
        }
    }
}

static size_t quantized_bytes(const struct ggml_tensor *node) {
    return node->ne[1] * pieces_of(node->src[1]->ne[0], BLOCK) * sizeof(activations);
}

static void multiply_quantized(struct ggml_tensor *out, epilogue then, team *crew, int threads) {
    const int tokens = out->ne[1];
    _Alignas(64) activations own[FEW_BLOCKS];
    const bool is_few = quantized_bytes(out) <= sizeof own;
    if (is_few) { /* quicker for every thread to round them all than to wait for the others */
        round_tokens(out, 0, tokens, own);
    } else {
        for (int first = claim(crew) * ROUNDED_TOKENS; first < tokens; first = claim(crew) * ROUNDED_TOKENS)
            round_tokens(out, first, least(ROUNDED_TOKENS, tokens - first), crew->scratch);
        meet(crew, threads);
    }
    const activations *rounded = is_few ? own : crew->scratch;
    const enum ggml_type type = out->src[0]->type;
    if (type == GGML_TYPE_Q4_K) product(out, &then, rounded, crew, threads, 4);
    else if (type == GGML_TYPE_Q5_K) product(out, &then, rounded, crew, threads, 5);
    else if (type == GGML_TYPE_Q6_K) product(out, &then, rounded, crew, threads, 6);
    else product(out, &then, rounded, crew, threads, 8);
    arrive(crew, threads);
}

static bool is_quantized_product(const struct ggml_tensor *node) {
    const enum ggml_type type = node->src[0]->type;
    const bool is_our_type = type == GGML_TYPE_Q4_K || type == GGML_TYPE_Q5_K || type == GGML_TYPE_Q6_K || type == GGML_TYPE_Q8_0;
    return is_our_type && node->ne[0] >= ROWS;
}
