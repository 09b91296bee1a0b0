/* The Vulkan calls that a graph makes, on the library's queue and in an engine's command buffers.
 */
#include "engine.h"
#include "interposer.h"
#include "nodes.h"
#include "runtime/graph.h"

enum { CHAIN_LENGTH = 5 };

static struct engine engine;
static struct frame frame;
static anymul_device *device;
static float *x_row, *y_row; /* the first rows of the frame's buffers */

static int open_fixture(void **state) {
    (void)state;
    open_engine(&engine, VK_API_VERSION_1_1, NO_FEATURES);
    frame = create_frame(&engine);
    assert_ok(anymul_vulkan_adopt(&engine.desc, &device, &error));
    x_row = frame.x.data;
    y_row = frame.y.data;
    fill_row(x_row, 1, 0);
    return 0;
}

static int close_fixture(void **state) {
    (void)state;
    anymul_device_destroy(device);
    destroy_frame(frame);
    close_engine(&engine);
    assert_int_equal(interposer.object_count, 0);
    assert_int_equal(interposer.heap_bytes, 0);
    return 0;
}

static void reset_call_counts(void) {
    interposer.compilation_count = interposer.submission_count = interposer.wait_count = 0;
    interposer.dispatch_count = interposer.barrier_count = interposer.recording_count = 0;
    interposer.descriptor_update_count = 0;
}

/* Adds 1 to the row of X in each of its dispatches. */
static anymul_graph *create_chain(anymul_device *owner) {
    anymul_node nodes[CHAIN_LENGTH];
    for (int i = 0; i < CHAIN_LENGTH; i++) {
        nodes[i] = make_affine_node(view_row(frame.x.buffer, 0), 1, view_row(frame.x.buffer, 0), 1);
    }
    anymul_graph *graph = NULL;
    const anymul_graph_desc desc = {nodes, CHAIN_LENGTH, .disable_fusion = true};
    assert_ok(anymul_graph_create(owner, &desc, &graph, &error));
    return graph;
}

static void test_running_again_only_submits(void **state) {
    (void)state;
    anymul_graph *graph = create_chain(device);
    assert_ok(anymul_graph_run(graph, NULL, &error));
    reset_call_counts();
    assert_ok(anymul_graph_run(graph, NULL, &error));
    assert_row(x_row, 1, 2 * CHAIN_LENGTH);
    assert_int_equal(interposer.submission_count, 1);
    assert_int_equal(interposer.wait_count, 1);
    assert_int_equal(interposer.recording_count, 0);
    assert_int_equal(interposer.descriptor_update_count, 0);
    assert_int_equal(interposer.compilation_count, 0);
    anymul_graph_destroy(graph);
}

static void test_transfers_share_the_submission(void **state) {
    (void)state;
    anymul_graph *graph = create_chain(device);
    assert_ok(anymul_graph_run(graph, NULL, &error));
    float input[ROW_SIZE];
    float output[ROW_SIZE] = {0};
    fill_row(input, 3, 0);
    anymul_transfer uploads[ROW_SIZE];
    anymul_transfer downloads[ROW_SIZE];
    for (size_t i = 0; i < ROW_SIZE; i++) {
        uploads[i] = (anymul_transfer){frame.x.buffer, i * sizeof(float), &input[i], sizeof(float)};
        downloads[i] =
            (anymul_transfer){frame.x.buffer, i * sizeof(float), &output[i], sizeof(float)};
    }
    reset_call_counts();
    const anymul_graph_run_desc desc = {uploads, ROW_SIZE, downloads, ROW_SIZE, &(double){0}};
    assert_ok(anymul_graph_run(graph, &desc, &error));
    assert_row(output, 3, CHAIN_LENGTH);
    assert_int_equal(interposer.submission_count, 1);
    assert_int_equal(interposer.wait_count, 1);
    assert_int_equal(interposer.dispatch_count, 0);
    anymul_graph_destroy(graph);
}

static void test_long_graph_is_split_for_the_watchdog(void **state) {
    (void)state;
    anymul_graph *graph = create_chain(device);
    device->planner.capabilities.max_products = 2 * graph->list.plan.dispatches[0].products;
    anymul_graph_destroy(graph);
    graph = create_chain(device);
    float output[ROW_SIZE];
    const anymul_transfer download = {frame.x.buffer, 0, output, sizeof output};
    for (int run = 1; run <= 2; run++) {
        reset_call_counts();
        assert_ok(anymul_graph_run(
            graph, &(anymul_graph_run_desc){.downloads = &download, .download_count = 1}, &error));
        assert_row(output, 1, (float)(run * CHAIN_LENGTH));
        assert_int_equal(interposer.submission_count, divide_up(CHAIN_LENGTH, 2));
        assert_int_equal(interposer.dispatch_count, run == 1 ? CHAIN_LENGTH : 0);
    }
    anymul_graph_destroy(graph);
}

