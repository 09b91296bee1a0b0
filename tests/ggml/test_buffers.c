/* What test-backend-ops does not cover: buffers marked as weights, and the nodes that are
 * unsupported. The values are small integers, so every product is exact.
 *
 *     test_buffers PLUGIN */
#include "assertions.h"

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { M = 5, K = 32, N = 3, EXPERT_COUNT = 4 };

static ggml_backend_t backend;

/* Weights and a graph, each in a buffer of its own. */
struct fixture {
    struct ggml_context *weights, *nodes;
    ggml_backend_buffer_t weight_memory, node_memory;
    struct ggml_tensor *w, *x;
};

static struct fixture create_fixture(enum ggml_type type, int64_t k, int64_t matrices,
                                     ggml_backend_buffer_type_t buffer_type) {
    const struct ggml_init_params parameters = {.mem_size = 1 << 20, .no_alloc = true};
    struct fixture fixture = {.weights = ggml_init(parameters), .nodes = ggml_init(parameters)};
    fixture.w = ggml_new_tensor_3d(fixture.weights, type, k, M, matrices);
    fixture.x = ggml_new_tensor_2d(fixture.nodes, GGML_TYPE_F32, k, N);
    fixture.weight_memory = ggml_backend_alloc_ctx_tensors_from_buft(
        fixture.weights, buffer_type ? buffer_type : ggml_backend_get_default_buffer_type(backend));
    ggml_backend_buffer_set_usage(fixture.weight_memory, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    return fixture;
}

static void destroy_fixture(struct fixture *fixture) {
    ggml_backend_buffer_free(fixture->weight_memory);
    ggml_backend_buffer_free(fixture->node_memory);
    ggml_free(fixture->weights);
    ggml_free(fixture->nodes);
}

/* Each row starts with 127, which gives Q8_0 a scale of 1. */
static float get_w_value(int64_t row, int64_t column, int seed) {
    return column == 0 ? 127 : (float)((row * 7 + column * 3 + seed) % 11 - 5);
}

static float get_x_value(int64_t token, int64_t column) {
    return (float)((token * 5 + column) % 7 - 3);
}

static void set_w(const struct fixture *fixture, int seed) {
    const int64_t k = fixture->w->ne[0];
    float values[EXPERT_COUNT * M * K];
    uint8_t encoded[sizeof values];
    for (int64_t i = 0; i < ggml_nelements(fixture->w); i++) {
        values[i] = get_w_value(i / k, i % k, seed);
    }
    ggml_quantize_chunk(fixture->w->type, values, encoded, 0, ggml_nrows(fixture->w), k, NULL);
    ggml_backend_tensor_set(fixture->w, encoded, 0, ggml_nbytes(fixture->w));
}

static void allocate_nodes(struct fixture *fixture) {
    const int64_t k = fixture->x->ne[0];
    float values[N * K];
    for (int64_t i = 0; i < N * k; i++) {
        values[i] = get_x_value(i / k, i % k);
    }
    fixture->node_memory = ggml_backend_alloc_ctx_tensors(fixture->nodes, backend);
    ggml_backend_tensor_set(fixture->x, values, 0, ggml_nbytes(fixture->x));
}

/* Token i's results come from the rows of W that start at first_rows[i]. */
static void assert_product(const struct fixture *fixture, struct ggml_tensor *y,
                           const int first_rows[N], int seed) {
    struct ggml_cgraph *graph = ggml_new_graph(fixture->nodes);
    ggml_build_forward_expand(graph, y);
    assert_that(ggml_backend_supports_op(backend, y), "the node is unsupported");
    assert_that(ggml_backend_graph_compute(backend, graph) == GGML_STATUS_SUCCESS,
                "the graph fails");
    float results[N * M];
    ggml_backend_tensor_get(y, results, 0, ggml_nbytes(y));
    for (int64_t i = 0; i < ggml_nelements(y); i++) {
        const int64_t token = i / y->ne[0];
        float sum = 0;
        for (int64_t column = 0; column < fixture->x->ne[0]; column++) {
            sum += get_w_value(first_rows[token] + i % y->ne[0], column, seed) *
                   get_x_value(token, column);
        }
        assert_that(results[i] == sum, "result %d is %g, not %g", (int)i, results[i], sum);
    }
}

static void test_packed_weights_can_be_set_again(void **state) {
    (void)state;
    struct fixture fixture = create_fixture(GGML_TYPE_Q8_0, K, 1, NULL);
    struct ggml_tensor *y = ggml_mul_mat(fixture.nodes, fixture.w, fixture.x);
    allocate_nodes(&fixture);
    for (int seed = 0; seed < 2; seed++) {
        set_w(&fixture, seed);
        assert_product(&fixture, y, (int[N]){0}, seed);
    }
    destroy_fixture(&fixture);
}

static void test_ids_select_packed_experts(void **state) {
    (void)state;
    struct fixture fixture = create_fixture(GGML_TYPE_Q8_0, K, EXPERT_COUNT, NULL);
    struct ggml_tensor *ids = ggml_new_tensor_2d(fixture.nodes, GGML_TYPE_I32, 1, N);
    struct ggml_tensor *y = ggml_mul_mat_id(
        fixture.nodes, fixture.w, ggml_reshape_3d(fixture.nodes, fixture.x, K, 1, N), ids);
    allocate_nodes(&fixture);
    set_w(&fixture, 0);
    ggml_backend_tensor_set(ids, (int32_t[N]){3, 0, 2}, 0, ggml_nbytes(ids));
    assert_product(&fixture, y, (int[N]){3 * M, 0, 2 * M}, 0);
    destroy_fixture(&fixture);
}

/* With an odd k, the view starts and the tensor ends in the middle of a word. */
static void test_float_weights_can_be_viewed_and_read(void **state) {
    (void)state;
    enum { ODD_K = 7 };
    struct fixture fixture = create_fixture(GGML_TYPE_F16, ODD_K, 1, NULL);
    struct ggml_tensor *view =
        ggml_view_2d(fixture.nodes, fixture.w, ODD_K, M - 1, fixture.w->nb[1], fixture.w->nb[1]);
    struct ggml_tensor *y = ggml_mul_mat(fixture.nodes, view, fixture.x);
    allocate_nodes(&fixture);
    set_w(&fixture, 0);
    assert_product(&fixture, y, (int[N]){1, 1, 1}, 0);

    ggml_fp16_t f16_values[(M - 1) * ODD_K];
    ggml_backend_tensor_get(view, f16_values, 0, sizeof f16_values);
    for (int i = 0; i < (M - 1) * ODD_K; i++) {
        assert_that(ggml_fp16_to_fp32(f16_values[i]) == get_w_value(1 + i / ODD_K, i % ODD_K, 0),
                    "value %d", i);
    }
    destroy_fixture(&fixture);
}

static void assert_unsupported(const struct ggml_tensor *node, const char *kind) {
    assert_that(!ggml_backend_supports_op(backend, node), "%s is accepted", kind);
}

static void test_documented_nodes_are_unsupported(void **state) {
    (void)state;
    struct fixture host = create_fixture(GGML_TYPE_F16, K, 1, ggml_backend_cpu_buffer_type());
    assert_unsupported(ggml_mul_mat(host.nodes, host.w, host.x), "a W that the CPU holds");
    destroy_fixture(&host);

    struct fixture fixture = create_fixture(GGML_TYPE_Q8_0, K, 1, NULL);
    struct ggml_context *nodes = fixture.nodes;
    assert_unsupported(ggml_add(nodes, fixture.x, fixture.x), "another operation");
    assert_unsupported(
        ggml_mul_mat(nodes, ggml_view_2d(nodes, fixture.w, K, 2, fixture.w->nb[1], 0), fixture.x),
        "a part of packed weights");
    assert_unsupported(
        ggml_mul_mat(nodes, fixture.w, ggml_new_tensor_2d(nodes, GGML_TYPE_Q8_0, K, N)),
        "a quantized X");
    assert_unsupported(ggml_mul_mat(nodes, fixture.w, ggml_view_2d(nodes, fixture.x, K, N, 0, 0)),
                       "a stride of zero");
    assert_unsupported(ggml_mul_mat_id(nodes, fixture.w,
                                       ggml_new_tensor_3d(nodes, GGML_TYPE_F32, K, 2, N),
                                       ggml_new_tensor_2d(nodes, GGML_TYPE_I32, 4, N)),
                       "an X for some of the slots");
    destroy_fixture(&fixture);
}

static int free_backend(void **state) {
    (void)state;
    ggml_backend_free(backend);
    return 0;
}

int main(int argc, char **argv) {
    ggml_backend_reg_t registry = argc == 2 ? ggml_backend_load(argv[1]) : NULL;
    if (!registry || ggml_backend_reg_dev_count(registry) != 1) {
        fputs("the plug-in has no device\n", stderr);
        return EXIT_FAILURE;
    }
    backend = ggml_backend_dev_init(ggml_backend_reg_dev_get(registry, 0), NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_packed_weights_can_be_set_again),
        cmocka_unit_test(test_ids_select_packed_experts),
        cmocka_unit_test(test_float_weights_can_be_viewed_and_read),
        cmocka_unit_test(test_documented_nodes_are_unsupported),
    };
    return cmocka_run_group_tests(tests, NULL, free_backend);
}
