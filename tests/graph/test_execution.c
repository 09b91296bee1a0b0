/* test_graph_execution BACKEND: barriers, temporaries, transfers and errors of graphs. */
#include "backend.h"
#include "nodes.h"
#include "runtime/device.h"

#include <math.h>
#include <stdlib.h>

enum { BUFFER_COUNT = 3, ROW_COUNT = 4, BUFFER_BYTES = ROW_COUNT * ROW_BYTES };

static anymul_device_desc device_desc = {.max_tier = ANYMUL_TIER_TILED};
static anymul_device *device;
static anymul_buffer a, b, c;

/* The contents of a, b and c. Element i of row r starts as i + 100 · r in each. */
static float host_a[ROW_COUNT][ROW_SIZE], host_b[ROW_COUNT][ROW_SIZE], host_c[ROW_COUNT][ROW_SIZE];
static anymul_transfer transfers[BUFFER_COUNT];

static int open_device(void **state) {
    (void)state;
    assert_ok(anymul_device_open(&device_desc, &device, &error));
    anymul_buffer *const buffers[] = {&a, &b, &c};
    void *const contents[] = {host_a, host_b, host_c};
    for (int i = 0; i < BUFFER_COUNT; i++) {
        assert_ok(anymul_buffer_create(device, BUFFER_BYTES, buffers[i], &error));
        transfers[i] = (anymul_transfer){*buffers[i], 0, contents[i], BUFFER_BYTES};
    }
    return 0;
}

static int close_device(void **state) {
    (void)state;
    for (int i = 0; i < BUFFER_COUNT; i++) {
        anymul_buffer_destroy(device, transfers[i].buffer);
    }
    anymul_device_destroy(device);
    return 0;
}

static void initialize_host_rows(void) {
    for (int row = 0; row < ROW_COUNT; row++) {
        fill_row(host_a[row], 1, 100 * (float)row);
    }
    memcpy(host_b, host_a, sizeof host_a);
    memcpy(host_c, host_a, sizeof host_a);
}

static void run_from_initial_rows(anymul_graph *graph) {
    initialize_host_rows();
    const anymul_graph_run_desc desc = {transfers, BUFFER_COUNT, transfers, BUFFER_COUNT, NULL};
    assert_ok(anymul_graph_run(graph, &desc, &error));
}

/* Runs the nodes, and returns the count of barriers between their dispatches. */
static uint32_t run_nodes(const anymul_node *nodes, size_t count) {
    anymul_graph *graph = create_graph(device, nodes, count);
    run_from_initial_rows(graph);
    const anymul_graph_info *info = anymul_graph_explain(graph);
    uint32_t barrier_count = 0;
    for (uint32_t i = 1; i < info->dispatch_count; i++) {
        barrier_count += info->dispatches[i].has_barrier;
    }
    anymul_graph_destroy(graph);
    return barrier_count;
}

static void test_example_of_the_manual(void **state) {
    (void)state;
    const anymul_buffer input_buffer = a;
    const anymul_buffer output_buffer = b;
    float input[] = {-2, -1, 1, 2};
    float output[4] = {0};
    anymul_error error = {0};
    const anymul_tensor_view x = {.buffer = input_buffer, .sizes = {4}};
    const anymul_tensor_view y = {.buffer = output_buffer, .sizes = {4}};
    const anymul_tensor_view hidden = {.buffer = anymul_temporary_buffer(0), .sizes = {4}};
    const anymul_node nodes[] = {
        {ANYMUL_OP_UNARY, .name = "relu", .unary = {ANYMUL_UNARY_RELU, .x = x, .y = hidden}},
        {ANYMUL_OP_BINARY, .name = "residual", .binary = {ANYMUL_BINARY_ADD, hidden, x, .y = y}},
    };
    const anymul_graph_desc desc = {.nodes = nodes, .node_count = 2};
    anymul_graph *graph = NULL;
    anymul_status status = anymul_graph_create(device, &desc, &graph, &error);
    assert_that(status == ANYMUL_OK, "%s", error.message);
    const anymul_transfer upload = {input_buffer, .data = input, .size_bytes = sizeof input};
    const anymul_transfer download = {output_buffer, .data = output, .size_bytes = sizeof output};
    const anymul_graph_run_desc run = {
        .uploads = &upload, .upload_count = 1, .downloads = &download, .download_count = 1};
    status = anymul_graph_run(graph, &run, &error);
    assert_that(status == ANYMUL_OK, "%s", error.message);
    assert_memory_equal(output, ((float[]){-2, -1, 2, 4}), sizeof output);
    anymul_graph_destroy(graph);
}

