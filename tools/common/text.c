/* Escapes untrusted text for a terminal, for JSON and for CSV. */
#define _XOPEN_SOURCE 700

#include "tools/common/text.h"

#include "core/arithmetic.h"

#include <inttypes.h>
#include <locale.h>
#include <string.h>
#include <wchar.h>

enum { NOT_UTF8 = 0x110000, REPLACEMENT_CHARACTER = 0xFFFD, MAX_CHARACTER_BYTES = 4 };

struct character {
    uint32_t code; /* NOT_UTF8 for an invalid byte */
    size_t length;
};

static struct character decode_character(const char *text) {
    static const uint32_t min_code[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const struct character invalid = {NOT_UTF8, 1};
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80) {
        return (struct character){bytes[0], 1};
    }
    if (bytes[0] < 0xC0 || bytes[0] >= 0xF8) {
        return invalid;
    }
    const size_t length = 2U + (bytes[0] >= 0xE0) + (bytes[0] >= 0xF0);
    uint32_t code = bytes[0] & 0x7FU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80) {
            return invalid;
        }
        code = code << 6 | (bytes[i] & 0x3FU);
    }
    const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
    const bool is_valid = code >= min_code[length] && code < NOT_UTF8 && !is_surrogate;
    return is_valid ? (struct character){code, length} : invalid;
}

/* Control codes, and the marks that break a line or reorder it. */
static bool is_control(uint32_t code) {
    return code < 0x20 || (code >= 0x7F && code <= 0x9F) || code == 0x061C ||
           (code >= 0x200E && code <= 0x200F) || (code >= 0x2028 && code <= 0x202E) ||
           (code >= 0x2066 && code <= 0x2069);
}

static size_t get_column_count(uint32_t code) {
#ifdef _WIN32 /* whose C library has no wcwidth() */
    (void)code;
    return 1;
#else
    /* The output is UTF-8 whatever the user's locale is. */
    static locale_t utf8_locale;
    if (!utf8_locale) {
        utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    }
    locale_t previous_locale = uselocale(utf8_locale);
    const int column_count = wcwidth((wchar_t)code);
    uselocale(previous_locale);
    return column_count < 0 ? 1 : (size_t)column_count;
#endif
}

/* One character as it is written to a terminal. */
struct glyph {
    char text[8];
    size_t width;
};

static struct glyph read_glyph(const char **text) {
    const struct character character = decode_character(*text);
    struct glyph glyph = {0};
    if (character.code != NOT_UTF8 && !is_control(character.code)) {
        memcpy(glyph.text, *text, character.length);
        glyph.width = get_column_count(character.code);
    } else {
        const bool is_one_byte = character.length == 1;
        const uint16_t code = is_one_byte ? (unsigned char)**text : (uint16_t)character.code;
        (void)snprintf(glyph.text, sizeof glyph.text, is_one_byte ? "\\x%02x" : "\\u%04x", code);
        glyph.width = strlen(glyph.text);
    }
    *text += character.length;
    return glyph;
}

void print_text(FILE *stream, const char *text) {
    while (*text) {
        fputs(read_glyph(&text).text, stream);
    }
}

void report_error(const anymul_error *error) {
    fflush(stdout);
    fputs("anymul: ", stderr);
    print_text(stderr, error->message);
    fputc('\n', stderr);
}

size_t get_text_width(const char *text) {
    size_t width = 0;
    while (*text) {
        width += read_glyph(&text).width;
    }
    return width;
}

void print_padded(FILE *stream, const char *text, size_t width) {
    print_text(stream, text);
    fprintf(stream, "%*s", (int)(width - min_u64(width, get_text_width(text))), "");
}

void print_json_bytes(FILE *stream, const char *bytes, size_t size_bytes) {
    fputc('"', stream);
    for (size_t offset = 0; offset < size_bytes;) {
        char text[MAX_CHARACTER_BYTES] = {0}; /* so that decoding reads nothing past the end */
        memcpy(text, bytes + offset, (size_t)min_u64(sizeof text, size_bytes - offset));
        const struct character character = decode_character(text);
        const uint32_t code = character.code;
        if (code == '"' || code == '\\') {
            fprintf(stream, "\\%c", *text);
        } else if (code == NOT_UTF8 || is_control(code)) {
            fprintf(stream, "\\u%04" PRIx32, code == NOT_UTF8 ? REPLACEMENT_CHARACTER : code);
        } else {
            fwrite(text, 1, character.length, stream);
        }
        offset += character.length;
    }
    fputc('"', stream);
}

void print_json_string(FILE *stream, const char *text) {
    print_json_bytes(stream, text, strlen(text));
}

void print_csv_field(FILE *stream, const char *text) {
    const char first = text[strspn(text, " ")];
    const bool is_formula = first && strchr("=+-@", first);
    if (!is_formula && !strpbrk(text, "\",;")) {
        print_text(stream, text);
        return;
    }
    fputs(is_formula ? "\"'" : "\"", stream);
    while (*text) {
        if (*text == '"') {
            fputc('"', stream);
        }
        fputs(read_glyph(&text).text, stream);
    }
    fputc('"', stream);
}

struct label format_byte_count(uint64_t size_bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
    double size = (double)size_bytes;
    size_t unit = 0;
    for (; size >= 999.95 && unit + 1 < COUNT_OF(units); unit++) {
        size /= 1000;
    }
    struct label label;
    (void)snprintf(label.text, sizeof label.text, "%.*f %s", unit ? 1 : 0, size, units[unit]);
    return label;
}
