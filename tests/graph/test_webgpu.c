/* Graphs on a caller's WebGPU device, in the library's submissions and in the caller's passes. */
#include "../webgpu/engine.h"
#include "nodes.h"

enum { CHAIN_LENGTH = 300 }; /* more dispatches than one buffer of parameters holds */

static struct engine engine;
static int bind_group_count, pipeline_count, submission_count;

WGPUBindGroup __real_wgpuDeviceCreateBindGroup(WGPUDevice device,
                                               const WGPUBindGroupDescriptor *desc);
WGPUComputePipeline
__real_wgpuDeviceCreateComputePipeline(WGPUDevice device,
                                       const WGPUComputePipelineDescriptor *desc);
void __real_wgpuQueueSubmit(WGPUQueue queue, size_t count, const WGPUCommandBuffer *commands);

/* A group with one entry only validates a buffer. */
WGPUBindGroup __wrap_wgpuDeviceCreateBindGroup(WGPUDevice device,
                                               const WGPUBindGroupDescriptor *desc) {
    bind_group_count += desc->entryCount > 1;
    return __real_wgpuDeviceCreateBindGroup(device, desc);
}

WGPUComputePipeline
__wrap_wgpuDeviceCreateComputePipeline(WGPUDevice device,
                                       const WGPUComputePipelineDescriptor *desc) {
    pipeline_count++;
    return __real_wgpuDeviceCreateComputePipeline(device, desc);
}

void __wrap_wgpuQueueSubmit(WGPUQueue queue, size_t count, const WGPUCommandBuffer *commands) {
    submission_count++;
    __real_wgpuQueueSubmit(queue, count, commands);
}

static WGPUBuffer create_row_buffer(bool is_mapped) {
    const WGPUBufferDescriptor desc = {.usage = WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc,
                                       .size = ROW_BYTES,
                                       .mappedAtCreation = is_mapped};
    return wgpuDeviceCreateBuffer(engine.gpu.device, &desc);
}

/* Adds 1 to the buffer in each of its dispatches. */
static anymul_graph *create_chain(WGPUBuffer buffer) {
    static anymul_node nodes[CHAIN_LENGTH];
    const anymul_tensor_view row = view_row(anymul_webgpu_buffer(buffer), 0);
    for (int i = 0; i < CHAIN_LENGTH; i++) {
        nodes[i] = make_affine_node(row, 1, row, 1);
    }
    anymul_graph *graph = NULL;
    const anymul_graph_desc desc = {nodes, CHAIN_LENGTH, .disable_fusion = true};
    assert_ok(anymul_graph_create(engine.device, &desc, &graph, &error));
    bind_group_count = pipeline_count = submission_count = 0;
    return graph;
}

/* Records into a pass of its own, whose commands the caller submits. */
static WGPUCommandBuffer record_frame(anymul_graph *graph, anymul_error *error) {
    WGPUCommandEncoder encoder = wgpuDeviceCreateCommandEncoder(engine.gpu.device, NULL);
    WGPUComputePassEncoder pass = wgpuCommandEncoderBeginComputePass(encoder, NULL);
    anymul_webgpu_record_graph(graph, pass, error);
    wgpuComputePassEncoderEnd(pass);
    WGPUCommandBuffer commands = wgpuCommandEncoderFinish(encoder, NULL);
    wgpuComputePassEncoderRelease(pass);
    wgpuCommandEncoderRelease(encoder);
    return commands;
}

static void submit_commands(WGPUCommandBuffer commands) {
    wgpuQueueSubmit(engine.queue, 1, &commands);
    wgpuCommandBufferRelease(commands);
}

static void assert_chain_count(WGPUBuffer buffer, int count) {
    float row[ROW_SIZE];
    assert_ok(anymul_buffer_read(engine.device, anymul_webgpu_buffer(buffer), 0, row, sizeof row,
                                 &error));
    assert_row(row, 0, (float)(count * CHAIN_LENGTH));
}

