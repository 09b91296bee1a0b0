#include "gguf/reader.h"

#include "core/arithmetic.h"

#include <inttypes.h>

anymul_status anymul_require_bytes(struct reader *reader, uint64_t count) {
    const anymul_gguf_file *file = reader->file;
    const uint64_t end = add_sizes(reader->position, count);
    if (end > ANYMUL_GGUF_MAX_HEADER_BYTES) {
        return EXCEEDS_LIMIT(reader, "MiB of header", ANYMUL_GGUF_MAX_HEADER_BYTES >> 20);
    }
    if (end > file->size_bytes) {
        return FAIL(reader->error, ANYMUL_ERROR_FILE,
                    "%s is incomplete: it ends inside its header, after %" PRIu64
                    " bytes; was its download interrupted?",
                    get_file_name(file), file->size_bytes);
    }
    if (end > file->prefix_size_bytes) {
        reader->needed_bytes = (size_t)end;
        return ANYMUL_ERROR_FILE;
    }
    return ANYMUL_OK;
}

anymul_status anymul_read_bytes(struct reader *reader, uint64_t count, struct string *string) {
    TRY(anymul_require_bytes(reader, count));
    *string = (struct string){(const char *)reader->file->prefix + reader->position, (size_t)count};
    reader->position += string->length;
    return ANYMUL_OK;
}

anymul_status anymul_read_number(struct reader *reader, size_t width, uint64_t *number) {
    struct string bytes;
    TRY(anymul_read_bytes(reader, width, &bytes));
    *number = load_unsigned(bytes.bytes, width, reader->big_endian);
    return ANYMUL_OK;
}

anymul_status anymul_read_count(struct reader *reader, uint64_t *count) {
    return anymul_read_number(reader, get_count_width(reader), count);
}

anymul_status anymul_read_string(struct reader *reader, struct string *string) {
    uint64_t length = 0;
    TRY(anymul_read_count(reader, &length));
    return anymul_read_bytes(reader, length, string);
}
