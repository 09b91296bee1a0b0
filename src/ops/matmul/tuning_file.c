/* Reads and writes tuning files. */
#include "ops/matmul/tuning_file.h"

#include "core/arithmetic.h"
#include "core/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FORMAT_VERSION = 1, MAX_LINE_BYTES = 300 };

bool anymul_add_tuning_entry(struct tuning *tuning, const struct tuning_entry *entry) {
    uint32_t index = 0;
    if (find_tuning_entry(tuning, entry, &index)) {
        return false;
    }
    struct tuning_entry *gap = &tuning->entries[index];
    memmove(gap + 1, gap, (tuning->count++ - index) * sizeof *gap);
    *gap = *entry;
    return true;
}

/* zlib's CRC-32. It skips carriage returns, which Git and editors add on Windows. */
void anymul_format_checksum_line(const char *text, size_t size, char line[CHECKSUM_LINE_BYTES]) {
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++) {
        if (text[i] != '\r') {
            crc ^= (uint8_t)text[i];
            for (int bit = 0; bit < 8; bit++) {
                crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320U : 0);
            }
        }
    }
    (void)snprintf(line, CHECKSUM_LINE_BYTES, "crc32 %08" PRIx32, ~crc);
}

static bool is_printable(char character) {
    return character >= ' ' && character <= '~';
}

/* The device with its name as a file spells it. */
static anymul_device_info sanitize_device_name(const anymul_device_info *device) {
    anymul_device_info plain = *device;
    for (char *character = plain.name; *character; character++) {
        if (!is_printable(*character)) {
            *character = '?';
        }
    }
    return plain;
}

/* ---- Writing -------------------------------------------------------------------------------- */

size_t anymul_write_tuning(const anymul_device_info *device, const struct kernel_list *kernels,
                           const struct tuning *tuning, char text[MAX_TUNING_BYTES]) {
    size_t size = (size_t)snprintf(
        text, MAX_TUNING_BYTES, TUNING_SIGNATURE "%d\nbackend %s\ndevice %s\n", FORMAT_VERSION,
        anymul_backend_name(device->backend), sanitize_device_name(device).name);
    for (uint32_t i = 0; i < tuning->count; i++) {
        const struct tuning_entry *entry = &tuning->entries[i];
        char kernel[KERNEL_NAME_BYTES];
        anymul_format_kernel_name(&kernels->kernels[entry->kernel], kernel);
        size += (size_t)snprintf(text + size, MAX_TUNING_BYTES - size,
                                 "%s m=%u k=%u n=%u-%u kernel=%s splits=%u\n",
                                 anymul_type_describe(entry->type).name, entry->m, entry->k,
                                 entry->first_n, entry->last_n, kernel, entry->splits);
    }
    char checksum[CHECKSUM_LINE_BYTES];
    anymul_format_checksum_line(text, size, checksum);
    return size + (size_t)snprintf(text + size, MAX_TUNING_BYTES - size, "%s\n", checksum);
}

/* ---- Lines and their words ------------------------------------------------------------------ */

struct reader {
    const char *rest, *end; /* the lines still to be read */
    uint32_t get_token_row;
    char line[MAX_LINE_BYTES + 1];
    const char *cursor; /* in `line` */
    anymul_error *error;
};

static anymul_status report_damage(const struct reader *reader, const char *reason) {
    return FAIL(reader->error, ANYMUL_ERROR_FILE, "the tuning file is damaged: line %u %s",
                reader->get_token_row, reason);
}

static anymul_status read_line(struct reader *reader) {
    const char *start = reader->rest;
    const char *feed = memchr(start, '\n', (size_t)(reader->end - start));
    size_t length = (size_t)((feed ? feed : reader->end) - start);
    length -= length > 0 && start[length - 1] == '\r';
    reader->rest = feed ? feed + 1 : reader->end;
    reader->get_token_row++;
    if (length > MAX_LINE_BYTES) {
        return report_damage(reader, "is too long");
    }
    for (size_t i = 0; i < length; i++) {
        if (!is_printable(start[i])) {
            return report_damage(reader, "is not plain text");
        }
    }
    memcpy(reader->line, start, length);
    reader->line[length] = '\0';
    reader->cursor = reader->line;
    return ANYMUL_OK;
}

