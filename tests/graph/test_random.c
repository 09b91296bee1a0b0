/* test_graph_random BACKEND: random graphs give the float64 reference's results, fused or not. */
#include "backend.h"
#include "conformance/samples.h"

#include "random_graph.h"

#include <math.h>

enum {
    SEED_COUNT = 60,
    SLOT_SIZE = MAX_TOKEN_COUNT * ROW_SIZE,
    CACHE_SIZE = 2 * KEY_COUNT * ROW_SIZE
};
enum { Q4_0_BLOCK_VALUES = 32, Q4_0_BLOCK_BYTES = 18, MATRIX_SIZE = ROW_SIZE * ROW_SIZE };

/* The relative L2 error of a tensor. f32 error can flip the rounding of a cached f16 value. */
#define TOLERANCE 1e-3

struct contents {
    float slots[SLOT_COUNT][SLOT_SIZE];
    float constants[ROW_SIZE];
    int32_t indices[MAX_TOKEN_COUNT];
    uint16_t cache[CACHE_SIZE];
};

static anymul_device_desc device_desc = {.max_tier = ANYMUL_TIER_TILED};
static anymul_device *device;
static struct graph_resources on_host, on_device;
static struct contents initial = {.indices = {6, 1, 3, 0, 7}}, expected, actual;

static anymul_buffer get_host_buffer(struct contents *contents, size_t index) {
    switch (index) {
    case CONSTANT_BUFFER:
        return anymul_host_buffer(contents->constants, sizeof contents->constants);
    case INDEX_BUFFER: return anymul_host_buffer(contents->indices, sizeof contents->indices);
    case CACHE_BUFFER: return anymul_host_buffer(contents->cache, sizeof contents->cache);
    default: return anymul_host_buffer(contents->slots[2 * index], 2 * sizeof *contents->slots);
    }
}

static int create_resources(void **state) {
    (void)state;
    static uint8_t matrices[MATRIX_COUNT][MATRIX_SIZE / Q4_0_BLOCK_VALUES][Q4_0_BLOCK_BYTES];
    static float temporaries[MAX_NODE_COUNT][SLOT_SIZE];
    uint64_t random = 1;
    anymul_sample_blocks(ANYMUL_F32, 1, &random, initial.slots, (size_t)SLOT_COUNT * SLOT_SIZE);
    anymul_sample_blocks(ANYMUL_F32, 1, &random, initial.constants, ROW_SIZE);
    anymul_sample_blocks(ANYMUL_F16, 1, &random, initial.cache, CACHE_SIZE);
    assert_ok(anymul_device_open(&device_desc, &device, &error));
    for (size_t i = 0; i < BUFFER_COUNT; i++) {
        on_host.buffers[i] = get_host_buffer(&expected, i);
        assert_ok(anymul_buffer_create(device, on_host.buffers[i].size_bytes, &on_device.buffers[i],
                                       &error));
    }
    for (uint32_t id = 0; id < MAX_NODE_COUNT; id++) {
        on_host.temporaries[id] = anymul_host_buffer(temporaries[id], sizeof temporaries[id]);
        on_device.temporaries[id] = anymul_temporary_buffer(id);
    }
    for (int i = 0; i < MATRIX_COUNT; i++) {
        anymul_sample_blocks(ANYMUL_Q4_0, 1 / sqrt(ROW_SIZE), &random, matrices[i], MATRIX_SIZE);
        const anymul_weights_desc desc = {
            .tensor = {ANYMUL_Q4_0, ROW_SIZE, ROW_SIZE, {0}, matrices[i], sizeof matrices[i]}};
        anymul_weights *weights = NULL;
        assert_ok(anymul_weights_create(device, &desc, &weights, &error));
        on_device.products[i].weights = weights;
        on_host.products[i] = (anymul_problem){
            .w = {anymul_host_buffer(matrices[i], sizeof matrices[i]), .type = ANYMUL_Q4_0},
            .m = ROW_SIZE,
            .k = ROW_SIZE};
    }
    return 0;
}

