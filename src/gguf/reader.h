/* Bounds-checked reading of numbers and strings from a prefix of a GGUF file. */
#ifndef ANYMUL_GGUF_READER_H
#define ANYMUL_GGUF_READER_H

#include "core/error.h"

#include <anymul/gguf.h>

struct reader {
    const anymul_gguf_file *file;
    anymul_error *error;
    uint32_t version;
    bool big_endian;
    size_t position;
    size_t needed_bytes; /* set when reading stops at the end of the prefix, not at an error */
};

struct string {
    const char *bytes;
    size_t length;
};

static inline const char *get_file_name(const anymul_gguf_file *file) {
    return file->name ? file->name : "the file";
}

#define DAMAGED(reader, format, ...)                                                               \
    FAIL((reader)->error, ANYMUL_ERROR_FILE, "%s is damaged: " format,                             \
         get_file_name((reader)->file), __VA_ARGS__)

#define EXCEEDS_LIMIT(reader, unit, limit)                                                         \
    FAIL((reader)->error, ANYMUL_ERROR_UNSUPPORTED,                                                \
         "%s is damaged, or past the limit of %d " unit, get_file_name((reader)->file), limit)

/* Counts, lengths and dimensions grew to 64 bits in version 2. */
static inline size_t get_count_width(const struct reader *reader) {
    return reader->version == 1 ? 4 : 8;
}

static inline uint64_t load_unsigned(const char *bytes, size_t width, bool big_endian) {
    uint64_t number = 0;
    for (size_t i = 0; i < width; i++) {
        number = number << 8 | (uint8_t)bytes[big_endian ? i : width - 1 - i];
    }
    return number;
}

/* Checks that the next `count` bytes are in the prefix. Every read and every count passes here, so
 * the file's size bounds every loop and allocation. */
anymul_status anymul_require_bytes(struct reader *reader, uint64_t count);

anymul_status anymul_read_bytes(struct reader *reader, uint64_t count, struct string *string);
anymul_status anymul_read_number(struct reader *reader, size_t width, uint64_t *number);
anymul_status anymul_read_count(struct reader *reader, uint64_t *count);
anymul_status anymul_read_string(struct reader *reader, struct string *string);

#endif
