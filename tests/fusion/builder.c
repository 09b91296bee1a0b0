#include "builder.h"

#include "assertions.h"
#include "conformance/samples.h"
#include "core/arithmetic.h"
#include "weights/shards.h"

#include <math.h>
#include <stdlib.h>

enum { SHARED_BUFFER_BYTES = 1 << 21, TENSOR_ALIGNMENT = 32, FIRST_MOCK_WEIGHTS_HANDLE = 1000 };

static bool is_on_host(const struct builder *builder) {
    return !builder->device && !builder->planner;
}

void destroy_builder(struct builder *builder) {
    for (uint32_t i = 0; i < builder->buffer_count; i++) {
        if (builder->device) {
            anymul_buffer_destroy(builder->device, builder->buffers[i]);
        }
        free(builder->buffers[i].host);
    }
    for (uint32_t i = 0; i < builder->matrix_count; i++) {
        struct matrix *matrix = &builder->matrices[i];
        if (builder->planner) {
            free(matrix->weights->shards);
            free(matrix->weights);
        } else {
            anymul_weights_destroy(matrix->weights);
        }
        free(matrix->data);
        free(matrix->gate_data);
    }
    free(builder);
}

/* ---- Tensors -------------------------------------------------------------------------------- */

static uint64_t count_bytes(tensor view) {
    const anymul_type_info type = anymul_type_describe(view.type);
    return round_up(anymul_count_elements(&view) / type.block_values * type.block_bytes, 4);
}

tensor reshape(tensor view, struct shape shape) {
    for (int i = 0; i < MAX_DIMENSIONS; i++) {
        view.sizes[i] = shape.sizes[i] ? shape.sizes[i] : 1;
        view.stride_bytes[i] = 0;
    }
    return view;
}

struct shape get_shape(tensor view) {
    return SHAPE(view.sizes[0], view.sizes[1], view.sizes[2], view.sizes[3]);
}

static anymul_buffer create_buffer(struct builder *builder, uint64_t size_bytes) {
    assert_true(builder->buffer_count < MAX_TEST_TENSORS);
    anymul_buffer *buffer = &builder->buffers[builder->buffer_count++];
    if (builder->device) {
        assert_int_equal(anymul_buffer_create(builder->device, size_bytes, buffer, NULL),
                         ANYMUL_OK);
    } else if (builder->planner) {
        *buffer = (anymul_buffer){.handle = builder->buffer_count, .size_bytes = UINT32_MAX};
    } else {
        *buffer = (anymul_buffer){.host = calloc(size_bytes, 1), .size_bytes = size_bytes};
    }
    return *buffer;
}

static tensor allocate_tensor(struct builder *builder, anymul_type type, struct shape shape) {
    tensor view = reshape((tensor){.type = type}, shape);
    if (!builder->shares_buffer) {
        view.buffer = create_buffer(builder, count_bytes(view));
        return view;
    }
    view.buffer =
        builder->buffer_count ? builder->buffers[0] : create_buffer(builder, SHARED_BUFFER_BYTES);
    view.offset_bytes = builder->used_bytes;
    builder->used_bytes += round_up(count_bytes(view), TENSOR_ALIGNMENT);
    return view;
}

/* Frees `data`. */
static tensor initialize_tensor(struct builder *builder, tensor view, void *data) {
    if (builder->device) {
        assert_int_equal(anymul_buffer_write(builder->device, view.buffer, view.offset_bytes, data,
                                             count_bytes(view), NULL),
                         ANYMUL_OK);
    } else if (is_on_host(builder)) {
        memcpy((char *)view.buffer.host + view.offset_bytes, data, count_bytes(view));
    }
    free(data);
    return view;
}

tensor create_tensor(struct builder *builder, anymul_type type, struct shape shape,
                     double magnitude) {
    const tensor view = allocate_tensor(builder, type, shape);
    builder->results[builder->result_count++] = view;
    if (builder->planner) {
        return view;
    }
    void *data = calloc(count_bytes(view), 1);
    anymul_sample_blocks(type, magnitude, &builder->random, data, anymul_count_elements(&view));
    return initialize_tensor(builder, view, data);
}

