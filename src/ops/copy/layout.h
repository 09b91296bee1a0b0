/* Rewrites views so that they address the same elements in a form that copies faster. */
#ifndef ANYMUL_OPS_COPY_LAYOUT_H
#define ANYMUL_OPS_COPY_LAYOUT_H

#include "ops/tensor_view.h"

static inline uint32_t get_block_values(const anymul_tensor_view *view) {
    return anymul_type_describe(view->type).block_values;
}

/* Whether consecutive elements or blocks along `dimension` are adjacent in memory. */
static inline bool is_contiguous_along(const anymul_tensor_view *view, int dimension) {
    return view->stride_bytes[dimension] == anymul_type_describe(view->type).block_bytes;
}

void anymul_swap_dimensions(anymul_tensor_view *view, int first, int second);

/* Gives the view other sizes with as many elements. False, and no change, if no strides do that. */
bool anymul_reshape_view(anymul_tensor_view *view, const uint32_t sizes[MAX_DIMENSIONS]);

/* For two views of one shape: orders the dimensions by the strides of y, and merges those that are
 * dense in both. If x is then contiguous along another dimension than 0, that becomes 1. */
void anymul_coalesce_dimensions(anymul_tensor_view *x, anymul_tensor_view *y);

/* Views of one type need no conversion: retypes their rows as words or halfwords, if possible. */
void anymul_retype_as_words(anymul_tensor_view *x, anymul_tensor_view *y);

#endif
