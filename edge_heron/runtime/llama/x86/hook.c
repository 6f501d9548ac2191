/* Puts our matrix products into llama.cpp's graph, through its public evaluation callback, which is shown
 * each node before it runs. kernels.py builds and loads this file.
 */
#include "products.h"

typedef struct {
    products products;
    struct ggml_tensor product; /* a custom node, whose op and parameters others are given */
} state;

/* It asks for no node's result, so the graph runs in one piece. */
bool kernels_on_node(struct ggml_tensor *node, bool ask, void *user) {
    state *s = user;
    if (is_our_product(node) && make_room(&s->products, node->ne[1] * blocks_in(node->src[1]->ne[0]))) {
        node->op = s->product.op;
        memcpy(node->op_params, s->product.op_params, sizeof node->op_params);
    }
    return !ask;
}

state *kernels_open(void) {
    state *s = calloc(1, sizeof *s);
    struct ggml_context *context = s ? ggml_init((struct ggml_init_params){4096, NULL, true}) : NULL;
    if (!context) return free(s), NULL;
    struct ggml_tensor *any = ggml_new_tensor_1d(context, GGML_TYPE_F32, 1);
    s->product = *ggml_map_custom2(context, any, any, multiply_node, GGML_N_TASKS_MAX, &s->products);
    ggml_free(context);
    return s;
}

void kernels_close(state *s) {
    free(s->products.scratch);
    free(s);
}
