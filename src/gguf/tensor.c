/* Turns a model's entries into tensors that are ready to use, whatever the file's byte order. */
#include "core/arithmetic.h"
#include "core/error.h"
#include "gguf/model.h"
#include "gguf/overlap.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The fields of a block that are wider than a byte. The types are those for which ggml's tools
 * define a big-endian form, which the codebook types lack. */
static const struct multibyte_fields {
    anymul_type type;
    struct {
        uint8_t offset, width;
    } fields[3];
} multibyte_fields[] = {
    {ANYMUL_F32, {{0, 4}}},
    {ANYMUL_F16, {{0, 2}}},
    {ANYMUL_BF16, {{0, 2}}},
    {ANYMUL_Q1_0, {{0, 2}}},
    {ANYMUL_Q2_0, {{0, 2}}},
    {ANYMUL_Q4_0, {{0, 2}}},
    {ANYMUL_Q4_1, {{0, 2}, {2, 2}}},
    {ANYMUL_Q5_0, {{0, 2}, {2, 4}}},
    {ANYMUL_Q5_1, {{0, 2}, {2, 2}, {4, 4}}},
    {ANYMUL_Q8_0, {{0, 2}}},
    {ANYMUL_Q2_K, {{80, 2}, {82, 2}}},
    {ANYMUL_Q3_K, {{108, 2}}},
    {ANYMUL_Q4_K, {{0, 2}, {2, 2}}},
    {ANYMUL_Q5_K, {{0, 2}, {2, 2}}},
    {ANYMUL_Q6_K, {{208, 2}}},
    {ANYMUL_IQ4_NL, {{0, 2}}},
    {ANYMUL_IQ4_XS, {{0, 2}, {2, 2}}},
    {ANYMUL_TQ1_0, {{52, 2}}},
    {ANYMUL_TQ2_0, {{64, 2}}},
    {ANYMUL_MXFP4, {{0, 0}}},
    {ANYMUL_NVFP4, {{0, 0}}},
    {ANYMUL_F8_E4M3, {{0, 0}}},
};

static anymul_status find_multibyte_fields(anymul_type type, const struct multibyte_fields **found,
                                           anymul_error *error) {
    for (size_t i = 0; i < COUNT_OF(multibyte_fields); i++) {
        if (multibyte_fields[i].type == type) {
            *found = &multibyte_fields[i];
            return ANYMUL_OK;
        }
    }
    const char *name = anymul_type_describe(type).name;
    return FAIL(error, ANYMUL_ERROR_UNSUPPORTED,
                "weights of %s have no big-endian form; use a little-endian file",
                name ? name : "an unknown type");
}

static void reverse_bytes(uint8_t *bytes, size_t count) {
    for (size_t i = 0; i < count / 2; i++) {
        const uint8_t first = bytes[i];
        bytes[i] = bytes[count - 1 - i];
        bytes[count - 1 - i] = first;
    }
}

static void swap_blocks(const struct multibyte_fields *layout, uint8_t *blocks, size_t size_bytes) {
    const size_t block_bytes = anymul_type_describe(layout->type).block_bytes;
    for (size_t start = 0; start < size_bytes; start += block_bytes) {
        for (size_t i = 0; i < COUNT_OF(layout->fields); i++) {
            reverse_bytes(blocks + start + layout->fields[i].offset, layout->fields[i].width);
        }
    }
}

anymul_status anymul_gguf_swap(anymul_type type, void *blocks, size_t size_bytes,
                               anymul_error *error) {
    const struct multibyte_fields *layout = NULL;
    TRY(find_multibyte_fields(type, &layout, error));
    REQUIRE(error, blocks || !size_bytes, "blocks is NULL, but size_bytes is %zu", size_bytes);
    const uint32_t block_bytes = anymul_type_describe(type).block_bytes;
    REQUIRE(error, size_bytes % block_bytes == 0,
            "size_bytes (%zu) must be a multiple of the block size (%" PRIu32 ")", size_bytes,
            block_bytes);
    swap_blocks(layout, blocks, size_bytes);
    return ANYMUL_OK;
}

