/* Type lookup by number and by name. */
#include "core/arithmetic.h"
#include "core/error.h"
#include "weights/formats/family.h"

static const struct format *const families[] = {anymul_float_formats, anymul_simple_formats,
                                                anymul_k_formats, anymul_nonlinear_formats,
                                                anymul_grid_formats};

/* By their GGUF numbers. A reader needs their sizes to skip such tensors. */
static const anymul_type_info non_weight_types[ANYMUL_TYPE_LIMIT] = {
    [9] = {"Q8_1", 32, 36, false}, [15] = {"Q8_K", 256, 292, false}, [24] = {"I8", 1, 1, false},
    [25] = {"I16", 1, 2, false},   [26] = {"I32", 1, 4, false},      [27] = {"I64", 1, 8, false},
    [28] = {"F64", 1, 8, false},
};

const struct format *anymul_get_format(anymul_type type) {
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        for (const struct format *format = families[i]; format->name; format++) {
            if (format->type == type) {
                return format;
            }
        }
    }
    return NULL;
}

anymul_type_info anymul_type_describe(anymul_type type) {
    const struct format *format = anymul_get_format(type);
    if (format) {
        return (anymul_type_info){format->name, format->block_values, format->block_bytes, true};
    }
    return (uint32_t)type < ANYMUL_TYPE_LIMIT ? non_weight_types[type] : (anymul_type_info){0};
}

/* Not by toupper, whose answer depends on the caller's locale. */
static bool equals_ignoring_case(const char *text, const char *uppercase) {
    for (; *uppercase; text++, uppercase++) {
        if ((*text >= 'a' && *text <= 'z' ? *text - 'a' + 'A' : *text) != *uppercase) {
            return false;
        }
    }
    return *text == '\0';
}

anymul_status anymul_type_parse(const char *name, anymul_type *type, anymul_error *error) {
    REQUIRE(error, name && type, "name and type must not be NULL");
    for (anymul_type candidate = 0; candidate < ANYMUL_TYPE_LIMIT; candidate++) {
        const struct format *format = anymul_get_format(candidate);
        if (format && equals_ignoring_case(name, format->name)) {
            *type = candidate;
            return ANYMUL_OK;
        }
    }
    return FAIL(error, ANYMUL_ERROR_ARGUMENT,
                "no weight type is named '%.64s'; names look like F16, Q8_0 or Q4_K", name);
}
