/* Uploads a node case's operands, and runs each chain of the node as one graph. */
#include "tools/bench/node_fixture.h"

#include "core/error.h"

#include <anymul/graph.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct node_fixture {
    anymul_device *device;
    const struct bench_case *test;
    struct node_operands operands;
    uint32_t copy_count;
    anymul_buffer buffers[NODE_BUFFER_COUNT];
    anymul_graph *graph;
    uint32_t chain_length; /* of `graph` */
};

static anymul_status upload_operands(struct node_fixture *fixture, anymul_error *error) {
    const struct node_operands *operands = &fixture->operands;
    for (uint32_t i = 0; i < NODE_BUFFER_COUNT; i++) {
        TRY(anymul_buffer_create(fixture->device, get_copy_offset(operands, fixture->copy_count),
                                 &fixture->buffers[i], error));
    }
    void *data = generate_node_copy(fixture->test, operands);
    anymul_status status = data ? ANYMUL_OK : OUT_OF_MEMORY(error);
    for (uint32_t i = 0; i < fixture->copy_count && status == ANYMUL_OK; i++) {
        status = anymul_buffer_write(fixture->device, fixture->buffers[i % NODE_BUFFER_COUNT],
                                     get_copy_offset(operands, i), data,
                                     (size_t)operands->copy_bytes, error);
    }
    free(data);
    return status;
}

static anymul_tensor_view bind_view(const struct node_fixture *fixture, anymul_tensor_view view,
                                    uint32_t iteration) {
    view.buffer = fixture->buffers[iteration % NODE_BUFFER_COUNT];
    view.offset_bytes += get_copy_offset(&fixture->operands, iteration % fixture->copy_count);
    return view;
}

#define NODE(OP, member, ...) ((anymul_node){.op = ANYMUL_OP_##OP, .member = {__VA_ARGS__}})
#define NORM_NODE(KIND) NODE(NORM, norm, ANYMUL_NORM_##KIND, x, y, .epsilon = NORM_EPSILON)
#define ROPE_NODE(MODE)                                                                            \
    NODE(ROPE, rope, ANYMUL_ROPE_##MODE, x, y, inputs[1], .frequency_base = ROPE_FREQUENCY_BASE)

static anymul_node create_node(const struct node_fixture *fixture, uint32_t iteration) {
    anymul_tensor_view inputs[MAX_NODE_INPUTS];
    for (uint32_t i = 0; i < MAX_NODE_INPUTS; i++) {
        inputs[i] = bind_view(fixture, fixture->operands.inputs[i].view, iteration);
    }
    const anymul_tensor_view x = inputs[0];
    const anymul_tensor_view y = bind_view(fixture, fixture->operands.output, iteration + 1);
    switch (fixture->test->operation) {
    case RMS_NORM: return NORM_NODE(RMS);
    case LAYER_NORM: return NORM_NODE(LAYER);
    case L2_NORM: return NORM_NODE(L2);
    case ADD: return NODE(BINARY, binary, ANYMUL_BINARY_ADD, x, inputs[1], y);
    case MULTIPLY: return NODE(BINARY, binary, ANYMUL_BINARY_MULTIPLY, x, inputs[1], y);
    case SILU: return NODE(UNARY, unary, ANYMUL_UNARY_SILU, x, .y = y);
    case GELU: return NODE(UNARY, unary, ANYMUL_UNARY_GELU, x, .y = y);
    case SWIGLU: return NODE(GLU, glu, ANYMUL_GLU_SWIGLU, x, inputs[1], .y = y);
    case ROPE: return ROPE_NODE(NORMAL);
    case ROPE_NEOX: return ROPE_NODE(NEOX);
    case GET_ROWS: return NODE(GET_ROWS, get_rows, x, inputs[1], y);
    case SET_ROWS: return NODE(SET_ROWS, set_rows, x, inputs[1], y);
    case COPY: return NODE(COPY, copy, x, y);
    case CONCAT: return NODE(CONCAT, concat, x, inputs[1], y, .dimension = 0);
    case REPEAT: return NODE(REPEAT, repeat, x, y);
    case PAD: return NODE(PAD, pad, x, .y = y);
    case SOFTMAX: return NODE(SOFTMAX, softmax, x, y, .mask = inputs[1]);
    case SUM_ROWS: return NODE(SUM_ROWS, sum_rows, x, y);
    case TOP_K: return NODE(TOP_K, top_k, x, .y = y);
    default: return NODE(ATTENTION, attention, x, inputs[1], inputs[2], y, .mask = inputs[3]);
    }
}

static anymul_status create_chain(struct node_fixture *fixture, uint32_t length,
                                  anymul_error *error) {
    anymul_node *nodes = malloc(length * sizeof *nodes);
    if (!nodes) {
        return OUT_OF_MEMORY(error);
    }
    for (uint32_t i = 0; i < length; i++) {
        nodes[i] = create_node(fixture, i);
    }
    anymul_graph_destroy(fixture->graph);
    fixture->chain_length = length;
    const anymul_graph_desc desc = {nodes, length, .disable_fusion = true};
    const anymul_status status =
        anymul_graph_create(fixture->device, &desc, &fixture->graph, error);
    free(nodes);
    return status;
}

static anymul_status run_chain(void *context, uint32_t length, double *seconds,
                               anymul_error *error) {
    struct node_fixture *fixture = context;
    if (length != fixture->chain_length) {
        TRY(create_chain(fixture, length, error));
    }
    return anymul_graph_run(fixture->graph, &(anymul_graph_run_desc){.seconds = seconds}, error);
}

static anymul_status measure_node(struct node_fixture *fixture, struct timer *timer,
                                  struct node_timing *timing, anymul_error *error) {
    TRY(upload_operands(fixture, error));
    TRY(create_chain(fixture, 1, error));
    const anymul_graph_info *info = anymul_graph_explain(fixture->graph);
    for (uint32_t i = 0; i < info->dispatch_count; i++) {
        const size_t length = strlen(timing->kernel);
        (void)snprintf(timing->kernel + length, sizeof timing->kernel - length, "%s%s",
                       i ? "+" : "", info->dispatches[i].kernel);
    }
    return time_chains(timer, run_chain, fixture, &timing->seconds, error);
}

anymul_status time_node(anymul_device *device, struct timer *timer, const struct bench_case *test,
                        struct node_timing *timing, anymul_error *error) {
    struct node_fixture fixture = {device, test, .operands = describe_node_operands(test)};
    fixture.copy_count = count_node_copies(timer, &fixture.operands);
    *timing = (struct node_timing){0};
    const anymul_status status = measure_node(&fixture, timer, timing, error);
    anymul_graph_destroy(fixture.graph);
    for (uint32_t i = 0; i < NODE_BUFFER_COUNT; i++) {
        anymul_buffer_destroy(device, fixture.buffers[i]);
    }
    return status;
}
