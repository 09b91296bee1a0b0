#include "weights/shards.h"

#include "core/arithmetic.h"
#include "core/error.h"
#include "weights/pack.h"

#include <inttypes.h>

/* More than any device holds, and few enough that shards and upload chunks count in 32 bits. */
#define MAX_WEIGHTS_BYTES (UINT64_C(1) << 42)
#define MAX_SHARDS (UINT64_C(1) << 20)

anymul_status anymul_check_k(uint32_t k, anymul_error *error) {
    if (k > ANYMUL_MAX_K) {
        return FAIL(error, ANYMUL_ERROR_UNSUPPORTED, "k = %" PRIu32 " is past the limit of %d", k,
                    ANYMUL_MAX_K);
    }
    return ANYMUL_OK;
}

anymul_status anymul_find_format(anymul_type type, uint32_t row_values,
                                 const struct format **format, anymul_error *error) {
    *format = anymul_get_format(type);
    if (!*format) {
        const char *name = anymul_type_describe(type).name;
        return FAIL(error, ANYMUL_ERROR_UNSUPPORTED, "type %d (%s) is not a weight type", (int)type,
                    name ? name : "unknown");
    }
    REQUIRE(error, row_values % (*format)->block_values == 0,
            "k = %" PRIu32 " is not a multiple of %" PRIu32 ", the block size of %s", row_values,
            (*format)->block_values, (*format)->name);
    return ANYMUL_OK;
}

static uint64_t count_matrices(const anymul_weights *weights) {
    return (uint64_t)weights->batches[0] * weights->batches[1];
}

static uint32_t count_shards_per_matrix(const anymul_weights *weights) {
    return (uint32_t)divide_up(weights->matrix_panels, weights->shard_panels);
}

static anymul_status split_into_shards(uint64_t max_shard_bytes, anymul_weights *weights,
                                       anymul_error *error) {
    const uint64_t capacity_bytes =
        max_shard_bytes / ANYMUL_ALIGNMENT_BYTES * ANYMUL_ALIGNMENT_BYTES;
    if (weights->table_bytes + weights->panel_bytes > capacity_bytes) {
        return FAIL(error, ANYMUL_ERROR_UNSUPPORTED,
                    "a panel of 16 rows with k = %" PRIu32
                    " exceeds the device's binding limit of %" PRIu64 " bytes",
                    weights->k, max_shard_bytes);
    }
    const uint64_t panels = (capacity_bytes - weights->table_bytes) / weights->panel_bytes;
    const uint64_t matrix_panels = max_u64(weights->matrix_panels, 1);
    weights->shard_panels = (uint32_t)max_u64(min_u64(panels, matrix_panels), 1);
    weights->shard_matrices = (uint32_t)max_u64(panels / matrix_panels, 1);

    const uint64_t matrices = count_matrices(weights);
    const uint64_t bytes = multiply_sizes(matrices, matrix_panels * weights->panel_bytes);
    const uint64_t shards =
        divide_up(matrices, weights->shard_matrices) * count_shards_per_matrix(weights);
    if (bytes > MAX_WEIGHTS_BYTES || shards > MAX_SHARDS) {
        return FAIL(error, ANYMUL_ERROR_UNSUPPORTED,
                    "%" PRIu64 " matrices of %" PRIu32 " x %" PRIu32
                    " are too large: the limits are 2^42 bytes and 2^20 bindings",
                    matrices, weights->m, weights->k);
    }
    weights->shard_count = (uint32_t)shards;
    return ANYMUL_OK;
}

anymul_status anymul_lay_out_weights(uint64_t max_binding_bytes, const anymul_weights_desc *desc,
                                     anymul_weights *weights, anymul_error *error) {
    REQUIRE(error, desc, "desc must not be NULL");
    const anymul_tensor *tensor = &desc->tensor;
    const struct format *format = NULL;
    TRY(anymul_find_format(tensor->type, tensor->k, &format, error));
    TRY(anymul_check_k(tensor->k, error));

    const uint32_t panel_outputs = desc->gated ? PANEL_ROWS / 2 : PANEL_ROWS;
    *weights = (anymul_weights){
        .format = format,
        .m = tensor->m,
        .k = tensor->k,
        .batches = {(uint32_t)max_u64(tensor->batches[0], 1),
                    (uint32_t)max_u64(tensor->batches[1], 1)},
        .gated = desc->gated,
        .table_bytes = anymul_count_table_words(&format->layout) * sizeof(uint32_t),
        .panel_bytes = anymul_count_panel_words(&format->layout, tensor->k) * sizeof(uint32_t),
        .panel_outputs = panel_outputs,
        .matrix_panels = (uint32_t)divide_up(tensor->m, panel_outputs),
    };
    return split_into_shards(max_binding_bytes, weights, error);
}

struct shard anymul_get_shard(const anymul_weights *weights, uint32_t index) {
    const uint32_t per_matrix = count_shards_per_matrix(weights);
    struct shard shard = {.first_matrix = (uint64_t)(index / per_matrix) * weights->shard_matrices,
                          .first_panel = index % per_matrix * weights->shard_panels};
    shard.matrix_count =
        (uint32_t)min_u64(weights->shard_matrices, count_matrices(weights) - shard.first_matrix);
    shard.panel_count =
        (uint32_t)min_u64(weights->shard_panels, weights->matrix_panels - shard.first_panel);
    shard.size_bytes = round_up(weights->table_bytes +
                                    weights->panel_bytes * shard.matrix_count * shard.panel_count,
                                ANYMUL_ALIGNMENT_BYTES);
    return shard;
}

uint32_t anymul_find_shard_index(const anymul_weights *weights, uint64_t matrix, uint32_t panel) {
    return (uint32_t)(matrix / weights->shard_matrices) * count_shards_per_matrix(weights) +
           panel / weights->shard_panels;
}

uint64_t anymul_count_weights_bytes(const anymul_weights *weights) {
    uint64_t bytes = 0;
    for (uint32_t index = 0; index < weights->shard_count; index++) {
        bytes += anymul_get_shard(weights, index).size_bytes;
    }
    return bytes;
}

bool anymul_weights_overlap(const anymul_weights *weights, anymul_buffer buffer,
                            struct byte_range range) {
    for (uint32_t index = 0; index < weights->shard_count; index++) {
        const anymul_memory *shard = &weights->shards[index];
        if (shard->buffer.handle == buffer.handle &&
            anymul_ranges_overlap(shard->buffer,
                                  (struct byte_range){shard->offset_bytes,
                                                      anymul_get_shard(weights, index).size_bytes},
                                  buffer, range)) {
            return true;
        }
    }
    return false;
}
