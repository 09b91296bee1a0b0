/* Fuzzes the GGUF reader. Each "GGUF" in the input starts a file, so that shards are covered too.
 */
#include "fuzz.h"

#include <anymul/gguf.h>
#include <string.h>

enum { MAX_FILES = 4 };

static uint32_t split_files(const uint8_t *data, size_t size, anymul_gguf_file *files) {
    uint32_t count = 1;
    files[0] = (anymul_gguf_file){.prefix = data};
    for (size_t i = 0; i < size; i++) {
        if (i > 0 && count < MAX_FILES && size - i >= 4 && memcmp(data + i, "GGUF", 4) == 0) {
            files[count++] = (anymul_gguf_file){.prefix = data + i};
        }
        files[count - 1].size_bytes = ++files[count - 1].prefix_size_bytes;
    }
    return count;
}

/* Reads a tensor as a caller would, trusting the model for its offset and its size. */
static void use_tensor(const anymul_gguf_info *info, const anymul_tensor *tensor,
                       const uint8_t *stored) {
    const anymul_type_info type = anymul_type_describe(tensor->type);
    const uint64_t count =
        (uint64_t)tensor->m * tensor->k * tensor->batches[0] * tensor->batches[1];
    FUZZ_ASSERT(count > 0 && count / type.block_values * type.block_bytes == tensor->size_bytes);
    void *blocks = malloc(tensor->size_bytes);
    float *values = malloc(count * sizeof *values);
    FUZZ_ASSERT(blocks && values);
    memcpy(blocks, stored, tensor->size_bytes);
    FUZZ_ASSERT(!info->big_endian ||
                anymul_gguf_swap(tensor->type, blocks, tensor->size_bytes, NULL) == ANYMUL_OK);
    FUZZ_ASSERT(anymul_decode(tensor->type, blocks, count, values, NULL) == ANYMUL_OK);
    free(values);
    free(blocks);
}

static void visit_value(const anymul_gguf *model, const anymul_gguf_value *value) {
    if (value->type == ANYMUL_GGUF_STRING) {
        FUZZ_ASSERT(memchr(value->string, 0, value->count + 1) && !value->string[value->count]);
    } else if (value->type == ANYMUL_GGUF_ARRAY) {
        anymul_gguf_value element;
        for (uint32_t i = 0; i < value->count; i++) {
            FUZZ_ASSERT(anymul_gguf_get_element(model, value, i, &element, NULL) == ANYMUL_OK);
            FUZZ_ASSERT(element.type == value->element_type);
            visit_value(model, &element);
        }
        FUZZ_ASSERT(anymul_gguf_get_element(model, value, value->count, &element, NULL) !=
                    ANYMUL_OK);
    }
}

static void use_metadata(const anymul_gguf *model) {
    for (uint32_t i = 0; i < anymul_gguf_count_keys(model); i++) {
        anymul_gguf_value key;
        anymul_gguf_value value;
        FUZZ_ASSERT(anymul_gguf_get_key_value(model, i, &key, &value, NULL) == ANYMUL_OK);
        FUZZ_ASSERT(strlen(key.string) < key.count || anymul_gguf_has_key(model, key.string));
        visit_value(model, &value);
    }
}

static void use_model(const anymul_gguf *model, const anymul_gguf_file *files) {
    const anymul_gguf_info *info = anymul_gguf_describe(model);
    anymul_error error;
    anymul_tensor tensor;
    for (uint32_t i = 0; i < info->entry_count; i++) {
        const anymul_gguf_entry *entry = &info->entries[i];
        const anymul_gguf_file *file = &files[entry->file];
        FUZZ_ASSERT(entry->offset_bytes <= file->size_bytes);
        FUZZ_ASSERT(entry->size_bytes <= file->size_bytes - entry->offset_bytes);
        uint32_t index = 0;
        FUZZ_ASSERT(anymul_gguf_index(model, entry->name, &index, &error) == ANYMUL_OK &&
                    index == i);
        if (anymul_gguf_tensor(model, i, &tensor, &error) == ANYMUL_OK) {
            use_tensor(info, &tensor, (const uint8_t *)file->prefix + entry->offset_bytes);
        }
    }
    (void)anymul_gguf_find(model, "a mistyped name", &tensor, &error);
}

/* A shorter prefix leads to the same status, or to a request for more. */
static void parse_half(anymul_gguf_file *files, uint32_t count, anymul_status expected_status) {
    files[0].prefix_size_bytes /= 2;
    anymul_gguf *model = NULL;
    const anymul_status status = anymul_gguf_parse(files, count, &model, NULL);
    if (files[0].wanted_size_bytes) {
        FUZZ_ASSERT(!model && files[0].wanted_size_bytes > files[0].prefix_size_bytes);
        FUZZ_ASSERT(files[0].wanted_size_bytes <= files[0].size_bytes);
    } else {
        FUZZ_ASSERT(status == expected_status);
    }
    anymul_gguf_destroy(model);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    anymul_gguf_file files[MAX_FILES];
    const uint32_t count = split_files(data, size, files);
    anymul_error error = {0};
    anymul_gguf *model = NULL;
    const anymul_status status = anymul_gguf_parse(files, count, &model, &error);
    FUZZ_ASSERT(status == error.status && (model != NULL) == (status == ANYMUL_OK));
    if (model) {
        use_metadata(model);
        use_model(model, files);
    }
    anymul_gguf_destroy(model);
    parse_half(files, count, status);
    return 0;
}
