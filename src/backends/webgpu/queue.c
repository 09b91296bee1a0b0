/* The library's own submissions. Dispatches gather in one pass until a copy or a wait ends it. */
#include "backends/webgpu/context.h"

#include "core/arithmetic.h"
#include "core/timer.h"

#include <string.h>

#define STAGING_BYTES ((size_t)16 << 20)
#define TIMESTAMPS_BYTES (2 * sizeof(uint64_t))

void anymul_webgpu_create_submissions(struct context *context) {
    struct submissions *submissions = &context->submissions;
    submissions->readback = create_wgpu_buffer(
        context, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst, STAGING_BYTES);
    if (wgpuDeviceHasFeature(context->device, WGPUFeatureName_TimestampQuery)) {
        const WGPUQuerySetDescriptor desc = {.type = WGPUQueryType_Timestamp, .count = 2};
        submissions->timestamps = wgpuDeviceCreateQuerySet(context->device, &desc);
        submissions->resolved_timestamps = create_wgpu_buffer(
            context, WGPUBufferUsage_QueryResolve | WGPUBufferUsage_CopySrc, TIMESTAMPS_BYTES);
    }
}

void anymul_webgpu_destroy_submissions(struct context *context) {
    const struct submissions *submissions = &context->submissions;
    wgpuBufferRelease(submissions->readback);
    if (submissions->timestamps) {
        wgpuQuerySetRelease(submissions->timestamps);
        wgpuBufferRelease(submissions->resolved_timestamps);
    }
}

/* ---- Submitting ----------------------------------------------------------------------------- */

/* The encoder, outside any pass. Called inside a scope. */
static WGPUCommandEncoder get_encoder(struct context *context) {
    struct submissions *submissions = &context->submissions;
    if (submissions->pass) {
        wgpuComputePassEncoderEnd(submissions->pass);
        wgpuComputePassEncoderRelease(submissions->pass);
        submissions->pass = NULL;
    }
    if (!submissions->encoder) {
        submissions->encoder = wgpuDeviceCreateCommandEncoder(context->device, NULL);
    }
    return submissions->encoder;
}

static void clear_pending_reads(struct submissions *submissions) {
    submissions->read_count = 0;
    submissions->readback_bytes = 0;
}

/* Submits what is recorded unless it is invalid, which would end the process. */
static anymul_status submit_commands(struct context *context, anymul_error *error) {
    struct submissions *submissions = &context->submissions;
    anymul_webgpu_begin_scope(context);
    WGPUCommandBuffer commands = wgpuCommandEncoderFinish(get_encoder(context), NULL);
    wgpuCommandEncoderRelease(submissions->encoder);
    submissions->encoder = NULL;
    const anymul_status status =
        anymul_webgpu_end_scope(context, ANYMUL_ERROR_ARGUMENT, "run the commands", error);
    if (status == ANYMUL_OK) {
        wgpuQueueSubmit(context->queue, 1, &commands);
    } else {
        clear_pending_reads(submissions);
    }
    wgpuCommandBufferRelease(commands);
    return status;
}

/* Ends a scope around calls on the encoder. An error invalidates that, so it is then discarded. */
static anymul_status end_encoder_scope(struct context *context, anymul_status invalid,
                                       const char *task, anymul_error *error) {
    const anymul_status status = anymul_webgpu_end_scope(context, invalid, task, error);
    if (status != ANYMUL_OK) {
        (void)submit_commands(context, NULL);
    }
    return status;
}

static void wait_for_all(struct context *context) {
    anymul_webgpu_wait_for_queue(context);
    context->submissions.written_bytes = 0;
}

anymul_status anymul_webgpu_begin_pass(void *opaque, void **commands, anymul_error *error) {
    struct context *context = opaque;
    struct submissions *submissions = &context->submissions;
    const WGPUComputePassTimestampWrites writes = {submissions->timestamps, 0, 1};
    const WGPUComputePassDescriptor desc = {.timestampWrites =
                                                submissions->timestamps ? &writes : NULL};
    anymul_webgpu_begin_scope(context);
    submissions->pass = wgpuCommandEncoderBeginComputePass(get_encoder(context), &desc);
    *commands = submissions->pass;
    submissions->has_begun_pass = true;
    return end_encoder_scope(context, ANYMUL_ERROR_DEVICE, "begin a pass", error);
}

/* ---- Copies --------------------------------------------------------------------------------- */

/* The queue puts a write ahead of all that is not yet submitted, and copies its data meanwhile. */
anymul_status anymul_webgpu_write(void *opaque, anymul_buffer buffer, uint64_t offset_bytes,
                                  const void *data, size_t size_bytes, anymul_error *error) {
    struct context *context = opaque;
    struct submissions *submissions = &context->submissions;
    TRY(anymul_webgpu_check_submittable(context, buffer, "the copy", error));
    for (size_t copied_bytes = 0; copied_bytes < size_bytes; copied_bytes += STAGING_BYTES) {
        const size_t size = (size_t)min_u64(size_bytes - copied_bytes, STAGING_BYTES);
        if (submissions->written_bytes + size > STAGING_BYTES) {
            TRY(anymul_webgpu_finish(context, NULL, error));
        } else if (submissions->encoder) {
            TRY(submit_commands(context, error));
        }
        submissions->written_bytes += size;
        anymul_webgpu_begin_scope(context);
        wgpuQueueWriteBuffer(context->queue, get_wgpu_buffer(buffer.handle),
                             offset_bytes + copied_bytes, (const uint8_t *)data + copied_bytes,
                             size);
        TRY(anymul_webgpu_end_scope(context, ANYMUL_ERROR_ARGUMENT, "write to the buffer", error));
    }
    return ANYMUL_OK;
}

