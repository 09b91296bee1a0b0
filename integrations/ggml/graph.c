/* MUL_MAT and MUL_MAT_ID. Their sources are W, X and the ids, with sizes in the order k, rows and
 * two batch dimensions. ggml's types have anymul's numbers. */
#include "graph.h"

#include "buffer.h"

#include <ggml-impl.h>
#include <stdatomic.h>

static _Atomic uint64_t multiplications, activation_bytes, microseconds;

struct ggml_anymul_totals get_totals(void) {
    return (struct ggml_anymul_totals){multiplications, activation_bytes, microseconds};
}

/* ---- What is supported ---------------------------------------------------------------------- */

static bool has_dense_rows(const struct ggml_tensor *tensor) {
    return tensor->nb[0] == ggml_type_size(tensor->type);
}

/* A stride of zero repeats data in ggml, and means "dense" to anymul. */
static bool is_viewable(const struct ggml_tensor *tensor) {
    const size_t element_bytes = ggml_type_size(tensor->type);
    for (int i = 0; i < GGML_MAX_DIMS; i++) {
        if (tensor->ne[i] > UINT32_MAX || tensor->nb[i] % element_bytes != 0 ||
            (tensor->nb[i] == 0 && tensor->ne[i] > 1)) {
            return false;
        }
    }
    return tensor->view_offs % element_bytes == 0 &&
           (has_dense_rows(tensor) || tensor->nb[1] == element_bytes);
}

static bool views_whole_tensor(const struct ggml_tensor *tensor) {
    const struct ggml_tensor *base = tensor->view_src;
    return !base || (ggml_are_same_shape(tensor, base) && ggml_are_same_stride(tensor, base));
}

/* A W that the CPU holds, such as a KV cache, would need an upload for each use. */
static bool supports_w(const anymul_device *device, const struct ggml_tensor *w) {
    if (is_in_other_backend(w) || w->ne[0] > ANYMUL_MAX_K) {
        return false;
    }
    if (is_plain_float(w)) {
        return is_viewable(w) && ggml_nbytes(w) < anymul_device_describe(device)->max_buffer_bytes;
    }
    return anymul_type_describe((anymul_type)w->type).multiplies && has_dense_rows(w) &&
           (views_whole_tensor(w) || !is_resident(w));
}

static bool supports_ids(const struct ggml_tensor *ids, const struct ggml_tensor *x) {
    return is_viewable(ids) && has_dense_rows(ids) && has_dense_rows(x) &&
           (x->ne[1] == 1 || x->ne[1] == ids->ne[0]);
}

bool supports_node(const anymul_device *device, const struct ggml_tensor *node) {
    if (node->op != GGML_OP_MUL_MAT && node->op != GGML_OP_MUL_MAT_ID) {
        return ggml_op_is_empty(node->op);
    }
    const struct ggml_tensor *x = node->src[1];
    return supports_w(device, node->src[0]) && is_plain_float(x) && is_viewable(x) &&
           node->type == GGML_TYPE_F32 &&
           (node->op == GGML_OP_MUL_MAT || supports_ids(node->src[2], x));
}

/* ---- Problems ------------------------------------------------------------------------------- */

static anymul_view create_view(const struct ggml_tensor *tensor) {
    const anymul_memory memory = get_tensor_memory(tensor);
    const bool transposed = !has_dense_rows(tensor);
    return (anymul_view){.buffer = memory.buffer,
                         .type = (anymul_type)tensor->type,
                         .transposed = transposed,
                         .offset_bytes = memory.offset_bytes,
                         .stride_bytes = tensor->nb[transposed ? 0 : 1],
                         .batch_stride_bytes = {tensor->nb[2], tensor->nb[3]}};
}

static void add_experts(const struct ggml_tensor *node, anymul_problem *problem) {
    const struct ggml_tensor *x = node->src[1];
    const struct ggml_tensor *ids = node->src[2];
    const anymul_memory memory = get_tensor_memory(ids);
    problem->operation = ANYMUL_MULTIPLY_EXPERTS;
    problem->ids = (anymul_array){memory.buffer, memory.offset_bytes, ids->nb[1]};
    problem->slots = (uint32_t)ids->ne[0];
    problem->n = (uint32_t)ids->ne[1];
    problem->x_per_slot = x->ne[1] > 1;
    if (!problem->x_per_slot) {
        problem->x.stride_bytes = x->nb[2];
    }
}

