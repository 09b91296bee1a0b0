/* test_threads BACKEND: several threads share one device. It runs under ThreadSanitizer. */
#include "backend.h"
#include "engine.h"
#include "interposer.h"

#include <pthread.h>

enum { THREAD_COUNT = 4, ITERATION_COUNT = 20 };

static struct engine engine;
static anymul_device_desc device_desc = {.max_tier = ANYMUL_TIER_VECTOR};
static anymul_device *device;
static atomic_int mismatch_count;

static void run_on_each_thread(void *(*task)(void *), void *argument) {
    pthread_t threads[THREAD_COUNT];
    for (int i = 0; i < THREAD_COUNT; i++) {
        pthread_create(&threads[i], NULL, task, argument);
    }
    for (int i = 0; i < THREAD_COUNT; i++) {
        pthread_join(threads[i], NULL);
    }
    assert_that(mismatch_count == 0, "%d", (int)mismatch_count);
}

static void *record_frames(void *weights) {
    const struct frame frame = create_frame(&engine);
    anymul_recorder *recorder = NULL;
    assert_ok(anymul_recorder_create(device, &recorder, &error));
    for (uint32_t n = 1; n <= SAMPLE_N; n++) {
        const anymul_problem problem = get_frame_problem(&frame, weights, n);
        assert_ok(anymul_vulkan_record(recorder, frame.commands, &problem, &error));
        mismatch_count += !run_frame(&frame, n);
        anymul_recorder_reset(recorder);
    }
    anymul_recorder_destroy(recorder);
    destroy_frame(frame);
    return NULL;
}

/* Nothing is warm, so they also compile the same pipelines and allocate scratch at once. */
static void test_threads_record_into_their_own_command_buffers(void **state) {
    (void)state;
    if (device_desc.backend != ANYMUL_BACKEND_VULKAN) {
        skip();
    }
    open_engine(&engine, VK_API_VERSION_1_1, NO_FEATURES);
    assert_ok(anymul_vulkan_adopt(&engine.desc, &device, &error));
    force_scratch(device);
    anymul_weights *weights = NULL;
    assert_ok(anymul_weights_create(device, &sample.w, &weights, &error));
    run_on_each_thread(record_frames, weights);
    anymul_weights_destroy(weights);
    anymul_device_destroy(device);
    close_engine(&engine);
}

static void *upload_and_multiply(void *desc) {
    for (int iteration = 0; iteration < ITERATION_COUNT; iteration++) {
        float y[SAMPLE_M] = {0};
        anymul_weights *weights = NULL;
        assert_ok(anymul_weights_create(device, desc, &weights, &error));
        assert_ok(anymul_multiply(weights, sample.x[0], 1, y, &error));
        mismatch_count += !matches_sample_y(y, 1);
        anymul_weights_destroy(weights);
    }
    return NULL;
}

static void test_threads_share_the_queue(void **state) {
    (void)state;
    run_on_each_thread(upload_and_multiply, &sample.w);
}

static void *create_and_run_graph(void *weights) {
    anymul_buffer x;
    anymul_buffer y;
    anymul_graph *graph = NULL;
    assert_ok(anymul_buffer_create(device, sizeof *sample.x, &x, &error));
    assert_ok(anymul_buffer_create(device, sizeof *sample.y, &y, &error));
    assert_ok(create_sample_graph(device, weights, x, y, &graph, &error));
    for (int iteration = 0; iteration < ITERATION_COUNT; iteration++) {
        assert_ok(run_sample_graph(graph, x, y, &error));
    }
    anymul_graph_destroy(graph);
    anymul_buffer_destroy(device, x);
    anymul_buffer_destroy(device, y);
    return NULL;
}

static void test_threads_run_their_own_graphs(void **state) {
    (void)state;
    anymul_weights *weights = NULL;
    assert_ok(anymul_weights_create(device, &sample.w, &weights, &error));
    run_on_each_thread(create_and_run_graph, weights);
    anymul_weights_destroy(weights);
}

static void *upload_weights(void *desc) {
    anymul_weights *weights = NULL;
    assert_ok(anymul_weights_create(device, desc, &weights, &error));
    anymul_weights_destroy(weights);
    return NULL;
}

static void test_threads_upload_weights_in_bounded_host_memory(void **state) {
    (void)state;
    enum { ROWS = 2048, K = 4096, BOUND_PER_THREAD = 5 << 20 };
    static uint16_t zeros[ROWS][K];
    _Static_assert(sizeof zeros > (size_t)3 * BOUND_PER_THREAD, "a whole copy would show");
    const long before = interposer.peak_heap_bytes = interposer.heap_bytes;
    run_on_each_thread(
        upload_weights,
        &(anymul_weights_desc){.tensor = {ANYMUL_F16, ROWS, K, {0}, zeros, sizeof zeros}});
    const long peak_bytes = interposer.peak_heap_bytes - before;
    assert_that(peak_bytes > 0 && peak_bytes < (long)THREAD_COUNT * BOUND_PER_THREAD, "%ld bytes",
                peak_bytes);
}

static int open_device(void **state) {
    (void)state;
    assert_ok(anymul_device_open(&device_desc, &device, &error));
    return 0;
}

static int close_device(void **state) {
    (void)state;
    anymul_device_destroy(device);
    return 0;
}

int main(int argc, char **argv) {
    device_desc.backend = parse_backend(argv[argc - 1]);
    initialize_sample();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_threads_record_into_their_own_command_buffers),
        cmocka_unit_test_setup_teardown(test_threads_share_the_queue, open_device, close_device),
        cmocka_unit_test_setup_teardown(test_threads_run_their_own_graphs, open_device,
                                        close_device),
        cmocka_unit_test_setup_teardown(test_threads_upload_weights_in_bounded_host_memory,
                                        open_device, close_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
