/* An .npy file is a magic string, a version, a header written as a Python dict, and the values. */
#include "tools/cli/npy.h"

#include "core/half.h"
#include "tools/cli/inputs.h"
#include "tools/cli/output.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = sizeof MAGIC - 1, VERSION_BYTES = 2, VALUE_BYTES = 4 };

static uint64_t read_bits(const uint8_t *bytes, size_t width, bool big_endian) {
    uint64_t bits = 0;
    for (size_t i = 0; i < width; i++) {
        bits = bits << 8 | bytes[big_endian ? i : width - 1 - i];
    }
    return bits;
}

static uint64_t count_values(struct shape shape) {
    uint64_t count = 1;
    for (uint32_t axis = 0; axis < shape.rank; axis++) {
        count = multiply_sizes(count, shape.sizes[axis]);
    }
    return count;
}

anymul_status allocate_array(struct array *array, anymul_error *error) {
    const uint64_t size_bytes = multiply_sizes(count_values(array->shape), VALUE_BYTES);
    array->values = size_bytes <= PTRDIFF_MAX ? malloc((size_t)max_u64(size_bytes, 1)) : NULL;
    if (!array->values) {
        return FAIL(error, ANYMUL_ERROR_MEMORY, "out of host memory for an array of %s",
                    format_shape(array->shape).text);
    }
    array->size_bytes = (size_t)size_bytes;
    return ANYMUL_OK;
}

/* ---- The header's text ---------------------------------------------------------------------- */

struct npy_header {
    char type[16]; /* such as "<f4" */
    bool fortran_order;
    struct shape shape; /* its rank may exceed MAX_RANK */
};

static void skip_spaces(const char **text) {
    *text += strspn(*text, " \t\r\n");
}

/* Each consume function advances `text` past its token, if that is at the start. */
static bool consume_token(const char **text, const char *token) {
    skip_spaces(text);
    const bool matches = strncmp(*text, token, strlen(token)) == 0;
    *text += matches ? strlen(token) : 0;
    return matches;
}

static bool consume_string(const char **text, char *string, size_t size) {
    if (!consume_token(text, "'") && !consume_token(text, "\"")) {
        return false;
    }
    const char quote[] = {(*text)[-1], '\0'};
    const size_t length = strcspn(*text, quote);
    (void)snprintf(string, size, "%.*s", (int)length, *text);
    *text += length;
    return consume_token(text, quote);
}

static bool consume_size(const char **text, uint64_t *size) {
    skip_spaces(text);
    const size_t length = strspn(*text, "0123456789");
    *size = strtoull(*text, NULL, 10);
    *text += length;
    consume_token(text, "L"); /* as Python 2 wrote long integers */
    return length > 0;
}

static bool consume_shape(const char **text, struct shape *shape) {
    if (!consume_token(text, "(")) {
        return false;
    }
    uint64_t size = 0;
    shape->rank = 0;
    for (bool has_next = true; has_next && consume_size(text, &size);
         has_next = consume_token(text, ",")) {
        shape->sizes[min_u64(shape->rank++, MAX_RANK - 1)] = size;
    }
    return consume_token(text, ")");
}

enum { HAS_TYPE = 1, HAS_ORDER = 2, HAS_SHAPE = 4 };

/* Returns the HAS_ flag of the consumed item, or zero. */
static unsigned consume_item(const char **text, struct npy_header *header) {
    char key[16];
    if (!consume_string(text, key, sizeof key) || !consume_token(text, ":")) {
        return 0;
    }
    if (strcmp(key, "descr") == 0) {
        return consume_string(text, header->type, sizeof header->type) ? HAS_TYPE : 0;
    }
    if (strcmp(key, "fortran_order") == 0) {
        header->fortran_order = consume_token(text, "True");
        return header->fortran_order || consume_token(text, "False") ? HAS_ORDER : 0;
    }
    return strcmp(key, "shape") == 0 && consume_shape(text, &header->shape) ? HAS_SHAPE : 0;
}

static bool parse_dict(const char *text, struct npy_header *header) {
    unsigned items = 0;
    bool is_valid = consume_token(&text, "{");
    while (is_valid && !consume_token(&text, "}")) {
        const unsigned item = consume_item(&text, header);
        items |= item;
        is_valid = item && (consume_token(&text, ",") || *text == '}');
    }
    return is_valid && items == (HAS_TYPE | HAS_ORDER | HAS_SHAPE);
}