static void test_independent_dispatches_share_the_first_barrier(void **state) {
    (void)state;
    anymul_node nodes[3];
    for (uint32_t i = 0; i < COUNT_OF(nodes); i++) {
        nodes[i] = make_affine_node(view_row(frame.y.buffer, i), 2, view_row(frame.x.buffer, 0), 0);
    }
    anymul_graph *graph = create_graph(device, nodes, COUNT_OF(nodes));
    reset_call_counts();
    assert_ok(anymul_vulkan_record_graph(graph, frame.commands, &error));
    assert_int_equal(interposer.dispatch_count, COUNT_OF(nodes));
    assert_int_equal(interposer.barrier_count, 1);
    run_frame(&frame, 0);
    assert_row(y_row + 2L * ROW_SIZE, 2, 0);
    anymul_graph_destroy(graph);
}

/* Two frames are in flight while a third is recorded, on a device that has no queue. */
static void test_recording_never_submits_waits_or_compiles(void **state) {
    (void)state;
    anymul_vulkan_desc desc = engine.desc;
    desc.queue = VK_NULL_HANDLE;
    anymul_device *queueless = NULL;
    assert_ok(anymul_vulkan_adopt(&desc, &queueless, &error));
    anymul_graph *graph = create_chain(queueless);
    const struct frame frames[] = {create_frame(&engine), create_frame(&engine)};
    reset_call_counts();
    for (size_t i = 0; i < COUNT_OF(frames); i++) {
        assert_ok(anymul_vulkan_record_graph(graph, frames[i].commands, &error));
        submit_frame(&frames[i]);
        interposer.descriptor_update_count *= i > 0; /* only the first recording may have any */
    }
    assert_ok(anymul_vulkan_record_graph(graph, frame.commands, &error));
    assert_ok(anymul_vulkan_record_graph(graph, frame.commands, &error));
    run_frame(&frame, 0);
    assert_row(x_row, 1, 4 * CHAIN_LENGTH);
    assert_int_equal(interposer.descriptor_update_count, 0);
    assert_int_equal(interposer.submission_count + interposer.wait_count, 0);
    assert_int_equal(interposer.compilation_count, 0);

    anymul_error failure = {0};
    assert_int_equal(anymul_graph_run(graph, NULL, &failure), ANYMUL_ERROR_ARGUMENT);
    assert_non_null(strstr(failure.message, "without a queue"));
    destroy_frame(frames[0]);
    destroy_frame(frames[1]);
    anymul_graph_destroy(graph);
    anymul_device_destroy(queueless);
}

/* The engine's step still reads X when the next run uploads to it. */
static void test_upload_waits_for_the_previous_step(void **state) {
    (void)state;
    const anymul_node node =
        make_affine_node(view_row(frame.y.buffer, 0), 2, view_row(frame.x.buffer, 0), 0);
    anymul_graph *previous = create_graph(device, &node, 1);
    anymul_graph *next = create_chain(device);
    assert_ok(anymul_vulkan_record_graph(previous, frame.commands, &error));
    submit_frame(&frame);
    float input[ROW_SIZE];
    fill_row(input, 5, 0);
    const anymul_transfer upload = {frame.x.buffer, 0, input, sizeof input};
    assert_ok(anymul_graph_run(
        next, &(anymul_graph_run_desc){.uploads = &upload, .upload_count = 1}, &error));
    assert_row(y_row, 2, 0);
    assert_row(x_row, 5, CHAIN_LENGTH);
    anymul_graph_destroy(previous);
    anymul_graph_destroy(next);
}

/* One query and two keys, whose weights change with `row` through the scale. */
static anymul_node make_attention_node(anymul_buffer inputs, anymul_buffer outputs, uint32_t row) {
    const anymul_tensor_view keys = {inputs, .sizes = {8, 2}};
    return (anymul_node){
        ANYMUL_OP_ATTENTION,
        .attention = {.q = {inputs, .sizes = {8}},
                      .k = keys,
                      .v = keys,
                      .y = {outputs, .offset_bytes = (uint64_t)row * ROW_BYTES, .sizes = {8}},
                      .scale = 1e-4F * (float)(row + 1)}};
}