/* `weights` is NULL if W is plain. */
static anymul_problem create_problem(const struct ggml_tensor *node,
                                     const anymul_weights *weights) {
    const struct ggml_tensor *w = node->src[0];
    anymul_problem problem = {.weights = weights,
                              .m = (uint32_t)w->ne[1],
                              .k = (uint32_t)w->ne[0],
                              .w_batches = {(uint32_t)w->ne[2], (uint32_t)w->ne[3]},
                              .x = create_view(node->src[1]),
                              .y = create_view(node)};
    if (!weights) {
        problem.w = create_view(w);
    }
    if (node->op == GGML_OP_MUL_MAT_ID) {
        add_experts(node, &problem);
    } else {
        problem.n = (uint32_t)node->ne[1];
        problem.batches[0] = (uint32_t)node->ne[2];
        problem.batches[1] = (uint32_t)node->ne[3];
    }
    return problem;
}

/* ---- Running -------------------------------------------------------------------------------- */

/* Consecutive nodes, which go to anymul in one call. */
enum { BATCH_PROBLEMS = 16 };
struct batch {
    anymul_device *device;
    anymul_problem problems[BATCH_PROBLEMS];
    size_t count;
    anymul_error error;
};

static anymul_status flush_batch(struct batch *batch) {
    const size_t count = batch->count;
    batch->count = 0;
    return anymul_run(batch->device, batch->problems, count, &batch->error);
}

/* Quantized data that is not marked as weights may change, so it is packed for each use. */
static anymul_status run_with_packing(struct batch *batch, const struct ggml_tensor *node) {
    const struct ggml_tensor *w = node->src[0];
    anymul_weights *weights = NULL;
    anymul_status status =
        pack_tensor(batch->device, w, get_tensor_memory(w).buffer.host, &weights, &batch->error);
    if (status == ANYMUL_OK) {
        batch->problems[batch->count++] = create_problem(node, weights);
        status = flush_batch(batch);
    }
    anymul_weights_destroy(weights);
    return status;
}

static anymul_status add_node(struct batch *batch, const struct ggml_tensor *node) {
    const struct ggml_tensor *w = node->src[0];
    multiplications++;
    activation_bytes += ggml_nbytes(node->src[1]) + ggml_nbytes(node);
    if (!is_plain_float(w) && !is_resident(w)) {
        return run_with_packing(batch, node);
    }
    batch->problems[batch->count++] = create_problem(node, get_packed_weights(w));
    return batch->count == BATCH_PROBLEMS ? flush_batch(batch) : ANYMUL_OK;
}

static bool has_work(const struct ggml_tensor *node) {
    return node->flags & GGML_TENSOR_FLAG_COMPUTE && !ggml_op_is_empty(node->op) &&
           !ggml_is_empty(node);
}

enum ggml_status run_graph(anymul_device *device, struct ggml_cgraph *graph) {
    const int64_t start = ggml_time_us();
    struct batch batch = {.device = device};
    anymul_status status = ANYMUL_OK;
    for (int i = 0; i < ggml_graph_n_nodes(graph) && status == ANYMUL_OK; i++) {
        const struct ggml_tensor *node = ggml_graph_node(graph, i);
        status = has_work(node) ? add_node(&batch, node) : ANYMUL_OK;
    }
    if (status == ANYMUL_OK) {
        status = flush_batch(&batch);
    }
    microseconds += (uint64_t)(ggml_time_us() - start);
    if (status != ANYMUL_OK) {
        GGML_LOG_ERROR("anymul: %s\n", batch.error.message);
        return status == ANYMUL_ERROR_MEMORY ? GGML_STATUS_ALLOC_FAILED : GGML_STATUS_FAILED;
    }
    return GGML_STATUS_SUCCESS;
}