/* ---- Dependencies --------------------------------------------------------------------------- */

static void test_independent_nodes_have_no_barrier(void **state) {
    (void)state;
    const anymul_node nodes[] = {make_affine_node(view_row(b, 0), 2, view_row(a, 0), 0),
                                 make_affine_node(view_row(b, 1), 3, view_row(a, 0), 0),
                                 make_affine_node(view_row(c, 0), 4, view_row(b, 2), 0)};
    assert_int_equal(run_nodes(nodes, COUNT_OF(nodes)), 0);
    assert_row(host_b[0], 2, 0);
    assert_row(host_b[1], 3, 0);
    assert_row(host_c[0], 4, 800);
}

static void test_read_after_write_through_overlapping_views(void **state) {
    (void)state;
    const anymul_node nodes[] = {make_affine_node(view_rows(b, 0, 2), 2, view_rows(a, 0, 2), 0),
                                 make_affine_node(view_rows(c, 0, 2), 3, view_rows(b, 1, 2), 0)};
    assert_int_equal(run_nodes(nodes, COUNT_OF(nodes)), 1);
    assert_row(host_c[0], 6, 600);
    assert_row(host_c[1], 3, 600);
}

static void test_write_after_read_through_overlapping_views(void **state) {
    (void)state;
    const anymul_node nodes[] = {make_affine_node(view_rows(c, 0, 2), 3, view_rows(b, 1, 2), 0),
                                 make_affine_node(view_rows(b, 0, 2), 2, view_rows(a, 0, 2), 0)};
    assert_int_equal(run_nodes(nodes, COUNT_OF(nodes)), 1);
    assert_row(host_c[0], 3, 300);
    assert_row(host_b[1], 2, 200);
}

static void test_write_after_write_through_a_strided_view(void **state) {
    (void)state;
    anymul_tensor_view even_rows = view_rows(b, 0, 2);
    even_rows.stride_bytes[1] = 2ULL * ROW_BYTES;
    const anymul_node nodes[] = {make_affine_node(even_rows, 2, view_rows(a, 0, 2), 0),
                                 make_affine_node(view_row(b, 2), 5, view_row(a, 0), 0)};
    assert_int_equal(run_nodes(nodes, COUNT_OF(nodes)), 1);
    assert_row(host_b[0], 2, 0);
    assert_row(host_b[1], 1, 100);
    assert_row(host_b[2], 5, 0);
}

/* The product's output has the memory of the norm's input, which a fused dispatch still reads. W
 * reverses a row, so each workgroup reads what another writes. */
static void test_fusion_does_not_overwrite_a_live_input(void **state) {
    (void)state;
    static float reversal[ROW_SIZE][ROW_SIZE];
    for (int i = 0; i < ROW_SIZE; i++) {
        reversal[i][ROW_SIZE - 1 - i] = 1;
    }
    const anymul_weights_desc desc = {
        .tensor = {ANYMUL_F32, ROW_SIZE, ROW_SIZE, {0}, reversal, sizeof reversal}};
    anymul_weights *weights = NULL;
    assert_ok(anymul_weights_create(device, &desc, &weights, &error));
    const anymul_node nodes[] = {
        {ANYMUL_OP_NORM,
         .norm = {.x = view_row(a, 0), .y = view_temporary(0), .weight = view_row(b, 1)}},
        {.multiply = {
             .weights = weights, .x.buffer = anymul_temporary_buffer(0), .y.buffer = a, .n = 1}}};
    run_nodes(nodes, COUNT_OF(nodes));
    const double rms = sqrt((ROW_SIZE - 1) * (2 * ROW_SIZE - 1) / 6.0); /* of 0, 1, 2, ... */
    for (int i = 0; i < ROW_SIZE; i++) {
        assert_double_equal(host_a[0][ROW_SIZE - 1 - i], i / rms * (i + 100), 1e-3);
    }
    anymul_weights_destroy(weights);
}

