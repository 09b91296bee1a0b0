/* The staging buffers, and the copies between them and the host. */
#include "runtime/staging.h"

#include "core/error.h"
#include "runtime/staging_layout.h"

#include <stdlib.h>
#include <string.h>

static uint64_t get_staged_bytes(const struct staging_tile *tile, enum binding_slot slot) {
    return anymul_get_operand_range(&tile->matmul.operands[slot], &tile->matmul.iteration_range)
        .size_bytes;
}

static void free_staging_buffer(anymul_device *device, enum binding_slot slot) {
    anymul_free_buffer(device, device->staging_buffers[slot]);
    device->staging_buffers[slot] = (anymul_buffer){0};
}

anymul_status anymul_bind_staging(anymul_device *device, struct staging_tile *tile,
                                  anymul_error *error) {
    for (int slot = 0; slot < OPERAND_COUNT; slot++) {
        if (!tile->sources[slot].buffer.host) {
            continue;
        }
        const uint64_t size_bytes = get_staged_bytes(tile, slot);
        if (device->staging_buffers[slot].size_bytes < size_bytes) {
            free_staging_buffer(device, slot);
            TRY(anymul_allocate_buffer(device, size_bytes, &device->staging_buffers[slot], error));
        }
        tile->matmul.operands[slot].buffer = device->staging_buffers[slot];
    }
    return ANYMUL_OK;
}

void anymul_trim_staging(anymul_device *device, uint64_t retained_bytes) {
    uint64_t total_bytes = 0;
    for (int slot = 0; slot < OPERAND_COUNT; slot++) {
        total_bytes += device->staging_buffers[slot].size_bytes;
    }
    for (int slot = 0; slot < OPERAND_COUNT && total_bytes > retained_bytes; slot++) {
        free_staging_buffer(device, slot);
    }
}

/* ---- Copies --------------------------------------------------------------------------------- */

/* Copies are of whole words, and an operand of f16 values may end in the middle of one. */
static anymul_status upload_bytes(anymul_device *device, anymul_buffer buffer, const uint8_t *data,
                                  size_t size_bytes, anymul_error *error) {
    const size_t aligned_bytes = size_bytes / 4 * 4;
    uint8_t last_word[4] = {0};
    memcpy(last_word, data + aligned_bytes, size_bytes - aligned_bytes);
    TRY(device->backend->write(device->context, buffer, 0, data, aligned_bytes, error));
    return aligned_bytes == size_bytes
               ? ANYMUL_OK
               : device->backend->write(device->context, buffer, aligned_bytes, last_word,
                                        sizeof last_word, error);
}

static anymul_status download_bytes(anymul_device *device, anymul_buffer buffer, uint8_t *data,
                                    size_t size_bytes, anymul_error *error) {
    const size_t aligned_bytes = size_bytes / 4 * 4;
    TRY(device->backend->read(device->context, buffer, 0, data, aligned_bytes, error));
    if (aligned_bytes < size_bytes) {
        uint8_t last_word[4];
        TRY(device->backend->read(device->context, buffer, aligned_bytes, last_word,
                                  sizeof last_word, error));
        memcpy(data + aligned_bytes, last_word, size_bytes - aligned_bytes);
    }
    return ANYMUL_OK;
}

static anymul_status transfer_bytes(anymul_device *device, const struct staged_copy *copy,
                                    uint8_t *data, anymul_error *error) {
    const size_t size_bytes = (size_t)copy->staging_bytes;
    return copy->is_upload ? upload_bytes(device, copy->staging, data, size_bytes, error)
                           : download_bytes(device, copy->staging, data, size_bytes, error);
}

static anymul_status run_copy(anymul_device *device, const struct staged_copy *copy,
                              anymul_error *error) {
    if (copy->host.handle && device->backend->copy_external) {
        return device->backend->copy_external(device->context, copy, error);
    }
    if (copy->loop_count == 0) {
        return transfer_bytes(device, copy, (uint8_t *)copy->host.host + copy->host_offset_bytes,
                              error);
    }
    uint8_t *image = malloc((size_t)copy->staging_bytes);
    if (!image) {
        return OUT_OF_MEMORY(error);
    }
    if (copy->is_upload) {
        anymul_copy_segments(copy, image);
    }
    const anymul_status status = transfer_bytes(device, copy, image, error);
    if (!copy->is_upload && status == ANYMUL_OK) {
        anymul_copy_segments(copy, image);
    }
    free(image);
    return status;
}

/* An upload may include the padding between elements, but a download must leave that unchanged. */
static anymul_status copy_operand(anymul_device *device, const struct staging_tile *tile,
                                  enum binding_slot slot, bool is_upload, anymul_error *error) {
    const struct operand *source = &tile->sources[slot];
    const struct iteration_range *iteration_range = &tile->matmul.iteration_range;
    const uint64_t size_bytes = get_staged_bytes(tile, slot);
    if (size_bytes == 0) { /* k is 0, and there may be no staging buffer */
        return ANYMUL_OK;
    }
    struct staged_copy copy = {.host = source->buffer,
                               .staging = tile->matmul.operands[slot].buffer,
                               .host_offset_bytes =
                                   anymul_get_operand_range(source, iteration_range).offset_bytes,
                               .staging_bytes = size_bytes,
                               .segment_bytes = size_bytes,
                               .is_upload = is_upload};
    if (tile->is_compacted[slot] || !is_upload) {
        anymul_list_copy_loops(source, &tile->matmul.operands[slot], iteration_range, &copy);
    }
    return run_copy(device, &copy, error);
}

anymul_status anymul_upload_inputs(anymul_device *device, const struct staging_tile *tile,
                                   anymul_error *error) {
    for (int slot = 0; slot < OPERAND_COUNT; slot++) {
        if (tile->sources[slot].buffer.host &&
            (slot != BINDING_Y || tile->matmul.combine != ANYMUL_COMBINE_STORE)) {
            TRY(copy_operand(device, tile, slot, true, error));
        }
    }
    return ANYMUL_OK;
}

anymul_status anymul_download_y(anymul_device *device, const struct staging_tile *tile,
                                anymul_error *error) {
    return tile->sources[BINDING_Y].buffer.host
               ? copy_operand(device, tile, BINDING_Y, false, error)
               : ANYMUL_OK;
}
