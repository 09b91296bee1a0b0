/* Validates and indexes metadata. One traversal does both: without nodes, it only counts them. */
#include "gguf/metadata.h"

#include "core/arithmetic.h"

#include <inttypes.h>
#include <stdlib.h>

_Static_assert(ANYMUL_GGUF_MAX_HEADER_BYTES < 1 << 28, "value_node.offset_bytes has 28 bits");

const struct value_type_info anymul_value_types[] = {
    [ANYMUL_GGUF_UINT8] = {"uint8", 1, UNSIGNED_INTEGER},
    [ANYMUL_GGUF_INT8] = {"int8", 1, SIGNED_INTEGER},
    [ANYMUL_GGUF_UINT16] = {"uint16", 2, UNSIGNED_INTEGER},
    [ANYMUL_GGUF_INT16] = {"int16", 2, SIGNED_INTEGER},
    [ANYMUL_GGUF_UINT32] = {"uint32", 4, UNSIGNED_INTEGER},
    [ANYMUL_GGUF_INT32] = {"int32", 4, SIGNED_INTEGER},
    [ANYMUL_GGUF_FLOAT32] = {"float32", 4, NOT_INTEGER},
    [ANYMUL_GGUF_BOOL] = {"bool", 1, NOT_INTEGER},
    [ANYMUL_GGUF_STRING] = {"string", 0, NOT_INTEGER},
    [ANYMUL_GGUF_ARRAY] = {"array", 0, NOT_INTEGER},
    [ANYMUL_GGUF_UINT64] = {"uint64", 8, UNSIGNED_INTEGER},
    [ANYMUL_GGUF_INT64] = {"int64", 8, SIGNED_INTEGER},
    [ANYMUL_GGUF_FLOAT64] = {"float64", 8, NOT_INTEGER},
};

anymul_status anymul_read_value_type(struct reader *reader, anymul_gguf_value_type *type) {
    uint64_t number = 0;
    TRY(anymul_read_number(reader, 4, &number));
    if (number >= COUNT_OF(anymul_value_types)) {
        return DAMAGED(reader, "its metadata has a value of unknown type %" PRIu64, number);
    }
    *type = (anymul_gguf_value_type)number;
    return ANYMUL_OK;
}

/* ---- Traversal ------------------------------------------------------------------------------ */

static anymul_status index_value(struct reader *reader, struct metadata *metadata,
                                 anymul_gguf_value_type type, uint32_t node_index, int depth);

static anymul_status index_elements(struct reader *reader, struct metadata *metadata, int depth) {
    anymul_gguf_value_type type = 0;
    uint64_t count = 0;
    if (depth == ANYMUL_GGUF_MAX_NESTING) {
        return EXCEEDS_LIMIT(reader, "levels of nested arrays", ANYMUL_GGUF_MAX_NESTING);
    }
    TRY(anymul_read_value_type(reader, &type));
    TRY(anymul_read_count(reader, &count));
    const size_t width = anymul_value_types[type].width;
    if (width) {
        return anymul_read_bytes(reader, multiply_sizes(count, width), &(struct string){0});
    }
    TRY(anymul_require_bytes(reader, multiply_sizes(count, get_count_width(reader))));
    const uint32_t first_child = metadata->node_count;
    metadata->node_count += (uint32_t)count;
    for (uint32_t i = 0; i < count; i++) {
        TRY(index_value(reader, metadata, type, first_child + i, depth + 1));
    }
    return ANYMUL_OK;
}

static anymul_status index_value(struct reader *reader, struct metadata *metadata,
                                 anymul_gguf_value_type type, uint32_t node_index, int depth) {
    struct value_node node = {.type = type, .offset_bytes = (uint32_t)reader->position};
    struct string string = {0};
    if (type == ANYMUL_GGUF_ARRAY) {
        node.first_child = metadata->node_count;
        TRY(index_elements(reader, metadata, depth));
    } else if (type == ANYMUL_GGUF_STRING) {
        TRY(anymul_read_string(reader, &string));
        node.length = (uint32_t)string.length;
    } else {
        TRY(anymul_read_bytes(reader, anymul_value_types[type].width, &string));
    }
    if (metadata->nodes) {
        metadata->nodes[node_index] = node;
        if (type == ANYMUL_GGUF_STRING) {
            char *text = memmove(metadata->bytes + node.offset_bytes, string.bytes, string.length);
            text[string.length] = '\0';
        }
    }
    return ANYMUL_OK;
}

