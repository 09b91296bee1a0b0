/* Runs a node case on a device twice, through the public API. */
#include "conformance/nodes/node_case.h"

#include "core/error.h"
#include "runtime/device.h"

#include <stdlib.h>
#include <string.h>

/* Both buffers hold all of the fixture's bytes. */
struct node_run {
    anymul_device *device;
    struct node_fixture fixture;
    anymul_buffer inputs, outputs;
    anymul_graph *graph;
    uint8_t *results; /* of each run, one after the other */
};

static anymul_status create_graph(struct node_run *run, const struct check_case *test,
                                  anymul_error *error) {
    const bool has_one_buffer =
        test->operand_location == IN_ONE_BUFFER || test->node_case->in_place_operand;
    anymul_node node = run->fixture.node;
    for (const struct operand_info *info = anymul_get_operation(node.op)->operands; info->name;
         info++) {
        anymul_buffer *buffer = &get_operand(&node, info)->buffer;
        if (buffer->host) {
            *buffer = has_one_buffer || info->flags & OPERAND_OUTPUT ? run->outputs : run->inputs;
        }
    }
    TRY(anymul_graph_create(run->device, &(anymul_graph_desc){.nodes = &node, .node_count = 1},
                            &run->graph, error));
    const uint32_t dispatch_count = anymul_graph_explain(run->graph)->dispatch_count;
    REQUIRE(error, !test->must_split || dispatch_count > 1, "dispatch_count (%u) must exceed 1",
            dispatch_count);
    return ANYMUL_OK;
}

static anymul_status run_and_verify(struct node_run *run, const struct check_case *test,
                                    struct score *score, anymul_error *error) {
    anymul_device *device = run->device;
    TRY(anymul_build_node_fixture(test, &run->fixture, error));
    const size_t size_bytes = run->fixture.size_bytes;
    run->results = malloc(RUN_COUNT * size_bytes);
    if (!run->results) {
        return OUT_OF_MEMORY(error);
    }
    TRY(anymul_buffer_create(device, size_bytes, &run->inputs, error));
    TRY(anymul_buffer_create(device, size_bytes, &run->outputs, error));
    TRY(anymul_buffer_write(device, run->inputs, 0, run->fixture.bytes, size_bytes, error));
    TRY(create_graph(run, test, error));
    for (size_t i = 0; i < RUN_COUNT; i++) {
        TRY(anymul_buffer_write(device, run->outputs, 0, run->fixture.bytes, size_bytes, error));
        TRY(anymul_graph_run(run->graph, NULL, error));
        TRY(anymul_buffer_read(device, run->outputs, 0, run->results + i * size_bytes, size_bytes,
                               error));
    }
    /* Compared first, since verifying overwrites; reported last, since wrong values say more. */
    const bool is_repeatable = memcmp(run->results, run->results + size_bytes, size_bytes) == 0;
    TRY(anymul_verify_node_outputs(&run->fixture, &device->planner.capabilities, run->results,
                                   score, error));
    REQUIRE(error, is_repeatable, "the outputs of two runs must be identical");
    TRY(anymul_buffer_read(device, run->inputs, 0, run->results, size_bytes, error));
    REQUIRE(error, memcmp(run->results, run->fixture.bytes, size_bytes) == 0,
            "the input buffer must not be written");
    return ANYMUL_OK;
}

anymul_status anymul_run_node_case(anymul_device *device, const struct check_case *test,
                                   struct score *score, anymul_error *error) {
    struct node_run run = {.device = device};
    const anymul_status status = run_and_verify(&run, test, score, error);
    anymul_graph_destroy(run.graph);
    anymul_buffer_destroy(device, run.inputs);
    anymul_buffer_destroy(device, run.outputs);
    free(run.fixture.bytes);
    free(run.results);
    return status;
}
