#include "ops/tensor_view.h"

#include "core/arithmetic.h"
#include "core/error.h"
#include "ops/host_floats.h"
#include "weights/formats/superblock.h"

#include <inttypes.h>
#include <stdio.h>

/* Blocks count as one. */
static uint32_t count_steps(const anymul_tensor_view *view, int dimension) {
    return view->sizes[dimension] / (dimension ? 1 : anymul_type_describe(view->type).block_values);
}

static anymul_status check_type(const char *name, anymul_type type, uint64_t types,
                                anymul_error *error) {
    if ((unsigned)type < ANYMUL_TYPE_LIMIT && types & TYPE_BIT(type)) {
        return ANYMUL_OK;
    }
    char names[ANYMUL_TYPE_LIMIT * sizeof ", IQ2_XXS"] = "";
    size_t length = 0;
    for (anymul_type allowed = 0; allowed < ANYMUL_TYPE_LIMIT; allowed++) {
        if (types & TYPE_BIT(allowed)) {
            length += (size_t)snprintf(names + length, sizeof names - length, "%s%s",
                                       length ? ", " : "", anymul_type_describe(allowed).name);
        }
    }
    const char *type_name = anymul_type_describe(type).name;
    return FAIL(error, ANYMUL_ERROR_ARGUMENT, "%s.type (%d, %s) must be one of %s", name, (int)type,
                type_name ? type_name : "unknown", names);
}

anymul_status anymul_normalize_view(const char *name, uint64_t types, anymul_tensor_view *view,
                                    anymul_error *error) {
    TRY(check_type(name, view->type, types, error));
    const anymul_type_info type = anymul_type_describe(view->type);
    const uint32_t alignment = type.block_values > 1 ? 2 : type.block_bytes;
    REQUIRE(error, view->offset_bytes % alignment == 0,
            "%s.offset_bytes (%" PRIu64 ") must be a multiple of %u for %s", name,
            view->offset_bytes, alignment, type.name);
    uint64_t dense_stride = type.block_bytes;
    for (int i = 0; i < MAX_DIMENSIONS; i++) {
        REQUIRE(error, view->stride_bytes[i] % type.block_bytes == 0,
                "%s.stride_bytes[%d] (%" PRIu64 ") must be a multiple of the element size (%u)",
                name, i, view->stride_bytes[i], type.block_bytes);
        view->sizes[i] = view->sizes[i] ? view->sizes[i] : 1;
        view->stride_bytes[i] = view->stride_bytes[i] ? view->stride_bytes[i] : dense_stride;
        dense_stride = multiply_sizes(view->stride_bytes[i], count_steps(view, i));
    }
    REQUIRE(error, view->sizes[0] % type.block_values == 0,
            "%s.sizes[0] (%u) must be a multiple of the block size of %s (%u)", name,
            view->sizes[0], type.name, type.block_values);
    return anymul_check_bounds(name, view->buffer, anymul_get_view_range(view), error);
}

struct byte_range anymul_get_view_range(const anymul_tensor_view *view) {
    uint64_t size_bytes = anymul_type_describe(view->type).block_bytes;
    for (int i = 0; i < MAX_DIMENSIONS; i++) {
        size_bytes =
            add_sizes(size_bytes, multiply_sizes(count_steps(view, i) - 1, view->stride_bytes[i]));
    }
    return (struct byte_range){view->offset_bytes, size_bytes};
}

bool anymul_view_overlaps_itself(const anymul_tensor_view *view) {
    uint32_t counts[MAX_DIMENSIONS];
    for (int i = 0; i < MAX_DIMENSIONS; i++) {
        counts[i] = count_steps(view, i);
    }
    return anymul_strides_overlap(anymul_type_describe(view->type).block_bytes, counts,
                                  view->stride_bytes, MAX_DIMENSIONS);
}

bool anymul_views_are_equal(const anymul_tensor_view *a, const anymul_tensor_view *b) {
    bool are_equal =
        a->type == b->type && a->buffer.handle == b->buffer.handle &&
        (uintptr_t)a->buffer.host + a->offset_bytes == (uintptr_t)b->buffer.host + b->offset_bytes;
    for (int i = 0; i < MAX_DIMENSIONS; i++) {
        are_equal &= a->sizes[i] == b->sizes[i] &&
                     (a->sizes[i] == 1 || a->stride_bytes[i] == b->stride_bytes[i]);
    }
    return are_equal;
}

uint64_t anymul_count_rows(const anymul_tensor_view *view) {
    return multiply_sizes((uint64_t)view->sizes[1] * view->sizes[2], view->sizes[3]);
}

uint64_t anymul_count_elements(const anymul_tensor_view *view) {
    return multiply_sizes(view->sizes[0], anymul_count_rows(view));
}

uint64_t anymul_get_element_offset(const anymul_tensor_view *view,
                                   const uint32_t index[MAX_DIMENSIONS]) {
    const uint32_t block_values = anymul_type_describe(view->type).block_values;
    uint64_t offset = view->offset_bytes;
    for (int i = 0; i < MAX_DIMENSIONS; i++) {
        offset += index[i] % view->sizes[i] / (i ? 1 : block_values) * view->stride_bytes[i];
    }
    return offset;
}

double anymul_load_element(const anymul_tensor_view *view, const uint32_t index[MAX_DIMENSIONS]) {
    const uint32_t block_values = anymul_type_describe(view->type).block_values;
    const uint8_t *block =
        (const uint8_t *)view->buffer.host + anymul_get_element_offset(view, index);
    if (block_values == 1) {
        return anymul_load_float(view->type, block);
    }
    float values[SUPERBLOCK_VALUES];
    anymul_decode(view->type, block, block_values, values, NULL);
    return values[index[0] % block_values];
}

bool anymul_advance_index(const anymul_tensor_view *view, uint32_t first_dimension,
                          uint32_t index[MAX_DIMENSIONS]) {
    for (uint32_t i = first_dimension; i < MAX_DIMENSIONS; i++) {
        if (++index[i] < view->sizes[i]) {
            return true;
        }
        index[i] = 0;
    }
    return false;
}
