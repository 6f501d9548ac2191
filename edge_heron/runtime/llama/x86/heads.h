/* The tensors of a flash attention node. The query heads that share a key head are read as its rows. */
#pragma once
#include "ggml.h"
#include "maths.h"
#include "team.h"

enum { MAX_HEAD_SIZE = 512, HIDDEN = 0xfc00 /* -infinity, as a half */ };
#define NO_SCORE -1e30f /* the best score so far, before any key has been seen */

typedef struct {
    const struct ggml_tensor *out, *q, *k, *v, *mask;
    int keys, key_heads, group, rows, key_size, value_size;
    float scale;
} heads;

static heads heads_of(const struct ggml_tensor *node, float scale) {
    heads h = {.out = node, .q = node->src[0], .k = node->src[1], .v = node->src[2], .mask = node->src[3]};
    h.keys = h.k->ne[1];
    h.key_heads = h.k->ne[2];
    h.group = h.q->ne[2] / h.key_heads;
    h.rows = h.q->ne[1] * h.group;
    h.key_size = h.k->ne[0];
    h.value_size = h.v->ne[0];
    h.scale = scale;
    return h;
}

INLINE void *row_of(const struct ggml_tensor *tensor, int64_t second, int64_t third) {
    return (char *)tensor->data + second * tensor->nb[1] + third * tensor->nb[2];
}

INLINE const float *query_of(const heads *h, int key_head, int row) {
    return row_of(h->q, row / h->group, key_head * h->group + row % h->group);
}

INLINE float *result_of(const heads *h, int key_head, int row) {
    return row_of(h->out, key_head * h->group + row % h->group, row / h->group);
}

INLINE const uint16_t *mask_of(const heads *h, int row) {
    return row_of(h->mask, row / h->group, 0);
}

static bool has_plain_rows(const struct ggml_tensor *tensor, enum ggml_type type) {
    return tensor->type == type && tensor->nb[0] == ggml_type_size(type) && tensor->ne[3] == 1
        && tensor->ne[0] % 8 == 0 && tensor->ne[0] <= MAX_HEAD_SIZE && tensor->ne[1] > 0;
}

/* ALiBi, soft caps, sinks and lists of cells are left to llama.cpp. */
static bool is_our_attention(const struct ggml_tensor *node) {
    if (node->op != GGML_OP_FLASH_ATTN_EXT) return false;
    const struct ggml_tensor *q = node->src[0], *k = node->src[1], *v = node->src[2], *mask = node->src[3];
    const float *settings = (const float *)node->op_params; /* scale, ALiBi, soft cap */
    return settings[1] == 0 && settings[2] == 0 && !node->src[4] && !node->src[5]
        && has_plain_rows(q, GGML_TYPE_F32) && has_plain_rows(k, GGML_TYPE_F16) && has_plain_rows(v, GGML_TYPE_F16)
        && k->ne[2] == v->ne[2] && (!mask || mask->ne[2] * mask->ne[3] == 1);
}