/* ---- Reading -------------------------------------------------------------------------------- */

struct reader {
    const char *name;
    struct file_mapping remaining; /* the bytes not yet read */
    struct npy_header header;
    bool big_endian, is_signed;
    size_t width; /* of a value */
};

static anymul_status read_bytes(struct reader *reader, uint64_t count, const uint8_t **bytes,
                                anymul_error *error) {
    if (count > reader->remaining.size) {
        return FAIL(error, ANYMUL_ERROR_FILE,
                    "%s is incomplete: it lacks %" PRIu64 " bytes or more", reader->name,
                    count - reader->remaining.size);
    }
    *bytes = reader->remaining.data;
    reader->remaining =
        (struct file_mapping){*bytes + count, reader->remaining.size - (size_t)count};
    return ANYMUL_OK;
}

static anymul_status read_header_length(struct reader *reader, uint64_t *length,
                                        anymul_error *error) {
    if (reader->remaining.size < MAGIC_BYTES ||
        memcmp(reader->remaining.data, MAGIC, MAGIC_BYTES) != 0) {
        return FAIL(error, ANYMUL_ERROR_FILE, "%s is not an .npy file; numpy.save() writes one",
                    reader->name);
    }
    const uint8_t *bytes = NULL;
    TRY(read_bytes(reader, MAGIC_BYTES + VERSION_BYTES, &bytes, error));
    const int version = bytes[MAGIC_BYTES];
    if (version < 1 || version > 3) {
        return FAIL(error, ANYMUL_ERROR_UNSUPPORTED,
                    "%s has .npy version %d, and anymul reads versions 1 to 3", reader->name,
                    version);
    }
    const size_t width = version == 1 ? 2 : 4;
    TRY(read_bytes(reader, width, &bytes, error));
    *length = read_bits(bytes, width, false);
    return ANYMUL_OK;
}

static anymul_status read_header(struct reader *reader, anymul_error *error) {
    uint64_t length = 0;
    TRY(read_header_length(reader, &length, error));
    if (length > NPY_MAX_HEADER_BYTES) {
        return FAIL(error, ANYMUL_ERROR_UNSUPPORTED,
                    "%s has a header of %" PRIu64 " bytes, which exceeds the limit of %d bytes",
                    reader->name, length, NPY_MAX_HEADER_BYTES);
    }
    const uint8_t *bytes = NULL;
    TRY(read_bytes(reader, length, &bytes, error));
    char text[NPY_MAX_HEADER_BYTES + 1];
    memcpy(text, bytes, (size_t)length);
    text[length] = '\0';
    if (!parse_dict(text, &reader->header)) {
        return FAIL(error, ANYMUL_ERROR_FILE,
                    "%s has a corrupt header, or does not contain a numeric array", reader->name);
    }
    if (reader->header.shape.rank > MAX_RANK) {
        return FAIL(error, ANYMUL_ERROR_UNSUPPORTED,
                    "%s has rank %" PRIu32 ", which exceeds the limit of %d dimensions",
                    reader->name, reader->header.shape.rank, MAX_RANK);
    }
    return ANYMUL_OK;
}

static anymul_status read_type(struct reader *reader, enum npy_kind kind, anymul_error *error) {
    const char *type = reader->header.type;
    const bool expects_floats = kind == NPY_FLOATS;
    if (strlen(type) != 3 || !strchr("<>|=", type[0]) ||
        !strchr(expects_floats ? "f" : "iu", type[1]) ||
        !strchr(expects_floats ? "248" : "1248", type[2])) {
        return FAIL(error, ANYMUL_ERROR_UNSUPPORTED, "%s contains values of type '%s', not %s",
                    reader->name, type,
                    expects_floats ? "float16, float32 or float64" : "integers");
    }
    reader->big_endian = type[0] == '>';
    reader->is_signed = type[1] == 'i';
    reader->width = (size_t)(type[2] - '0');
    return ANYMUL_OK;
}

/* Maps `index` in C order to the storage order. */
static size_t get_stored_index(const struct npy_header *header, size_t index) {
    if (!header->fortran_order) {
        return index;
    }
    uint64_t stored = 0;
    for (uint32_t axis = header->shape.rank; axis-- > 0;) {
        stored = stored * header->shape.sizes[axis] + index % header->shape.sizes[axis];
        index = (size_t)(index / header->shape.sizes[axis]);
    }
    return (size_t)stored;
}