tensor create_indices(struct builder *builder, anymul_type type, uint32_t count,
                      const int64_t *values) {
    const tensor view = allocate_tensor(builder, type, SHAPE(count));
    const size_t element_bytes = anymul_type_describe(type).block_bytes;
    char *data = calloc(count, element_bytes);
    for (uint32_t i = 0; i < count; i++) {
        memcpy(data + i * element_bytes, &values[i], element_bytes); /* little-endian */
    }
    return initialize_tensor(builder, view, data);
}

tensor create_intermediate(struct builder *builder, struct shape shape) {
    if (builder->shares_buffer || is_on_host(builder)) {
        return allocate_tensor(builder, ANYMUL_F32, shape);
    }
    return reshape((tensor){.buffer = anymul_temporary_buffer(builder->temporary_count++)}, shape);
}

void *read_tensor(const struct builder *builder, tensor view) {
    void *data = malloc(count_bytes(view));
    if (is_on_host(builder)) {
        return memcpy(data, (char *)view.buffer.host + view.offset_bytes, count_bytes(view));
    }
    assert_int_equal(anymul_buffer_read(builder->device, view.buffer, view.offset_bytes, data,
                                        count_bytes(view), NULL),
                     ANYMUL_OK);
    return data;
}

/* ---- Weights -------------------------------------------------------------------------------- */

static void *sample_matrix(struct builder *builder, const anymul_tensor *desc) {
    const anymul_type_info type = anymul_type_describe(desc->type);
    void *data = malloc(desc->size_bytes);
    anymul_sample_blocks(desc->type, 1 / sqrt(desc->k), &builder->random, data,
                         desc->size_bytes / type.block_bytes * type.block_values);
    return data;
}

static anymul_weights *create_mock_weights(const struct builder *builder,
                                           const anymul_weights_desc *desc) {
    anymul_weights *weights = calloc(1, sizeof *weights);
    assert_int_equal(anymul_lay_out_weights(builder->planner->capabilities.max_binding_bytes, desc,
                                            weights, NULL),
                     ANYMUL_OK);
    weights->shards = calloc(weights->shard_count, sizeof *weights->shards);
    for (uint32_t i = 0; i < weights->shard_count; i++) {
        weights->shards[i].buffer =
            (anymul_buffer){.handle = FIRST_MOCK_WEIGHTS_HANDLE * builder->matrix_count + i,
                            .size_bytes = anymul_get_shard(weights, i).size_bytes};
    }
    return weights;
}

const struct matrix *create_matrix(struct builder *builder, anymul_tensor desc, bool is_gated) {
    assert_true(builder->matrix_count < MAX_TEST_MATRICES);
    struct matrix *matrix = &builder->matrices[builder->matrix_count++];
    const anymul_type_info type = anymul_type_describe(desc.type);
    desc.size_bytes =
        max_u64(desc.batches[0], 1) * desc.m * (desc.k / type.block_values) * type.block_bytes;
    if (!builder->planner) {
        desc.data = matrix->data = sample_matrix(builder, &desc);
        matrix->gate_data = is_gated ? sample_matrix(builder, &desc) : NULL;
    }
    matrix->desc = desc;
    const anymul_weights_desc weights = {desc, is_gated, .gate_data = matrix->gate_data};
    if (builder->planner) {
        matrix->weights = create_mock_weights(builder, &weights);
    } else if (builder->device) {
        assert_int_equal(anymul_weights_create(builder->device, &weights, &matrix->weights, NULL),
                         ANYMUL_OK);
    }
    return matrix;
}

/* ---- Nodes ---------------------------------------------------------------------------------- */

static anymul_view get_matrix_view(tensor view) {
    return (anymul_view){
        .buffer = view.buffer, .type = view.type, .offset_bytes = view.offset_bytes};
}

