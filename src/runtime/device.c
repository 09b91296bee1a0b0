/* Opening and closing devices, and their buffers. */
#include "runtime/device.h"

#include "core/arithmetic.h"
#include "core/error.h"
#include "core/mutex.h"
#include "runtime/staging.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Shaders index bindings by halfwords, in 32 bits. */
#define MAX_BINDING_BYTES (UINT64_C(1) << 31)

const char *anymul_version(void) {
    return ANYMUL_VERSION;
}

const char *anymul_backend_name(anymul_backend backend) {
    static const char *const names[] = {"default", "vulkan", "webgpu"};
    return (size_t)backend < COUNT_OF(names) ? names[backend] : "unknown";
}

/* ---- Devices -------------------------------------------------------------------------------- */

static anymul_status initialize_device(anymul_device *device, anymul_error *error) {
    REQUIRE(error, (unsigned)device->max_tier <= ANYMUL_TIER_DIRECT,
            "max_tier (%d) must be an anymul_tier, from 0 to %d", (int)device->max_tier,
            ANYMUL_TIER_DIRECT);
    device->queue_lock = anymul_mutex_create();
    device->pipelines.lock = anymul_mutex_create();
    device->reference_lock = anymul_mutex_create();
    if (!device->queue_lock || !device->pipelines.lock || !device->reference_lock) {
        return OUT_OF_MEMORY(error);
    }
    struct capabilities *capabilities = &device->planner.capabilities;
    *capabilities = device->device_properties.capabilities;
    capabilities->max_binding_bytes = min_u64(capabilities->max_binding_bytes, MAX_BINDING_BYTES);
    /* About a third of a second at 2 TFLOP/s and at 100 GFLOP/s; watchdogs time out at 2 s. */
    capabilities->max_products = UINT64_C(1)
                                 << (capabilities->kind == ANYMUL_DEVICE_DISCRETE ? 38 : 34);
    /* Verified on this vendor alone. Browsers give the name in lower case. */
    const char *name = device->device_properties.info.name;
    capabilities->preserves_f16_subnormals = strstr(name, "NVIDIA") || strstr(name, "nvidia");
    if (capabilities->cores == 0) { /* too many causes needless split-k, too few idle cores */
        capabilities->cores = capabilities->kind == ANYMUL_DEVICE_DISCRETE ? 128 : 8;
    }
    TRY(anymul_allocate_recorder(device, &device->recorder, error));
    return anymul_use_matrix_shape(device, BEST_SHAPE, error);
}

static void free_device(anymul_device *device) {
    anymul_trim_staging(device, 0);
    if (device->recorder) {
        anymul_free_recorder(device->recorder);
    }
    anymul_destroy_pipelines(device);
    anymul_mutex_destroy(device->pipelines.lock);
    anymul_mutex_destroy(device->queue_lock);
    anymul_mutex_destroy(device->reference_lock);
    device->backend->close(device->context);
    free(device);
}

anymul_status anymul_device_create(const struct backend *backend, void *context,
                                   const struct device_properties *device_properties,
                                   anymul_tier max_tier, anymul_device **device,
                                   anymul_error *error) {
    anymul_device *created = malloc(sizeof *created);
    if (!created) {
        backend->close(context);
        return OUT_OF_MEMORY(error);
    }
    *created = (anymul_device){.backend = backend,
                               .context = context,
                               .device_properties = *device_properties,
                               .reference_count = 1,
                               .max_tier = max_tier ? max_tier : ANYMUL_TIER_DIRECT};
    const anymul_status status = initialize_device(created, error);
    if (status != ANYMUL_OK) {
        free_device(created);
        return status;
    }
    *device = created;
    return ANYMUL_OK;
}

void anymul_retain_device(anymul_device *device) {
    anymul_mutex_lock(device->reference_lock);
    device->reference_count++;
    anymul_mutex_unlock(device->reference_lock);
}

void anymul_release_device(anymul_device *device) {
    anymul_mutex_lock(device->reference_lock);
    const bool is_last = --device->reference_count == 0;
    anymul_mutex_unlock(device->reference_lock);
    if (is_last) {
        (void)anymul_device_save_pipeline_cache(device, NULL);
        free_device(device);
    }
}

void anymul_device_destroy(anymul_device *device) {
    if (device) {
        anymul_release_device(device);
    }
}

anymul_status anymul_device_load_pipeline_cache(anymul_device *device, const char *directory,
                                                anymul_error *error) {
    REQUIRE_NOT_NULL(error, device);
    REQUIRE_NOT_NULL(error, directory);
    return device->backend->load_pipeline_cache
               ? device->backend->load_pipeline_cache(device->context, directory, error)
               : ANYMUL_OK;
}

anymul_status anymul_device_save_pipeline_cache(anymul_device *device, anymul_error *error) {
    REQUIRE_NOT_NULL(error, device);
    if (!device->backend->save_pipeline_cache) {
        return ANYMUL_OK;
    }
    anymul_mutex_lock(device->queue_lock);
    const anymul_status status = device->backend->save_pipeline_cache(device->context, error);
    anymul_mutex_unlock(device->queue_lock);
    return status;
}

const anymul_device_info *anymul_device_describe(const anymul_device *device) {
    return device ? &device->device_properties.info : NULL;
}

