/* A GGUF header is a magic number, a version, two counts, the metadata and a table of tensors. */
#include "gguf/header.h"

#include "core/arithmetic.h"
#include "core/error.h"
#include "gguf/overlap.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_ALIGNMENT = 32, FIRST_PREFIX_BYTES = 1 << 20, SIGNATURE_BYTES = 32 };

static bool matches_at(struct string string, size_t offset, const char *text) {
    const size_t length = strlen(text);
    return string.length >= offset + length && memcmp(string.bytes + offset, text, length) == 0;
}

static bool equals_text(struct string string, const char *text) {
    return string.length == strlen(text) && matches_at(string, 0, text);
}

/* ---- File format detection ------------------------------------------------------------------ */

#define OLD_GGML "an old ggml .bin file, from before GGUF; convert it with llama.cpp's tools"

/* Formats that are commonly mistaken for GGUF. */
static const struct {
    size_t offset;
    const char *signature, *description;
} other_formats[] = {
    {0, "version https://git-lfs", "a Git LFS pointer, not the model itself; run `git lfs pull`"},
    {0, "lmgg", OLD_GGML},
    {0, "fmgg", OLD_GGML},
    {0, "tjgg", OLD_GGML},
    {0, "algg", OLD_GGML},
    {0, "PK\3\4", "a zip archive or a PyTorch checkpoint, not a GGUF file"},
    {0, "\x93NUMPY", "a NumPy array, not a GGUF file"},
    {0, "<!", "a web page, not a GGUF file; download from the link to the file itself"},
    {8, "{\"", "a safetensors file; convert it to GGUF with llama.cpp's convert_hf_to_gguf.py"},
};

static const char *describe_other_format(struct string start) {
    for (size_t i = 0; i < COUNT_OF(other_formats); i++) {
        if (matches_at(start, other_formats[i].offset, other_formats[i].signature)) {
            return other_formats[i].description;
        }
    }
    return "not a GGUF file";
}

static anymul_status read_magic(struct reader *reader) {
    const anymul_gguf_file *file = reader->file;
    if (file->size_bytes == 0) {
        return FAIL(reader->error, ANYMUL_ERROR_FILE, "%s is empty", get_file_name(file));
    }
    struct string start;
    TRY(anymul_read_bytes(reader, min_u64(SIGNATURE_BYTES, file->size_bytes), &start));
    if (!matches_at(start, 0, "GGUF")) {
        return FAIL(reader->error, ANYMUL_ERROR_FILE, "%s is %s", get_file_name(file),
                    describe_other_format(start));
    }
    reader->position = strlen("GGUF");
    return ANYMUL_OK;
}

static anymul_status read_version(struct reader *reader) {
    uint64_t version = 0;
    TRY(anymul_read_number(reader, 4, &version));
    /* No flag marks a big-endian file, but its small version number is in the last byte. */
    reader->big_endian = version && version % (1 << 24) == 0;
    reader->version = (uint32_t)(reader->big_endian ? version >> 24 : version);
    if (reader->version < 1 || reader->version > 3) {
        return FAIL(reader->error, ANYMUL_ERROR_UNSUPPORTED,
                    "%s has GGUF version %" PRIu32 ", and anymul reads versions 1 to 3",
                    get_file_name(reader->file), reader->version);
    }
    return ANYMUL_OK;
}

/* ---- Metadata ------------------------------------------------------------------------------- */

/* The few keys that say where the tensors are. */
enum { ALIGNMENT, SHARD, SHARD_COUNT, MODEL_TENSOR_COUNT, SETTING_COUNT };

static const char *const setting_keys[SETTING_COUNT] = {
    [ALIGNMENT] = "general.alignment",
    [SHARD] = "split.no",
    [SHARD_COUNT] = "split.count",
    [MODEL_TENSOR_COUNT] = "split.tensors.count",
};

