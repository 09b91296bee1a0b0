/* Finds the buffers on which wgpuQueueSubmit() would end the process. wgpu-native 27 has no query
 * for a buffer's state (wgpuBufferGetMapState() aborts), so these try an operation in a scope. */
#include "backends/webgpu/context.h"

#include <stdio.h>
#include <string.h>

enum { TASK_BYTES = 64 };

WGPUBindGroupLayout anymul_webgpu_create_validation_layout(const struct context *context) {
    const WGPUBindGroupLayoutEntry entry = {.visibility = WGPUShaderStage_Compute,
                                            .buffer.type = WGPUBufferBindingType_ReadOnlyStorage};
    return wgpuDeviceCreateBindGroupLayout(
        context->device, &(WGPUBindGroupLayoutDescriptor){.entryCount = 1, .entries = &entry});
}

anymul_status anymul_webgpu_check_bindable(struct context *context, anymul_buffer buffer,
                                           const char *name, anymul_error *error) {
    const WGPUBindGroupEntry entry = {.buffer = get_wgpu_buffer(buffer.handle),
                                      .size = sizeof(uint32_t)};
    const WGPUBindGroupDescriptor desc = {
        .layout = context->validation_layout, .entryCount = 1, .entries = &entry};
    char task[TASK_BYTES];
    (void)snprintf(task, sizeof task, "bind the buffer of %s", name);
    anymul_webgpu_begin_scope(context);
    wgpuBindGroupRelease(wgpuDeviceCreateBindGroup(context->device, &desc));
    return anymul_webgpu_end_scope(context, ANYMUL_ERROR_ARGUMENT, task, error);
}

/* Unmapping is the only operation short of a submission whose map_status depends on the map state.
 */
anymul_status anymul_webgpu_check_submittable(struct context *context, anymul_buffer buffer,
                                              const char *name, anymul_error *error) {
    if (buffer.allocation) { /* the library's buffers cannot be mapped */
        return ANYMUL_OK;
    }
    char task[TASK_BYTES];
    (void)snprintf(task, sizeof task, "use the buffer of %s", name);
    anymul_error unmap_error;
    anymul_webgpu_begin_scope(context);
    wgpuBufferUnmap(get_wgpu_buffer(buffer.handle));
    const anymul_status status =
        anymul_webgpu_end_scope(context, ANYMUL_ERROR_ARGUMENT, task, &unmap_error);
    REQUIRE(error, status != ANYMUL_OK,
            "the buffer of %s was mapped, and must be unmapped before the call; it is now unmapped",
            name);
    return strstr(unmap_error.message, "Buffer is not mapped")
               ? ANYMUL_OK
               : FAIL(error, status, "%s", unmap_error.message);
}
