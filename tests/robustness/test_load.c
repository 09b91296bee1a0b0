/* test_load BACKEND MULTIPLICATIONS CYCLES: memory use is constant under sustained load. The
 * library's heap and Vulkan's objects are counted exactly. The process's size, with the driver, is
 * only printed.
 */
#include "backend.h"
#include "engine.h"
#include "interposer.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { FRAME_PROBLEMS = 5 * SAMPLE_N };

struct usage {
    long heap_bytes, device_bytes, objects;
};

static struct usage report_usage(const char *unit, long count) {
    struct rusage process;
    getrusage(RUSAGE_SELF, &process);
    const struct usage usage = {interposer.heap_bytes, interposer.device_bytes,
                                interposer.object_count};
    printf("%8ld %s: heap %ld B, device %ld B in %ld objects, process at most %ld kB\n", count,
           unit, usage.heap_bytes, usage.device_bytes, usage.objects, process.ru_maxrss);
    return usage;
}

/* Runs `total` units, `batch` at a time. Samples usage after the first batch and each tenth. */
static void assert_constant_usage(const char *unit, long total, long batch, void (*task)(void)) {
    task();
    const struct usage first = report_usage(unit, batch);
    long done = batch;
    for (int tenth = 1; tenth <= 10; tenth++) {
        for (; done < total * tenth / 10; done += batch) {
            task();
        }
        const struct usage now = report_usage(unit, done);
        assert_that(memcmp(&now, &first, sizeof now) == 0, "usage has changed");
    }
}

static long multiplication_count, cycle_count;
static anymul_device_desc desc;
static anymul_device *device;
static anymul_weights *weights;
static anymul_recorder *recorder;
static struct frame frame;

static void record_frame(void) {
    for (uint32_t i = 0; i < FRAME_PROBLEMS; i++) {
        const anymul_problem problem = get_frame_problem(&frame, weights, 1 + i * 7 % SAMPLE_N);
        assert_ok(anymul_vulkan_record(recorder, frame.commands, &problem, &error));
    }
    assert_that(run_frame(&frame, SAMPLE_N), "Y is wrong");
    anymul_recorder_reset(recorder);
}

static void test_recording_uses_constant_memory(void **state) {
    (void)state;
    if (desc.backend != ANYMUL_BACKEND_VULKAN) {
        skip();
    }
    struct engine engine;
    open_engine(&engine, VK_API_VERSION_1_1, NO_FEATURES);
    frame = create_frame(&engine);
    assert_ok(anymul_vulkan_adopt(&engine.desc, &device, &error));
    force_scratch(device);
    assert_ok(anymul_weights_create(device, &sample.w, &weights, &error));
    assert_ok(anymul_recorder_create(device, &recorder, &error));
    assert_constant_usage("recorded", multiplication_count, FRAME_PROBLEMS, record_frame);
    anymul_recorder_destroy(recorder);
    anymul_weights_destroy(weights);
    anymul_device_destroy(device);
    destroy_frame(frame);
    close_engine(&engine);
}

static void multiply_each_n(void) {
    for (uint32_t n = 1; n <= SAMPLE_N; n++) {
        float y[SAMPLE_N][SAMPLE_M] = {0};
        assert_ok(anymul_multiply(weights, sample.x[0], n, y[0], &error));
        assert_that(matches_sample_y(y[0], n), "n = %u", n);
    }
}

static void open_device_and_weights(void) {
    assert_ok(anymul_device_open(&desc, &device, &error));
    assert_ok(anymul_weights_create(device, &sample.w, &weights, &error));
}

static void close_device_and_weights(void) {
    anymul_weights_destroy(weights);
    anymul_device_destroy(device);
}

static void test_submitting_uses_constant_memory(void **state) {
    (void)state;
    open_device_and_weights();
    force_scratch(device);
    assert_constant_usage("submitted", multiplication_count / 10, SAMPLE_N, multiply_each_n);
    close_device_and_weights();
}

static void open_and_close(void) {
    open_device_and_weights();
    close_device_and_weights();
}

static void test_reopening_uses_constant_memory(void **state) {
    (void)state;
    assert_constant_usage("cycles", cycle_count, 1, open_and_close);
}

int main(int argc, char **argv) {
    if (argc != 4) {
        return EXIT_FAILURE;
    }
    desc.backend = parse_backend(argv[1]);
    multiplication_count = strtol(argv[2], NULL, 10);
    cycle_count = strtol(argv[3], NULL, 10);
    initialize_sample();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_recording_uses_constant_memory),
        cmocka_unit_test(test_submitting_uses_constant_memory),
        cmocka_unit_test(test_reopening_uses_constant_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
