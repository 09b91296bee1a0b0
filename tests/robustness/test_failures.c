/* test_failures BACKEND: repeats each scenario, injecting a fault one call later each time. The
 * failing call must report the fault, succeed when retried, and leak nothing. */
#include "backend.h"
#include "core/error.h"
#include "engine.h"
#include "interposer.h"

#include <anymul/gguf.h>
#include <stdio.h>

#define MODEL_PATH "failures.gguf"

static anymul_backend backend;
static struct engine engine;
static struct frame frame;

/* What a scenario has created so far. */
static struct resources {
    anymul_gguf *model;
    anymul_device *device;
    anymul_weights *weights;
    anymul_recorder *recorder;
    anymul_graph *graph;
    anymul_buffer x, y;
} live;

static void destroy_resources(void) {
    anymul_graph_destroy(live.graph);
    anymul_buffer_destroy(live.device, live.x);
    anymul_buffer_destroy(live.device, live.y);
    anymul_recorder_destroy(live.recorder);
    anymul_weights_destroy(live.weights);
    anymul_device_destroy(live.device);
    anymul_gguf_destroy(live.model);
    live = (struct resources){0};
}

/* ---- Steps ---------------------------------------------------------------------------------- */

typedef anymul_status (*step)(anymul_error *error);

static anymul_status open_model(anymul_error *error) {
    return anymul_gguf_open(MODEL_PATH, &live.model, error);
}

static anymul_status compute_reference(anymul_error *error) {
    float y = 0;
    const anymul_view x = {.buffer = anymul_host_buffer(sample.x, sizeof sample.x)};
    const anymul_problem problem = {
        .w = x, .x = x, .y.buffer = anymul_host_buffer(&y, sizeof y), .m = 1, .n = 1, .k = 1};
    return anymul_reference(&problem, error);
}

static anymul_status count_devices(anymul_error *error) {
    return anymul_device_count(backend, &(uint32_t){0}, error);
}

static anymul_status open_device(anymul_error *error) {
    return anymul_device_open(&(anymul_device_desc){.backend = backend}, &live.device, error);
}

/* Fast, as it has no matrix tier to self-test. */
static anymul_status open_vector_device(anymul_error *error) {
    return anymul_device_open(&(anymul_device_desc){backend, .max_tier = ANYMUL_TIER_VECTOR},
                              &live.device, error);
}

static anymul_status adopt_device(anymul_error *error) {
    return anymul_vulkan_adopt(&engine.desc, &live.device, error);
}

static anymul_status create_weights(anymul_error *error) {
    force_scratch(live.device);
    return anymul_weights_create(live.device, &sample.w, &live.weights, error);
}

static anymul_status multiply_sample(anymul_error *error) {
    float y[SAMPLE_M] = {0};
    const anymul_status status = anymul_multiply(live.weights, sample.x[0], 1, y, error);
    assert_that(status != ANYMUL_OK || matches_sample_y(y, 1), "after %ld faults",
                (long)interposer.fault_count);
    return status;
}

static anymul_status create_x(anymul_error *error) {
    return anymul_buffer_create(live.device, sizeof sample.x, &live.x, error);
}

/* Large enough to get memory of its own. */
static anymul_status create_y(anymul_error *error) {
    return anymul_buffer_create(live.device, 8 << 20, &live.y, error);
}

static anymul_status write_x(anymul_error *error) {
    return anymul_buffer_write(live.device, live.x, 0, sample.x, sizeof sample.x, error);
}

static anymul_status time_problem(anymul_error *error) {
    const anymul_problem problem = {
        .weights = live.weights, .x.buffer = live.x, .y.buffer = live.y, .n = 1};
    return anymul_time(live.device, &problem, 1, &(double){0}, error);
}

static anymul_status read_y(anymul_error *error) {
    float y[SAMPLE_M] = {0};
    const anymul_status status = anymul_buffer_read(live.device, live.y, 0, y, sizeof y, error);
    assert_that(status != ANYMUL_OK || matches_sample_y(y, 1), "after %ld faults",
                (long)interposer.fault_count);
    return status;
}

static anymul_status create_recorder(anymul_error *error) {
    return anymul_recorder_create(live.device, &live.recorder, error);
}

static anymul_status explain_problem(anymul_error *error) {
    const anymul_problem problem = get_frame_problem(&frame, live.weights, 1);
    return anymul_explain(live.device, &problem, &(anymul_plan_info){0}, error);
}

static anymul_status warm_problem(anymul_error *error) {
    const anymul_problem problem = get_frame_problem(&frame, live.weights, 1);
    return anymul_warm(live.device, &problem, error);
}

/* A failed call records nothing, so Y stays cleared. */
static anymul_status record_problem(anymul_error *error) {
    const anymul_problem problem = get_frame_problem(&frame, live.weights, 1);
    const anymul_status status =
        anymul_vulkan_record(live.recorder, frame.commands, &problem, error);
    assert_that(run_frame(&frame, 1) == (status == ANYMUL_OK), "the status is %d", status);
    return status;
}

static anymul_status warm_graph(anymul_error *error) {
    const anymul_node node = {
        .multiply = {.weights = live.weights, .x.buffer = live.x, .y.buffer = live.y, .n = 1}};
    return anymul_graph_warm(live.device, &(anymul_graph_desc){&node, 1, false}, error);
}

static anymul_status create_graph(anymul_error *error) {
    return create_sample_graph(live.device, live.weights, live.x, live.y, &live.graph, error);
}

static anymul_status run_graph(anymul_error *error) {
    return run_sample_graph(live.graph, live.x, live.y, error);
}

