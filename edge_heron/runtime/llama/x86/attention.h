/* Attention for many queries, as in an encoder or a prefill. No matrix of scores is ever written out.
 *
 * Both products are of 16-bit integers. Every query has its own lane, so the softmax needs no horizontal operation.
 */
#pragma once
#include "pairs.h"
#include "step_attention.h"

enum { KEYS = 128, QUERIES = STRIP };

typedef struct { /* KEYS keys of one head, with their values. */
    int32_t *keys;   /* [key][pair of dimensions] */
    int32_t *values; /* [pair of keys][dimension] */
    float *key_units, *value_units;
} key_block;

typedef struct { /* QUERIES rows of one key head, in PARTS vectors */
    int first, count;
    vec queries[MAX_HEAD_SIZE / 2][PARTS];
    floats units[PARTS], best[PARTS], total[PARTS], sums[MAX_HEAD_SIZE][PARTS];
} query_tile;

INLINE size_t key_block_bytes(const heads *h) {
    return pieces_of(KEYS * (h->key_size + h->value_size) * 2 + (KEYS + h->value_size) * 4, 64) * 64;
}

static size_t attention_bytes(const heads *h) {
    return is_step(h) ? 0 : h->key_heads * pieces_of(h->keys, KEYS) * key_block_bytes(h);
}

INLINE key_block key_block_of(const heads *h, void *scratch, int key_head, int first) {
    key_block block;
    size_t index = key_head * pieces_of(h->keys, KEYS) + first / KEYS;
    block.keys = (int32_t *)((char *)scratch + index * key_block_bytes(h));
    block.values = block.keys + KEYS * h->key_size / 2;
    block.key_units = (float *)(block.values + KEYS * h->value_size / 2);
    block.value_units = block.key_units + KEYS;
    return block;
}

typedef struct {
    uint16_t seen[KEYS]; /* not 0 for a key that some of the rows may see */
    bool any_seen, any_masked;
} visibility;

static visibility visibility_of(const heads *h, int first_row, int rows, int first_key) {
    const int count = least(KEYS, h->keys - first_key);
    visibility found = {.any_seen = !h->mask};
    if (!h->mask) {
        memset(found.seen, 1, count * sizeof(uint16_t));
        return found;
    }
    uint16_t entries[KEYS] = {0}, masked[KEYS] = {0};
    for (int query = first_row / h->group; query <= (first_row + rows - 1) / h->group; query++) {
        memcpy(entries, mask_of(h, query * h->group) + first_key, count * sizeof(uint16_t));
        for (int key = 0; key < KEYS; key++) {
            found.seen[key] |= entries[key] ^ HIDDEN;
            masked[key] |= entries[key];
        }
    }
    memset(found.seen + count, 0, (KEYS - count) * sizeof(uint16_t));
    uint16_t any_seen = 0, any_masked = 0;
    for (int key = 0; key < KEYS; key++) {
        any_seen |= found.seen[key];
        any_masked |= masked[key];
    }
    found.any_seen = any_seen;
    found.any_masked = any_masked;
    return found;
}

