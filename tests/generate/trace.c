/* Linked into examples/generate.c. For each run of its graph, appends a record to trace.bin: the
 * token, the queue submissions and the dispatches as uint32, and then the logits. */
#include "runtime/device.h"

#include <stdio.h>
#include <stdlib.h>

static uint32_t submission_count;

#ifdef ANYMUL_WEBGPU
#include <anymul/webgpu.h>

void __real_wgpuQueueSubmit(WGPUQueue queue, size_t count, const WGPUCommandBuffer *commands);

void __wrap_wgpuQueueSubmit(WGPUQueue queue, size_t count, const WGPUCommandBuffer *commands) {
    submission_count++;
    __real_wgpuQueueSubmit(queue, count, commands);
}
#endif

#ifdef ANYMUL_VULKAN
#include "backends/vulkan/context.h"

static PFN_vkQueueSubmit submit_to_driver;

static VkResult count_submission(VkQueue queue, uint32_t count, const VkSubmitInfo *infos,
                                 VkFence fence) {
    submission_count++;
    return submit_to_driver(queue, count, infos, fence);
}
#endif

anymul_status __real_anymul_device_open(const anymul_device_desc *desc, anymul_device **device,
                                        anymul_error *error);

anymul_status __wrap_anymul_device_open(const anymul_device_desc *desc, anymul_device **device,
                                        anymul_error *error) {
    const anymul_status status = __real_anymul_device_open(desc, device, error);
#ifdef ANYMUL_VULKAN
    if (status == ANYMUL_OK && anymul_device_describe(*device)->backend == ANYMUL_BACKEND_VULKAN) {
        struct context *context = (*device)->context;
        submit_to_driver = context->vk.QueueSubmit;
        context->vk.QueueSubmit = count_submission;
    }
#endif
    return status;
}

anymul_status __real_anymul_graph_run(anymul_graph *graph, const anymul_graph_run_desc *desc,
                                      anymul_error *error);

anymul_status __wrap_anymul_graph_run(anymul_graph *graph, const anymul_graph_run_desc *desc,
                                      anymul_error *error) {
    submission_count = 0;
    const anymul_status status = __real_anymul_graph_run(graph, desc, error);
    const uint32_t fields[] = {*(const uint32_t *)desc->uploads[0].data, submission_count,
                               anymul_graph_explain(graph)->dispatch_count};
    FILE *file = fopen("trace.bin", "ab");
    if (!file) {
        abort();
    }
    fwrite(fields, sizeof fields, 1, file);
    fwrite(desc->downloads[0].data, desc->downloads[0].size_bytes, 1, file);
    fclose(file);
    return status;
}
