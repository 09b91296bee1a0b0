/* The library's own submissions. Copies, dispatches and a bundle accumulate until something has to
 * be waited for. One staging buffer serves copies in both directions. */
#include "backends/vulkan/context.h"

#include "core/arithmetic.h"
#include "core/array.h"
#include "core/timer.h"

#include <string.h>

#define STAGING_BYTES ((size_t)16 << 20)

anymul_status anymul_vulkan_create_command_buffers(const struct context *context, uint32_t count,
                                                   VkCommandPool *pool, VkCommandBuffer *buffers,
                                                   anymul_error *error) {
    const VkCommandPoolCreateInfo pool_info = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                               .queueFamilyIndex = context->queue.family};
    TRY(CREATE(context, error, CreateCommandPool, &pool_info, pool));
    const VkCommandBufferAllocateInfo buffer_info = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = *pool,
        .commandBufferCount = count};
    return VK(context->vk, error, AllocateCommandBuffers, context->device, &buffer_info, buffers);
}

anymul_status anymul_vulkan_create_queue(struct context *context, anymul_error *error) {
    struct queue *queue = &context->queue;
    TRY(anymul_vulkan_create_command_buffers(context, COUNT_OF(queue->transient_buffers),
                                             &queue->pool, queue->transient_buffers, error));
    const VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    TRY(CREATE(context, error, CreateFence, &fence, &queue->fence));
    return anymul_vulkan_create_mapped_buffer(
        context, STAGING_BYTES, VK_MEMORY_PROPERTY_HOST_CACHED_BIT, &queue->staging, error);
}

void anymul_vulkan_destroy_queue(struct context *context) {
    struct queue *queue = &context->queue;
    anymul_vulkan_destroy_mapped_buffer(context, &queue->staging);
    context->vk.DestroyFence(context->device, queue->fence, NULL);
    context->vk.DestroyCommandPool(context->device, queue->pool, NULL);
    free(queue->reads);
}

/* ---- Command buffers ------------------------------------------------------------------------ */

static anymul_status discard_on_failure(struct queue *queue, anymul_status status) {
    if (status != ANYMUL_OK) {
        queue->pending = (struct pending_work){0};
    }
    return status;
}

void anymul_vulkan_record_full_barrier(const struct context *context, VkCommandBuffer commands) {
    static const VkMemoryBarrier barrier = {
        VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_MEMORY_WRITE_BIT,
        VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT | VK_ACCESS_HOST_READ_BIT};
    context->vk.CmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                                   VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_HOST_BIT,
                                   0, 1, &barrier, 0, NULL, 0, NULL);
}

static anymul_status begin_transient_buffer(struct context *context, anymul_error *error) {
    const VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                           .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    struct queue *queue = &context->queue;
    struct pending_work *pending = &queue->pending;
    if (pending->transient_count == 0) {
        TRY(VK(context->vk, error, ResetCommandPool, context->device, queue->pool, 0));
    }
    VkCommandBuffer commands = queue->transient_buffers[pending->transient_count++];
    pending->command_buffers[pending->command_buffer_count++] = commands;
    pending->is_recording = true;
    return VK(context->vk, error, BeginCommandBuffer, commands, &info);
}

static anymul_status end_transient_buffer(struct context *context, anymul_error *error) {
    struct pending_work *pending = &context->queue.pending;
    if (!pending->is_recording) {
        return ANYMUL_OK;
    }
    pending->is_recording = false;
    VkCommandBuffer commands = pending->command_buffers[pending->command_buffer_count - 1];
    anymul_vulkan_record_full_barrier(context, commands);
    return discard_on_failure(&context->queue, VK(context->vk, error, EndCommandBuffer, commands));
}

anymul_status anymul_vulkan_begin_commands(void *opaque, void **commands, anymul_error *error) {
    struct context *context = opaque;
    const struct pending_work *pending = &context->queue.pending;
    if (!pending->is_recording) {
        TRY(discard_on_failure(&context->queue, begin_transient_buffer(context, error)));
    }
    *commands = pending->command_buffers[pending->command_buffer_count - 1];
    anymul_vulkan_record_full_barrier(context, *commands);
    return ANYMUL_OK;
}

/* ---- Submission ----------------------------------------------------------------------------- */

