/* Pools: the bind-group cache over wgpu-native, and the validation of the caller's buffers. */
#include "backends/webgpu/context.h"

#include "core/arithmetic.h"

#include <stdlib.h>
#include <string.h>

struct pool {
    struct bind_group_cache cache;
    bool records_own_submissions;

    /* A direct-mapped cache of the buffers that have passed validation in the current frame. */
    uint64_t validated_handles[64];
};

/* ---- The cache's primitives ----------------------------------------------------------------- */

static anymul_status create_uniform_buffer(void *context, uint32_t size_bytes, uint64_t *handle,
                                           anymul_error *error) {
    WGPUBuffer buffer = NULL;
    TRY(anymul_webgpu_allocate_buffer(context, WGPUBufferUsage_Uniform | WGPUBufferUsage_CopyDst,
                                      size_bytes, &buffer, error));
    *handle = (uintptr_t)buffer;
    return ANYMUL_OK;
}

static void release_uniform_buffer(uint64_t handle) {
    wgpuBufferRelease(get_wgpu_buffer(handle));
}

static uint64_t get_dummy_buffer(void *context, uint32_t slot) {
    return (uintptr_t)((const struct context *)context)->dummy_buffers[slot];
}

static void visit_buffers(const struct cached_dispatch *cached, void (*visit)(WGPUBuffer)) {
    for (int slot = 0; slot < MAX_BINDINGS; slot++) {
        if (cached->bindings[slot].size_bytes) {
            visit(get_wgpu_buffer(cached->bindings[slot].handle));
        }
    }
}

static anymul_status create_group(void *opaque, struct cached_dispatch *cached,
                                  const struct bind_group_entry *entries, uint32_t entry_count,
                                  anymul_error *error) {
    struct context *context = opaque;
    WGPUBindGroupEntry converted[1 + MAX_BINDINGS] = {0};
    for (uint32_t i = 0; i < entry_count; i++) {
        converted[i] = (WGPUBindGroupEntry){.binding = entries[i].number,
                                            .buffer = get_wgpu_buffer(entries[i].range.handle),
                                            .offset = entries[i].range.offset_bytes,
                                            .size = entries[i].range.size_bytes};
    }
    const struct pipeline *pipeline = cached->pipeline;
    const WGPUBindGroupDescriptor desc = {
        .layout = pipeline->layout, .entryCount = entry_count, .entries = converted};
    anymul_webgpu_begin_scope(context);
    wgpuQueueWriteBuffer(context->queue, converted[0].buffer, converted[0].offset,
                         cached->parameters, sizeof cached->parameters);
    WGPUBindGroup group = wgpuDeviceCreateBindGroup(context->device, &desc);
    const anymul_status status =
        anymul_webgpu_end_scope(context, ANYMUL_ERROR_ARGUMENT, "bind the buffers", error);
    if (status != ANYMUL_OK) {
        wgpuBindGroupRelease(group);
        return status;
    }
    cached->group = group;
    visit_buffers(cached, wgpuBufferAddRef); /* so that no other buffer can take their addresses */
    return ANYMUL_OK;
}

static void release_group(const struct cached_dispatch *cached) {
    wgpuBindGroupRelease(cached->group);
    visit_buffers(cached, wgpuBufferRelease);
}

static anymul_status encode_dispatches(void *context, void *pass,
                                       const struct cached_dispatch *cached,
                                       const struct dispatch *dispatches, uint32_t count,
                                       anymul_error *error) {
    anymul_webgpu_begin_scope(context); /* a pass that has ended reports its errors at once */
    for (uint32_t i = 0; i < count; i++) {
        const struct pipeline *pipeline = cached[i].pipeline;
        const uint32_t *grid = dispatches[i].grid;
        wgpuComputePassEncoderSetPipeline(pass, pipeline->handle);
        wgpuComputePassEncoderSetBindGroup(pass, 0, cached[i].group, 0, NULL);
        wgpuComputePassEncoderDispatchWorkgroups(pass, grid[0], grid[1], grid[2]);
    }
    return anymul_webgpu_end_scope(context, ANYMUL_ERROR_ARGUMENT, "record into the pass", error);
}

static const struct bind_group_primitives primitives = {
    .create_uniform_buffer = create_uniform_buffer,
    .release_uniform_buffer = release_uniform_buffer,
    .get_dummy_buffer = get_dummy_buffer,
    .create_group = create_group,
    .release_group = release_group,
    .encode = encode_dispatches,
};

/* ---- Pools ---------------------------------------------------------------------------------- */

anymul_status anymul_webgpu_create_pool(void *context, void **pool, anymul_error *error) {
    struct pool *created = malloc(sizeof *created);
    if (!created) {
        return OUT_OF_MEMORY(error);
    }
    *created = (struct pool){.cache = {.primitives = &primitives, .context = context}};
    *pool = created;
    return ANYMUL_OK;
}

void anymul_webgpu_rewind_pool(void *opaque) {
    struct pool *pool = opaque;
    memset(pool->validated_handles, 0, sizeof pool->validated_handles);
    anymul_wgsl_rewind_cache(pool);
}

/* The library's own submissions keep no entry, so that a buffer which the caller releases after
 * anymul_run() is freed. */
void anymul_webgpu_reset_pool(void *opaque) {
    struct pool *pool = opaque;
    if (pool->records_own_submissions) {
        anymul_wgsl_rewind_cache(pool);
    }
    anymul_wgsl_reset_cache(pool);
    anymul_webgpu_rewind_pool(pool);
}

/* A bind group from an earlier frame is reused without WebGPU validating its buffers again. The
 * caller may still unmap a buffer between recording and its own submission. */
anymul_status anymul_webgpu_validate_buffer(void *opaque, anymul_buffer buffer, const char *name,
                                            bool is_submitted, anymul_error *error) {
    struct pool *pool = opaque;
    const uint64_t hash = hash_words(&buffer.handle, sizeof buffer.handle) >> 32;
    uint64_t *entry = &pool->validated_handles[hash % COUNT_OF(pool->validated_handles)];
    if (*entry != buffer.handle) {
        TRY(anymul_webgpu_check_bindable(pool->cache.context, buffer, name, error));
        if (is_submitted) {
            TRY(anymul_webgpu_check_submittable(pool->cache.context, buffer, name, error));
        }
        *entry = buffer.handle;
    }
    return ANYMUL_OK;
}

anymul_status anymul_webgpu_record_dispatches(void *opaque, void *commands,
                                              const struct dispatch *dispatches,
                                              void *const *pipelines, uint32_t count,
                                              anymul_error *error) {
    struct pool *pool = opaque;
    const struct context *context = pool->cache.context;
    pool->records_own_submissions = commands == context->submissions.pass;
    return anymul_wgsl_record(pool, commands, dispatches, pipelines, count, error);
}
