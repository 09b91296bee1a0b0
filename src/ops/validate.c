/* The checks that follow from an operation's lists of operands and attributes. */
#include "core/error.h"
#include "ops/operation.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

double anymul_get_attribute(const anymul_node *node, const struct attribute_info *info) {
    const char *field = (const char *)node + info->offset;
    union {
        float as_float;
        uint32_t as_uint32;
    } value;
    if (info->kind == ATTRIBUTE_BOOL) {
        return *(const bool *)field;
    }
    memcpy(&value, field, sizeof value);
    return info->kind == ATTRIBUTE_FLOAT ? (double)value.as_float : (double)value.as_uint32;
}

static anymul_status check_attribute(const anymul_node *node, const struct attribute_info *info,
                                     anymul_error *error) {
    const double value = anymul_get_attribute(node, info);
    REQUIRE(error, !isnan(value), "%s (NaN) must be a number", info->name);
    uint32_t enumerator_count = 0;
    while (info->enumerators && info->enumerators[enumerator_count]) {
        enumerator_count++;
    }
    REQUIRE(error, info->kind != ATTRIBUTE_ENUM || value < enumerator_count,
            "%s (%.0f) must be an enumerator, from 0 to %u", info->name, value,
            enumerator_count - 1);
    return ANYMUL_OK;
}

static anymul_status check_shape(const anymul_node *node, const struct operand_info *info,
                                 const struct operand_info *output_info, anymul_error *error) {
    const uint32_t *sizes = get_const_operand(node, info)->sizes;
    const uint32_t *output_sizes = get_const_operand(node, output_info)->sizes;
    const bool broadcasts = info->flags & OPERAND_BROADCAST;
    for (int i = 0; i < MAX_DIMENSIONS; i++) {
        const bool is_valid =
            !follows_output(info, i) ||
            (broadcasts ? output_sizes[i] % sizes[i] == 0 : sizes[i] == output_sizes[i]);
        REQUIRE(error, is_valid, "%s.sizes[%d] (%u) must %s %s.sizes[%d] (%u)", info->name, i,
                sizes[i], broadcasts ? "divide" : "equal", output_info->name, i, output_sizes[i]);
    }
    return ANYMUL_OK;
}

static anymul_status check_output(const anymul_node *node, const struct operation *operation,
                                  const struct operand_info *output_info, anymul_error *error) {
    const anymul_tensor_view *output = get_const_operand(node, output_info);
    const struct byte_range range = anymul_get_view_range(output);
    const uint64_t *strides = output->stride_bytes;
    REQUIRE(error, !anymul_view_overlaps_itself(output),
            "%s.stride_bytes (%" PRIu64 ", %" PRIu64 ", %" PRIu64 ", %" PRIu64
            ") must not make its elements overlap",
            output_info->name, strides[0], strides[1], strides[2], strides[3]);
    for (const struct operand_info *info = operation->operands; info->name; info++) {
        const anymul_tensor_view *other = get_const_operand(node, info);
        if (info == output_info || !buffer_is_given(other->buffer) ||
            (info->flags & OPERAND_IN_PLACE && anymul_views_are_equal(output, other))) {
            continue;
        }
        REQUIRE(error,
                !anymul_ranges_overlap(output->buffer, range, other->buffer,
                                       anymul_get_view_range(other)),
                "%s (%" PRIu64 " bytes from byte %" PRIu64 ") must not overlap %s%s",
                output_info->name, range.size_bytes, range.offset_bytes, info->name,
                info->flags & OPERAND_IN_PLACE ? ", unless they are the same view" : "");
    }
    return ANYMUL_OK;
}

static anymul_status check_operands(anymul_node *node, const struct operation *operation,
                                    struct access_list *accesses, anymul_error *error) {
    for (const struct operand_info *info = operation->operands; info->name; info++) {
        anymul_tensor_view *view = get_operand(node, info);
        if (info->flags & OPERAND_OPTIONAL && !buffer_is_given(view->buffer)) {
            continue;
        }
        TRY(anymul_normalize_view(info->name, info->types, view, error));
        TRY(check_shape(node, info, operation->operands, error));
        const bool is_output = info->flags & OPERAND_OUTPUT;
        accesses->entries[accesses->count++] = (struct memory_access){
            info->name, view->buffer, anymul_get_view_range(view), !is_output, is_output};
    }
    for (const struct operand_info *info = operation->operands; info->name; info++) {
        if (info->flags & OPERAND_OUTPUT && buffer_is_given(get_operand(node, info)->buffer)) {
            TRY(check_output(node, operation, info, error));
        }
    }
    return ANYMUL_OK;
}

anymul_status anymul_validate_node(anymul_node *node, struct access_list *accesses,
                                   anymul_error *error) {
    const struct operation *operation = anymul_get_operation(node->op);
    REQUIRE(error, operation, "op (%d) must be an anymul_op", (int)node->op);
    accesses->count = 0;
    for (const struct attribute_info *info = operation->attributes; info && info->name; info++) {
        TRY(check_attribute(node, info, error));
    }
    TRY(check_operands(node, operation, accesses, error));
    return operation->validate ? operation->validate(node, accesses, error) : ANYMUL_OK;
}