static void test_runs_and_recordings_reuse_the_bind_groups(void **state) {
    (void)state;
    WGPUBuffer buffer = create_row_buffer(false);
    anymul_graph *graph = create_chain(buffer);
    assert_ok(anymul_graph_run(graph, NULL, &error));
    assert_true(bind_group_count > 0);
    bind_group_count = submission_count = 0;
    float rows[2][ROW_SIZE];
    const anymul_transfer downloads[] = {{anymul_webgpu_buffer(buffer), 0, rows[0], ROW_BYTES},
                                         {anymul_webgpu_buffer(buffer), 0, rows[1], ROW_BYTES}};
    assert_ok(anymul_graph_run(
        graph, &(anymul_graph_run_desc){.downloads = downloads, .download_count = 2}, &error));
    assert_row(rows[0], 0, 2 * CHAIN_LENGTH);
    assert_row(rows[1], 0, 2 * CHAIN_LENGTH);
    assert_int_equal(submission_count, 1);

    anymul_error failure = {0};
    WGPUCommandBuffer first = record_frame(graph, &failure);
    WGPUCommandBuffer second = record_frame(graph, &failure);
    assert_int_equal(failure.status, ANYMUL_OK);
    assert_int_equal(submission_count, 1);
    assert_int_equal(bind_group_count + pipeline_count, 0);
    submit_commands(first);
    submit_commands(second);
    assert_chain_count(buffer, 4);
    anymul_graph_destroy(graph);
    wgpuBufferRelease(buffer);
}

/* The cached bind groups still refer to it, and submitting them would end the process. */
static void test_destroyed_operand_is_an_error(void **state) {
    (void)state;
    WGPUBuffer buffer = create_row_buffer(false);
    anymul_graph *graph = create_chain(buffer);
    assert_ok(anymul_graph_run(graph, NULL, &error));
    wgpuBufferDestroy(buffer);
    anymul_error failures[2] = {0};
    anymul_graph_run(graph, NULL, &failures[0]);
    submit_commands(record_frame(graph, &failures[1]));
    for (size_t i = 0; i < COUNT_OF(failures); i++) {
        assert_argument_error(&failures[i], "y in node 0");
        assert_argument_error(&failures[i], "destroyed");
    }
    anymul_graph_destroy(graph);
    wgpuBufferRelease(buffer);
}

static void test_mapped_operand_is_an_error(void **state) {
    (void)state;
    WGPUBuffer buffer = create_row_buffer(true);
    anymul_graph *graph = create_chain(buffer);
    anymul_error failure = {0};
    anymul_graph_run(graph, NULL, &failure);
    assert_argument_error(&failure, "y in node 0");
    assert_argument_error(&failure, "mapped");
    assert_chain_count(buffer, 0);
    anymul_graph_destroy(graph);
    wgpuBufferRelease(buffer);
}

static void test_null_or_foreign_arguments_are_errors(void **state) {
    (void)state;
    anymul_graph *graph = create_graph(engine.device, NULL, 0);
    anymul_error failure = {0};
    anymul_webgpu_record_graph(graph, NULL, &failure);
    assert_argument_error(&failure, "pass must not be NULL");
    submit_commands(record_frame(NULL, &failure));
    assert_argument_error(&failure, "graph must not be NULL");
    anymul_graph_destroy(graph);

    anymul_device *vulkan = NULL;
    const anymul_device_desc desc = {.backend = ANYMUL_BACKEND_VULKAN,
                                     .max_tier = ANYMUL_TIER_VECTOR};
    assert_ok(anymul_device_open(&desc, &vulkan, &error));
    graph = create_graph(vulkan, NULL, 0);
    submit_commands(record_frame(graph, &failure));
    assert_argument_error(&failure, "graph (of the vulkan back end)");
    anymul_graph_destroy(graph);
    anymul_device_destroy(vulkan);
}

static int open_fixture(void **state) {
    (void)state;
    engine = create_engine();
    return 0;
}

static int close_fixture(void **state) {
    (void)state;
    destroy_engine(engine);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_runs_and_recordings_reuse_the_bind_groups),
        cmocka_unit_test(test_destroyed_operand_is_an_error),
        cmocka_unit_test(test_mapped_operand_is_an_error),
        cmocka_unit_test(test_null_or_foreign_arguments_are_errors),
    };
    return cmocka_run_group_tests(tests, open_fixture, close_fixture);
}
