/* All that takes wgpu-native's own header: the standard one cannot list adapters, and wgpu-native
 * implements neither its way to wait nor its timestamps in nanoseconds. */
#include "backends/webgpu/context.h"

#include <wgpu.h>

uint32_t anymul_webgpu_list_adapters(WGPUAdapter adapters[MAX_ADAPTERS]) {
    /* OpenGL falls short of core WebGPU, and merely looking for it prints warnings. */
    const WGPUInstanceExtras extras = {.chain.sType = (WGPUSType)WGPUSType_InstanceExtras,
                                       .backends = WGPUInstanceBackend_Primary,
                                       .flags = WGPUInstanceFlag_DiscardHalLabels};
    WGPUInstance instance =
        wgpuCreateInstance(&(WGPUInstanceDescriptor){.nextInChain = &extras.chain});
    const bool is_within_limit =
        wgpuInstanceEnumerateAdapters(instance, NULL, NULL) <= MAX_ADAPTERS;
    const size_t count =
        is_within_limit ? wgpuInstanceEnumerateAdapters(instance, NULL, adapters) : 0;
    wgpuInstanceRelease(instance);
    return (uint32_t)count;
}

void anymul_webgpu_wait_for_queue(const struct context *context) {
    wgpuDevicePoll(context->device, true, NULL);
}

double anymul_webgpu_get_tick_seconds(const struct context *context) {
    return 1e-9 * wgpuQueueGetTimestampPeriod(context->queue);
}