/* On an adopted device, this may run in any thread that polls. */
static void on_mapped(WGPUMapAsyncStatus status, WGPUStringView message, void *map_status,
                      void *unused) {
    (void)message;
    (void)unused;
    *(atomic_int *)map_status = (int)status;
}

/* Submits what is recorded, waits for it, and copies the pending reads to their destinations. */
static anymul_status complete_reads(struct context *context, anymul_error *error) {
    struct submissions *submissions = &context->submissions;
    TRY(submit_commands(context, error));
    const uint32_t read_count = submissions->read_count;
    const size_t size_bytes = submissions->readback_bytes;
    clear_pending_reads(submissions);

    atomic_int map_status = 0;
    const WGPUBufferMapCallbackInfo info = {
        .mode = WGPUCallbackMode_AllowSpontaneous, .callback = on_mapped, .userdata1 = &map_status};
    wgpuBufferMapAsync(submissions->readback, WGPUMapMode_Read, 0, size_bytes, info);
    while (!map_status) {
        wait_for_all(context);
    }
    if (map_status != WGPUMapAsyncStatus_Success) {
        return FAIL(error, ANYMUL_ERROR_DEVICE,
                    "wgpuBufferMapAsync() failed on the readback buffer with status %d",
                    (int)map_status);
    }
    const uint8_t *mapped = wgpuBufferGetConstMappedRange(submissions->readback, 0, size_bytes);
    for (uint32_t i = 0; i < read_count; i++) {
        const struct pending_read *read = &submissions->reads[i];
        memcpy(read->data, mapped + read->offset_bytes, read->size_bytes);
    }
    wgpuBufferUnmap(submissions->readback);
    return ANYMUL_OK;
}

/* `size_bytes` is not zero, and at most STAGING_BYTES. */
static anymul_status enqueue_chunk(struct context *context, WGPUBuffer buffer,
                                   uint64_t offset_bytes, void *data, size_t size_bytes,
                                   anymul_error *error) {
    struct submissions *submissions = &context->submissions;
    if (submissions->read_count == MAX_PENDING_READS ||
        submissions->readback_bytes + size_bytes > STAGING_BYTES) {
        TRY(complete_reads(context, error));
    }
    const struct pending_read read = {data, submissions->readback_bytes, size_bytes};
    anymul_webgpu_begin_scope(context);
    wgpuCommandEncoderCopyBufferToBuffer(get_encoder(context), buffer, offset_bytes,
                                         submissions->readback, read.offset_bytes, size_bytes);
    TRY(end_encoder_scope(context, ANYMUL_ERROR_ARGUMENT, "read the buffer", error));
    submissions->reads[submissions->read_count++] = read;
    submissions->readback_bytes += size_bytes;
    return ANYMUL_OK;
}

anymul_status anymul_webgpu_enqueue_read(void *context, anymul_buffer buffer, uint64_t offset_bytes,
                                         void *data, size_t size_bytes, anymul_error *error) {
    TRY(anymul_webgpu_check_submittable(context, buffer, "the copy", error));
    for (size_t copied_bytes = 0; copied_bytes < size_bytes; copied_bytes += STAGING_BYTES) {
        TRY(enqueue_chunk(context, get_wgpu_buffer(buffer.handle), offset_bytes + copied_bytes,
                          (uint8_t *)data + copied_bytes,
                          (size_t)min_u64(size_bytes - copied_bytes, STAGING_BYTES), error));
    }
    return ANYMUL_OK;
}

anymul_status anymul_webgpu_read(void *context, anymul_buffer buffer, uint64_t offset_bytes,
                                 void *data, size_t size_bytes, anymul_error *error) {
    TRY(anymul_webgpu_enqueue_read(context, buffer, offset_bytes, data, size_bytes, error));
    return anymul_webgpu_finish(context, NULL, error);
}

/* ---- Waiting and timing --------------------------------------------------------------------- */

static anymul_status finish_with_timestamps(struct context *context, double *seconds,
                                            anymul_error *error) {
    const struct submissions *submissions = &context->submissions;
    anymul_webgpu_begin_scope(context);
    wgpuCommandEncoderResolveQuerySet(get_encoder(context), submissions->timestamps, 0, 2,
                                      submissions->resolved_timestamps, 0);
    TRY(end_encoder_scope(context, ANYMUL_ERROR_DEVICE, "resolve timestamps", error));
    TRY(submit_commands(context, error));
    uint64_t ticks[2] = {0};
    TRY(enqueue_chunk(context, submissions->resolved_timestamps, 0, ticks, sizeof ticks, error));
    TRY(complete_reads(context, error));
    *seconds = (double)(ticks[1] - ticks[0]) * anymul_webgpu_get_tick_seconds(context);
    return ANYMUL_OK;
}

anymul_status anymul_webgpu_finish(void *opaque, double *seconds, anymul_error *error) {
    struct context *context = opaque;
    struct submissions *submissions = &context->submissions;
    const bool has_timestamps = submissions->has_begun_pass && submissions->timestamps;
    submissions->has_begun_pass = false;
    if (!submissions->encoder && !submissions->written_bytes && !submissions->read_count) {
        return ANYMUL_OK;
    }
    if (seconds && has_timestamps) {
        return finish_with_timestamps(context, seconds, error);
    }
    const double start = anymul_get_time_seconds();
    if (submissions->read_count) {
        TRY(complete_reads(context, error));
    } else {
        TRY(submit_commands(context, error));
        wait_for_all(context);
    }
    if (seconds) {
        *seconds = anymul_get_time_seconds() - start;
    }
    return ANYMUL_OK;
}
