/* Matrix products of F16 or BF16 weights with many tokens, as in an encoder, in 16-bit integers. */
#pragma once
#include "epilogue.h"
#include "pairs.h"
#include "team.h"

enum { SPAN = 128, SPAN_TOKENS = 64, LEAST_TOKENS = 128 };

typedef struct { /* SPAN weights of each row of a strip */
    vec pairs[SPAN / 2][PARTS];
    floats units[PARTS];
} strip_span;

typedef struct { /* SPAN elements of COLUMNS tokens */
    int32_t pairs[COLUMNS][SPAN / 2];
    float units[COLUMNS];
} token_span;

typedef struct {
    int width, spans, strips, groups; /* a group is COLUMNS tokens */
    strip_span *weights;              /* [strip][span] */
    token_span *tokens;               /* [span][group] */
} rounded_product;

static rounded_product rounded_product_of(const struct ggml_tensor *node) {
    rounded_product r = {.width = node->src[0]->ne[0]};
    r.spans = pieces_of(r.width, SPAN);
    r.strips = pieces_of(node->ne[0], STRIP);
    r.groups = pieces_of(node->ne[1], COLUMNS);
    return r;
}

static size_t half_bytes(const struct ggml_tensor *node) {
    const rounded_product r = rounded_product_of(node);
    return r.spans * (r.strips * sizeof(strip_span) + r.groups * sizeof(token_span));
}

/* The last strip may repeat some rows, with the same bits. */
INLINE int first_row_of(const struct ggml_tensor *node, int strip) {
    return least(strip * STRIP, node->ne[0] - STRIP);
}

INLINE __m256 load_brain_halves(const uint16_t *at) {
    return (__m256)_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)at)), 16);
}

static void round_strip(const struct ggml_tensor *node, const rounded_product *r, int strip) {
    const struct ggml_tensor *weights = node->src[0];
    for (int span = 0; span < r->spans; span++) {
        strip_span *rounded = r->weights + strip * r->spans + span;
        const int size = least(SPAN, r->width - span * SPAN);
        for (int lane = 0; lane < STRIP; lane++) {
            const char *row = (const char *)weights->data + (first_row_of(node, strip) + lane) * weights->nb[1];
            const uint16_t *halves = (const uint16_t *)row + span * SPAN;
            float wide[SPAN];
            int32_t pairs[SPAN / 2];
            for (int i = 0; i < size; i += 8)
                _mm256_storeu_ps(wide + i, weights->type == GGML_TYPE_F16 ? load_halves(halves + i) : load_brain_halves(halves + i));
            ((float *)rounded->units)[lane] = round_vector(wide, size, pairs);
            for (int i = 0; i < size / 2; i++) ((int32_t *)rounded->pairs[i])[lane] = pairs[i];
        }
    }
}

static void round_token_group(const struct ggml_tensor *in, const rounded_product *r, int group) {
    for (int c = 0; c < COLUMNS; c++) {
        const int token = least(group * COLUMNS + c, in->ne[1] - 1);
        const float *x = (const float *)((const char *)in->data + token * in->nb[1]);
        for (int span = 0; span < r->spans; span++) {
            token_span *rounded = r->tokens + span * r->groups + group;
            rounded->units[c] = round_vector(x + span * SPAN, least(SPAN, r->width - span * SPAN), rounded->pairs[c]);
        }
    }
}

static void multiply_strip(struct ggml_tensor *out, const epilogue *then, const rounded_product *r, int strip, int first) {
    const int tokens = least(SPAN_TOKENS, out->ne[1] - first);
    floats totals[SPAN_TOKENS][PARTS] = {0};
    for (int span = 0; span < r->spans; span++) {
        strip_span *weights = r->weights + strip * r->spans + span;
        const int steps = least(SPAN, r->width - span * SPAN) / 2;
        for (int t = 0; t < tokens; t += COLUMNS) {
            const token_span *x = r->tokens + span * r->groups + (first + t) / COLUMNS;
            vec sums[COLUMNS][PARTS];
            multiply_pairs(weights->pairs, x->pairs[0], SPAN / 2, 1, steps, sums);
            EACH_COLUMN totals[t + c][part] = fused(to_floats(sums[c][part]) * x->units[c], weights->units[part], totals[t + c][part]);
        }
    }
    for (int t = 0; t < tokens; t++)
        for (int part = 0; part < PARTS; part++)
            finish(out, then, totals[t][part], first + t, first_row_of(out, strip) + part * LANES);
}

static void multiply_halves(struct ggml_tensor *out, epilogue then, team *crew, int threads) {
    rounded_product r = rounded_product_of(out);
    r.weights = crew->scratch;
    r.tokens = (token_span *)(r.weights + r.strips * r.spans);
    for (int piece = claim(crew); piece < r.strips + r.groups; piece = claim(crew)) {
        if (piece < r.strips) round_strip(out, &r, piece);
        else round_token_group(out->src[1], &r, piece - r.strips);
    }
    meet(crew, threads);
    const int tiles = pieces_of(out->ne[1], SPAN_TOKENS);
    for (int piece = claim(crew); piece < r.strips * tiles; piece = claim(crew))
        multiply_strip(out, &then, &r, piece / tiles, piece % tiles * SPAN_TOKENS);
    arrive(crew, threads);
}

/* For a few tokens, rounding the weights would cost more than it saves. */
static bool is_half_product(const struct ggml_tensor *node) {
    const struct ggml_tensor *weights = node->src[0];
    return (weights->type == GGML_TYPE_F16 || weights->type == GGML_TYPE_BF16) && weights->ne[0] % 8 == 0
        && node->ne[0] >= STRIP && node->ne[1] >= LEAST_TOKENS;
}
