/* The WebGPU back end's own view of a device, and the functions that its files share. */
#ifndef ANYMUL_BACKENDS_WEBGPU_CONTEXT_H
#define ANYMUL_BACKENDS_WEBGPU_CONTEXT_H

#include "backends/table.h"
#include "backends/wgsl/bind_group_cache.h"
#include "backends/wgsl/properties.h"
#include "backends/wgsl/wgsl.h"
#include "core/error.h"

#include <anymul/webgpu.h>
#include <stdatomic.h>

enum { MAX_PENDING_READS = 32 };

struct pending_read {
    void *data;
    size_t offset_bytes, size_bytes; /* in the readback buffer */
};

/* The library's own submissions. */
struct submissions {
    WGPUCommandEncoder encoder;           /* NULL while nothing is recorded */
    _Atomic(WGPUComputePassEncoder) pass; /* recording threads compare theirs with it */
    uint64_t written_bytes;               /* that the queue may still hold copies of */

    bool has_begun_pass; /* since the last finish */

    WGPUBuffer readback;
    struct pending_read reads[MAX_PENDING_READS];
    uint32_t read_count;
    size_t readback_bytes; /* that the pending reads take */

    WGPUQuerySet timestamps; /* NULL if the device has none */
    WGPUBuffer resolved_timestamps;
};

struct context {
    WGPUDevice device;
    WGPUQueue queue;
    atomic_bool is_lost;
    struct mutex *scope_lock;
    WGPUBuffer dummy_buffers[MAX_BINDINGS];
    WGPUBindGroupLayout validation_layout;
    struct submissions submissions;
};

struct pipeline {
    WGPUComputePipeline handle;
    WGPUBindGroupLayout layout;
};

static inline WGPUBuffer get_wgpu_buffer(uint64_t handle) {
    return (WGPUBuffer)(uintptr_t)handle; // NOLINT(performance-no-int-to-ptr): it was this pointer
}

static inline WGPUBuffer create_wgpu_buffer(const struct context *context, WGPUBufferUsage usage,
                                            uint64_t size_bytes) {
    const WGPUBufferDescriptor desc = {
        .label = {"anymul", WGPU_STRLEN}, .usage = usage, .size = size_bytes};
    return wgpuDeviceCreateBuffer(context->device, &desc);
}

/* ---- context.c ------------------------------------------------------------------------------ */

/* create_wgpu_buffer() inside a scope. */
anymul_status anymul_webgpu_allocate_buffer(struct context *context, WGPUBufferUsage usage,
                                            uint64_t size_bytes, WGPUBuffer *buffer,
                                            anymul_error *error);

/* ---- errors.c ------------------------------------------------------------------------------- */

/* Catches the errors of the calls in between. The objects that those yield are never NULL, and are
 * to be released even if invalid. `invalid` is the status for a failed validation. */
void anymul_webgpu_begin_scope(struct context *context);
anymul_status anymul_webgpu_end_scope(struct context *context, anymul_status invalid,
                                      const char *task, anymul_error *error);

/* Says that WebGPU could not do the task, and why, on one line. */
anymul_status anymul_webgpu_report_error(anymul_status status, const char *task,
                                         WGPUStringView reason, anymul_error *error);

/* ---- validation.c --------------------------------------------------------------------------- */

/* Called inside a scope. */
WGPUBindGroupLayout anymul_webgpu_create_validation_layout(const struct context *context);

/* Rejects a buffer that is destroyed or invalid, or lacks Storage usage. */
anymul_status anymul_webgpu_check_bindable(struct context *context, anymul_buffer buffer,
                                           const char *name, anymul_error *error);

/* Rejects a buffer that is destroyed, invalid or mapped. A mapped one is left unmapped. */
anymul_status anymul_webgpu_check_submittable(struct context *context, anymul_buffer buffer,
                                              const char *name, anymul_error *error);

/* ---- native.c ------------------------------------------------------------------------------- */

/* In no order. The caller releases each. */
enum { MAX_ADAPTERS = 64 };
uint32_t anymul_webgpu_list_adapters(WGPUAdapter adapters[MAX_ADAPTERS]);

/* Waits for all submitted work, and lets its callbacks run. */
void anymul_webgpu_wait_for_queue(const struct context *context);

double anymul_webgpu_get_tick_seconds(const struct context *context);

/* ---- adapters.c ----------------------------------------------------------------------------- */

anymul_status anymul_webgpu_count_devices(uint32_t *count, anymul_error *error);

/* Gives the context a device of its own, and yields its adapter, which the caller releases. */
anymul_status anymul_webgpu_request_device(uint32_t index, struct context *context,
                                           WGPUAdapter *adapter, anymul_error *error);

anymul_status anymul_webgpu_query_properties(WGPUAdapter adapter, WGPUDevice device,
                                             struct device_properties *device_properties,
                                             anymul_error *error);

/* ---- pipelines.c, record.c and queue.c: see struct backend ---------------------------------- */

anymul_status anymul_webgpu_compile(void *context, const struct variant *variant, void **pipeline,
                                    anymul_error *error);
void anymul_webgpu_destroy_pipeline(void *context, void *pipeline);

anymul_status anymul_webgpu_create_pool(void *context, void **pool, anymul_error *error);
void anymul_webgpu_reset_pool(void *pool);
void anymul_webgpu_rewind_pool(void *pool);
anymul_status anymul_webgpu_validate_buffer(void *pool, anymul_buffer buffer, const char *name,
                                            bool is_submitted, anymul_error *error);
anymul_status anymul_webgpu_record_dispatches(void *pool, void *commands,
                                              const struct dispatch *dispatches,
                                              void *const *pipelines, uint32_t count,
                                              anymul_error *error);

/* Creation is called inside a scope. */
void anymul_webgpu_create_submissions(struct context *context);
void anymul_webgpu_destroy_submissions(struct context *context);
anymul_status anymul_webgpu_write(void *context, anymul_buffer buffer, uint64_t offset_bytes,
                                  const void *data, size_t size_bytes, anymul_error *error);
anymul_status anymul_webgpu_begin_pass(void *context, void **commands, anymul_error *error);
anymul_status anymul_webgpu_read(void *context, anymul_buffer buffer, uint64_t offset_bytes,
                                 void *data, size_t size_bytes, anymul_error *error);
anymul_status anymul_webgpu_enqueue_read(void *context, anymul_buffer buffer, uint64_t offset_bytes,
                                         void *data, size_t size_bytes, anymul_error *error);
anymul_status anymul_webgpu_finish(void *context, double *seconds, anymul_error *error);

#endif
