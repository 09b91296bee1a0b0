/* What is compiled and when, on a mock back end that plans for real GPUs and executes nothing. */
#include "conformance/samples.h"
#include "nodes.h"
#include "plan/devices.h"
#include "runtime/device.h"

#include <pthread.h>
#include <stdatomic.h>

enum { HEAD_SIZE = 128, HEAD_COUNT = 8, MAX_KEYS = 8192, MAX_TOKENS = 64, SHAPE_COUNT = 5000 };

static atomic_int compilation_count;
static int thread_count;

int __real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument);

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument) {
    thread_count++;
    return __real_pthread_create(thread, attributes, run, argument);
}

/* ---- The mock back end ---------------------------------------------------------------------- */

static anymul_status compile_variant(void *context, const struct variant *variant, void **pipeline,
                                     anymul_error *error) {
    (void)variant, (void)error;
    compilation_count++;
    *pipeline = context;
    return ANYMUL_OK;
}

static anymul_status create_buffer(void *context, uint64_t size_bytes, anymul_buffer *buffer,
                                   anymul_error *error) {
    (void)context, (void)error;
    *buffer = (anymul_buffer){.handle = UINT32_MAX, .size_bytes = size_bytes};
    return ANYMUL_OK;
}

static anymul_status create_pool(void *context, void **pool, anymul_error *error) {
    (void)error;
    *pool = context;
    return ANYMUL_OK;
}

static void ignore_object(void *object) {
    (void)object;
}

static void destroy_pipeline(void *context, void *pipeline) {
    (void)context, (void)pipeline;
}

static anymul_device *create_mock_device(const char *name) {
    static const struct backend backend = {.close = ignore_object,
                                           .create_buffer = create_buffer,
                                           .compile = compile_variant,
                                           .destroy_pipeline = destroy_pipeline,
                                           .create_pool = create_pool,
                                           .reset_pool = ignore_object,
                                           .destroy_pool = ignore_object};
    static struct mock_device mock;
    for (uint32_t index = 0; strcmp(mock.name, name) != 0; index++) {
        assert_true(get_mock_device(index, &mock));
    }
    const struct device_properties properties = {.info.max_buffer_bytes = UINT32_MAX,
                                                 .capabilities = mock.planner.capabilities};
    anymul_device *device = NULL;
    assert_ok(anymul_device_create(&backend, &mock, &properties, ANYMUL_TIER_ANY, &device, &error));
    device->planner = mock.planner;
    compilation_count = thread_count = 0;
    return device;
}

/* ---- Nodes over a KV cache ------------------------------------------------------------------ */

static anymul_buffer get_mock_buffer(uint64_t handle) {
    return (anymul_buffer){.handle = handle, .size_bytes = UINT32_MAX};
}

/* Q · Kᵀ, whose m is the key count. */
static anymul_node make_score_node(uint32_t key_count, uint32_t token_count) {
    const anymul_view keys = {get_mock_buffer(1), ANYMUL_F16,
                              .batch_stride_bytes = {2ULL * HEAD_SIZE * MAX_KEYS}};
    return (anymul_node){.multiply = {.w = keys,
                                      .x.buffer = get_mock_buffer(2),
                                      .y.buffer = get_mock_buffer(3),
                                      .m = key_count,
                                      .k = HEAD_SIZE,
                                      .n = token_count,
                                      .w_batches = {HEAD_COUNT},
                                      .batches = {4 * HEAD_COUNT}}};
}

/* P · V, whose k is the key count. */
static anymul_node make_value_node(uint32_t key_count, uint32_t token_count) {
    anymul_node node = make_score_node(HEAD_SIZE, token_count);
    node.multiply.k = key_count;
    node.multiply.w.stride_bytes = 2ULL * MAX_KEYS;
    return node;
}

static anymul_node make_attention_node(uint32_t key_count, uint32_t token_count) {
    const anymul_tensor_view cache = {get_mock_buffer(1),
                                      ANYMUL_F16,
                                      0,
                                      {HEAD_SIZE, key_count, HEAD_COUNT},
                                      {0, 0, 2ULL * HEAD_SIZE * MAX_KEYS}};
    const anymul_tensor_view q = {get_mock_buffer(2),
                                  .sizes = {HEAD_SIZE, token_count, 4 * HEAD_COUNT}};
    anymul_node node = {
        ANYMUL_OP_ATTENTION,
        .attention = {q, cache, cache, q,
                      .mask = {get_mock_buffer(4), ANYMUL_F16, .sizes = {key_count, token_count}}}};
    node.attention.y.buffer = get_mock_buffer(3);
    return node;
}

/* Warms the largest shape, and then creates graphs of random shapes, most of them small. */
static void assert_warming_covers_growth(anymul_node (*make_node)(uint32_t, uint32_t),
                                         bool warms_problem) {
    static const char *const names[] = {"NVIDIA Hopper", "AMD RDNA 3", "core WebGPU"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        anymul_device *device = create_mock_device(names[i]);
        anymul_node node = make_node(MAX_KEYS, MAX_TOKENS);
        const anymul_graph_desc desc = {&node, 1, false};
        assert_ok(warms_problem ? anymul_warm(device, &node.multiply, &error)
                                : anymul_graph_warm(device, &desc, &error));
        const int warmed_count = compilation_count;
        uint64_t random = 1;
        for (int shape = 0; shape < SHAPE_COUNT; shape++) {
            const uint32_t key_count =
                1 + draw_random_below(&random, MAX_KEYS >> draw_random_below(&random, 8));
            const uint32_t token_count =
                1 + draw_random_below(&random, MAX_TOKENS >> draw_random_below(&random, 6));
            node = make_node(key_count, token_count);
            anymul_graph_destroy(create_graph(device, &node, 1));
            assert_that(compilation_count == warmed_count, "%s compiles for %u keys and %u tokens",
                        names[i], key_count, token_count);
        }
        print_message("%s: %d pipelines\n", names[i], warmed_count);
        anymul_device_destroy(device);
    }
}

static void test_warming_a_graph_covers_a_growing_m(void **state) {
    (void)state;
    assert_warming_covers_growth(make_score_node, false);
}

static void test_warming_a_problem_covers_a_growing_k(void **state) {
    (void)state;
    assert_warming_covers_growth(make_value_node, true);
}

static void test_warming_covers_the_keys_and_queries_of_attention(void **state) {
    (void)state;
    assert_warming_covers_growth(make_attention_node, false);
}

static void test_creation_compiles_each_new_pipeline_on_a_thread(void **state) {
    (void)state;
    anymul_device *device = create_mock_device("NVIDIA Hopper");
    const anymul_node nodes[] = {make_score_node(512, 1), make_attention_node(512, 1),
                                 make_score_node(512, 1)};
    anymul_graph_destroy(create_graph(device, nodes, COUNT_OF(nodes)));
    assert_true(compilation_count >= 2);
    assert_int_equal(compilation_count, device->pipelines.count);
    assert_int_equal(thread_count, compilation_count - 1); /* the caller's thread compiles too */

    compilation_count = thread_count = 0;
    anymul_graph_destroy(create_graph(device, nodes, COUNT_OF(nodes)));
    assert_int_equal(compilation_count + thread_count, 0);
    anymul_device_destroy(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_warming_a_graph_covers_a_growing_m),
        cmocka_unit_test(test_warming_a_problem_covers_a_growing_k),
        cmocka_unit_test(test_warming_covers_the_keys_and_queries_of_attention),
        cmocka_unit_test(test_creation_compiles_each_new_pipeline_on_a_thread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
