/* Attention for the few queries of a decoding step, in float32. Each key and value is read from memory once. */
#pragma once
#include "heads.h"

enum { STEP_QUERIES = 15, STEP_ROWS = 64, STEP_KEYS = 16 };

typedef struct {
    float keys[STEP_KEYS][MAX_HEAD_SIZE + 8], values[STEP_KEYS][MAX_HEAD_SIZE + 8]; /* padded, for the cache's sets */
} step_block;

typedef struct { /* the softmax so far; the row's result holds the weighted sum */
    float best, total;
} step_row;

INLINE bool is_step(const heads *h) {
    return h->q->ne[1] <= STEP_QUERIES && h->rows <= STEP_ROWS;
}

/* One bit for each key from `first` on that the row may see. */
INLINE int visible_keys(const heads *h, int row, int first) {
    const int count = least(STEP_KEYS, h->keys - first);
    if (!h->mask) return (1 << count) - 1;
    const uint16_t *mask = mask_of(h, row) + first;
    int visible = 0;
    for (int key = 0; key < count; key++) visible |= (mask[key] != HIDDEN) << key;
    return visible;
}

/* Also has the row that lies a block further fetched: rows are too far apart for the processor to guess that. */
INLINE void widen_row(const struct ggml_tensor *tensor, int key, int key_head, float *out) {
    const uint16_t *halves = row_of(tensor, key, key_head);
    const char *upcoming = (const char *)halves + STEP_KEYS * tensor->nb[1];
    const int size = tensor->ne[0];
    for (int i = 0; i < 2 * size; i += 64) _mm_prefetch(upcoming + i, _MM_HINT_T1);
    for (int i = 0; i < size; i += 8) _mm256_storeu_ps(out + i, load_halves(halves + i));
}

INLINE void score_eight(const float *query, const step_block *block, int first, int size, float *scores) {
    __m256 sums[8] = {0};
    for (int i = 0; i < size; i += 8) {
        __m256 part = _mm256_loadu_ps(query + i);
        UNROLL for (int key = 0; key < 8; key++)
            sums[key] = _mm256_fmadd_ps(part, _mm256_loadu_ps(block->keys[first + key] + i), sums[key]);
    }
    __m256 low = _mm256_hadd_ps(_mm256_hadd_ps(sums[0], sums[1]), _mm256_hadd_ps(sums[2], sums[3]));
    __m256 high = _mm256_hadd_ps(_mm256_hadd_ps(sums[4], sums[5]), _mm256_hadd_ps(sums[6], sums[7]));
    _mm256_storeu_ps(scores, _mm256_permute2f128_ps(low, high, 0x20) + _mm256_permute2f128_ps(low, high, 0x31));
}

static void attend_to_step_block(
    const heads *h, int key_head, int row, int first, int visible, const step_block *block, step_row *state
) {
    float weights[STEP_KEYS];
    for (int key = 0; key < STEP_KEYS; key += 8)
        score_eight(query_of(h, key_head, row), block, key, h->key_size, weights + key);
    const uint16_t *mask = h->mask ? mask_of(h, row) + first : NULL;
    float best = state->best;
    for (int key = 0; key < STEP_KEYS; key++) {
        float score = -INFINITY;
        if (visible >> key & 1) score = (weights[key] * h->scale + (mask ? half_to_float(mask[key]) : 0)) * LOG2_E;
        weights[key] = score;
        best = score > best ? score : best;
    }
    for (int key = 0; key < STEP_KEYS; key += LANES) store(weights + key, power_of_two(load(weights + key) - best));
    const float fade = best == state->best ? 1 : power_of_two(splat(state->best - best))[0];
    state->best = best;
    state->total = state->total * fade + sum_of_eight(_mm256_loadu_ps(weights) + _mm256_loadu_ps(weights + 8));
    float *result = result_of(h, key_head, row);
    for (int i = 0; i < h->value_size; i += 8) {
        __m256 sums[2] = {_mm256_loadu_ps(result + i) * fade};
        UNROLL for (int key = 0; key < STEP_KEYS; key++)
            sums[key % 2] = _mm256_fmadd_ps(_mm256_set1_ps(weights[key]), _mm256_loadu_ps(block->values[key] + i), sums[key % 2]);
        _mm256_storeu_ps(result + i, sums[0] + sums[1]);
    }
}

static void attend_in_step(const heads *h, int key_head) {
    step_block block;
    step_row states[STEP_ROWS];
    for (int row = 0; row < h->rows; row++) {
        states[row] = (step_row){NO_SCORE, 0};
        memset(result_of(h, key_head, row), 0, h->value_size * sizeof(float));
    }
    for (int first = 0; first < h->keys; first += STEP_KEYS) {
        int visible[STEP_ROWS], used = 0;
        for (int row = 0; row < h->rows; row++) {
            visible[row] = row % h->group ? visible[row - 1] : visible_keys(h, row, first);
            used |= visible[row];
        }
        for (int key = 0; used && key < STEP_KEYS; key++) {
            if (used >> key & 1) {
                widen_row(h->k, first + key, key_head, block.keys[key]);
                widen_row(h->v, first + key, key_head, block.values[key]);
            } else { /* an unused cell may hold anything */
                memset(block.keys[key], 0, h->key_size * sizeof(float));
                memset(block.values[key], 0, h->value_size * sizeof(float));
            }
        }
        for (int row = 0; row < h->rows; row++)
            if (visible[row]) attend_to_step_block(h, key_head, row, first, visible[row], &block, states + row);
    }
    for (int row = 0; row < h->rows; row++) {
        float *result = result_of(h, key_head, row);
        const float share = states[row].total == 0 ? 0 : 1 / states[row].total;
        for (int i = 0; i < h->value_size; i++) result[i] *= share;
    }
}