anymul_status anymul_skip_value(struct reader *reader, anymul_gguf_value_type type) {
    return index_value(reader, &(struct metadata){0}, type, 0, 0);
}

/* Pair i has the nodes 2i and 2i + 1. */
static anymul_status index_pairs(struct reader reader, struct metadata *metadata,
                                 uint32_t pair_count) {
    metadata->node_count = 2 * pair_count;
    for (uint32_t i = 0; i < pair_count; i++) {
        anymul_gguf_value_type type = 0;
        TRY(index_value(&reader, metadata, ANYMUL_GGUF_STRING, 2 * i, 0));
        TRY(anymul_read_value_type(&reader, &type));
        TRY(index_value(&reader, metadata, type, 2 * i + 1, 0));
    }
    return ANYMUL_OK;
}

/* ---- Keys ----------------------------------------------------------------------------------- */

static int compare_key_names(const void *left, const void *right) {
    const struct string a = ((const struct metadata_key *)left)->name;
    const struct string b = ((const struct metadata_key *)right)->name;
    return a.length == b.length ? memcmp(a.bytes, b.bytes, a.length)
                                : (int)a.length - (int)b.length;
}

static int compare_key_positions(const void *left, const void *right) {
    return (int)((const struct metadata_key *)left)->node_index -
           (int)((const struct metadata_key *)right)->node_index;
}

/* Of a repeated key, only the last occurrence is kept. */
static void sort_keys(struct metadata *metadata, uint32_t pair_count) {
    struct metadata_key *sorted = metadata->sorted_keys;
    for (uint32_t i = 0; i < pair_count; i++) {
        const uint32_t node_index = 2 * i;
        const struct value_node node = metadata->nodes[node_index];
        sorted[i] =
            (struct metadata_key){{metadata->bytes + node.offset_bytes, node.length}, node_index};
    }
    qsort(sorted, pair_count, sizeof *sorted, compare_key_names);
    uint32_t count = 1;
    for (uint32_t i = 1; i < pair_count; i++) {
        if (compare_key_names(&sorted[count - 1], &sorted[i]) != 0) {
            sorted[count++] = sorted[i];
        } else if (sorted[i].node_index > sorted[count - 1].node_index) {
            sorted[count - 1] = sorted[i];
        }
    }
    memcpy(metadata->keys, sorted, count * sizeof *sorted);
    qsort(metadata->keys, count, sizeof *sorted, compare_key_positions);
    metadata->key_count = count;
}

const struct metadata_key *anymul_find_key(const struct metadata *metadata, const char *name) {
    const struct metadata_key key = {.name = {name, strlen(name)}};
    return metadata->key_count ? bsearch(&key, metadata->sorted_keys, metadata->key_count,
                                         sizeof key, compare_key_names)
                               : NULL;
}

/* ---- Loading -------------------------------------------------------------------------------- */

anymul_status anymul_load_metadata(const struct reader *source, struct metadata_section section,
                                   struct metadata *metadata) {
    *metadata =
        (struct metadata){.big_endian = source->big_endian, .count_width = get_count_width(source)};
    if (section.pair_count == 0) {
        return ANYMUL_OK;
    }
    metadata->bytes = malloc(section.size_bytes);
    metadata->keys = calloc(section.pair_count, sizeof *metadata->keys);
    metadata->sorted_keys = calloc(section.pair_count, sizeof *metadata->sorted_keys);
    if (!metadata->bytes || !metadata->keys || !metadata->sorted_keys) {
        return OUT_OF_MEMORY(source->error);
    }
    memcpy(metadata->bytes, (const char *)source->file->prefix + section.offset_bytes,
           section.size_bytes);

    /* Both passes read the copy, so they agree even if a mapped file changes. */
    const anymul_gguf_file copy = {source->file->name, section.size_bytes, metadata->bytes,
                                   section.size_bytes, 0};
    struct reader reader = *source;
    reader.file = &copy;
    reader.position = 0;
    TRY(index_pairs(reader, metadata, section.pair_count));
    metadata->nodes = calloc(metadata->node_count, sizeof *metadata->nodes);
    if (!metadata->nodes) {
        return OUT_OF_MEMORY(source->error);
    }
    TRY(index_pairs(reader, metadata, section.pair_count));
    sort_keys(metadata, section.pair_count);
    return ANYMUL_OK;
}

void anymul_free_metadata(struct metadata *metadata) {
    free(metadata->sorted_keys);
    free(metadata->keys);
    free(metadata->nodes);
    free(metadata->bytes);
}