static anymul_status convert_id(const struct reader *reader, uint64_t bits, int32_t *id,
                                anymul_error *error) {
    const bool is_negative = reader->is_signed && bits >> (8 * reader->width - 1);
    const uint64_t magnitude =
        is_negative ? (0 - bits) & UINT64_MAX >> (64 - 8 * reader->width) : bits;
    REQUIRE(error, magnitude <= (uint64_t)INT32_MAX + is_negative,
            "%s contains the id %s%" PRIu64 ", which is outside the range of int32", reader->name,
            is_negative ? "-" : "", magnitude);
    *id = (int32_t)(is_negative ? -(int64_t)magnitude : (int64_t)magnitude);
    return ANYMUL_OK;
}

static anymul_status convert_float(const struct reader *reader, uint64_t bits, float *value,
                                   anymul_error *error) {
    if (reader->width < sizeof(double)) {
        *value =
            reader->width == 2 ? half_to_float((uint16_t)bits) : float_from_bits((uint32_t)bits);
        return ANYMUL_OK;
    }
    double double_value = 0;
    memcpy(&double_value, &bits, sizeof double_value);
    *value = (float)double_value;
    if (isinf(*value) && !isinf(double_value)) {
        return FAIL(error, ANYMUL_ERROR_UNSUPPORTED,
                    "%s contains %g, which is too large for float32", reader->name, double_value);
    }
    return ANYMUL_OK;
}

static anymul_status read_values(struct reader *reader, enum npy_kind kind, struct array *array,
                                 anymul_error *error) {
    array->shape = reader->header.shape;
    const uint8_t *stored = NULL;
    TRY(read_bytes(reader, multiply_sizes(count_values(array->shape), reader->width), &stored,
                   error));
    TRY(allocate_array(array, error));
    for (size_t i = 0; i < array->size_bytes / VALUE_BYTES; i++) {
        const uint8_t *bytes = stored + get_stored_index(&reader->header, i) * reader->width;
        const uint64_t bits = read_bits(bytes, reader->width, reader->big_endian);
        if (kind == NPY_IDS) {
            TRY(convert_id(reader, bits, (int32_t *)array->values + i, error));
        } else {
            TRY(convert_float(reader, bits, (float *)array->values + i, error));
        }
    }
    return ANYMUL_OK;
}

anymul_status parse_npy(const char *name, struct file_mapping file, enum npy_kind kind,
                        struct array *array, anymul_error *error) {
    *array = (struct array){0};
    struct reader reader = {.name = name, .remaining = file};
    TRY(read_header(&reader, error));
    TRY(read_type(&reader, kind, error));
    const anymul_status status = read_values(&reader, kind, array, error);
    if (status != ANYMUL_OK) {
        free(array->values);
        *array = (struct array){0};
    }
    return status;
}

anymul_status load_npy(const char *path, enum npy_kind kind, struct array *array,
                       anymul_error *error) {
    *array = (struct array){0};
    struct file_mapping file;
    TRY(register_input(path, error));
    TRY(anymul_map_file(path, &file, error));
    const anymul_status status = parse_npy(path, file, kind, array, error);
    anymul_unmap_file(file);
    return status;
}

/* ---- Writing -------------------------------------------------------------------------------- */

anymul_status save_npy(const char *path, const struct array *array, anymul_error *error) {
    /* A multiple of 64, as NumPy aligns its values, and sufficient for any shape. */
    enum { HEADER_BYTES = 192, DICT_BYTES = HEADER_BYTES - MAGIC_BYTES - VERSION_BYTES - 2 };
    char dict[DICT_BYTES];
    (void)snprintf(dict, sizeof dict, "{'descr': '<f4', 'fortran_order': False, 'shape': %s}",
                   format_shape(array->shape).text);
    char *file = malloc(HEADER_BYTES + array->size_bytes + 1);
    if (!file) {
        return OUT_OF_MEMORY(error);
    }
    (void)snprintf(file, HEADER_BYTES + 1, MAGIC "%c%c%c%c%-*s\n", 1, 0, DICT_BYTES, 0,
                   DICT_BYTES - 1, dict);
    memcpy(file + HEADER_BYTES, array->values, array->size_bytes);
    const anymul_status status = write_output(path, file, HEADER_BYTES + array->size_bytes, error);
    free(file);
    return status;
}
