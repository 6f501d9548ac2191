/* Puts our operations into llama.cpp's graph, through its public evaluation callback, which is shown each
 * node before it runs. kernels.py builds and loads this file.
 */
#include "products.h"
#include "xpos.h"

typedef struct {
    products products;
    xpos xpos;
    struct ggml_tensor product, rotation; /* custom nodes, whose op and parameters others are given */
} state;

static void become(struct ggml_tensor *node, const struct ggml_tensor *custom) {
    node->op = custom->op;
    memcpy(node->op_params, custom->op_params, sizeof node->op_params);
}

/* It asks for no node's result, so the graph runs in one piece. */
bool kernels_on_node(struct ggml_tensor *node, bool ask, void *user) {
    state *s = user;
    if (s->xpos.rotary_dims && is_plain_rotation(node, s->xpos.rotary_dims)) {
        memcpy(&s->xpos.rotary_base, node->op_params + 5, sizeof s->xpos.rotary_base);
        become(node, &s->rotation);
    } else if (is_our_product(node) && make_room(&s->products, node->ne[1] * blocks_in(node->src[1]->ne[0]))) {
        become(node, &s->product);
    }
    return !ask;
}

void kernels_begin(state *s, const float *scales, int tokens) {
    s->xpos.scales = scales, s->xpos.scaled_tokens = tokens;
    s->xpos.rotations[0] = s->xpos.rotations[1] = 0;
}

int kernels_rotations(const state *s, int of_keys) {
    return s->xpos.rotations[of_keys];
}

state *kernels_open(int rotary_dims) {
    state *s = calloc(1, sizeof *s);
    struct ggml_context *context = s ? ggml_init((struct ggml_init_params){4096, NULL, true}) : NULL;
    if (!context) return free(s), NULL;
    struct ggml_tensor *any = ggml_new_tensor_1d(context, GGML_TYPE_F32, 1);
    s->product = *ggml_map_custom2(context, any, any, multiply_node, GGML_N_TASKS_MAX, &s->products);
    s->rotation = *ggml_map_custom2(context, any, any, rotate_node, GGML_N_TASKS_MAX, &s->xpos);
    s->xpos.rotary_dims = rotary_dims;
    ggml_free(context);
    return s;
}

void kernels_close(state *s) {
    free(s->products.scratch);
    free(s);
}