/* ---- Temporaries and replay ----------------------------------------------------------------- */

static void test_chain_reuses_two_temporaries(void **state) {
    (void)state;
    enum { LENGTH = 300 }; /* more dispatches than one block of descriptors holds */
    static anymul_node nodes[LENGTH];
    for (uint32_t i = 0; i < LENGTH; i++) {
        nodes[i] = make_affine_node(i + 1 < LENGTH ? view_temporary(i) : view_row(b, 0), 1,
                                    i > 0 ? view_temporary(i - 1) : view_row(a, 0), 1);
    }
    anymul_graph *graph = NULL;
    const anymul_graph_desc desc = {nodes, LENGTH, .disable_fusion = true};
    assert_ok(anymul_graph_create(device, &desc, &graph, &error));
    assert_int_equal(anymul_graph_explain(graph)->memory_bytes, 2 * ROW_BYTES);
    for (int run = 0; run < 2; run++) {
        run_from_initial_rows(graph);
        assert_row(host_b[0], 1, LENGTH);
    }
    anymul_graph_destroy(graph);
}

static void test_live_temporaries_are_not_reused(void **state) {
    (void)state;
    const anymul_node nodes[] = {make_affine_node(view_temporary(0), 2, view_row(a, 0), 0),
                                 make_affine_node(view_temporary(1), 3, view_temporary(0), 0),
                                 make_affine_node(view_temporary(2), 5, view_temporary(1), 0),
                                 make_affine_node(view_row(b, 0), 1, view_temporary(2), 0),
                                 {ANYMUL_OP_BINARY, .binary = {ANYMUL_BINARY_ADD, view_temporary(0),
                                                               view_row(b, 0), view_row(c, 0)}}};
    run_nodes(nodes, COUNT_OF(nodes));
    assert_row(host_c[0], 32, 0);
}

/* Graphs of one shape, both alternating and each created where the last was destroyed. */
static void test_replay_is_not_stale(void **state) {
    (void)state;
    const struct {
        anymul_node node;
        const float *result;
        float slope, intercept;
    } cases[] = {{make_affine_node(view_row(b, 0), 2, view_row(a, 0), 0), host_b[0], 2, 0},
                 {make_affine_node(view_row(c, 0), 2, view_row(a, 0), 0), host_c[0], 2, 0},
                 {make_affine_node(view_row(c, 0), 2, view_row(a, 1), 0), host_c[0], 2, 200},
                 {make_affine_node(view_row(c, 0), 7, view_row(a, 1), 0), host_c[0], 7, 700}};
    anymul_graph *graphs[COUNT_OF(cases)];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        run_nodes(&cases[i].node, 1);
        assert_row(cases[i].result, cases[i].slope, cases[i].intercept);
    }
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        graphs[i] = create_graph(device, &cases[i].node, 1);
    }
    for (size_t run = 0; run < 2 * COUNT_OF(cases); run++) {
        const size_t i = run % COUNT_OF(cases);
        run_from_initial_rows(graphs[i]);
        assert_row(cases[i].result, cases[i].slope, cases[i].intercept);
    }
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        anymul_graph_destroy(graphs[i]);
    }
}

static void test_batches_for_the_watchdog_run_in_order(void **state) {
    (void)state;
    const anymul_node node = make_affine_node(view_row(a, 0), 2, view_row(a, 0), 1);
    const anymul_node nodes[] = {node, node, node, node, node};
    const uint64_t max_products = device->planner.capabilities.max_products;
    device->planner.capabilities.max_products = 2ULL * ROW_SIZE;
    run_nodes(nodes, COUNT_OF(nodes));
    device->planner.capabilities.max_products = max_products;
    assert_row(host_a[0], 32, 31);
}

/* ---- Transfers ------------------------------------------------------------------------------ */

