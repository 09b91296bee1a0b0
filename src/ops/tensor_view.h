/* Sizes, addresses and host access of tensor views. All but anymul_normalize_view() take a view
 * that it has accepted. */
#ifndef ANYMUL_OPS_TENSOR_VIEW_H
#define ANYMUL_OPS_TENSOR_VIEW_H

#include "core/buffer.h"

#include <anymul/graph.h>

enum { MAX_DIMENSIONS = 4 };

#define TYPE_BIT(type) (UINT64_C(1) << (type))
#define FLOAT_TYPES (TYPE_BIT(ANYMUL_F32) | TYPE_BIT(ANYMUL_F16))

#define CACHE_TYPES                                                                                \
    (FLOAT_TYPES | TYPE_BIT(ANYMUL_BF16) | TYPE_BIT(ANYMUL_Q8_0) | TYPE_BIT(ANYMUL_Q4_0))
#define INDEX_TYPES (TYPE_BIT(ANYMUL_I32) | TYPE_BIT(ANYMUL_I64))

/* Fills in the default sizes and strides of the operand `name`, and checks its type, alignment and
 * bounds. */
anymul_status anymul_normalize_view(const char *name, uint64_t types, anymul_tensor_view *view,
                                    anymul_error *error);

/* From its first byte to its last. */
struct byte_range anymul_get_view_range(const anymul_tensor_view *view);

bool anymul_view_overlaps_itself(const anymul_tensor_view *view);
bool anymul_views_are_equal(const anymul_tensor_view *a, const anymul_tensor_view *b);

uint64_t anymul_count_rows(const anymul_tensor_view *view);
uint64_t anymul_count_elements(const anymul_tensor_view *view);

/* The offset of an element in the buffer; for a block type, of its block. An index past a size
 * wraps around, which is how inputs broadcast. */
uint64_t anymul_get_element_offset(const anymul_tensor_view *view,
                                   const uint32_t index[MAX_DIMENSIONS]);

/* An element of a view on the host. */
double anymul_load_element(const anymul_tensor_view *view, const uint32_t index[MAX_DIMENSIONS]);

/* Steps `index` along the dimensions from `first_dimension` up. False once it is back at zero. */
bool anymul_advance_index(const anymul_tensor_view *view, uint32_t first_dimension,
                          uint32_t index[MAX_DIMENSIONS]);

#endif
