/* What is done to a product's sums as they are stored, in place of the nodes that would follow it. */
#pragma once
#include "ggml.h"
#include "maths.h"

typedef struct {
    const struct ggml_tensor *first_addend, *second_addend;
    bool has_gelu;
} epilogue;

/* One row for all tokens, or one for each. */
static bool is_our_addend(const struct ggml_tensor *product, const struct ggml_tensor *addend) {
    return addend->type == GGML_TYPE_F32 && addend->nb[0] == sizeof(float) && addend->data != product->data
        && addend->ne[0] == product->ne[0] && (addend->ne[1] == 1 || addend->ne[1] == product->ne[1])
        && addend->ne[2] * addend->ne[3] == 1;
}

INLINE floats part_of(const struct ggml_tensor *addend, int token, int row) {
    return load((const float *)((char *)addend->data + (addend->ne[1] > 1 ? token * addend->nb[1] : 0)) + row);
}

/* For LANES rows of one token. */
INLINE void finish(struct ggml_tensor *out, const epilogue *then, floats sums, int token, int row) {
    if (then->first_addend) sums += part_of(then->first_addend, token, row);
    if (then->second_addend) sums += part_of(then->second_addend, token, row);
    store((float *)((char *)out->data + token * out->nb[1]) + row, then->has_gelu ? gelu(sums) : sums);
}