/* An unused cell of the KV cache may hold anything, and must not change the units. So it counts as zeros. */
static void round_keys(const heads *h, void *scratch, int key_head, int first) {
    static const uint16_t zeros[MAX_HEAD_SIZE];
    const visibility visible = visibility_of(h, 0, h->rows, first);
    if (!visible.any_seen) return;
    const key_block block = key_block_of(h, scratch, key_head, first);
    const uint16_t *values[KEYS];
    __m256 factors[MAX_HEAD_SIZE / 8] = {0};
    for (int key = 0; key < KEYS; key++) {
        const uint16_t *halves = visible.seen[key] ? row_of(h->k, first + key, key_head) : zeros;
        float wide[MAX_HEAD_SIZE];
        for (int i = 0; i < h->key_size; i += 8) _mm256_storeu_ps(wide + i, load_halves(halves + i));
        block.key_units[key] = round_vector(wide, h->key_size, block.keys + key * h->key_size / 2);
        values[key] = visible.seen[key] ? row_of(h->v, first + key, key_head) : zeros;
        for (int i = 0; i < h->value_size; i += 8) {
            __m256 part = load_halves(values[key] + i);
            factors[i / 8] = _mm256_fmadd_ps(part, part, factors[i / 8]);
        }
    }
    for (int i = 0; i < h->value_size; i += 8) {
        __m256 units = units_for(factors[i / 8]);
        _mm256_storeu_ps(block.value_units + i, units);
        factors[i / 8] = 1 / units;
    }
    for (int key = 0; key < KEYS; key += 2) {
        for (int i = 0; i < h->value_size; i += 8) {
            __m256i even = _mm256_cvtps_epi32(load_halves(values[key] + i) * factors[i / 8]);
            __m256i odd = _mm256_cvtps_epi32(load_halves(values[key + 1] + i) * factors[i / 8]);
            __m256i pairs = _mm256_blend_epi16(even, _mm256_slli_epi32(odd, 16), 0xaa);
            _mm256_storeu_si256((__m256i *)(block.values + key / 2 * h->value_size + i), pairs);
        }
    }
}

static void begin_tile(const heads *h, int key_head, query_tile *tile) {
    for (int lane = 0; lane < QUERIES; lane++) {
        int32_t pairs[MAX_HEAD_SIZE / 2];
        const float *query = query_of(h, key_head, tile->first + least(lane, tile->count - 1));
        ((float *)tile->units)[lane] = round_vector(query, h->key_size, pairs) * h->scale * LOG2_E;
        for (int i = 0; i < h->key_size / 2; i++) ((int32_t *)tile->queries[i])[lane] = pairs[i];
    }
    for (int part = 0; part < PARTS; part++) {
        tile->best[part] = splat(NO_SCORE);
        tile->total[part] = splat(0);
    }
    memset(tile->sums, 0, h->value_size * sizeof tile->sums[0]);
}

/* In powers of two. */
static void score_block(const heads *h, query_tile *tile, const key_block *block, floats (*scores)[PARTS]) {
    const int steps = h->key_size / 2;
    for (int key = 0; key < KEYS; key += COLUMNS) {
        vec sums[COLUMNS][PARTS];
        multiply_pairs(tile->queries, block->keys + key * steps, steps, 1, steps, sums);
        EACH_COLUMN scores[key + c][part] = to_floats(sums[c][part]) * block->key_units[key + c] * tile->units[part];
    }
}

static void add_mask(const heads *h, const query_tile *tile, int first, int count, floats (*scores)[PARTS]) {
    const uint16_t *rows[QUERIES];
    for (int lane = 0; lane < QUERIES; lane++) rows[lane] = mask_of(h, tile->first + least(lane, tile->count - 1)) + first;
    uint16_t entries[KEYS][QUERIES];
    for (int lane = 0; lane < QUERIES; lane++)
        for (int key = 0; key < count; key++) entries[key][lane] = rows[lane][key];
    for (int key = 0; key < count; key++) {
        __m256 *parts = (__m256 *)scores[key];
        UNROLL for (int i = 0; i < QUERIES / 8; i++) parts[i] += load_halves(entries[key] + 8 * i) * LOG2_E;
    }
}

