/* Makes a WGPUDevice, the library's or the caller's, into a back end. */
#include "backends/webgpu/context.h"

#include "core/mutex.h"

#include <stdlib.h>

/* ---- Buffers -------------------------------------------------------------------------------- */

anymul_buffer anymul_webgpu_buffer(WGPUBuffer buffer) {
    return (anymul_buffer){.handle = (uintptr_t)buffer,
                           .size_bytes = buffer ? wgpuBufferGetSize(buffer) : 0};
}

anymul_status anymul_webgpu_allocate_buffer(struct context *context, WGPUBufferUsage usage,
                                            uint64_t size_bytes, WGPUBuffer *buffer,
                                            anymul_error *error) {
    anymul_webgpu_begin_scope(context);
    *buffer = create_wgpu_buffer(context, usage, size_bytes);
    const anymul_status status =
        anymul_webgpu_end_scope(context, ANYMUL_ERROR_DEVICE, "allocate a buffer", error);
    if (status != ANYMUL_OK) {
        wgpuBufferRelease(*buffer);
    }
    return status;
}

static anymul_status create_buffer(void *context, uint64_t size_bytes, anymul_buffer *buffer,
                                   anymul_error *error) {
    WGPUBuffer created = NULL;
    TRY(anymul_webgpu_allocate_buffer(
        context, WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst,
        size_bytes, &created, error));
    *buffer = anymul_webgpu_buffer(created);
    buffer->allocation = created;
    return ANYMUL_OK;
}

/* Destroying frees the memory even while a recorder's bind group refers to it. */
static void destroy_buffer(void *context, anymul_buffer buffer) {
    (void)context;
    wgpuBufferDestroy(buffer.allocation);
    wgpuBufferRelease(buffer.allocation);
}

/* ---- Contexts ------------------------------------------------------------------------------- */

static void close_context(void *opaque) {
    struct context *context = opaque;
    if (context->queue) {
        anymul_webgpu_destroy_submissions(context);
        for (int slot = 0; slot < MAX_BINDINGS; slot++) {
            wgpuBufferRelease(context->dummy_buffers[slot]);
        }
        wgpuBindGroupLayoutRelease(context->validation_layout);
        wgpuQueueRelease(context->queue);
    }
    if (context->device) {
        wgpuDeviceRelease(context->device);
    }
    anymul_mutex_destroy(context->scope_lock);
    free(context);
}

static anymul_status initialize_context(struct context *context, WGPUAdapter adapter,
                                        struct device_properties *device_properties,
                                        anymul_error *error) {
    TRY(anymul_webgpu_query_properties(adapter, context->device, device_properties, error));
    context->scope_lock = anymul_mutex_create();
    if (!context->scope_lock) {
        return OUT_OF_MEMORY(error);
    }
    context->queue = wgpuDeviceGetQueue(context->device);
    anymul_webgpu_begin_scope(context);
    for (int slot = 0; slot < MAX_BINDINGS; slot++) {
        context->dummy_buffers[slot] =
            create_wgpu_buffer(context, WGPUBufferUsage_Storage, WGSL_DUMMY_BUFFER_BYTES);
    }
    context->validation_layout = anymul_webgpu_create_validation_layout(context);
    anymul_webgpu_create_submissions(context);
    return anymul_webgpu_end_scope(context, ANYMUL_ERROR_DEVICE, "set up the device", error);
}

static anymul_status open_context(uint32_t index, void **opened,
                                  struct device_properties *device_properties,
                                  anymul_error *error) {
    struct context *context = calloc(1, sizeof *context);
    if (!context) {
        return OUT_OF_MEMORY(error);
    }
    WGPUAdapter adapter = NULL;
    anymul_status status = anymul_webgpu_request_device(index, context, &adapter, error);
    if (status == ANYMUL_OK) {
        status = initialize_context(context, adapter, device_properties, error);
    }
    if (adapter) {
        wgpuAdapterRelease(adapter);
    }
    if (status != ANYMUL_OK) {
        close_context(context);
        return status;
    }
    *opened = context;
    return ANYMUL_OK;
}

const struct backend anymul_webgpu_backend = {
    .count_devices = anymul_webgpu_count_devices,
    .open = open_context,
    .close = close_context,
    .create_buffer = create_buffer,
    .destroy_buffer = destroy_buffer,
    .compile = anymul_webgpu_compile,
    .destroy_pipeline = anymul_webgpu_destroy_pipeline,
    .create_pool = anymul_webgpu_create_pool,
    .reset_pool = anymul_webgpu_reset_pool,
    .destroy_pool = anymul_wgsl_destroy_cache,
    .rewind_pool = anymul_webgpu_rewind_pool,
    .validate_buffer = anymul_webgpu_validate_buffer,
    .record = anymul_webgpu_record_dispatches,
    .write = anymul_webgpu_write,
    .commands = anymul_webgpu_begin_pass,
    .read = anymul_webgpu_read,
    .finish = anymul_webgpu_finish,
    .enqueue_read = anymul_webgpu_enqueue_read,
};

anymul_status anymul_webgpu_adopt(const anymul_webgpu_desc *desc, anymul_device **device,
                                  anymul_error *error) {
    REQUIRE(error, device, "device must not be NULL");
    *device = NULL;
    REQUIRE(error, desc, "desc must not be NULL");
    REQUIRE(error, desc->adapter, "desc.adapter must not be NULL");
    REQUIRE(error, desc->device, "desc.device must not be NULL");
    struct context *context = calloc(1, sizeof *context);
    if (!context) {
        return OUT_OF_MEMORY(error);
    }
    context->device = desc->device;
    wgpuDeviceAddRef(desc->device);
    struct device_properties device_properties = {0};
    const anymul_status status =
        initialize_context(context, desc->adapter, &device_properties, error);
    if (status != ANYMUL_OK) {
        close_context(context);
        return status;
    }
    return anymul_device_create(&anymul_webgpu_backend, context, &device_properties, desc->max_tier,
                                device, error);
}

anymul_status anymul_webgpu_record(anymul_recorder *recorder, WGPUComputePassEncoder pass,
                                   const anymul_problem *problem, anymul_error *error) {
    return anymul_record(&anymul_webgpu_backend, recorder, pass, problem, error);
}

anymul_status anymul_webgpu_record_graph(anymul_graph *graph, WGPUComputePassEncoder pass,
                                         anymul_error *error) {
    return anymul_record_graph(&anymul_webgpu_backend, graph, pass, error);
}