static void test_transfers_take_effect_in_order(void **state) {
    (void)state;
    float rows[4][ROW_SIZE];
    fill_row(rows[0], 1, 0);
    fill_row(rows[1], 3, 0);
    const anymul_transfer uploads[] = {
        {a, ROW_BYTES, rows[0], ROW_BYTES}, {a, 0, NULL, 0}, {a, ROW_BYTES, rows[1], ROW_BYTES}};
    const anymul_transfer downloads[] = {{b, 2ULL * ROW_BYTES, rows[2], ROW_BYTES},
                                         {a, ROW_BYTES, rows[3], ROW_BYTES}};
    const anymul_node node = make_affine_node(view_row(b, 2), 2, view_row(a, 1), 5);
    anymul_graph *graph = create_graph(device, &node, 1);
    double seconds = -1;
    const anymul_graph_run_desc desc = {uploads, COUNT_OF(uploads), downloads, COUNT_OF(downloads),
                                        &seconds};
    assert_ok(anymul_graph_run(graph, &desc, &error));
    assert_row(rows[2], 6, 5);
    assert_row(rows[3], 3, 0);
    assert_true(seconds > 0);
    anymul_graph_destroy(graph);
}

static void test_empty_graph_transfers_more_than_the_staging_buffer(void **state) {
    (void)state;
    enum { WORD_COUNT = 5 << 20, SIZE_BYTES = WORD_COUNT * sizeof(uint32_t), FIRST_BYTES = 12 };
    uint32_t *source = malloc(SIZE_BYTES);
    uint8_t *copy = calloc(SIZE_BYTES, 1);
    assert_true(source && copy);
    for (uint32_t i = 0; i < WORD_COUNT; i++) {
        source[i] = i;
    }
    anymul_buffer buffer;
    assert_ok(anymul_buffer_create(device, SIZE_BYTES, &buffer, &error));
    const anymul_transfer upload = {buffer, 0, source, SIZE_BYTES};
    const anymul_transfer downloads[] = {
        {buffer, 0, copy, FIRST_BYTES},
        {buffer, FIRST_BYTES, copy + FIRST_BYTES, SIZE_BYTES - FIRST_BYTES}};
    anymul_graph *graph = create_graph(device, NULL, 0);
    assert_ok(
        anymul_graph_run(graph, &(anymul_graph_run_desc){&upload, 1, downloads, 2, NULL}, &error));
    assert_true(memcmp(source, copy, SIZE_BYTES) == 0);
    anymul_graph_destroy(graph);
    anymul_buffer_destroy(device, buffer);
    free(source);
    free(copy);
}

/* ---- Errors --------------------------------------------------------------------------------- */

static void test_invalid_transfer_is_named_and_nothing_runs(void **state) {
    (void)state;
    float row[ROW_SIZE] = {0};
    const struct {
        anymul_transfer transfer;
        const char *message;
    } cases[] = {
        {{b, 6, row, 4}, "downloads[1].offset_bytes (6) must be a multiple of 4"},
        {{b, 0, row, 3}, "downloads[1].size_bytes (3) must be a multiple of 4"},
        {{b, BUFFER_BYTES, row, 4}, "downloads[1].size_bytes (4) from offset_bytes (1024)"},
        {{b, 0, NULL, 4}, "downloads[1].data must not be NULL"},
        {{anymul_temporary_buffer(0), 0, row, 4}, "downloads[1].buffer (a temporary)"}};
    const anymul_node node = make_affine_node(view_row(a, 0), 1, view_row(a, 0), 1);
    anymul_graph *graph = create_graph(device, &node, 1);
    run_from_initial_rows(graph);
    const anymul_transfer upload = {a, 0, row, sizeof row};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const anymul_transfer downloads[] = {transfers[0], cases[i].transfer};
        anymul_error failure = {0};
        anymul_graph_run(graph, &(anymul_graph_run_desc){&upload, 1, downloads, 2, NULL}, &failure);
        assert_argument_error(&failure, cases[i].message);
    }
    assert_ok(anymul_buffer_read(device, a, 0, row, sizeof row, &error));
    assert_row(row, 1, 1);
    anymul_graph_destroy(graph);
}