/* Each dispatch has other parameters, and they fill more than one block of uniform buffers. */
static void test_parameters_beyond_the_push_constants(void **state) {
    (void)state;
    enum { NODE_COUNT = 130 };
    static anymul_node nodes[NODE_COUNT];
    const struct engine_buffer outputs =
        create_engine_buffer(&engine, (uint64_t)NODE_COUNT * ROW_BYTES);
    static float expected[NODE_COUNT][ROW_SIZE];
    for (uint32_t i = 0; i < NODE_COUNT; i++) {
        nodes[i] = make_attention_node(anymul_host_buffer(x_row, ROW_BYTES),
                                       anymul_host_buffer(expected, sizeof expected), i);
        assert_ok(anymul_reference_node(&nodes[i], &error));
        nodes[i] = make_attention_node(frame.x.buffer, outputs.buffer, i);
    }
    anymul_graph *graph = create_graph(device, nodes, NODE_COUNT);
    assert_true(graph->list.plan.dispatches[0].variant.shader->parameter_bytes >
                MAX_PUSH_CONSTANT_BYTES);
    for (int run = 0; run < 4; run++) {
        float (*actual)[ROW_SIZE] = memset(outputs.data, 0, outputs.buffer.size_bytes);
        if (run % 2) {
            assert_ok(anymul_graph_run(graph, NULL, &error));
        } else {
            assert_ok(anymul_vulkan_record_graph(graph, frame.commands, &error));
            run_frame(&frame, 0);
        }
        for (int i = 0; i < NODE_COUNT; i++) {
            assert_float_equal(actual[i][0], expected[i][0], 1e-4F);
        }
    }
    anymul_graph_destroy(graph);
    destroy_engine_buffer(&engine, outputs);
}

static void test_smaller_graph_runs_after_memory_runs_out(void **state) {
    (void)state;
    enum { LONG_ROW_COUNT = 1 << 16, BUDGET_BYTES = 8 << 20 };
    anymul_tensor_view long_context = view_rows(anymul_temporary_buffer(0), 0, LONG_ROW_COUNT);
    const anymul_tensor_view x = view_row(frame.x.buffer, 0);
    anymul_node nodes[] = {{ANYMUL_OP_BINARY, .binary = {ANYMUL_BINARY_ADD, x, x, long_context}},
                           make_affine_node(view_row(frame.y.buffer, 0), 3, view_temporary(0), 0)};
    interposer.max_device_bytes = interposer.device_bytes + BUDGET_BYTES;
    anymul_graph *graph = NULL;
    const anymul_graph_desc desc = {nodes, COUNT_OF(nodes), false};
    assert_int_equal(anymul_graph_create(device, &desc, &graph, NULL), ANYMUL_ERROR_MEMORY);
    assert_null(graph);

    nodes[0].binary.y.sizes[1] = LONG_ROW_COUNT / 16;
    assert_ok(anymul_graph_create(device, &desc, &graph, &error));
    assert_ok(anymul_graph_run(graph, NULL, &error));
    assert_row(y_row, 6, 0);
    interposer.max_device_bytes = 0;
    anymul_graph_destroy(graph);
}

static void test_multiplying_compiles_no_other_pipeline(void **state) {
    (void)state;
    anymul_weights *weights = NULL;
    assert_ok(anymul_weights_create(device, &sample.w, &weights, &error));
    const anymul_problem problem = get_frame_problem(&frame, weights, 1);
    anymul_plan_info plan;
    assert_ok(anymul_explain(device, &problem, &plan, &error));
    assert_ok(anymul_run(device, &problem, 1, &error));
    assert_int_equal(device->pipelines.count, plan.dispatch_count);
    anymul_weights_destroy(weights);
}

int main(void) {
    initialize_sample();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_running_again_only_submits, open_fixture,
                                        close_fixture),
        cmocka_unit_test_setup_teardown(test_transfers_share_the_submission, open_fixture,
                                        close_fixture),
        cmocka_unit_test_setup_teardown(test_long_graph_is_split_for_the_watchdog, open_fixture,
                                        close_fixture),
        cmocka_unit_test_setup_teardown(test_independent_dispatches_share_the_first_barrier,
                                        open_fixture, close_fixture),
        cmocka_unit_test_setup_teardown(test_recording_never_submits_waits_or_compiles,
                                        open_fixture, close_fixture),
        cmocka_unit_test_setup_teardown(test_upload_waits_for_the_previous_step, open_fixture,
                                        close_fixture),
        cmocka_unit_test_setup_teardown(test_parameters_beyond_the_push_constants, open_fixture,
                                        close_fixture),
        cmocka_unit_test_setup_teardown(test_smaller_graph_runs_after_memory_runs_out, open_fixture,
                                        close_fixture),
        cmocka_unit_test_setup_teardown(test_multiplying_compiles_no_other_pipeline, open_fixture,
                                        close_fixture),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
