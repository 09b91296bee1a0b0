/* Packed weights: their memory, and their upload in chunks (anymul_piece). */
#include "core/arithmetic.h"
#include "core/error.h"
#include "runtime/device.h"
#include "weights/pack.h"
#include "weights/shards.h"

#include <inttypes.h>
#include <stdlib.h>

/* Small enough to stay in the processor's cache between packing and copying. */
#define UPLOAD_CHUNK_BYTES (UINT64_C(4) << 20)

/* ---- Upload chunks -------------------------------------------------------------------------- */

/* Consecutive row panels of one shard. The first chunk of a shard also holds the table. */
struct upload_chunk {
    uint32_t shard_index;
    struct shard shard;
    uint32_t first, count;
};

static uint32_t get_max_chunk_panels(const anymul_weights *weights) {
    return (uint32_t)max_u64(UPLOAD_CHUNK_BYTES / weights->panel_bytes, 1);
}

static uint32_t count_shard_panels(struct shard shard) {
    return shard.matrix_count * shard.panel_count;
}

/* If `index` is out of range, returns false with the total chunk count in `first`. */
static bool find_chunk(const anymul_weights *weights, uint32_t index, struct upload_chunk *chunk) {
    uint32_t preceding_count = 0;
    for (uint32_t i = 0; i < weights->shard_count; i++) {
        const struct shard shard = anymul_get_shard(weights, i);
        const uint32_t chunk_count =
            (uint32_t)divide_up(count_shard_panels(shard), get_max_chunk_panels(weights));
        if (index - preceding_count < chunk_count) {
            const uint32_t first = (index - preceding_count) * get_max_chunk_panels(weights);
            *chunk = (struct upload_chunk){i, shard, first,
                                           (uint32_t)min_u64(get_max_chunk_panels(weights),
                                                             count_shard_panels(shard) - first)};
            return true;
        }
        preceding_count += chunk_count;
    }
    chunk->first = preceding_count;
    return false;
}

/* The tensor's first row in a panel of a shard, counting through all matrices. One past the shard's
 * last panel gives the row after its last. */
static uint64_t get_source_row(const anymul_weights *weights, struct shard shard, uint32_t panel) {
    const uint32_t matrix = (uint32_t)min_u64(panel / shard.panel_count, shard.matrix_count - 1);
    const uint64_t panel_in_matrix = shard.first_panel + (panel - matrix * shard.panel_count);
    return (shard.first_matrix + matrix) * weights->m +
           min_u64(panel_in_matrix * weights->panel_outputs, weights->m);
}

static uint64_t get_row_bytes(const anymul_weights *weights) {
    return (uint64_t)(weights->k / weights->format->block_values) * weights->format->block_bytes;
}

uint32_t anymul_weights_piece_count(const anymul_weights *weights) {
    struct upload_chunk chunk = {0};
    return weights && !find_chunk(weights, UINT32_MAX, &chunk) ? chunk.first : 0;
}

anymul_piece anymul_weights_piece(const anymul_weights *weights, uint32_t index) {
    struct upload_chunk chunk;
    if (!weights || !find_chunk(weights, index, &chunk)) {
        return (anymul_piece){0};
    }
    const uint64_t first_row = get_source_row(weights, chunk.shard, chunk.first);
    const uint64_t end_row = get_source_row(weights, chunk.shard, chunk.first + chunk.count);
    const uint64_t start =
        chunk.first ? weights->table_bytes + chunk.first * weights->panel_bytes : 0;
    const uint64_t end = weights->table_bytes + (chunk.first + chunk.count) * weights->panel_bytes;
    const anymul_memory *memory = &weights->shards[chunk.shard_index];
    return (anymul_piece){first_row * get_row_bytes(weights),
                          (end_row - first_row) * get_row_bytes(weights), memory->buffer,
                          memory->offset_bytes + start, end - start};
}

anymul_status anymul_weights_pack(const anymul_weights *weights, uint32_t index, const void *source,
                                  const void *gate_source, void *packed, anymul_error *error) {
    struct upload_chunk chunk;
    REQUIRE_NOT_NULL(error, weights);
    REQUIRE(error, find_chunk(weights, index, &chunk),
            "index (%" PRIu32 ") must be below the piece count (%" PRIu32 ")", index, chunk.first);
    REQUIRE(error, weights->k == 0 || source, "source must not be NULL");
    REQUIRE(error, weights->k == 0 || gate_source || !weights->gated,
            "gate_source must not be NULL for gated weights");
    REQUIRE_NOT_NULL(error, packed);
    REQUIRE(error, (uintptr_t)packed % 4 == 0, "packed (%p) must be aligned to 4 bytes", packed);
    uint32_t *words = packed;
    if (chunk.first == 0) {
        anymul_pack_table(weights->format, words);
        words += weights->table_bytes / 4;
    }
    const uint64_t first_row = get_source_row(weights, chunk.shard, chunk.first);
    for (uint32_t panel = chunk.first; panel < chunk.first + chunk.count; panel++) {
        const uint64_t start = get_source_row(weights, chunk.shard, panel);
        const uint64_t end = weights->k ? get_source_row(weights, chunk.shard, panel + 1) : start;
        const uint8_t *rows[PANEL_ROWS] = {0};
        const uint8_t **next = rows;
        for (uint64_t row = start; row < end; row++) {
            const size_t offset = (size_t)((row - first_row) * get_row_bytes(weights));
            if (weights->gated) {
                *next++ = (const uint8_t *)gate_source + offset;
            }
            *next++ = (const uint8_t *)source + offset;
        }
        anymul_pack_row_panel(weights->format, rows, weights->k, words);
        words += weights->panel_bytes / 4;
    }
    return ANYMUL_OK;
}