/* One step of the running softmax. Gives the block's weights, their units, and how much the earlier ones fade. */
static void weigh_block(query_tile *tile, floats (*scores)[PARTS], vec (*weights)[PARTS], floats *units, floats *fade) {
    for (int part = 0; part < PARTS; part++) {
        floats tops[4] = {tile->best[part], tile->best[part], tile->best[part], tile->best[part]};
        for (int key = 0; key < KEYS; key += 4)
            UNROLL for (int i = 0; i < 4; i++) tops[i] = F2(max, tops[i], scores[key + i][part]);
        const floats best = F2(max, F2(max, tops[0], tops[1]), F2(max, tops[2], tops[3]));
        floats total = {0}, squares = {0};
        _Pragma("GCC unroll 4") for (int key = 0; key < KEYS; key++) {
            floats weight = power_of_two(scores[key][part] - best);
            scores[key][part] = weight;
            total += weight;
            squares = fused(weight, weight, squares);
        }
        fade[part] = power_of_two(tile->best[part] - best);
        tile->best[part] = best;
        tile->total[part] = fused(tile->total[part], fade[part], total);
        units[part] = F1(sqrt, squares) * (1 / FULL_LENGTH);
        const floats factor = 1 / units[part];
        for (int key = 0; key < KEYS; key += 2) {
            vec even = (vec)fused(scores[key][part], factor, splat(ROUNDER));
            vec odd = (vec)fused(scores[key + 1][part], factor, splat(ROUNDER));
            weights[key / 2][part] = (even & 0xffff) | odd << 16;
        }
    }
}

static void add_values(
    const heads *h, query_tile *tile, const key_block *block, vec (*weights)[PARTS], const floats *units, const floats *fade
) {
    for (int i = 0; i < h->value_size; i += COLUMNS) {
        vec sums[COLUMNS][PARTS];
        multiply_pairs(weights, block->values + i, 1, h->value_size, KEYS / 2, sums);
        EACH_COLUMN {
            floats added = to_floats(sums[c][part]) * block->value_units[i + c] * units[part];
            tile->sums[i + c][part] = fused(tile->sums[i + c][part], fade[part], added);
        }
    }
}

static void attend_in_tile(const heads *h, void *scratch, int key_head, int first_row) {
    query_tile tile;
    tile.first = first_row;
    tile.count = least(QUERIES, h->rows - first_row);
    begin_tile(h, key_head, &tile);
    for (int first = 0; first < h->keys; first += KEYS) {
        const visibility visible = visibility_of(h, tile.first, tile.count, first);
        if (!visible.any_seen) continue;
        const key_block block = key_block_of(h, scratch, key_head, first);
        const int count = least(KEYS, h->keys - first);
        floats scores[KEYS][PARTS], units[PARTS], fade[PARTS];
        vec (*weights)[PARTS] = (vec (*)[PARTS])scores; /* which they overwrite, to stay in the L1 cache */
        score_block(h, &tile, &block, scores);
        if (visible.any_masked) add_mask(h, &tile, first, count, scores);
        for (int key = count; key < KEYS; key++)
            for (int part = 0; part < PARTS; part++) scores[key][part] = splat(-INFINITY);
        weigh_block(&tile, scores, weights, units, fade);
        add_values(h, &tile, &block, weights, units, fade);
    }
    for (int lane = 0; lane < tile.count; lane++) {
        float *result = result_of(h, key_head, tile.first + lane);
        const bool saw_nothing = ((float *)tile.best)[lane] == NO_SCORE;
        const float share = saw_nothing ? 0 : 1 / ((float *)tile.total)[lane];
        for (int i = 0; i < h->value_size; i++) result[i] = ((float *)tile.sums[i])[lane] * share;
    }
}

static void attend(const heads *h, team *crew, int threads) {
    if (is_step(h)) {
        for (int key_head = claim(crew); key_head < h->key_heads; key_head = claim(crew)) attend_in_step(h, key_head);
    } else {
        const int blocks = pieces_of(h->keys, KEYS), tiles = pieces_of(h->rows, QUERIES);
        for (int piece = claim(crew); piece < h->key_heads * blocks; piece = claim(crew))
            round_keys(h, crew->scratch, piece % h->key_heads, piece / h->key_heads * KEYS);
        meet(crew, threads);
        for (int piece = claim(crew); piece < h->key_heads * tiles; piece = claim(crew))
            attend_in_tile(h, crew->scratch, piece / tiles, piece % tiles * QUERIES);
    }
    arrive(crew, threads);
}
