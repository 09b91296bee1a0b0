/* Each pointer of each public call is set to NULL. The call must reject it with a message. */
#include "engine.h"

#include "core/arithmetic.h"

#include <anymul/gguf.h>

/* The call's last argument is `error`, which may itself be NULL. */
#define assert_rejected(call)                                                                      \
    do {                                                                                           \
        anymul_error *error = NULL;                                                                \
        const anymul_status status_without_error = call;                                           \
        error = &(anymul_error){0};                                                                \
        const anymul_status status = call;                                                         \
        assert_that(status_without_error == ANYMUL_ERROR_ARGUMENT &&                               \
                        status == status_without_error && error->message[0],                       \
                    "%s gives %d", #call, status);                                                 \
    } while (0)

static struct engine engine;
static struct frame frame;
static anymul_device *device;
static anymul_weights *weights;
static anymul_recorder *recorder;

static void test_types_and_files(void **state) {
    (void)state;
    float values[1] = {0};
    assert_rejected(anymul_type_parse(NULL, &(anymul_type){0}, error));
    assert_rejected(anymul_type_parse("F32", NULL, error));
    assert_rejected(anymul_decode(ANYMUL_F32, NULL, 1, values, error));
    assert_rejected(anymul_decode(ANYMUL_F32, values, 1, NULL, error));
    assert_rejected(anymul_gguf_swap(ANYMUL_F32, NULL, 4, error));

    static const char no_tensors[32] = "GGUF\3";
    anymul_gguf_file file = {NULL, sizeof no_tensors, no_tensors, sizeof no_tensors, 0};
    anymul_gguf *model = NULL;
    assert_rejected(anymul_gguf_open(NULL, &model, error));
    assert_rejected(anymul_gguf_open("model.gguf", NULL, error));
    assert_rejected(anymul_gguf_parse(NULL, 1, &model, error));
    assert_rejected(anymul_gguf_parse(&file, 1, NULL, error));
    assert_rejected(
        anymul_gguf_parse(&(anymul_gguf_file){NULL, 32, NULL, 32, 0}, 1, &model, error));
    assert_ok(anymul_gguf_parse(&file, 1, &model, &error));
    anymul_tensor tensor;
    assert_rejected(anymul_gguf_find(NULL, "w", &tensor, error));
    assert_rejected(anymul_gguf_find(model, NULL, &tensor, error));
    assert_rejected(anymul_gguf_find(model, "w", NULL, error));
    assert_rejected(anymul_gguf_index(NULL, "w", &(uint32_t){0}, error));
    assert_rejected(anymul_gguf_index(model, NULL, &(uint32_t){0}, error));
    assert_rejected(anymul_gguf_index(model, "w", NULL, error));
    assert_rejected(anymul_gguf_tensor(NULL, 0, &tensor, error));
    assert_rejected(anymul_gguf_tensor(model, 0, NULL, error));
    anymul_gguf_destroy(model);
}

static void test_devices(void **state) {
    (void)state;
    anymul_device *other = NULL;
    assert_rejected(anymul_device_count(ANYMUL_BACKEND_DEFAULT, NULL, error));
    assert_rejected(anymul_device_open(NULL, NULL, error));
    assert_rejected(anymul_device_load_pipeline_cache(NULL, ".", error));
    assert_rejected(anymul_device_load_pipeline_cache(device, NULL, error));
    assert_rejected(anymul_device_save_pipeline_cache(NULL, error));
    assert_rejected(anymul_vulkan_features_query(NULL, &(anymul_vulkan_features){0}, error));
    assert_rejected(anymul_vulkan_features_query(&engine.desc.physical, NULL, error));
    assert_rejected(anymul_vulkan_adopt(NULL, &other, error));
    assert_rejected(anymul_vulkan_adopt(&engine.desc, NULL, error));
    assert_rejected(anymul_vulkan_record_self_test(NULL, frame.commands, &(bool){false}, error));
    assert_rejected(anymul_vulkan_record_self_test(device, NULL, &(bool){false}, error));
    assert_rejected(anymul_vulkan_record_self_test(device, frame.commands, NULL, error));

    anymul_vulkan_desc descs[] = {engine.desc, engine.desc, engine.desc, engine.desc};
    descs[0].physical.get_instance_proc_addr = NULL;
    descs[1].physical.instance = NULL;
    descs[2].physical.handle = NULL;
    descs[3].device = NULL;
    for (size_t i = 0; i < COUNT_OF(descs); i++) {
        assert_rejected(anymul_vulkan_adopt(&descs[i], &other, error));
    }
}

static void test_buffers(void **state) {
    (void)state;
    const anymul_buffer buffer = frame.y.buffer;
    const anymul_buffer none = {0};
    uint32_t word = 0;
    assert_rejected(anymul_buffer_create(NULL, 4, &(anymul_buffer){0}, error));
    assert_rejected(anymul_buffer_create(device, 4, NULL, error));
    assert_rejected(anymul_buffer_write(NULL, buffer, 0, &word, 4, error));
    assert_rejected(anymul_buffer_write(device, none, 0, &word, 4, error));
    assert_rejected(anymul_buffer_write(device, buffer, 0, NULL, 4, error));
    assert_rejected(anymul_buffer_read(NULL, buffer, 0, &word, 4, error));
    assert_rejected(anymul_buffer_read(device, none, 0, &word, 4, error));
    assert_rejected(anymul_buffer_read(device, buffer, 0, NULL, 4, error));
}

static void test_packing(void **state) {
    (void)state;
    anymul_weights *other = NULL;
    anymul_weights_desc no_data = sample.w;
    anymul_weights_desc no_gate = sample.w;
    no_data.tensor.data = NULL;
    no_gate.gated = true;
    assert_rejected(anymul_weights_size(NULL, &sample.w, &(uint64_t){0}, error));
    assert_rejected(anymul_weights_size(device, NULL, &(uint64_t){0}, error));
    assert_rejected(anymul_weights_size(device, &sample.w, NULL, error));
    assert_rejected(anymul_weights_create(NULL, &sample.w, &other, error));
    assert_rejected(anymul_weights_create(device, NULL, &other, error));
    assert_rejected(anymul_weights_create(device, &no_data, &other, error));
    assert_rejected(anymul_weights_create(device, &no_gate, &other, error));
    assert_rejected(anymul_weights_create(device, &sample.w, NULL, error));
    assert_rejected(anymul_weights_pack(NULL, 0, sample.w.tensor.data, NULL, frame.x.data, error));
    assert_rejected(anymul_weights_pack(weights, 0, NULL, NULL, frame.x.data, error));
    assert_rejected(anymul_weights_pack(weights, 0, sample.w.tensor.data, NULL, NULL, error));
}

static void assert_rejected_by_each_call(const anymul_problem *problem) {
    assert_rejected(anymul_run(device, problem, 1, error));
    assert_rejected(anymul_time(device, problem, 1, &(double){0}, error));
    assert_rejected(anymul_explain(device, problem, &(anymul_plan_info){0}, error));
    assert_rejected(anymul_warm(device, problem, error));
    assert_rejected(anymul_warm_all(device, problem, 1, error));
    assert_rejected(anymul_vulkan_record(recorder, frame.commands, problem, error));
    assert_rejected(anymul_reference(problem, error));
}

static void test_problems(void **state) {
    (void)state;
    const anymul_problem problem = get_frame_problem(&frame, weights, 1);
    anymul_problem incomplete[] = {problem, problem, problem};
    incomplete[0].weights = NULL;
    incomplete[0].m = SAMPLE_M;
    incomplete[0].k = SAMPLE_K;
    incomplete[1].x.buffer = (anymul_buffer){0};
    incomplete[2].y.buffer = (anymul_buffer){0};
    for (size_t i = 0; i < COUNT_OF(incomplete); i++) {
        assert_rejected_by_each_call(&incomplete[i]);
    }
    assert_rejected_by_each_call(NULL);

    float y[SAMPLE_M];
    assert_rejected(anymul_multiply(NULL, sample.x[0], 1, y, error));
    assert_rejected(anymul_multiply(weights, NULL, 1, y, error));
    assert_rejected(anymul_multiply(weights, sample.x[0], 1, NULL, error));
    assert_rejected(anymul_run(NULL, &problem, 1, error));
    assert_rejected(anymul_time(NULL, &problem, 1, &(double){0}, error));
    assert_rejected(anymul_time(device, &problem, 1, NULL, error));
    assert_rejected(anymul_explain(NULL, &problem, &(anymul_plan_info){0}, error));
    assert_rejected(anymul_explain(device, &problem, NULL, error));
    assert_rejected(anymul_warm(NULL, &problem, error));
    assert_rejected(anymul_warm_all(NULL, NULL, 0, error));
    assert_rejected(anymul_recorder_create(NULL, &(anymul_recorder *){NULL}, error));
    assert_rejected(anymul_recorder_create(device, NULL, error));
    assert_rejected(anymul_vulkan_record(NULL, frame.commands, &problem, error));
    assert_rejected(anymul_vulkan_record(recorder, NULL, &problem, error));
}

static void test_graphs(void **state) {
    (void)state;
    const anymul_node node = {.multiply = get_frame_problem(&frame, weights, 1)};
    const anymul_graph_desc desc = {&node, 1, false};
    const anymul_graph_desc no_nodes = {NULL, 1, false};
    anymul_graph *graph = NULL;
    assert_rejected(anymul_reference_node(NULL, error));
    assert_rejected(anymul_graph_warm(NULL, &desc, error));
    assert_rejected(anymul_graph_warm(device, NULL, error));
    assert_rejected(anymul_graph_warm(device, &no_nodes, error));
    assert_rejected(anymul_graph_create(NULL, &desc, &graph, error));
    assert_rejected(anymul_graph_create(device, NULL, &graph, error));
    assert_rejected(anymul_graph_create(device, &no_nodes, &graph, error));
    assert_rejected(anymul_graph_create(device, &desc, NULL, error));
    assert_ok(anymul_graph_create(device, &desc, &graph, &error));
    assert_rejected(anymul_graph_run(NULL, NULL, error));
    assert_rejected(anymul_graph_run(graph, &(anymul_graph_run_desc){.upload_count = 1}, error));
    assert_rejected(anymul_graph_run(graph, &(anymul_graph_run_desc){.download_count = 1}, error));
    assert_rejected(anymul_vulkan_record_graph(NULL, frame.commands, error));
    assert_rejected(anymul_vulkan_record_graph(graph, NULL, error));
    anymul_graph_destroy(graph);
}

static void test_calls_that_cannot_fail(void **state) {
    (void)state;
    anymul_gguf_destroy(NULL);
    anymul_device_destroy(NULL);
    anymul_buffer_destroy(NULL, (anymul_buffer){0});
    anymul_buffer_destroy(device, (anymul_buffer){0});
    anymul_weights_destroy(NULL);
    anymul_recorder_reset(NULL);
    anymul_recorder_destroy(NULL);
    anymul_graph_destroy(NULL);
    assert_null(anymul_graph_explain(NULL));
    assert_that(!anymul_gguf_describe(NULL) && !anymul_device_describe(NULL),
                "nothing to describe");
    assert_that(anymul_host_buffer(NULL, 4).size_bytes == 0, "NULL has no size");
    assert_that(!anymul_weights_piece_count(NULL) && !anymul_weights_piece(NULL, 0).size_bytes,
                "NULL has no chunks");
}

static int open_fixture(void **state) {
    (void)state;
    initialize_sample();
    open_engine(&engine, VK_API_VERSION_1_1, NO_FEATURES);
    frame = create_frame(&engine);
    assert_ok(anymul_vulkan_adopt(&engine.desc, &device, &error));
    assert_ok(anymul_weights_create(device, &sample.w, &weights, &error));
    assert_ok(anymul_recorder_create(device, &recorder, &error));
    return 0;
}

static int close_fixture(void **state) {
    (void)state;
    anymul_recorder_destroy(recorder);
    anymul_weights_destroy(weights);
    anymul_device_destroy(device);
    destroy_frame(frame);
    close_engine(&engine);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_types_and_files),
        cmocka_unit_test(test_devices),
        cmocka_unit_test(test_buffers),
        cmocka_unit_test(test_packing),
        cmocka_unit_test(test_problems),
        cmocka_unit_test(test_graphs),
        cmocka_unit_test(test_calls_that_cannot_fail),
    };
    return cmocka_run_group_tests(tests, open_fixture, close_fixture);
}