tensor write_to(struct builder *builder, tensor y, bool is_intermediate) {
    anymul_node *node = &builder->nodes[builder->node_count - 1];
    node->is_intermediate = is_intermediate;
    if (node->op == ANYMUL_OP_MULTIPLY) {
        node->multiply.y = get_matrix_view(y);
    } else {
        *get_operand(node, anymul_get_operation(node->op)->operands) = y;
    }
    return y;
}

tensor add_node(struct builder *builder, anymul_node node, struct shape shape) {
    assert_true(builder->node_count < MAX_TEST_NODES);
    builder->nodes[builder->node_count++] = node;
    builder->last_shape = shape;
    return write_to(builder, create_intermediate(builder, shape), true);
}

tensor write_result(struct builder *builder) {
    return write_to(builder, create_tensor(builder, ANYMUL_F32, builder->last_shape, 1), false);
}

/* The reference takes no packed weights, so there gated weights are two products and a GLU. */
static tensor add_problem(struct builder *builder, const struct matrix *matrix,
                          anymul_problem problem, struct shape shape) {
    anymul_node node = {.op = ANYMUL_OP_MULTIPLY, .multiply = problem};
    if (matrix->weights) {
        node.multiply.weights = matrix->weights;
        node.multiply.ending.activation =
            matrix->weights->gated ? ANYMUL_ACTIVATION_SILU : ANYMUL_ACTIVATION_NONE;
        return add_node(builder, node, shape);
    }
    node.multiply.m = matrix->desc.m;
    node.multiply.k = matrix->desc.k;
    node.multiply.w_batches[0] = matrix->desc.batches[0];
    node.multiply.w =
        (anymul_view){.buffer = anymul_host_buffer(matrix->data, matrix->desc.size_bytes),
                      .type = matrix->desc.type};
    const tensor up = add_node(builder, node, shape);
    if (!matrix->gate_data) {
        return up;
    }
    node.multiply.w.buffer.host = matrix->gate_data;
    return add_glu(builder, ANYMUL_GLU_SWIGLU, add_node(builder, node, shape), up);
}

tensor add_product(struct builder *builder, const struct matrix *matrix, tensor x) {
    const anymul_problem problem = {.x = get_matrix_view(x), .n = x.sizes[1]};
    return add_problem(builder, matrix, problem, SHAPE(matrix->desc.m, x.sizes[1]));
}

tensor add_expert_product(struct builder *builder, const struct matrix *matrix, tensor x,
                          tensor ids) {
    const anymul_problem problem = {.operation = ANYMUL_MULTIPLY_EXPERTS,
                                    .x = get_matrix_view(x),
                                    .n = ids.sizes[1],
                                    .ids = {ids.buffer, ids.offset_bytes, ids.stride_bytes[1]},
                                    .slots = ids.sizes[0],
                                    .x_per_slot = x.sizes[1] > 1};
    return add_problem(builder, matrix, problem, SHAPE(matrix->desc.m, ids.sizes[0], ids.sizes[1]));
}

tensor add_binary(struct builder *builder, anymul_binary_kind kind, tensor a, tensor b) {
    return add_node(builder, (anymul_node){.op = ANYMUL_OP_BINARY, .binary = {kind, a, .b = b}},
                    get_shape(a));
}

tensor add_unary(struct builder *builder, anymul_unary_kind kind, tensor x) {
    return add_node(builder, (anymul_node){.op = ANYMUL_OP_UNARY, .unary = {kind, .x = x}},
                    get_shape(x));
}

tensor add_glu(struct builder *builder, anymul_glu_kind kind, tensor gate, tensor up) {
    return add_node(builder, (anymul_node){.op = ANYMUL_OP_GLU, .glu = {kind, gate, .up = up}},
                    get_shape(gate));
}

tensor add_norm(struct builder *builder, tensor x, float epsilon) {
    return add_node(builder,
                    (anymul_node){.op = ANYMUL_OP_NORM, .norm = {.x = x, .epsilon = epsilon}},
                    get_shape(x));
}