static anymul_status read_key_value(struct reader *reader, uint64_t settings[SETTING_COUNT]) {
    struct string key;
    anymul_gguf_value_type type = 0;
    TRY(anymul_read_string(reader, &key));
    TRY(anymul_read_value_type(reader, &type));
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        if (equals_text(key, setting_keys[i])) {
            return anymul_value_types[type].integer_kind != NOT_INTEGER
                       ? anymul_read_number(reader, anymul_value_types[type].width, &settings[i])
                       : DAMAGED(reader, "%s is not an integer", setting_keys[i]);
        }
    }
    return anymul_skip_value(reader, type);
}

static anymul_status read_metadata(struct reader *reader, struct header *header,
                                   uint64_t pair_count) {
    uint64_t settings[SETTING_COUNT] = {[ALIGNMENT] = DEFAULT_ALIGNMENT};
    TRY(anymul_require_bytes(reader, multiply_sizes(pair_count, get_count_width(reader))));
    if (pair_count > ANYMUL_GGUF_MAX_KEYS) {
        return EXCEEDS_LIMIT(reader, "metadata keys", ANYMUL_GGUF_MAX_KEYS);
    }
    const size_t start = reader->position;
    for (uint64_t i = 0; i < pair_count; i++) {
        TRY(read_key_value(reader, settings));
    }
    header->metadata =
        (struct metadata_section){start, reader->position - start, (uint32_t)pair_count};
    if (settings[ALIGNMENT] == 0 || settings[ALIGNMENT] > UINT32_MAX) {
        return DAMAGED(reader, "its alignment is %" PRIu64 ", outside 1 to 2^32 - 1",
                       settings[ALIGNMENT]);
    }
    /* Shards that were merged again keep their keys, with a count of zero. */
    const uint64_t shard_count = max_u64(settings[SHARD_COUNT], 1);
    if (shard_count > ANYMUL_GGUF_MAX_SHARDS) {
        return EXCEEDS_LIMIT(reader, "shards", ANYMUL_GGUF_MAX_SHARDS);
    }
    if (settings[SHARD] >= shard_count) {
        return DAMAGED(reader, "split.no is %" PRIu64 " and split.count is %" PRIu64,
                       settings[SHARD], settings[SHARD_COUNT]);
    }
    header->alignment = settings[ALIGNMENT];
    header->shard = (uint32_t)settings[SHARD];
    header->shard_count = (uint32_t)shard_count;
    header->model_tensor_count = settings[MODEL_TENSOR_COUNT];
    return ANYMUL_OK;
}

/* ---- Tensors -------------------------------------------------------------------------------- */

static anymul_status read_name(struct reader *reader, struct string *name) {
    uint64_t length = 0;
    TRY(anymul_read_count(reader, &length));
    if (length > ANYMUL_GGUF_MAX_NAME_BYTES) {
        return EXCEEDS_LIMIT(reader, "bytes in a tensor's name", ANYMUL_GGUF_MAX_NAME_BYTES);
    }
    TRY(anymul_read_bytes(reader, length, name));
    if (memchr(name->bytes, '\0', name->length)) {
        return DAMAGED(reader, "the name of tensor '%s' contains a zero byte", name->bytes);
    }
    return ANYMUL_OK;
}

struct stored_shape {
    uint32_t rank;
    uint64_t dimensions[ANYMUL_GGUF_MAX_RANK];
};

static anymul_status read_dimensions(struct reader *reader, struct stored_shape *shape) {
    uint64_t rank = 0;
    TRY(anymul_read_number(reader, 4, &rank));
    if (rank > ANYMUL_GGUF_MAX_RANK) {
        return EXCEEDS_LIMIT(reader, "dimensions in a tensor", ANYMUL_GGUF_MAX_RANK);
    }
    shape->rank = (uint32_t)rank;
    for (size_t i = 0; i < rank; i++) {
        TRY(anymul_read_count(reader, &shape->dimensions[i]));
    }
    return ANYMUL_OK;
}