/* Points the tensor at the model's little-endian copy of its data. */
static anymul_status use_swapped_copy(const anymul_gguf *model, uint32_t index,
                                      anymul_tensor *tensor, anymul_error *error) {
    const struct multibyte_fields *layout = NULL;
    TRY(find_multibyte_fields(tensor->type, &layout, error));
    if (!tensor->data) {
        return ANYMUL_OK;
    }
    const size_t size_bytes = (size_t)tensor->size_bytes;
    void **copy = &model->copies[index];
    anymul_mutex_lock(model->copies_lock);
    if (!*copy) {
        *copy = malloc(size_bytes);
        if (*copy) {
            swap_blocks(layout, memcpy(*copy, tensor->data, size_bytes), size_bytes);
        }
    }
    tensor->data = *copy;
    anymul_mutex_unlock(model->copies_lock);
    return tensor->data ? ANYMUL_OK : OUT_OF_MEMORY(error);
}

static anymul_status check_usable(const anymul_gguf_entry *entry, uint32_t rank,
                                  anymul_error *error) {
    const anymul_type_info type = anymul_type_describe(entry->type);
    if (!type.name) {
        return FAIL(error, ANYMUL_ERROR_UNSUPPORTED,
                    "tensor '%s' has type %d, which is unknown to anymul " ANYMUL_VERSION,
                    entry->name, (int)entry->type);
    }
    if (!type.multiplies) {
        return FAIL(error, ANYMUL_ERROR_UNSUPPORTED,
                    "tensor '%s' has type %s, which is not a type of weights", entry->name,
                    type.name);
    }
    if (rank > ANYMUL_GGUF_MAX_DIMENSIONS) {
        return FAIL(error, ANYMUL_ERROR_UNSUPPORTED,
                    "tensor '%s' has rank %" PRIu32 ", and weights have a rank of at most %d",
                    entry->name, rank, ANYMUL_GGUF_MAX_DIMENSIONS);
    }
    for (size_t i = 0; i < ANYMUL_GGUF_MAX_DIMENSIONS; i++) {
        if (entry->dimensions[i] == 0 || entry->dimensions[i] > UINT32_MAX) {
            return FAIL(error, ANYMUL_ERROR_UNSUPPORTED,
                        "tensor '%s' has a dimension of %" PRIu64 ", outside 1 to %" PRIu32,
                        entry->name, entry->dimensions[i], UINT32_MAX);
        }
    }
    return ANYMUL_OK;
}

static anymul_status validate_index(const anymul_gguf *model, uint32_t index, anymul_error *error) {
    REQUIRE(error, index < model->info.entry_count,
            "index (%" PRIu32 ") must be less than entry_count (%" PRIu32 ")", index,
            model->info.entry_count);
    return ANYMUL_OK;
}

anymul_status anymul_gguf_get_shape(const anymul_gguf *model, uint32_t index, uint32_t *rank,
                                    const uint64_t **dimensions, anymul_error *error) {
    REQUIRE(error, model && rank && dimensions, "model, rank and dimensions must not be NULL");
    TRY(validate_index(model, index, error));
    *rank = model->details[index]->rank;
    *dimensions = model->details[index]->dimensions;
    return ANYMUL_OK;
}

anymul_status anymul_gguf_tensor(const anymul_gguf *model, uint32_t index, anymul_tensor *tensor,
                                 anymul_error *error) {
    REQUIRE(error, model && tensor, "model and tensor must not be NULL");
    TRY(validate_index(model, index, error));
    const anymul_gguf_entry *entry = &model->entries[index];
    const char *path = model->paths ? get_shard_path(model, entry->file) : "the model";
    TRY(check_usable(entry, model->details[index]->rank, error));
    TRY(anymul_require_no_overlap(path, entry, model->details[index], error));
    const uint8_t *file = model->mappings ? model->mappings[entry->file].data : NULL;
    anymul_tensor found = {
        .type = entry->type,
        .k = (uint32_t)entry->dimensions[0],
        .m = (uint32_t)entry->dimensions[1],
        .batches = {(uint32_t)entry->dimensions[2], (uint32_t)entry->dimensions[3]},
        .data = file ? file + entry->offset_bytes : NULL,
        .size_bytes = entry->size_bytes,
    };
    if (model->info.big_endian) {
        TRY(use_swapped_copy(model, index, &found, error));
    }
    *tensor = found;
    return ANYMUL_OK;
}

anymul_status anymul_gguf_find(const anymul_gguf *model, const char *name, anymul_tensor *tensor,
                               anymul_error *error) {
    uint32_t index = 0;
    TRY(anymul_gguf_index(model, name, &index, error));
    return anymul_gguf_tensor(model, index, tensor, error);
}
