/* anymul in a caller's device, buffers and pass. The weights are ones, and X counts from 1. */
#include "assertions.h"
#include "engine.h"

#include <string.h>

enum { M = 64, K = 8, SUM = K * (K + 1) / 2, PROBLEM_COUNT = 600 };
#define ANY_USAGE (WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst)

static struct engine engine;
static anymul_weights *weights;
static anymul_recorder *recorder;
static WGPUBuffer x;

static WGPUBuffer create_buffer(WGPUBufferUsage usage, uint64_t floats) {
    return wgpuDeviceCreateBuffer(engine.gpu.device,
                                  &(WGPUBufferDescriptor){.usage = usage, .size = 4 * floats});
}

static anymul_problem describe_problem(WGPUBuffer y, uint32_t row, float scale) {
    return (anymul_problem){
        .weights = weights,
        .x.buffer = anymul_webgpu_buffer(x),
        .y = {.buffer = anymul_webgpu_buffer(y), .offset_bytes = sizeof(float) * M * row},
        .n = 1,
        .ending.scale = scale};
}

struct frame {
    WGPUCommandEncoder encoder;
    WGPUComputePassEncoder pass;
};

static struct frame begin_frame(void) {
    WGPUCommandEncoder encoder = wgpuDeviceCreateCommandEncoder(engine.gpu.device, NULL);
    return (struct frame){encoder, wgpuCommandEncoderBeginComputePass(encoder, NULL)};
}

static void submit_frame(struct frame frame) {
    wgpuComputePassEncoderEnd(frame.pass);
    WGPUCommandBuffer commands = wgpuCommandEncoderFinish(frame.encoder, NULL);
    wgpuQueueSubmit(engine.queue, 1, &commands);
    wgpuCommandBufferRelease(commands);
    wgpuComputePassEncoderRelease(frame.pass);
    wgpuCommandEncoderRelease(frame.encoder);
}

/* Records all problems into one pass, and submits it. Returns the number that were rejected. */
static int run_frame(const anymul_problem *problems, int count) {
    int rejected_count = 0;
    anymul_recorder_reset(recorder);
    const struct frame frame = begin_frame();
    for (int i = 0; i < count; i++) {
        rejected_count +=
            anymul_webgpu_record(recorder, frame.pass, &problems[i], &last_error) != ANYMUL_OK;
    }
    submit_frame(frame);
    return rejected_count;
}

static void assert_row_equal(WGPUBuffer y, uint32_t row, float expected) {
    float values[M];
    assert_ok(anymul_buffer_read(engine.device, anymul_webgpu_buffer(y), sizeof values * row,
                                 values, sizeof values, &last_error));
    assert_that(values[0] == expected && values[M - 1] == expected, "row %u is %g, not %g", row,
                values[0], expected);
}

static void assert_argument_error(anymul_status status, const char *cause) {
    assert_that(status == ANYMUL_ERROR_ARGUMENT && strstr(last_error.message, cause) &&
                    !strchr(last_error.message, '\n'),
                "status %d, \"%s\"", status, last_error.message);
}

/* From frame to frame, nothing changes, then the parameters, and then the bindings alone. */
static void test_problems_in_one_pass_keep_their_parameters(void **state) {
    (void)state;
    static anymul_problem problems[PROBLEM_COUNT];
    static const struct {
        uint32_t first_scale, first_row;
    } frames[] = {{1, 0}, {1, 0}, {7, 0}, {7, 1}};
    WGPUBuffer y = create_buffer(ANY_USAGE, (uint64_t)PROBLEM_COUNT * M);
    for (size_t frame = 0; frame < sizeof frames / sizeof *frames; frame++) {
        for (uint32_t i = 0; i < PROBLEM_COUNT; i++) {
            problems[i] = describe_problem(y, (frames[frame].first_row + i) % PROBLEM_COUNT,
                                           (float)(frames[frame].first_scale + i));
        }
        assert_that(run_frame(problems, PROBLEM_COUNT) == 0, "%s", last_error.message);
        for (uint32_t i = 0; i < PROBLEM_COUNT; i++) {
            assert_row_equal(y, (frames[frame].first_row + i) % PROBLEM_COUNT,
                             SUM * problems[i].ending.scale);
        }
    }
    wgpuBufferRelease(y);
}