/* Flattens the dimensions that the entry has no element for into its last one. */
static void set_dimensions(anymul_gguf_entry *entry, const struct stored_shape *shape) {
    entry->dimension_count = (uint32_t)min_u64(shape->rank, ANYMUL_GGUF_MAX_DIMENSIONS);
    for (size_t i = 0; i < ANYMUL_GGUF_MAX_DIMENSIONS; i++) {
        entry->dimensions[i] = 1;
    }
    for (size_t i = 0; i < shape->rank; i++) {
        uint64_t *dimension = &entry->dimensions[min_u64(i, ANYMUL_GGUF_MAX_DIMENSIONS - 1)];
        *dimension = multiply_sizes(*dimension, shape->dimensions[i]);
    }
}

/* The offset is relative to the start of the data, which follows the table. */
static anymul_status read_entry(struct reader *reader, struct string *name,
                                struct stored_shape *shape, anymul_gguf_entry *entry) {
    uint64_t type = 0;
    TRY(read_name(reader, name));
    TRY(read_dimensions(reader, shape));
    set_dimensions(entry, shape);
    TRY(anymul_read_number(reader, 4, &type));
    entry->type = (anymul_type)min_u64(type, ANYMUL_TYPE_MAX);
    return anymul_read_number(reader, 8, &entry->offset_bytes);
}

static anymul_status compute_entry_size(const struct reader *reader, anymul_gguf_entry *entry) {
    const anymul_type_info type = anymul_type_describe(entry->type);
    uint64_t value_count = 1;
    for (size_t i = 0; i < ANYMUL_GGUF_MAX_DIMENSIONS; i++) {
        value_count = multiply_sizes(value_count, entry->dimensions[i]);
    }
    if (type.name) {
        entry->size_bytes = multiply_sizes(value_count / type.block_values, type.block_bytes);
    }
    if (value_count > INT64_MAX || entry->size_bytes > INT64_MAX) {
        return DAMAGED(reader, "the size of tensor '%s' overflows", entry->name);
    }
    if (type.name && entry->dimensions[0] % type.block_values) {
        return DAMAGED(reader,
                       "tensor '%s' has rows of %" PRIu64 " values, and %s has blocks of %" PRIu32,
                       entry->name, entry->dimensions[0], type.name, type.block_values);
    }
    return ANYMUL_OK;
}

/* Makes the offsets relative to the start of the file, and checks that it holds all the data. */
static anymul_status resolve_offsets(const struct reader *reader, struct header *header) {
    const uint64_t data_start = round_up(reader->position, header->alignment);
    uint64_t data_end = 0;
    for (uint32_t i = 0; i < header->entry_count; i++) {
        anymul_gguf_entry *entry = &header->entries[i];
        TRY(compute_entry_size(reader, entry));
        if (entry->offset_bytes % header->alignment || entry->offset_bytes > INT64_MAX) {
            return DAMAGED(reader,
                           "tensor '%s' cannot start at offset %" PRIu64
                           ", which must be a multiple of %" PRIu64 " below 2^63",
                           entry->name, entry->offset_bytes, header->alignment);
        }
        entry->offset_bytes += data_start;
        data_end = max_u64(data_end, add_sizes(entry->offset_bytes, entry->size_bytes));
    }
    TRY(anymul_find_overlaps(header, reader->error));
    if (data_end > reader->file->size_bytes) {
        /* With an overlap the computed sizes are wrong, and a new download would not help. */
        for (uint32_t i = 0; i < header->entry_count; i++) {
            TRY(anymul_require_no_overlap(get_file_name(reader->file), &header->entries[i],
                                          &header->details[i], reader->error));
        }
        return FAIL(reader->error, ANYMUL_ERROR_FILE,
                    "%s is incomplete: it has %" PRIu64 " of %" PRIu64
                    " bytes; was its download interrupted?",
                    get_file_name(reader->file), reader->file->size_bytes, data_end);
    }
    return ANYMUL_OK;
}

