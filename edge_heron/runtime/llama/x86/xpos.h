/* NeoX rotary embedding with xPos for bundle format 1, so that the graph need not stop. See docs/heron-git.md. */
#include <math.h>
#include <string.h>

#include "ggml.h"

typedef struct {
    int rotary_dims; /* 0 for a model without xPos */
    float rotary_base;
    const float *scales; /* for the queries of this decode: [tokens, rotary_dims] */
    int scaled_tokens, rotations[2];
} xpos;

/* `out` may be `in`. */
static void rotate_node(
    struct ggml_tensor *out, const struct ggml_tensor *in, const struct ggml_tensor *positions, int thread,
    int threads, void *user
) {
    xpos *s = user;
    const int pairs = s->rotary_dims / 2, is_key = out->name[0] == 'K';
    if (out->ne[2] != s->scaled_tokens) return; /* uncounted, which the caller takes for an error */
    for (int token = thread; token < out->ne[2]; token += threads) {
        float cosines[pairs], sines[pairs];
        for (int i = 0; i < pairs; i++) {
            double angle = ((const int32_t *)positions->data)[token] * pow(s->rotary_base, -(double)i / pairs);
            float scale = s->scales[token * s->rotary_dims + i];
            if (is_key) scale = 1 / scale;
            cosines[i] = scale * cos(angle), sines[i] = scale * sin(angle);
        }
        for (int head = 0; head < out->ne[1]; head++) {
            const float *x = (const float *)((char *)in->data + token * in->nb[2] + head * in->nb[1]);
            float *y = (float *)((char *)out->data + token * out->nb[2] + head * out->nb[1]);
            memmove(y, x, out->ne[0] * sizeof *y);
            for (int i = 0; i < pairs; i++) {
                float first = y[i], second = y[i + pairs];
                y[i] = first * cosines[i] - second * sines[i];
                y[i + pairs] = first * sines[i] + second * cosines[i];
            }
        }
    }
    if (thread == 0) s->rotations[is_key]++;
}

static bool is_plain_rotation(const struct ggml_tensor *node, int dims) {
    return node->op == GGML_OP_ROPE && node->op_params[1] == dims && node->op_params[2] == GGML_ROPE_TYPE_NEOX
        && node->type == GGML_TYPE_F32 && !node->src[2] && node->ne[3] == 1 && strchr("QK", node->name[0]);
}