static anymul_status submit_and_wait(struct context *context, anymul_error *error) {
    struct queue *queue = &context->queue;
    TRY(end_transient_buffer(context, error));
    const struct pending_work work = queue->pending;
    queue->pending = (struct pending_work){0};
    if (work.command_buffer_count == 0) {
        return ANYMUL_OK;
    }
    TRY(VK(context->vk, error, ResetFences, context->device, 1, &queue->fence));
    const VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                               .commandBufferCount = work.command_buffer_count,
                               .pCommandBuffers = work.command_buffers};
    const double start_seconds = anymul_get_time_seconds();
    TRY(VK(context->vk, error, QueueSubmit, queue->handle, 1, &info, queue->fence));
    const anymul_status status = VK(context->vk, error, WaitForFences, context->device, 1,
                                    &queue->fence, VK_TRUE, UINT64_MAX);
    if (status == ANYMUL_ERROR_MEMORY) {
        /* The work is still running, and the caller is about to free what it uses. */
        (void)context->vk.QueueWaitIdle(queue->handle);
    }
    queue->seconds += anymul_get_time_seconds() - start_seconds;
    for (uint32_t i = 0; status == ANYMUL_OK && i < work.read_count; i++) {
        const struct pending_read *read = &queue->reads[i];
        memcpy(read->data, (const uint8_t *)queue->staging.data + read->staging_offset_bytes,
               read->size_bytes);
    }
    return status;
}

anymul_status anymul_vulkan_finish(void *opaque, double *seconds, anymul_error *error) {
    struct context *context = opaque;
    const anymul_status status = submit_and_wait(context, error);
    if (seconds) {
        *seconds = context->queue.seconds;
    }
    context->queue.seconds = 0;
    return status;
}

anymul_status anymul_vulkan_enqueue_bundle(void *opaque, void *bundle, anymul_error *error) {
    struct context *context = opaque;
    struct pending_work *pending = &context->queue.pending;
    TRY(pending->has_bundle ? submit_and_wait(context, error)
                            : end_transient_buffer(context, error));
    pending->command_buffers[pending->command_buffer_count++] =
        ((const struct bundle *)bundle)->command_buffer;
    pending->has_bundle = true;
    return ANYMUL_OK;
}

/* ---- Copies --------------------------------------------------------------------------------- */

/* Reserves a range of the staging buffer, and opens the commands for the copy. */
static anymul_status reserve_staging(struct context *context, size_t size_bytes,
                                     size_t *offset_bytes, void **commands, anymul_error *error) {
    struct pending_work *pending = &context->queue.pending;
    if (pending->staged_bytes + size_bytes > STAGING_BYTES) {
        TRY(submit_and_wait(context, error));
    }
    *offset_bytes = pending->staged_bytes;
    pending->staged_bytes += size_bytes;
    return anymul_vulkan_begin_commands(context, commands, error);
}

anymul_status anymul_vulkan_write(void *opaque, anymul_buffer buffer, uint64_t offset_bytes,
                                  const void *data, size_t size_bytes, anymul_error *error) {
    struct context *context = opaque;
    const struct mapped_buffer *staging = &context->queue.staging;
    for (size_t done = 0; done < size_bytes; done += STAGING_BYTES) {
        const size_t chunk_bytes = (size_t)min_u64(size_bytes - done, STAGING_BYTES);
        size_t staging_offset = 0;
        void *commands = NULL;
        TRY(reserve_staging(context, chunk_bytes, &staging_offset, &commands, error));
        memcpy((uint8_t *)staging->data + staging_offset, (const uint8_t *)data + done,
               chunk_bytes);
        context->vk.CmdCopyBuffer(
            commands, staging->handle, get_vulkan_buffer(buffer.handle), 1,
            &(VkBufferCopy){staging_offset, offset_bytes + done, chunk_bytes});
    }
    return ANYMUL_OK;
}

anymul_status anymul_vulkan_enqueue_read(void *opaque, anymul_buffer buffer, uint64_t offset_bytes,
                                         void *data, size_t size_bytes, anymul_error *error) {
    struct context *context = opaque;
    struct queue *queue = &context->queue;
    for (size_t done = 0; done < size_bytes; done += STAGING_BYTES) {
        struct pending_read read = {.data = (uint8_t *)data + done,
                                    .size_bytes =
                                        (size_t)min_u64(size_bytes - done, STAGING_BYTES)};
        void *commands = NULL;
        TRY(reserve_staging(context, read.size_bytes, &read.staging_offset_bytes, &commands,
                            error));
        TRY(discard_on_failure(queue, RESERVE(queue->reads, queue->read_capacity,
                                              queue->pending.read_count + 1, error)));
        queue->reads[queue->pending.read_count++] = read;
        context->vk.CmdCopyBuffer(
            commands, get_vulkan_buffer(buffer.handle), queue->staging.handle, 1,
            &(VkBufferCopy){offset_bytes + done, read.staging_offset_bytes, read.size_bytes});
    }
    return ANYMUL_OK;
}

anymul_status anymul_vulkan_read(void *context, anymul_buffer buffer, uint64_t offset_bytes,
                                 void *data, size_t size_bytes, anymul_error *error) {
    TRY(anymul_vulkan_enqueue_read(context, buffer, offset_bytes, data, size_bytes, error));
    return anymul_vulkan_finish(context, NULL, error);
}