static int destroy_resources(void **state) {
    (void)state;
    for (int i = 0; i < MATRIX_COUNT; i++) {
        anymul_weights_destroy((anymul_weights *)on_device.products[i].weights);
    }
    for (int i = 0; i < BUFFER_COUNT; i++) {
        anymul_buffer_destroy(device, on_device.buffers[i]);
    }
    anymul_device_destroy(device);
    return 0;
}

static void compute_expected(const struct random_graph *graph) {
    expected = initial;
    for (uint32_t i = 0; i < graph->node_count; i++) {
        assert_ok(anymul_reference_node(&graph->nodes[i], &error));
    }
}

/* Returns the dispatch count. */
static uint32_t compute_actual(const struct random_graph *random_graph, bool disable_fusion) {
    anymul_transfer transfers[BUFFER_COUNT];
    for (size_t i = 0; i < BUFFER_COUNT; i++) {
        const anymul_buffer host = get_host_buffer(&actual, i);
        transfers[i] = (anymul_transfer){on_device.buffers[i], 0, host.host, host.size_bytes};
    }
    actual = initial;
    anymul_graph *graph = NULL;
    const anymul_graph_desc desc = {random_graph->nodes, random_graph->node_count, disable_fusion};
    assert_ok(anymul_graph_create(device, &desc, &graph, &error));
    assert_ok(anymul_graph_run(
        graph, &(anymul_graph_run_desc){transfers, BUFFER_COUNT, transfers, BUFFER_COUNT, NULL},
        &error));
    const uint32_t dispatch_count = anymul_graph_explain(graph)->dispatch_count;
    anymul_graph_destroy(graph);
    return dispatch_count;
}

static double get_row_error(const float *actual_row, const float *expected_row) {
    double error = 0;
    double length = 0;
    for (int i = 0; i < ROW_SIZE; i++) {
        error = hypot(error, actual_row[i] - expected_row[i]);
        length = hypot(length, expected_row[i]);
    }
    return error / length;
}

static void assert_expected_contents(const struct random_graph *graph, uint64_t seed,
                                     const char *mode) {
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        for (int first = 0; !graph->is_intermediate[slot] && first < SLOT_SIZE; first += ROW_SIZE) {
            const double error =
                get_row_error(&actual.slots[slot][first], &expected.slots[slot][first]);
            assert_that(error <= TOLERANCE, "seed %d, %s: slot %d has an error of %g", (int)seed,
                        mode, slot, error);
        }
    }
    for (int first = 0; first < CACHE_SIZE; first += ROW_SIZE) {
        float rows[2][ROW_SIZE];
        assert_ok(anymul_decode(ANYMUL_F16, &actual.cache[first], ROW_SIZE, rows[0], &error));
        assert_ok(anymul_decode(ANYMUL_F16, &expected.cache[first], ROW_SIZE, rows[1], &error));
        assert_that(get_row_error(rows[0], rows[1]) <= TOLERANCE, "seed %d, %s: cache row %d",
                    (int)seed, mode, first / ROW_SIZE);
    }
}

static void test_random_graphs_match_the_reference(void **state) {
    (void)state;
    static struct random_graph graph;
    uint32_t fused_count = 0;
    uint32_t unfused_count = 0;
    for (uint64_t seed = 0; seed < SEED_COUNT; seed++) {
        generate_graph(seed, &on_host, &graph);
        compute_expected(&graph);
        generate_graph(seed, &on_device, &graph);
        unfused_count += compute_actual(&graph, true);
        assert_expected_contents(&graph, seed, "unfused");
        fused_count += compute_actual(&graph, false);
        assert_expected_contents(&graph, seed, "fused");
    }
    print_message("%u dispatches fused, %u unfused\n", fused_count, unfused_count);
    assert_true(fused_count < unfused_count);
}

int main(int argc, char **argv) {
    device_desc.backend = parse_backend(argv[argc - 1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_random_graphs_match_the_reference),
    };
    return cmocka_run_group_tests(tests, create_resources, destroy_resources);
}