static anymul_status create_frame_graph(anymul_error *error) {
    return create_sample_graph(live.device, live.weights, frame.x.buffer, frame.y.buffer,
                               &live.graph, error);
}

static anymul_status record_graph(anymul_error *error) {
    const anymul_status status = anymul_vulkan_record_graph(live.graph, frame.commands, error);
    assert_that(run_frame(&frame, 1) == (status == ANYMUL_OK), "the status is %d", status);
    return status;
}

static anymul_status create_graph_operands(anymul_error *error) {
    TRY(open_vector_device(error));
    TRY(create_weights(error));
    TRY(create_x(error));
    return create_y(error);
}

/* ---- Scenarios ------------------------------------------------------------------------------ */

struct scenario {
    const char *name;
    step setup; /* optional; no fault is injected into it */
    step steps[9];
};

static const struct scenario without_a_device = {
    "without a device", NULL, {open_model, compute_reference}};
static const struct scenario opening = {"opening", NULL, {count_devices, open_device}};
static const struct scenario running = {
    "running",
    open_vector_device,
    {create_weights, multiply_sample, create_x, create_y, write_x, time_problem, read_y}};
static const struct scenario recording = {"recording",
                                          NULL,
                                          {adopt_device, create_weights, create_recorder,
                                           explain_problem, warm_problem, record_problem,
                                           create_frame_graph, record_graph}};
static const struct scenario running_a_graph = {
    "running a graph", create_graph_operands, {warm_graph, create_graph, run_graph}};

/* Returns whether a fault was injected into the step. */
static bool run_step(step function) {
    const long faults = interposer.fault_count;
    anymul_error error = {0};
    const anymul_status status = function(&error);
    const bool is_injected = interposer.fault_count > faults;
    const anymul_status expected = !is_injected                      ? ANYMUL_OK
                                   : interposer.fault == DEVICE_LOSS ? ANYMUL_ERROR_DEVICE
                                                                     : ANYMUL_ERROR_MEMORY;
    assert_that(status == expected && error.status == expected, "%d is not %d: %s", status,
                expected, error.message);
    return is_injected;
}

static void run_scenario(const struct scenario *scenario, enum fault fault,
                         long calls_before_fault) {
    if (scenario->setup) {
        assert_ok(scenario->setup(&error));
    }
    interposer.fault = fault;
    interposer.calls_before_fault = calls_before_fault;
    interposer.fault_count = 0;
    const step *next = scenario->steps;
    while (*next && !run_step(*next)) {
        next++;
    }
    if (*next && live.device) {
        const bool is_injected_again = run_step(*next);
        assert_that(is_injected_again == (fault == DEVICE_LOSS), "only a lost device stays so");
    }
    destroy_resources();
    interposer.fault = NO_FAULT;
    assert_that(interposer.heap_bytes == 0 && interposer.object_count == 0,
                "%s, fault %d at call %ld: %ld bytes, %ld objects", scenario->name, fault,
                calls_before_fault, (long)interposer.heap_bytes, (long)interposer.object_count);
}

static void fail_each_call(const struct scenario *scenario, enum fault fault) {
    static const char *const calls[] = {[HEAP_FAULT] = "host allocations",
                                        [DEVICE_FAULT] = "calls to the device",
                                        [DEVICE_LOSS] = "submissions and waits"};
    long count = -1;
    do {
        run_scenario(scenario, fault, ++count);
    } while (interposer.fault_count);
    printf("%s: failed %ld %s \n", scenario->name, count, calls[fault]);
    assert_that(count > 0, "the interposer intercepted no call");
}

/* GGUF version 3 without metadata, whose one tensor "w" is a single F32 value. */
static void write_model(void) {
    static const char bytes[96] = "GGUF\3\0\0\0\1\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"
                                  "\1\0\0\0\0\0\0\0w\1\0\0\0\1";
    FILE *file = fopen(MODEL_PATH, "wb");
    if (file) {
        fwrite(bytes, sizeof bytes, 1, file);
        fclose(file);
    }
}

static void fail_each_kind_of_call(const struct scenario *scenario) {
    const enum fault last = backend == ANYMUL_BACKEND_VULKAN ? DEVICE_LOSS : DEVICE_FAULT;
    for (enum fault fault = HEAP_FAULT; fault <= last; fault++) {
        fail_each_call(scenario, fault);
    }
}

static void test_faults_without_a_device(void **state) {
    (void)state;
    if (backend != ANYMUL_BACKEND_VULKAN) { /* one of the two programs suffices */
        skip();
    }
    write_model();
    fail_each_call(&without_a_device, HEAP_FAULT);
}

static void test_faults_while_opening(void **state) {
    (void)state;
    fail_each_kind_of_call(&opening);
}

static void test_faults_while_running(void **state) {
    (void)state;
    fail_each_kind_of_call(&running);
}

static void test_faults_while_running_a_graph(void **state) {
    (void)state;
    fail_each_kind_of_call(&running_a_graph);
}

static void test_faults_while_recording(void **state) {
    (void)state;
    if (backend != ANYMUL_BACKEND_VULKAN) {
        skip();
    }
    open_engine(&engine, VK_API_VERSION_1_1, NO_FEATURES);
    frame = create_frame(&engine);
    fail_each_kind_of_call(&recording);
    destroy_frame(frame);
    close_engine(&engine);
}

int main(int argc, char **argv) {
    backend = parse_backend(argv[argc - 1]);
    initialize_sample();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_faults_without_a_device),
        cmocka_unit_test(test_faults_while_opening),
        cmocka_unit_test(test_faults_while_running),
        cmocka_unit_test(test_faults_while_running_a_graph),
        cmocka_unit_test(test_faults_while_recording),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