static void test_new_buffer_does_not_hit_a_stale_bind_group(void **state) {
    (void)state;
    for (int frame = 0; frame < 20; frame++) {
        WGPUBuffer y = create_buffer(ANY_USAGE, M);
        const anymul_problem problem = describe_problem(y, 0, 1);
        assert_that(run_frame(&problem, 1) == 0, "%s", last_error.message);
        assert_row_equal(y, 0, SUM);
        wgpuBufferRelease(y);
    }
}

static void test_missing_storage_usage_is_rejected_and_the_pass_stays_valid(void **state) {
    (void)state;
    WGPUBuffer y = create_buffer(ANY_USAGE, M);
    WGPUBuffer unsuitable = create_buffer(WGPUBufferUsage_CopySrc, M);
    const anymul_problem problems[] = {describe_problem(unsuitable, 0, 2),
                                       describe_problem(y, 0, 3)};
    assert_that(run_frame(problems, 2) == 1, "just the first is rejected");
    assert_argument_error(last_error.status, "STORAGE");
    assert_row_equal(y, 0, 3 * SUM);
    assert_argument_error(anymul_run(engine.device, problems, 1, &last_error), "STORAGE");
    wgpuBufferRelease(unsuitable);
    wgpuBufferRelease(y);
}

static void test_copies_need_copy_usage(void **state) {
    (void)state;
    WGPUBuffer unsuitable = create_buffer(WGPUBufferUsage_Storage, 1);
    const anymul_buffer buffer = anymul_webgpu_buffer(unsuitable);
    float value = 0;
    assert_argument_error(anymul_buffer_write(engine.device, buffer, 0, &value, 4, &last_error),
                          "COPY_DST");
    assert_argument_error(anymul_buffer_read(engine.device, buffer, 0, &value, 4, &last_error),
                          "COPY_SRC");
    wgpuBufferRelease(unsuitable);
}

static void assert_copies_rejected(anymul_buffer buffer, const char *cause) {
    float value = 0;
    assert_argument_error(anymul_buffer_write(engine.device, buffer, 0, &value, 4, &last_error),
                          cause);
    assert_argument_error(anymul_buffer_read(engine.device, buffer, 0, &value, 4, &last_error),
                          cause);
}

static void test_destroyed_buffer_is_rejected_despite_a_cached_bind_group(void **state) {
    (void)state;
    WGPUBuffer y = create_buffer(ANY_USAGE, M);
    const anymul_problem problem = describe_problem(y, 0, 1);
    assert_ok(anymul_run(engine.device, &problem, 1, &last_error));
    assert_that(run_frame(&problem, 1) == 0, "%s", last_error.message);
    wgpuBufferDestroy(y);
    assert_argument_error(anymul_run(engine.device, &problem, 1, &last_error), "destroyed");
    assert_that(run_frame(&problem, 1) == 1, "recording rejects it too");
    assert_argument_error(last_error.status, "the buffer of Y");
    assert_copies_rejected(problem.y.buffer, "destroyed");
    wgpuBufferRelease(y);
}

static void test_destroyed_weight_memory_is_rejected(void **state) {
    (void)state;
    WGPUBuffer y = create_buffer(ANY_USAGE, M);
    WGPUBuffer memory = create_buffer(ANY_USAGE, 1 << 16);
    const anymul_weights_desc desc = {.tensor = {.type = ANYMUL_F32, .m = M, .k = K},
                                      .memory.buffer = anymul_webgpu_buffer(memory),
                                      .defer_upload = true};
    anymul_weights *borrowing_weights = NULL;
    assert_ok(anymul_weights_create(engine.device, &desc, &borrowing_weights, &last_error));
    anymul_problem problem = describe_problem(y, 0, 1);
    problem.weights = borrowing_weights;
    assert_that(run_frame(&problem, 1) == 0, "%s", last_error.message);
    wgpuBufferDestroy(memory);
    assert_that(run_frame(&problem, 1) == 1, "the problem was recorded");
    assert_argument_error(last_error.status, "the packed weights");
    anymul_weights_destroy(borrowing_weights);
    wgpuBufferRelease(memory);
    wgpuBufferRelease(y);
}

