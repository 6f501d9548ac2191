/* Puts our kernels into llama.cpp's graphs, through the public evaluation callback, which is shown each node
 * before any runs. kernels.py builds and loads this file.
 */
#include <sys/mman.h>

#include "attention.h"
#include "ggml-backend.h"
#include "half_products.h"
#include "products.h"

typedef struct {
    team crew;
    struct ggml_tensor product, attention; /* custom nodes, whose op and parameters others are given */
    struct ggml_tensor *last;              /* the node that was shown last; it may have been freed since */
    struct ggml_tensor *open_product;      /* the product of ours that computes `last`, if one does */
    ggml_backend_buffer_t work;            /* where the last graph's results lie */
} state;

enum { OWN_PARAMETER = 8 }; /* the first of a node's op_params that a custom op leaves free */

static void multiply_node(
    struct ggml_tensor *out, const struct ggml_tensor *weights, const struct ggml_tensor *in, int thread,
    int threads, void *crew
) {
    const epilogue then = {out->src[2], out->src[3], out->op_params[OWN_PARAMETER]};
    if (is_half_product(out)) multiply_halves(out, then, crew, threads);
    else multiply_quantized(out, then, crew, threads);
}

static void attend_node(
    struct ggml_tensor *out, const struct ggml_tensor *q, const struct ggml_tensor *k, int thread, int threads,
    void *crew
) {
    const heads h = heads_of(out, ((float *)out->op_params)[OWN_PARAMETER]);
    attend(&h, crew, threads);
}

static void become(struct ggml_tensor *node, const struct ggml_tensor *custom) {
    node->op = custom->op;
    memcpy(node->op_params, custom->op_params, sizeof node->op_params);
}

/* Has `product` do the work of the next node, if that adds a bias or a residual to its result, or is a GELU.
 * ggml lets a node overwrite its source only when nothing else reads that, so the plain product is not missed.
 */
static bool fuse(struct ggml_tensor *product, const struct ggml_tensor *last, struct ggml_tensor *node) {
    if (node->src[0] != last || node->data != product->data || product->op_params[OWN_PARAMETER]) return false;
    if (node->type != GGML_TYPE_F32 || !(node->flags & GGML_TENSOR_FLAG_COMPUTE)) return false;
    struct ggml_tensor *added = node->src[1];
    if (node->op == GGML_OP_UNARY && ggml_get_unary_op(node) == GGML_UNARY_OP_GELU) {
        product->op_params[OWN_PARAMETER] = true;
    } else if (node->op == GGML_OP_ADD && !product->src[3] && is_our_addend(product, added)) {
        product->src[product->src[2] ? 3 : 2] = added;
    } else {
        return false;
    }
    node->op = GGML_OP_NONE;
    return true;
}

/* A plain matrix of weights times a matrix of float32 tokens. */
static bool is_plain_product(const struct ggml_tensor *node) {
    const struct ggml_tensor *weights = node->src[0], *in = node->src[1];
    return node->op == GGML_OP_MUL_MAT && !weights->extra /* not repacked */ && ggml_is_contiguous(weights)
        && in->type == GGML_TYPE_F32 && in->nb[0] == sizeof(float) && in->ne[1] > 0
        && node->type == GGML_TYPE_F32 && node->ne[2] * node->ne[3] == 1;
}

/* For a caller that shows only some nodes, or stops the graph between them. Nothing is fused. */
bool kernels_take(struct ggml_tensor *node, state *s) {
    if (is_plain_product(node) && (is_half_product(node) || is_quantized_product(node))) {
        if (!make_room(&s->crew, is_half_product(node) ? half_bytes(node) : quantized_bytes(node))) return false;
        become(node, &s->product);
        return true;
    }
    if (is_our_attention(node)) {
        const heads h = heads_of(node, ((float *)node->op_params)[0]);
        if (!make_room(&s->crew, attention_bytes(&h))) return false;
        become(node, &s->attention);
        ((float *)node->op_params)[OWN_PARAMETER] = h.scale;
    }
    return false;
}

/* It asks for no node's result, so the graph runs in one piece. */
bool kernels_on_node(struct ggml_tensor *node, bool ask, void *user) {
    state *s = user;
    if (!s->open_product || !fuse(s->open_product, s->last, node))
        s->open_product = kernels_take(node, s) ? node : NULL;
    s->last = node;
    if (!node->view_src) s->work = node->buffer;
    return !ask;
}

/* The pages come back as zeros when they are next used, and huge ones do that in less time. */
void kernels_discard(void *start, size_t bytes) {
    const uintptr_t page = sysconf(_SC_PAGESIZE);
    const uintptr_t first = pieces_of((uintptr_t)start, page) * page, end = ((uintptr_t)start + bytes) / page * page;
    if (first >= end) return;
    madvise((void *)first, end - first, MADV_DONTNEED);
    madvise((void *)first, end - first, MADV_HUGEPAGE);
}

/* ggml has no call that frees a scheduler's buffer, which would stay as large as the largest image made it. */
void kernels_release(state *s) {
    if (s->work && ggml_backend_buffer_get_usage(s->work) == GGML_BACKEND_BUFFER_USAGE_COMPUTE)
        kernels_discard(ggml_backend_buffer_get_base(s->work), ggml_backend_buffer_get_size(s->work));
    s->work = NULL;
    kernels_discard(s->crew.scratch, s->crew.capacity);
}

state *kernels_open(void) {
    state *s = calloc(1, sizeof *s);
    struct ggml_context *context = s ? ggml_init((struct ggml_init_params){4096, NULL, true}) : NULL;
    if (!context) return free(s), NULL;
    struct ggml_tensor *any = ggml_new_tensor_1d(context, GGML_TYPE_F32, 1);
    s->product = *ggml_map_custom2(context, any, any, multiply_node, GGML_N_TASKS_MAX, &s->crew);
    s->attention = *ggml_map_custom2(context, any, any, attend_node, GGML_N_TASKS_MAX, &s->crew);
    ggml_free(context);
    return s;
}

void kernels_close(state *s) {
    free(s->crew.scratch);
    free(s);
}
