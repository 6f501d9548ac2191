/* Matrix products with Q4_K, Q5_K and Q6_K weights and, with VNNI, Q8_0. See docs/performance.md.
 *
 * The arithmetic is llama.cpp's: activations are rounded to 8 bits, and products are summed as integers. The
 * gain is in the order of work. A panel of weights is unpacked once, and then meets every token with no
 * horizontal sum. Weights are read where they lie in the mapped file. Every variant gives the same bits.
 */
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "activations.h"
#include "ggml.h"

enum { MAX_TOKENS = 512, TOKENS = 4 };

typedef struct {
    activations *scratch;
    size_t capacity;
    atomic_int arrived, round, next_row;
} products;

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

INLINE void multiply_8(const panel *p, const activations *a, floats (*out)[2], int tokens, int groups, lookahead *ahead) {
    floats total[TOKENS][2];
    EACH_SUM total[t][h] = out[t][h];
    _Pragma("GCC unroll 1") for (int group = 0; group < groups; group++) {
        vec sums[TOKENS][2];
        fetch(ahead, 2);
        EACH_SUM sums[t][h] = everywhere(a[t].excess + group);
        dot(p, a, sums, tokens, 8 * group, 8);
        EACH_SUM total[t][h] = F3(fmadd, to_floats(sums[t][h]), (floats)p->scales[group][h] * (floats)everywhere(a[t].scales + group), total[t][h]);
    }
    EACH_SUM out[t][h] = total[t][h];
}

static void meet(products *s, int threads) {
    int round = s->round;
    if (atomic_fetch_add(&s->arrived, 1) == threads - 1) {
        s->arrived = s->next_row = 0;
        s->round = round + 1;
    }
    for (int spins = 0; s->round == round; spins++) spins < 2000 ? _mm_pause() : (void)sched_yield();
}

/* A row of Q8_0 may end within a block. */
INLINE int groups_in(int64_t length, int block) {
    return length >= (block + 1) * BLOCK ? 8 : length % BLOCK / 32;
}

INLINE size_t blocks_in(int64_t length) {
    return (length + BLOCK - 1) / BLOCK;
}

INLINE void product(struct ggml_tensor *out, const struct ggml_tensor *weights, products *s, int width) {
    const int rows = out->ne[0], tokens = out->ne[1], blocks = blocks_in(weights->ne[0]);
    const size_t stride = weights->nb[1], block_bytes = weights->nb[0] * (width == 8 ? 8 : 1);
    floats sums[MAX_TOKENS][2];
    panel p;
    /* A thread claims its next rows early, and has them fetched from memory while it works on these. */
    for (int row = atomic_fetch_add(&s->next_row, ROWS), next; row < rows; row = next) {
        next = atomic_fetch_add(&s->next_row, ROWS);
        const uint8_t *at = (const uint8_t *)weights->data + row * stride;
        const char *upcoming = (const char *)weights->data + (next < rows ? next : row) * stride;
        lookahead ahead = {upcoming, upcoming};
        memset(sums, 0, tokens * sizeof sums[0]);
        for (int block = 0; block < blocks; block++, at += block_bytes) {
            const int groups = groups_in(weights->ne[0], block);
            ahead.end += ROWS * block_bytes * groups / 8;
            for (int half = 0; half < 2; half++) {
                const uint8_t *from = at + LANES * half * stride;
                if (width == 8) unpack_8(from, stride, &p, half, groups, &ahead);
                else if (width == 6) unpack_6(from, stride, &p, half, &ahead);
                else unpack_4_or_5(from, stride, &p, half, width, &ahead);
            }
            const activations *a = s->scratch + (size_t)block * tokens;
#define MULTIPLY(count) \
    (width == 8 ? multiply_8(&p, a + t, sums + t, count, groups, &ahead) : multiply(&p, a + t, sums + t, count, width, &ahead))
            int t = 0;
            for (; t + TOKENS <= tokens; t += TOKENS) MULTIPLY(TOKENS);
            if (t + 2 <= tokens) MULTIPLY(2), t += 2;
            if (t < tokens) MULTIPLY(1);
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
    const int64_t tokens = in->ne[1], count = tokens * blocks_in(in->ne[0]);
    for (int64_t i = count * thread / threads; i < count * (thread + 1) / threads; i++) {
        const float *x = (const float *)((char *)in->data + i % tokens * in->nb[1]) + i / tokens * BLOCK;
        if (weights->type == GGML_TYPE_Q8_0) round_groups(x, s->scratch + i, groups_in(in->ne[0], i / tokens));
        else round_block(x, s->scratch + i);
    }
    meet(s, threads);
    if (weights->type == GGML_TYPE_Q4_K) product(out, weights, s, 4);
    else if (weights->type == GGML_TYPE_Q5_K) product(out, weights, s, 5);
    else if (weights->type == GGML_TYPE_Q6_K) product(out, weights, s, 6);
#ifdef VNNI
    else product(out, weights, s, 8);
#endif
}

static bool is_our_type(enum ggml_type type) {
#ifdef VNNI
    if (type == GGML_TYPE_Q8_0) return true;
#endif
    return type == GGML_TYPE_Q4_K || type == GGML_TYPE_Q5_K || type == GGML_TYPE_Q6_K;
}

static bool is_our_product(const struct ggml_tensor *node) {
    const struct ggml_tensor *weights = node->src[0], *in = node->src[1];
    return node->op == GGML_OP_MUL_MAT && is_our_type(weights->type)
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