static bool consume_text(struct reader *reader, const char *text) {
    const bool found = strncmp(reader->cursor, text, strlen(text)) == 0;
    reader->cursor += found ? strlen(text) : 0;
    return found;
}

static bool consume_number(struct reader *reader, const char *label, uint32_t max,
                           uint32_t *number) {
    if (!consume_text(reader, label) || *reader->cursor < '1' || *reader->cursor > '9') {
        return false;
    }
    char *end = NULL;
    const unsigned long long value = strtoull(reader->cursor, &end, 10);
    reader->cursor = end;
    *number = (uint32_t)value;
    return value <= max;
}

static bool consume_word(struct reader *reader, const char *label, char word[MAX_LINE_BYTES + 1]) {
    const size_t length = consume_text(reader, label) ? strcspn(reader->cursor, " ") : 0;
    memcpy(word, reader->cursor, length);
    word[length] = '\0';
    reader->cursor += length;
    return length > 0;
}

/* ---- Reading -------------------------------------------------------------------------------- */

static bool has_prefix(const char *text, size_t size, const char *prefix, size_t prefix_size) {
    return size >= prefix_size && memcmp(text, prefix, prefix_size) == 0;
}

/* By the byte-order mark, or by the signature's first character in either byte order. */
static bool is_utf16(const char *text, size_t size) {
    return has_prefix(text, size, "\xFF\xFE", 2) || has_prefix(text, size, "\xFE\xFF", 2) ||
           has_prefix(text, size, "a\0", 2) || has_prefix(text, size, "\0a", 2);
}

/* Editors add a UTF-8 byte-order mark and trailing whitespace, which the checksum excludes. */
static void trim_text(const char **text, size_t *size) {
    if (has_prefix(*text, *size, "\xEF\xBB\xBF", 3)) {
        *text += 3;
        *size -= 3;
    }
    while (*size > 0 && (*text)[*size - 1] && strchr(" \t\r\n", (*text)[*size - 1])) {
        --*size;
    }
}

bool anymul_has_tuning_signature(const char *text, size_t size) {
    trim_text(&text, &size);
    return size == 0 ||
           memcmp(text, TUNING_SIGNATURE, (size_t)min_u64(size, strlen(TUNING_SIGNATURE))) == 0;
}

/* Only the first line is common to all versions, so nothing else is validated before it. */
static anymul_status read_version(struct reader *reader) {
    uint32_t version = 0;
    if (reader->rest == reader->end || read_line(reader) != ANYMUL_OK ||
        !consume_number(reader, TUNING_SIGNATURE, UINT32_MAX, &version) || *reader->cursor) {
        return FAIL(reader->error, ANYMUL_ERROR_FILE,
                    "not a tuning file: it does not start with '" TUNING_SIGNATURE
                    "' and a version, followed directly by LF or CRLF");
    }
    if (version > FORMAT_VERSION) {
        return FAIL(reader->error, ANYMUL_ERROR_UNSUPPORTED,
                    "the tuning file has version %u of the format, and anymul " ANYMUL_VERSION
                    " reads up to %d: update anymul, or run `anymul tune` again",
                    version, FORMAT_VERSION);
    }
    return ANYMUL_OK;
}

/* Checks the last line against all that precede it, and ends the reader's text before it. */
static anymul_status read_checksum(struct reader *reader, const char *text) {
    struct reader ahead = *reader;
    const char *last_line = ahead.rest;
    while (ahead.rest < ahead.end) {
        last_line = ahead.rest;
        TRY(read_line(&ahead));
    }
    char expected[CHECKSUM_LINE_BYTES];
    anymul_format_checksum_line(text, (size_t)(last_line - text), expected);
    if (strcmp(ahead.line, expected) != 0) {
        return report_damage(&ahead,
                             consume_text(&ahead, "crc32 ")
                                 ? "has a checksum that does not match the lines before it"
                                 : "is the last, but no checksum: the file may be cut short");
    }
    reader->end = last_line;
    return ANYMUL_OK;
}