static void test_mapped_buffer_is_rejected_by_each_submitting_call(void **state) {
    (void)state;
    enum { CALL_RUN, CALL_WRITE, CALL_READ, CALL_COUNT };
    for (int call = 0; call < CALL_COUNT; call++) {
        float value = 0;
        WGPUBuffer y = wgpuDeviceCreateBuffer(engine.gpu.device,
                                              &(WGPUBufferDescriptor){.usage = ANY_USAGE,
                                                                      .size = M * sizeof value,
                                                                      .mappedAtCreation = true});
        const anymul_problem problem = describe_problem(y, 0, 1);
        const anymul_buffer buffer = problem.y.buffer;
        assert_argument_error(
            call == CALL_RUN ? anymul_run(engine.device, &problem, 1, &last_error)
            : call == CALL_WRITE
                ? anymul_buffer_write(engine.device, buffer, 0, &value, 4, &last_error)
                : anymul_buffer_read(engine.device, buffer, 0, &value, 4, &last_error),
            "was mapped");
        assert_ok(anymul_run(engine.device, &problem, 1, &last_error));
        assert_row_equal(y, 0, SUM);
        wgpuBufferRelease(y);
    }
}

static void test_ended_pass_is_rejected(void **state) {
    (void)state;
    WGPUBuffer y = create_buffer(ANY_USAGE, M);
    const anymul_problem problem = describe_problem(y, 0, 1);
    WGPUCommandEncoder encoder = wgpuDeviceCreateCommandEncoder(engine.gpu.device, NULL);
    WGPUComputePassEncoder pass = wgpuCommandEncoderBeginComputePass(encoder, NULL);
    wgpuComputePassEncoderEnd(pass);
    assert_argument_error(anymul_webgpu_record(recorder, pass, &problem, &last_error), "ended");
    wgpuComputePassEncoderRelease(pass);
    wgpuCommandEncoderRelease(encoder);
    wgpuBufferRelease(y);
}

static void test_copies_larger_than_the_staging_buffer_are_complete(void **state) {
    (void)state;
    static uint32_t words[9 << 20];
    const uint32_t count = sizeof words / sizeof *words;
    for (uint32_t i = 0; i < count; i++) {
        words[i] = i;
    }
    anymul_buffer buffer;
    assert_ok(anymul_buffer_create(engine.device, sizeof words, &buffer, &last_error));
    assert_ok(anymul_buffer_write(engine.device, buffer, 0, words, sizeof words, &last_error));
    assert_ok(anymul_buffer_read(engine.device, buffer, 4, words, sizeof words - 4, &last_error));
    uint32_t match_count = 0;
    for (uint32_t i = 0; i + 1 < count; i++) {
        match_count += words[i] == i + 1;
    }
    assert_that(match_count == count - 1, "%u of %u words", match_count, count - 1);
    anymul_buffer_destroy(engine.device, buffer);
}

static void assert_time_is_plausible(anymul_device *device) {
    anymul_problem problem = {.m = M, .k = M, .n = M};
    anymul_buffer *const buffers[] = {&problem.w.buffer, &problem.x.buffer, &problem.y.buffer};
    for (int i = 0; i < 3; i++) {
        assert_ok(anymul_buffer_create(device, sizeof(float) * M * M, buffers[i], &last_error));
    }
    double seconds = 0;
    assert_ok(anymul_time(device, &problem, 1, &seconds, &last_error));
    assert_that(seconds > 1e-7 && seconds < 60, "%g s", seconds);
    for (int i = 0; i < 3; i++) {
        anymul_buffer_destroy(device, *buffers[i]);
    }
}

static void test_timing_works_with_timestamps_and_without(void **state) {
    (void)state;
    anymul_device *opened = NULL;
    assert_ok(anymul_device_open(&(anymul_device_desc){.backend = ANYMUL_BACKEND_WEBGPU}, &opened,
                                 &last_error));
    assert_time_is_plausible(opened);
    assert_time_is_plausible(engine.device);
    anymul_device_destroy(opened);
}

static void test_missing_devices_are_reported(void **state) {
    (void)state;
    anymul_device *device = NULL;
    assert_argument_error(anymul_webgpu_adopt(&(anymul_webgpu_desc){0}, &device, &last_error),
                          "NULL");
    const anymul_device_desc desc = {.backend = ANYMUL_BACKEND_WEBGPU, .index = 99};
    assert_that(anymul_device_open(&desc, &device, &last_error) == ANYMUL_ERROR_NO_DEVICE &&
                    strstr(last_error.message, "no device 99"),
                "%s", last_error.message);
}

/* y = 2 · X · Wᵀ, through a temporary. */
static anymul_graph *create_graph(WGPUBuffer y) {
    anymul_node nodes[] = {{.multiply = describe_problem(NULL, 0, 1)},
                           {.op = ANYMUL_OP_UNARY,
                            .unary = {.x = {anymul_temporary_buffer(0), .sizes = {M}},
                                      .y = {anymul_webgpu_buffer(y), .sizes = {M}},
                                      .alpha = 2}}};
    nodes[0].multiply.y.buffer = anymul_temporary_buffer(0);
    anymul_graph *graph = NULL;
    assert_ok(anymul_graph_create(
        engine.device, &(anymul_graph_desc){.nodes = nodes, .node_count = 2}, &graph, &last_error));
    return graph;
}

