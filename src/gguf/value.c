/* The public accessors of metadata, which decode values on demand. */
#include "core/arithmetic.h"
#include "core/half.h"
#include "gguf/model.h"

#include <inttypes.h>

enum { TYPE_WIDTH = 4 };

static anymul_gguf_value decode_scalar(const struct metadata *metadata, anymul_gguf_value_type type,
                                       const char *bytes) {
    const struct value_type_info *info = &anymul_value_types[type];
    const uint64_t bits = load_unsigned(bytes, info->width, metadata->big_endian);
    anymul_gguf_value value = {.type = type};
    if (info->integer_kind == UNSIGNED_INTEGER) {
        value.unsigned_integer = bits;
        value.number = (double)bits;
    } else if (info->integer_kind == SIGNED_INTEGER) {
        const uint64_t sign_bit = UINT64_C(1) << (8 * info->width - 1);
        value.signed_integer = (int64_t)((bits ^ sign_bit) - sign_bit);
        value.number = (double)value.signed_integer;
    } else if (type == ANYMUL_GGUF_BOOL) {
        value.boolean = bits != 0;
    } else if (type == ANYMUL_GGUF_FLOAT32) {
        value.number = float_from_bits((uint32_t)bits);
    } else {
        memcpy(&value.number, &bits, sizeof bits);
    }
    return value;
}

static anymul_gguf_value decode_node(const struct metadata *metadata, uint32_t node_index) {
    const struct value_node node = metadata->nodes[node_index];
    const char *bytes = metadata->bytes + node.offset_bytes;
    switch (node.type) {
    case ANYMUL_GGUF_STRING:
        return (anymul_gguf_value){
            .type = ANYMUL_GGUF_STRING, .count = node.length, .string = bytes};
    case ANYMUL_GGUF_ARRAY:
        return (anymul_gguf_value){
            .type = ANYMUL_GGUF_ARRAY,
            .element_type =
                (anymul_gguf_value_type)load_unsigned(bytes, TYPE_WIDTH, metadata->big_endian),
            .count = (uint32_t)load_unsigned(bytes + TYPE_WIDTH, metadata->count_width,
                                             metadata->big_endian),
            .handle = node_index,
        };
    default: return decode_scalar(metadata, node.type, bytes);
    }
}

uint32_t anymul_gguf_count_keys(const anymul_gguf *model) {
    return model ? model->metadata.key_count : 0;
}

anymul_status anymul_gguf_get_key_value(const anymul_gguf *model, uint32_t index,
                                        anymul_gguf_value *key, anymul_gguf_value *value,
                                        anymul_error *error) {
    REQUIRE(error, model && key && value, "model, key and value must not be NULL");
    const struct metadata *metadata = &model->metadata;
    REQUIRE(error, index < metadata->key_count,
            "index (%" PRIu32 ") must be less than the key count (%" PRIu32 ")", index,
            metadata->key_count);
    *key = decode_node(metadata, metadata->keys[index].node_index);
    *value = decode_node(metadata, metadata->keys[index].node_index + 1);
    return ANYMUL_OK;
}

anymul_status anymul_gguf_get_element(const anymul_gguf *model, const anymul_gguf_value *array,
                                      uint32_t index, anymul_gguf_value *element,
                                      anymul_error *error) {
    REQUIRE(error, model && array && element, "model, array and element must not be NULL");
    const struct metadata *metadata = &model->metadata;
    REQUIRE(error,
            array->handle < metadata->node_count &&
                metadata->nodes[array->handle].type == ANYMUL_GGUF_ARRAY,
            "array (of type %d) must be an array of this model", (int)array->type);
    const struct value_node node = metadata->nodes[array->handle];
    const anymul_gguf_value stored = decode_node(metadata, array->handle);
    REQUIRE(error, index < stored.count,
            "index (%" PRIu32 ") must be less than array.count (%" PRIu32 ")", index, stored.count);
    const size_t width = anymul_value_types[stored.element_type].width;
    const char *elements = metadata->bytes + node.offset_bytes + TYPE_WIDTH + metadata->count_width;
    *element = width ? decode_scalar(metadata, stored.element_type, elements + index * width)
                     : decode_node(metadata, node.first_child + index);
    return ANYMUL_OK;
}