static anymul_status read_device_field(struct reader *reader, const char *label, const char *kind,
                                       const char *own) {
    TRY(read_line(reader));
    if (!consume_text(reader, label)) {
        return report_damage(reader, "should name the back end or the device");
    }
    if (strcmp(reader->cursor, own) != 0) {
        return FAIL(reader->error, ANYMUL_ERROR_UNSUPPORTED,
                    "the tuning file is for the %s '%s', not '%s': run `anymul tune` on this one",
                    kind, reader->cursor, own);
    }
    return ANYMUL_OK;
}

static bool find_kernel(const struct kernel_list *kernels, const char *name, uint32_t *index) {
    struct kernel named;
    if (!anymul_parse_kernel_name(name, &named)) {
        return false;
    }
    for (*index = 0; *index < kernels->count; ++*index) {
        if (is_same_kernel(&kernels->kernels[*index], &named)) {
            return true;
        }
    }
    return false;
}

static anymul_status read_entry(struct reader *reader, const struct kernel_list *kernels,
                                struct tuning *tuning) {
    struct tuning_entry entry = {0};
    char type_name[MAX_LINE_BYTES + 1];
    char kernel_name[MAX_LINE_BYTES + 1];
    TRY(read_line(reader));
    if (!consume_word(reader, "", type_name) ||
        !consume_number(reader, " m=", UINT32_MAX, &entry.m) ||
        !consume_number(reader, " k=", ANYMUL_MAX_K, &entry.k) ||
        !consume_number(reader, " n=", MAX_TUNED_N, &entry.first_n) ||
        !consume_number(reader, "-", MAX_TUNED_N, &entry.last_n) || entry.last_n < entry.first_n ||
        !consume_word(reader, " kernel=", kernel_name) ||
        !consume_number(reader, " splits=", MAX_TUNED_SPLITS, &entry.splits) || *reader->cursor) {
        return report_damage(reader, "is not an entry, or has a number past its limits");
    }
    anymul_type type = ANYMUL_F32;
    if (anymul_type_parse(type_name, &type, NULL) != ANYMUL_OK ||
        !find_kernel(kernels, kernel_name, &entry.kernel)) {
        return ANYMUL_OK;
    }
    entry.type = type;
    return anymul_add_tuning_entry(tuning, &entry)
               ? ANYMUL_OK
               : report_damage(reader, "overlaps an earlier entry");
}

static anymul_status report_too_large(anymul_error *error, int limit, const char *unit) {
    return FAIL(error, ANYMUL_ERROR_UNSUPPORTED, "a tuning file has at most %d %s", limit, unit);
}

anymul_status anymul_read_tuning(const anymul_device_info *device,
                                 const struct kernel_list *kernels, const char *text, size_t size,
                                 struct tuning *tuning, anymul_error *error) {
    if (is_utf16(text, size)) {
        return FAIL(error, ANYMUL_ERROR_FILE,
                    "the tuning file is encoded as UTF-16: save it as UTF-8 or ASCII");
    }
    trim_text(&text, &size);
    const char *end = size ? text + min_u64(size, MAX_TUNING_BYTES) : text;
    struct reader reader = {.rest = text, .end = end, .error = error};
    TRY(read_version(&reader));
    if (size > MAX_TUNING_BYTES) {
        return report_too_large(error, MAX_TUNING_BYTES, "bytes");
    }
    TRY(read_checksum(&reader, text));
    TRY(read_device_field(&reader, "backend ", "back end", anymul_backend_name(device->backend)));
    TRY(read_device_field(&reader, "device ", "device", sanitize_device_name(device).name));
    tuning->count = 0;
    for (uint32_t count = 0; reader.rest < reader.end; count++) {
        TRY(count < MAX_TUNING_ENTRIES ? read_entry(&reader, kernels, tuning)
                                       : report_too_large(error, MAX_TUNING_ENTRIES, "entries"));
    }
    return ANYMUL_OK;
}
