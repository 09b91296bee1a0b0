/* Runs chains of a node case on ggml, with the operands and the memory layout that anymul uses. */
#include "ggml_node_fixture.h"

#include "core/error.h"
#include "ggml_graph.h"

#include <math.h>
#include <stdlib.h>

enum { TENSORS_PER_ITERATION = MAX_NODE_INPUTS + 2 };

struct node_fixture {
    ggml_backend_t backend;
    const struct bench_case *test;
    struct node_operands operands;
    uint32_t copy_count;
    ggml_backend_buffer_t buffers[NODE_BUFFER_COUNT];
};

static struct ggml_tensor *bind_tensor(const struct node_fixture *fixture,
                                       struct ggml_tensor *tensor, uint64_t offset_bytes,
                                       uint32_t iteration) {
    ggml_backend_buffer_t buffer = fixture->buffers[iteration % NODE_BUFFER_COUNT];
    offset_bytes += get_copy_offset(&fixture->operands, iteration % fixture->copy_count);
    ggml_backend_tensor_alloc(buffer, tensor,
                              (char *)ggml_backend_buffer_get_base(buffer) + offset_bytes);
    return tensor;
}

static struct ggml_tensor *create_tensor(const struct node_fixture *fixture,
                                         struct ggml_context *context,
                                         const anymul_tensor_view *view, uint32_t iteration) {
    struct ggml_tensor *tensor = ggml_new_tensor_3d(context, (enum ggml_type)view->type,
                                                    view->sizes[0], view->sizes[1], view->sizes[2]);
    for (int i = 0; i < GGML_MAX_DIMS; i++) {
        tensor->nb[i] = (size_t)view->stride_bytes[i];
    }
    return bind_tensor(fixture, tensor, view->offset_bytes, iteration);
}

static anymul_status upload_operands(struct node_fixture *fixture, anymul_error *error) {
    const struct node_operands *operands = &fixture->operands;
    const size_t buffer_bytes = (size_t)get_copy_offset(operands, fixture->copy_count);
    for (uint32_t i = 0; i < NODE_BUFFER_COUNT; i++) {
        fixture->buffers[i] = ggml_backend_alloc_buffer(fixture->backend, buffer_bytes);
        if (!fixture->buffers[i]) {
            return FAIL(error, ANYMUL_ERROR_MEMORY, "ggml cannot allocate %zu bytes", buffer_bytes);
        }
    }
    void *data = generate_node_copy(fixture->test, operands);
    if (!data) {
        return OUT_OF_MEMORY(error);
    }
    struct ggml_context *context = create_context(fixture->copy_count);
    struct ggml_tensor *first_copy =
        ggml_new_tensor_1d(context, GGML_TYPE_I8, (int64_t)operands->copy_bytes);
    ggml_backend_tensor_set(bind_tensor(fixture, first_copy, 0, 0), data, 0,
                            (size_t)operands->copy_bytes);
    for (uint32_t i = 1; i < fixture->copy_count; i++) {
        ggml_backend_tensor_copy(first_copy,
                                 bind_tensor(fixture, ggml_dup_tensor(context, first_copy), 0, i));
    }
    ggml_free(context);
    free(data);
    return ANYMUL_OK;
}

static struct ggml_tensor *create_attention(struct ggml_context *context,
                                            struct ggml_tensor *const *inputs) {
    const float scale = 1 / sqrtf((float)inputs[0]->ne[0]);
    struct ggml_tensor *node =
        ggml_flash_attn_ext(context, inputs[0], inputs[1], inputs[2], inputs[3], scale, 0, 0);
    ggml_prec_set_acc(node, GGML_PREC_F32); /* as llama.cpp does */
    return node;
}

static struct ggml_tensor *create_rope(struct ggml_context *context,
                                       struct ggml_tensor *const *inputs, int mode) {
    return ggml_rope_ext(context, inputs[0], inputs[1], NULL, (int)inputs[0]->ne[0], mode, 0,
                         ROPE_FREQUENCY_BASE, 1, 0, 1, 0, 0);
}

/* ggml_top_k() does less than anymul: it leaves the indices unsorted. */
static struct ggml_tensor *create_top_k(struct ggml_context *context, struct ggml_tensor *x,
                                        uint32_t count) {
    if (count == 1) {
        return ggml_argmax(context, x);
    }
    return count == x->ne[0] ? ggml_argsort(context, x, GGML_SORT_ORDER_DESC)
                             : ggml_top_k(context, x, (int)count);
}