static void test_graph_records_into_a_pass_repeatedly(void **state) {
    (void)state;
    WGPUBuffer y = create_buffer(ANY_USAGE, M);
    anymul_graph *graph = create_graph(y);
    for (int frame = 0; frame < 3; frame++) {
        wgpuQueueWriteBuffer(engine.queue, y, 0, (float[M]){0}, sizeof(float[M]));
        const struct frame commands = begin_frame();
        assert_ok(anymul_webgpu_record_graph(graph, commands.pass, &last_error));
        submit_frame(commands);
        assert_row_equal(y, 0, 2 * SUM);
        assert_ok(anymul_graph_run(graph, NULL, &last_error));
        assert_row_equal(y, 0, 2 * SUM);
    }
    anymul_graph_destroy(graph);
    wgpuBufferRelease(y);
}

static void test_graph_downloads_exceed_the_pending_read_limit(void **state) {
    (void)state;
    WGPUBuffer y = create_buffer(ANY_USAGE, (uint64_t)2 * M);
    float sequence[M], values[M + 1] = {0};
    anymul_transfer downloads[M + 1];
    for (uint32_t i = 0; i <= M; i++) { /* the last element of Y, and then the upload */
        sequence[i % M] = (float)(i % M);
        downloads[i] = (anymul_transfer){anymul_webgpu_buffer(y), sizeof(float) * (M - 1 + i),
                                         &values[i], sizeof(float)};
    }
    const anymul_transfer upload = {anymul_webgpu_buffer(y), sizeof sequence, sequence,
                                    sizeof sequence};
    anymul_graph *graph = create_graph(y);
    assert_ok(anymul_graph_run(
        graph,
        &(anymul_graph_run_desc){
            .uploads = &upload, .upload_count = 1, .downloads = downloads, .download_count = M + 1},
        &last_error));
    assert_float_equal(values[0], 2 * SUM, 0);
    assert_memory_equal(values + 1, sequence, sizeof sequence);
    anymul_graph_destroy(graph);
    wgpuBufferRelease(y);
}

static int set_up_engine(void **state) {
    (void)state;
    engine = create_engine();
    float ones[M * K];
    for (int i = 0; i < M * K; i++) {
        ones[i] = 1;
    }
    const anymul_weights_desc desc = {
        .tensor = {.type = ANYMUL_F32, .m = M, .k = K, .data = ones, .size_bytes = sizeof ones}};
    assert_ok(anymul_weights_create(engine.device, &desc, &weights, &last_error));
    assert_ok(anymul_recorder_create(engine.device, &recorder, &last_error));
    static const float sequence[K] = {1, 2, 3, 4, 5, 6, 7, 8};
    x = create_buffer(ANY_USAGE, K);
    wgpuQueueWriteBuffer(engine.queue, x, 0, sequence, sizeof sequence);
    return 0;
}

static int tear_down_engine(void **state) {
    (void)state;
    wgpuBufferRelease(x);
    anymul_recorder_destroy(recorder);
    anymul_weights_destroy(weights);
    destroy_engine(engine);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_problems_in_one_pass_keep_their_parameters),
        cmocka_unit_test(test_new_buffer_does_not_hit_a_stale_bind_group),
        cmocka_unit_test(test_missing_storage_usage_is_rejected_and_the_pass_stays_valid),
        cmocka_unit_test(test_copies_need_copy_usage),
        cmocka_unit_test(test_destroyed_buffer_is_rejected_despite_a_cached_bind_group),
        cmocka_unit_test(test_destroyed_weight_memory_is_rejected),
        cmocka_unit_test(test_mapped_buffer_is_rejected_by_each_submitting_call),
        cmocka_unit_test(test_ended_pass_is_rejected),
        cmocka_unit_test(test_copies_larger_than_the_staging_buffer_are_complete),
        cmocka_unit_test(test_timing_works_with_timestamps_and_without),
        cmocka_unit_test(test_missing_devices_are_reported),
        cmocka_unit_test(test_graph_records_into_a_pass_repeatedly),
        cmocka_unit_test(test_graph_downloads_exceed_the_pending_read_limit),
    };
    return cmocka_run_group_tests(tests, set_up_engine, tear_down_engine);
}