anymul_status anymul_lock_queue(anymul_device *device, anymul_error *error) {
    REQUIRE_NOT_NULL(error, device);
    REQUIRE(error, device->device_properties.has_queue,
            "device (adopted without a queue) must have a queue for a call that submits work");
    anymul_mutex_lock(device->queue_lock);
    return ANYMUL_OK;
}

/* ---- Buffers -------------------------------------------------------------------------------- */

anymul_status anymul_allocate_buffer(anymul_device *device, uint64_t size_bytes,
                                     anymul_buffer *buffer, anymul_error *error) {
    *buffer = (anymul_buffer){0};
    if (size_bytes > device->device_properties.info.max_buffer_bytes / 4 * 4) {
        return FAIL(error, ANYMUL_ERROR_UNSUPPORTED,
                    "a buffer's size_bytes (%" PRIu64
                    ") must be at most the device's max_buffer_bytes (%" PRIu64 ")",
                    size_bytes, device->device_properties.info.max_buffer_bytes);
    }
    return device->backend->create_buffer(device->context, round_up(max_u64(size_bytes, 1), 4),
                                          buffer, error);
}

void anymul_free_buffer(anymul_device *device, anymul_buffer buffer) {
    if (buffer.allocation) {
        device->backend->destroy_buffer(device->context, buffer);
    }
}

anymul_status anymul_buffer_create(anymul_device *device, uint64_t size_bytes,
                                   anymul_buffer *buffer, anymul_error *error) {
    REQUIRE_NOT_NULL(error, device);
    REQUIRE_NOT_NULL(error, buffer);
    TRY(anymul_allocate_buffer(device, size_bytes, buffer, error));
    anymul_retain_device(device);
    return ANYMUL_OK;
}

void anymul_buffer_destroy(anymul_device *device, anymul_buffer buffer) {
    if (device && buffer.allocation) {
        anymul_free_buffer(device, buffer);
        anymul_release_device(device);
    }
}

static const char *describe_non_gpu_buffer(anymul_buffer buffer) {
    return buffer.host ? "a host buffer" : buffer.handle ? "a temporary" : "none";
}

anymul_status anymul_check_memory(const char *name, anymul_memory memory, uint64_t size_bytes,
                                  anymul_error *error) {
    REQUIRE(error, is_gpu_buffer(memory.buffer), "%s.buffer (%s) must be a GPU buffer", name,
            describe_non_gpu_buffer(memory.buffer));
    REQUIRE(error, memory.offset_bytes % ANYMUL_ALIGNMENT_BYTES == 0,
            "%s.offset_bytes (%" PRIu64 ") must be a multiple of %d", name, memory.offset_bytes,
            ANYMUL_ALIGNMENT_BYTES);
    REQUIRE(error, add_sizes(memory.offset_bytes, size_bytes) <= memory.buffer.size_bytes,
            "%s.buffer.size_bytes (%" PRIu64 ") must hold %" PRIu64
            " bytes from offset_bytes (%" PRIu64 ")",
            name, memory.buffer.size_bytes, size_bytes, memory.offset_bytes);
    return ANYMUL_OK;
}

anymul_status anymul_check_transfer(const anymul_transfer *transfer, anymul_error *error) {
    const uint64_t offset_bytes = transfer->offset_bytes;
    const size_t size_bytes = transfer->size_bytes;
    REQUIRE(error, is_gpu_buffer(transfer->buffer), "buffer (%s) must be a GPU buffer",
            describe_non_gpu_buffer(transfer->buffer));
    REQUIRE(error, transfer->data || size_bytes == 0,
            "data must not be NULL when size_bytes is %zu", size_bytes);
    REQUIRE(error, offset_bytes % 4 == 0, "offset_bytes (%" PRIu64 ") must be a multiple of 4",
            offset_bytes);
    REQUIRE(error, size_bytes % 4 == 0, "size_bytes (%zu) must be a multiple of 4", size_bytes);
    REQUIRE(error, add_sizes(offset_bytes, size_bytes) <= transfer->buffer.size_bytes,
            "size_bytes (%zu) from offset_bytes (%" PRIu64
            ") must fit in buffer.size_bytes (%" PRIu64 ")",
            size_bytes, offset_bytes, transfer->buffer.size_bytes);
    return ANYMUL_OK;
}

anymul_status anymul_buffer_write(anymul_device *device, anymul_buffer buffer,
                                  uint64_t offset_bytes, const void *data, size_t size_bytes,
                                  anymul_error *error) {
    TRY(anymul_check_transfer(&(anymul_transfer){buffer, offset_bytes, (void *)data, size_bytes},
                              error));
    TRY(anymul_lock_queue(device, error));
    anymul_status status =
        device->backend->write(device->context, buffer, offset_bytes, data, size_bytes, error);
    if (status == ANYMUL_OK) {
        status = device->backend->finish(device->context, NULL, error);
    }
    anymul_mutex_unlock(device->queue_lock);
    return status;
}

anymul_status anymul_buffer_read(anymul_device *device, anymul_buffer buffer, uint64_t offset_bytes,
                                 void *data, size_t size_bytes, anymul_error *error) {
    TRY(anymul_check_transfer(&(anymul_transfer){buffer, offset_bytes, data, size_bytes}, error));
    TRY(anymul_lock_queue(device, error));
    const anymul_status status =
        device->backend->read(device->context, buffer, offset_bytes, data, size_bytes, error);
    anymul_mutex_unlock(device->queue_lock);
    return status;
}