static struct ggml_tensor *create_node(const struct bench_case *test, struct ggml_context *context,
                                       struct ggml_tensor *const *inputs, struct ggml_tensor *y) {
    struct ggml_tensor *x = inputs[0];
    switch (test->operation) {
    case RMS_NORM: return ggml_rms_norm(context, x, NORM_EPSILON);
    case LAYER_NORM: return ggml_norm(context, x, NORM_EPSILON);
    case L2_NORM: return ggml_l2_norm(context, x, NORM_EPSILON);
    case ADD: return ggml_add(context, x, inputs[1]);
    case MULTIPLY: return ggml_mul(context, x, inputs[1]);
    case SILU: return ggml_silu(context, x);
    case GELU: return ggml_gelu(context, x);
    case SWIGLU: return ggml_swiglu_split(context, x, inputs[1]);
    case ROPE: return create_rope(context, inputs, GGML_ROPE_TYPE_NORMAL);
    case ROPE_NEOX: return create_rope(context, inputs, GGML_ROPE_TYPE_NEOX);
    case GET_ROWS: return ggml_get_rows(context, x, inputs[1]);
    case SET_ROWS: return ggml_set_rows(context, y, x, inputs[1]);
    case COPY: return ggml_cpy(context, x, y);
    case CONCAT: return ggml_concat(context, x, inputs[1], 0);
    case REPEAT: return ggml_repeat(context, x, y);
    case PAD: return ggml_pad(context, x, PAD_COLUMN_COUNT, 0, 0, 0);
    case SOFTMAX: return ggml_soft_max_ext(context, x, inputs[1], 1, 0);
    case SUM_ROWS: return ggml_sum_rows(context, x);
    case TOP_K: return create_top_k(context, x, test->m);
    default: return create_attention(context, inputs);
    }
}

static struct ggml_tensor *create_iteration(const struct node_fixture *fixture,
                                            struct ggml_context *context, uint32_t iteration) {
    const struct node_operands *operands = &fixture->operands;
    struct ggml_tensor *inputs[MAX_NODE_INPUTS] = {0};
    GGML_ASSERT(operands->input_count > 0);
    for (uint32_t i = 0; i < operands->input_count; i++) {
        inputs[i] = create_tensor(fixture, context, &operands->inputs[i].view, iteration);
    }
    struct ggml_tensor *y = create_tensor(fixture, context, &operands->output, iteration + 1);
    struct ggml_tensor *node = create_node(fixture->test, context, inputs, y);
    GGML_ASSERT(node->type == y->type && ggml_nbytes(node) == ggml_nbytes(y));
    if (node->view_src) {
        ggml_backend_view_init(node);
        return node;
    }
    return bind_tensor(fixture, node, operands->output.offset_bytes, iteration + 1);
}

static anymul_status run_chain(void *opaque_fixture, uint32_t length, double *seconds,
                               anymul_error *error) {
    const struct node_fixture *fixture = opaque_fixture;
    const size_t tensor_count = (size_t)length * TENSORS_PER_ITERATION;
    struct ggml_context *context = create_context(tensor_count);
    struct ggml_cgraph *graph = ggml_new_graph_custom(context, tensor_count, false);
    for (uint32_t i = 0; i < length; i++) {
        ggml_build_forward_expand(graph, create_iteration(fixture, context, i));
    }
    const anymul_status status = time_graph(fixture->backend, graph, seconds, error);
    ggml_free(context);
    return status;
}

anymul_status time_peer_node(ggml_backend_t backend, struct timer *timer,
                             const struct bench_case *test, double *seconds, anymul_error *error) {
    struct node_fixture fixture = {backend, test, .operands = describe_node_operands(test)};
    fixture.copy_count = count_node_copies(timer, &fixture.operands);
    anymul_status status = upload_operands(&fixture, error);
    if (status == ANYMUL_OK) {
        status = time_chains(timer, run_chain, &fixture, seconds, error);
    }
    for (uint32_t i = 0; i < NODE_BUFFER_COUNT; i++) {
        ggml_backend_buffer_free(fixture.buffers[i]);
    }
    return status;
}