/* Validates the table without storing it, so that only a complete table allocates memory. */
static anymul_status measure_tensor_table(struct reader *reader, size_t count, size_t *size_bytes,
                                          size_t *dimension_count) {
    const size_t start = reader->position;
    for (size_t i = 0; i < count; i++) {
        struct string name;
        struct stored_shape shape;
        anymul_gguf_entry entry;
        TRY(read_entry(reader, &name, &shape, &entry));
        *dimension_count += shape.rank;
        *size_bytes += name.length + 1;
    }
    reader->position = start;
    return ANYMUL_OK;
}

static anymul_status read_entries(struct reader *reader, struct header *header, uint32_t count) {
    if (count == 0) {
        return ANYMUL_OK;
    }
    size_t names_size = 0;
    size_t dimension_count = 0;
    TRY(measure_tensor_table(reader, count, &names_size, &dimension_count));
    /* In order of decreasing alignment: entries, dimensions, details, names. */
    anymul_gguf_entry *entries =
        calloc(1, count * (sizeof *entries + sizeof(struct entry_details)) +
                      dimension_count * sizeof(uint64_t) + names_size);
    if (!entries) {
        return OUT_OF_MEMORY(reader->error);
    }
    header->entries = entries;
    header->entry_count = count;
    uint64_t *dimensions = (uint64_t *)(entries + count);
    struct entry_details *details = (struct entry_details *)(dimensions + dimension_count);
    char *names = (char *)(details + count);
    header->details = details;
    for (uint32_t i = 0; i < count; i++) {
        struct string name;
        struct stored_shape shape;
        TRY(read_entry(reader, &name, &shape, &entries[i]));
        details[i].rank = shape.rank;
        details[i].dimensions = memcpy(dimensions, shape.dimensions, shape.rank * sizeof(uint64_t));
        dimensions += shape.rank;
        entries[i].name = memcpy(names, name.bytes, name.length);
        names += name.length + 1;
    }
    return resolve_offsets(reader, header);
}

/* ---- The whole header ----------------------------------------------------------------------- */

static anymul_status read_header(struct reader *reader, struct header *header) {
    uint64_t tensor_count = 0;
    uint64_t pair_count = 0;
    TRY(read_magic(reader));
    TRY(read_version(reader));
    header->version = reader->version;
    header->big_endian = reader->big_endian;
    TRY(anymul_read_count(reader, &tensor_count));
    TRY(anymul_read_count(reader, &pair_count));
    if (tensor_count > ANYMUL_GGUF_MAX_TENSORS) {
        return EXCEEDS_LIMIT(reader, "tensors", ANYMUL_GGUF_MAX_TENSORS);
    }
    TRY(read_metadata(reader, header, pair_count));
    return read_entries(reader, header, (uint32_t)tensor_count);
}

/* Prefixes double, so that all attempts together take time in proportion to the header. */
static size_t get_next_prefix_size(const anymul_gguf_file *file, size_t needed_bytes) {
    const uint64_t doubled = max_u64(2 * (uint64_t)needed_bytes, FIRST_PREFIX_BYTES);
    return (size_t)min_u64(doubled, min_u64(file->size_bytes, ANYMUL_GGUF_MAX_HEADER_BYTES));
}

anymul_status anymul_header_parse(anymul_gguf_file *file, struct header *header,
                                  anymul_error *error) {
    *header = (struct header){0};
    struct reader reader = {.file = file, .error = error};
    const anymul_status status = read_header(&reader, header);
    if (status != ANYMUL_OK) {
        free(header->entries);
        *header = (struct header){0};
    }
    file->wanted_size_bytes =
        reader.needed_bytes ? get_next_prefix_size(file, reader.needed_bytes) : 0;
    return reader.needed_bytes ? ANYMUL_OK : status;
}
