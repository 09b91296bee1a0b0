/* What the conformance suite's error bounds cannot show, on the back end that the argument names.
 * The shapes are those of its cases, so that a driver's cache has their pipelines. */
#include "assertions.h"
#include "conformance/samples.h"
#include "core/arithmetic.h"
#include "ops/attention/kernels.h"
#include "ops/host_floats.h"
#include "runtime/device.h"

#include <stdlib.h>

enum { HEAD_SIZE = 32, QUERY_COUNT = 7, KEY_COUNT = 140, HEAD_COUNT = 6, KV_HEAD_COUNT = 2 };

struct operands {
    float y[HEAD_COUNT * QUERY_COUNT * HEAD_SIZE], q[HEAD_COUNT * QUERY_COUNT * HEAD_SIZE];
    uint16_t k[KV_HEAD_COUNT][KEY_COUNT][HEAD_SIZE], v[KV_HEAD_COUNT][KEY_COUNT][HEAD_SIZE];
    uint16_t mask[QUERY_COUNT][KEY_COUNT];
};

static anymul_device *device;

#define VIEW(field, type, ...)                                                                     \
    (anymul_tensor_view) {                                                                         \
        buffer, type, offsetof(struct operands, field), {__VA_ARGS__}, {0}                         \
    }

static anymul_node make_node(anymul_buffer buffer) {
    return (anymul_node){
        .op = ANYMUL_OP_ATTENTION,
        .attention = {.q = VIEW(q, ANYMUL_F32, HEAD_SIZE, QUERY_COUNT, HEAD_COUNT),
                      .k = VIEW(k, ANYMUL_F16, HEAD_SIZE, KEY_COUNT, KV_HEAD_COUNT),
                      .v = VIEW(v, ANYMUL_F16, HEAD_SIZE, KEY_COUNT, KV_HEAD_COUNT),
                      .y = VIEW(y, ANYMUL_F32, HEAD_SIZE, QUERY_COUNT, HEAD_COUNT),
                      .mask = VIEW(mask, ANYMUL_F16, KEY_COUNT, QUERY_COUNT)}};
}

static void run_attention(struct operands *operands) {
    anymul_buffer buffer = {0};
    anymul_graph *graph = NULL;
    assert_int_equal(anymul_buffer_create(device, sizeof *operands, &buffer, NULL), ANYMUL_OK);
    const anymul_node node = make_node(buffer);
    const anymul_graph_desc desc = {.nodes = &node, .node_count = 1};
    assert_int_equal(anymul_graph_create(device, &desc, &graph, NULL), ANYMUL_OK);
    assert_int_equal(anymul_buffer_write(device, buffer, 0, operands, sizeof *operands, NULL),
                     ANYMUL_OK);
    assert_int_equal(anymul_graph_run(graph, NULL, NULL), ANYMUL_OK);
    assert_int_equal(anymul_buffer_read(device, buffer, 0, operands->y, sizeof operands->y, NULL),
                     ANYMUL_OK);
    anymul_graph_destroy(graph);
    anymul_buffer_destroy(device, buffer);
}

/* Unused cells lie between used ones, and fill the end of the cache. */
static bool is_unused(uint32_t key) {
    return key % 5 == 2 || key >= 60;
}

static void generate_operands(struct operands *operands) {
    uint64_t random = 1;
    anymul_sample_blocks(ANYMUL_F32, 1, &random, operands->q, COUNT_OF(operands->q));
    anymul_sample_blocks(ANYMUL_F16, 1, &random, operands->k, sizeof operands->k / 2);
    anymul_sample_blocks(ANYMUL_F16, 1, &random, operands->v, sizeof operands->v / 2);
    for (uint32_t i = 0; i < QUERY_COUNT * KEY_COUNT; i++) {
        operands->mask[i / KEY_COUNT][i % KEY_COUNT] =
            half_from_double(is_unused(i % KEY_COUNT) ? -INFINITY : 0);
    }
}

static void fill_unused_cells(struct operands *operands, double value) {
    for (uint32_t i = 0; i < KV_HEAD_COUNT * KEY_COUNT; i++) {
        for (uint32_t column = 0; column < HEAD_SIZE && is_unused(i % KEY_COUNT); column++) {
            operands->k[i / KEY_COUNT][i % KEY_COUNT][column] = half_from_double(value);
            operands->v[i / KEY_COUNT][i % KEY_COUNT][column] = half_from_double(value);
        }
    }
}

static void test_masked_cells_change_no_output_bit(void **state) {
    (void)state;
    static const double values[] = {6e4, INFINITY, NAN};
    static struct operands expected;
    static struct operands actual;
    const uint32_t tier_count = has_attention_matrices(&device->planner.capabilities) ? 2 : 1;
    for (uint32_t i = 0; i < 2 * tier_count; i++) {
        device->planner.forced =
            (struct choice){.kernel.tier = i / 2 ? ANYMUL_TIER_DIRECT : ANYMUL_TIER_VECTOR,
                            .splits = i % 2 ? 3 : 1};
        generate_operands(&expected);
        run_attention(&expected);
        for (size_t j = 0; j < COUNT_OF(values); j++) {
            generate_operands(&actual);
            fill_unused_cells(&actual, values[j]);
            run_attention(&actual);
            assert_memory_equal(actual.y, expected.y, sizeof actual.y);
        }
    }
}

/* The reference's bound for an F16 cache allows for the matrix kernel's rounding. */
static void test_f32_kernel_has_f32_accuracy(void **state) {
    (void)state;
    static struct operands expected;
    static struct operands actual;
    generate_operands(&expected);
    const anymul_node node = make_node(anymul_host_buffer(&expected, sizeof expected));
    assert_int_equal(anymul_reference_node(&node, NULL), ANYMUL_OK);
    device->planner.forced = (struct choice){.kernel.tier = ANYMUL_TIER_VECTOR};
    generate_operands(&actual);
    run_attention(&actual);
    for (size_t i = 0; i < COUNT_OF(actual.y); i++) {
        assert_that(fabsf(actual.y[i] - expected.y[i]) < 2e-6F, "element %zu is %g, not %g", i,
                    actual.y[i], expected.y[i]);
    }
}

int main(int argument_count, char **arguments) {
    const anymul_device_desc desc = {.backend =
                                         argument_count > 1 && strcmp(arguments[1], "webgpu") == 0
                                             ? ANYMUL_BACKEND_WEBGPU
                                             : ANYMUL_BACKEND_VULKAN};
    anymul_error error = {0};
    if (anymul_device_open(&desc, &device, &error) != ANYMUL_OK) {
        print_error("%s\n", error.message);
        return EXIT_FAILURE;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_masked_cells_change_no_output_bit),
        cmocka_unit_test(test_f32_kernel_has_f32_accuracy),
    };
    const int failure_count = cmocka_run_group_tests(tests, NULL, NULL);
    anymul_device_destroy(device);
    return failure_count;
}