/* ---- Lookup by key -------------------------------------------------------------------------- */

bool anymul_gguf_has_key(const anymul_gguf *model, const char *key) {
    return model && key && anymul_find_key(&model->metadata, key);
}

anymul_status anymul_gguf_find_value(const anymul_gguf *model, const char *key,
                                     anymul_gguf_value *value, anymul_error *error) {
    REQUIRE(error, model && key && value, "model, key and value must not be NULL");
    const struct metadata_key *found = anymul_find_key(&model->metadata, key);
    REQUIRE(error, found, "the model has no metadata key '%.200s'", key);
    *value = decode_node(&model->metadata, found->node_index + 1);
    return ANYMUL_OK;
}

enum {
    BOOL_TYPES = 1 << ANYMUL_GGUF_BOOL,
    STRING_TYPES = 1 << ANYMUL_GGUF_STRING,
    NUMBER_TYPES = ~(BOOL_TYPES | STRING_TYPES | 1 << ANYMUL_GGUF_ARRAY),
    INTEGER_TYPES = NUMBER_TYPES & ~(1 << ANYMUL_GGUF_FLOAT32 | 1 << ANYMUL_GGUF_FLOAT64),
};

/* `result` is the caller's output, which is only checked. */
static anymul_status find_typed_value(const anymul_gguf *model, const char *key, const void *result,
                                      int type_mask, const char *expected, anymul_gguf_value *value,
                                      anymul_error *error) {
    REQUIRE(error, result, "value must not be NULL");
    TRY(anymul_gguf_find_value(model, key, value, error));
    REQUIRE(error, type_mask & 1 << value->type,
            "metadata key '%.200s' has type %s, but must be %s", key,
            anymul_value_types[value->type].name, expected);
    return ANYMUL_OK;
}

anymul_status anymul_gguf_find_uint32(const anymul_gguf *model, const char *key, uint32_t *value,
                                      anymul_error *error) {
    anymul_gguf_value found;
    TRY(find_typed_value(model, key, value, INTEGER_TYPES, "an integer", &found, error));
    REQUIRE(error, found.number >= 0 && found.number <= UINT32_MAX,
            "metadata key '%.200s' (%.15g) must be from 0 to %" PRIu32, key, found.number,
            UINT32_MAX);
    *value = (uint32_t)found.number;
    return ANYMUL_OK;
}

anymul_status anymul_gguf_find_double(const anymul_gguf *model, const char *key, double *value,
                                      anymul_error *error) {
    anymul_gguf_value found;
    TRY(find_typed_value(model, key, value, NUMBER_TYPES, "a number", &found, error));
    *value = found.number;
    return ANYMUL_OK;
}

anymul_status anymul_gguf_find_bool(const anymul_gguf *model, const char *key, bool *value,
                                    anymul_error *error) {
    anymul_gguf_value found;
    TRY(find_typed_value(model, key, value, BOOL_TYPES, "a bool", &found, error));
    *value = found.boolean;
    return ANYMUL_OK;
}

anymul_status anymul_gguf_find_string(const anymul_gguf *model, const char *key, const char **value,
                                      anymul_error *error) {
    anymul_gguf_value found;
    TRY(find_typed_value(model, key, (const void *)value, STRING_TYPES, "a string", &found, error));
    REQUIRE(error, found.string && strlen(found.string) == found.count,
            "metadata key '%.200s' contains a zero byte; read it with anymul_gguf_find_value()",
            key);
    *value = found.string;
    return ANYMUL_OK;
}