static void test_invalid_node_is_named_with_its_field_and_value(void **state) {
    (void)state;
    const anymul_node valid = make_affine_node(view_row(b, 0), 2, view_row(a, 0), 0);
    struct {
        anymul_node node;
        const char *message;
    } cases[] = {{valid, "x.offset_bytes (6)"},
                 {valid, "x.sizes[0] (63)"},
                 {valid, "kind (99)"},
                 {valid, "x.buffer (temporary 7)"},
                 {valid, "x.buffer (a host buffer)"},
                 {valid, "op (99)"}};
    cases[0].node.unary.x.offset_bytes = 6;
    cases[1].node.unary.x.sizes[0] = ROW_SIZE - 1;
    cases[2].node.unary.kind = (anymul_unary_kind)99;
    cases[3].node.unary.x = view_temporary(7);
    cases[4].node.unary.x.buffer = anymul_host_buffer(host_a, sizeof host_a);
    cases[5].node.op = (anymul_op)99;
    run_nodes(NULL, 0);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        anymul_node nodes[] = {valid, cases[i].node};
        nodes[1].name = "ffn_gate";
        const anymul_graph_desc desc = {nodes, COUNT_OF(nodes), false};
        anymul_graph *graph = (anymul_graph *)&desc;
        anymul_error failures[2] = {0};
        anymul_graph_create(device, &desc, &graph, &failures[0]);
        anymul_graph_warm(device, &desc, &failures[1]);
        assert_null(graph);
        assert_argument_error(&failures[0], "node 1 (ffn_gate");
        assert_argument_error(&failures[0], cases[i].message);
        assert_string_equal(failures[0].message, failures[1].message);
    }
    assert_ok(anymul_buffer_read(device, b, 0, host_b, sizeof host_b, &error));
    assert_row(host_b[0], 1, 0);
}

static void test_weights_of_another_device_are_rejected(void **state) {
    (void)state;
    anymul_device *other = NULL;
    anymul_weights *weights = NULL;
    assert_ok(anymul_device_open(&device_desc, &other, &error));
    const anymul_weights_desc desc = {
        .tensor = {ANYMUL_F32, ROW_COUNT, ROW_SIZE, {0}, host_a, sizeof host_a}};
    assert_ok(anymul_weights_create(other, &desc, &weights, &error));
    const anymul_node node = {
        .multiply = {.weights = weights, .x.buffer = a, .y.buffer = b, .n = 1}};
    anymul_error failure = {0};
    anymul_graph_create(device, &(anymul_graph_desc){&node, 1, false}, &(anymul_graph *){NULL},
                        &failure);
    assert_argument_error(&failure, "node 0 (multiply): weights (packed for another device)");
    anymul_weights_destroy(weights);
    anymul_device_destroy(other);
}

int main(int argc, char **argv) {
    device_desc.backend = parse_backend(argv[argc - 1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_example_of_the_manual),
        cmocka_unit_test(test_independent_nodes_have_no_barrier),
        cmocka_unit_test(test_read_after_write_through_overlapping_views),
        cmocka_unit_test(test_write_after_read_through_overlapping_views),
        cmocka_unit_test(test_write_after_write_through_a_strided_view),
        cmocka_unit_test(test_fusion_does_not_overwrite_a_live_input),
        cmocka_unit_test(test_chain_reuses_two_temporaries),
        cmocka_unit_test(test_live_temporaries_are_not_reused),
        cmocka_unit_test(test_replay_is_not_stale),
        cmocka_unit_test(test_batches_for_the_watchdog_run_in_order),
        cmocka_unit_test(test_transfers_take_effect_in_order),
        cmocka_unit_test(test_empty_graph_transfers_more_than_the_staging_buffer),
        cmocka_unit_test(test_invalid_transfer_is_named_and_nothing_runs),
        cmocka_unit_test(test_invalid_node_is_named_with_its_field_and_value),
        cmocka_unit_test(test_weights_of_another_device_are_rejected),
    };
    return cmocka_run_group_tests(tests, open_device, close_device);
}