/* ---- Weights -------------------------------------------------------------------------------- */

static anymul_status upload_chunk(const anymul_weights *weights, const anymul_weights_desc *desc,
                                  uint32_t index, void *packed, anymul_error *error) {
    const anymul_piece piece = anymul_weights_piece(weights, index);
    const uint8_t *sources[2] = {desc->tensor.data, desc->gated ? desc->gate_data : NULL};
    for (int i = 0; i < 2; i++) {
        sources[i] = sources[i] ? sources[i] + piece.source_offset_bytes : NULL;
    }
    TRY(anymul_weights_pack(weights, index, sources[0], sources[1], packed, error));
    return anymul_buffer_write(weights->device, piece.buffer, piece.offset_bytes, packed,
                               (size_t)piece.size_bytes, error);
}

static anymul_status upload_chunks(const anymul_weights *weights, const anymul_weights_desc *desc,
                                   anymul_error *error) {
    const uint32_t count = anymul_weights_piece_count(weights);
    if (count == 0) {
        return ANYMUL_OK;
    }
    void *packed = malloc((size_t)anymul_weights_piece(weights, 0).size_bytes); /* the largest */
    anymul_status status = packed ? ANYMUL_OK : OUT_OF_MEMORY(error);
    for (uint32_t index = 0; index < count && status == ANYMUL_OK; index++) {
        status = upload_chunk(weights, desc, index, packed, error);
    }
    free(packed);
    return status;
}

static anymul_status check_sources(const anymul_weights *weights, const anymul_weights_desc *desc,
                                   anymul_error *error) {
    const uint64_t bytes =
        get_row_bytes(weights) * weights->m * weights->batches[0] * weights->batches[1];
    REQUIRE(error, desc->gated || !desc->gate_data, "gate_data must be NULL when gated is false");
    if (desc->defer_upload || bytes == 0) {
        return ANYMUL_OK;
    }
    REQUIRE(error, desc->tensor.data, "tensor.data must not be NULL unless defer_upload is set");
    REQUIRE(error, !desc->gated || desc->gate_data,
            "gate_data must not be NULL when gated is true");
    REQUIRE(error, desc->tensor.size_bytes >= bytes,
            "tensor.size_bytes (%" PRIu64 ") must be at least %" PRIu64
            ", the size of its shape in %s",
            desc->tensor.size_bytes, bytes, weights->format->name);
    return ANYMUL_OK;
}

static anymul_status assign_memory(anymul_weights *weights, anymul_memory caller_memory,
                                   anymul_error *error) {
    if (!weights->owns_shards) {
        TRY(anymul_check_memory("memory", caller_memory, anymul_count_weights_bytes(weights),
                                error));
    }
    for (uint32_t index = 0; index < weights->shard_count; index++) {
        const uint64_t size_bytes = anymul_get_shard(weights, index).size_bytes;
        if (weights->owns_shards) {
            TRY(anymul_allocate_buffer(weights->device, size_bytes, &weights->shards[index].buffer,
                                       error));
        } else {
            weights->shards[index] = caller_memory;
            caller_memory.offset_bytes += size_bytes;
        }
    }
    return ANYMUL_OK;
}

anymul_status anymul_weights_size(const anymul_device *device, const anymul_weights_desc *desc,
                                  uint64_t *size_bytes, anymul_error *error) {
    REQUIRE_NOT_NULL(error, device);
    REQUIRE_NOT_NULL(error, size_bytes);
    anymul_weights layout;
    TRY(anymul_lay_out_weights(device->planner.capabilities.max_binding_bytes, desc, &layout,
                               error));
    *size_bytes = anymul_count_weights_bytes(&layout);
    return ANYMUL_OK;
}

anymul_status anymul_weights_create(anymul_device *device, const anymul_weights_desc *desc,
                                    anymul_weights **weights, anymul_error *error) {
    REQUIRE_NOT_NULL(error, device);
    REQUIRE_NOT_NULL(error, weights);
    *weights = NULL;
    anymul_weights layout;
    TRY(anymul_lay_out_weights(device->planner.capabilities.max_binding_bytes, desc, &layout,
                               error));
    TRY(check_sources(&layout, desc, error));

    anymul_weights *created =
        calloc(1, sizeof *created + layout.shard_count * sizeof *layout.shards);
    if (!created) {
        return OUT_OF_MEMORY(error);
    }
    *created = layout;
    created->device = device;
    anymul_retain_device(device);
    created->shards = (anymul_memory *)(created + 1);
    created->owns_shards = !buffer_is_given(desc->memory.buffer);
    anymul_status status = assign_memory(created, desc->memory, error);
    if (status == ANYMUL_OK && !desc->defer_upload) {
        status = upload_chunks(created, desc, error);
    }
    if (status != ANYMUL_OK) {
        anymul_weights_destroy(created);
        return status;
    }
    *weights = created;
    return ANYMUL_OK;
}

anymul_status anymul_check_weights_device(const anymul_device *device,
                                          const anymul_weights *weights, anymul_error *error) {
    REQUIRE(error, !weights || weights->device == device,
            "weights (packed for another device) must belong to this device");
    return ANYMUL_OK;
}

anymul_buffer anymul_get_external_weights_buffer(const anymul_weights *weights) {
    const bool is_external = weights && !weights->owns_shards && weights->shard_count > 0;
    return is_external ? weights->shards[0].buffer : (anymul_buffer){0};
}

void anymul_weights_destroy(anymul_weights *weights) {
    if (!weights) {
        return;
    }
    for (uint32_t index = 0; weights->owns_shards && index < weights->shard_count; index++) {
        anymul_free_buffer(weights->device, weights->shards[index].buffer);
    }
    anymul_release_device(weights->device);
    free(weights);
}
