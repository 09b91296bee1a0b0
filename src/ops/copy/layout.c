#include "ops/copy/layout.h"

void anymul_swap_dimensions(anymul_tensor_view *view, int first, int second) {
    const anymul_tensor_view original = *view;
    view->sizes[first] = original.sizes[second];
    view->sizes[second] = original.sizes[first];
    view->stride_bytes[first] = original.stride_bytes[second];
    view->stride_bytes[second] = original.stride_bytes[first];
}

bool anymul_reshape_view(anymul_tensor_view *view, const uint32_t sizes[MAX_DIMENSIONS]) {
    const uint32_t block_values = get_block_values(view);
    if (sizes[0] % block_values != 0) {
        return false;
    }
    /* The elements at one stride that no new dimension has taken yet. */
    uint64_t remaining_count = view->sizes[0] / block_values;
    uint64_t stride = view->stride_bytes[0];
    anymul_tensor_view reshaped = *view;
    for (int i = 0, next = 1; i < MAX_DIMENSIONS; i++) {
        const uint32_t count = i ? sizes[i] : sizes[0] / block_values;
        for (; remaining_count % count != 0 && next < MAX_DIMENSIONS; next++) {
            if (remaining_count == 1) {
                stride = view->stride_bytes[next];
            } else if (view->sizes[next] > 1 &&
                       view->stride_bytes[next] != stride * remaining_count) {
                return false;
            }
            remaining_count *= view->sizes[next];
        }
        reshaped.sizes[i] = sizes[i];
        reshaped.stride_bytes[i] = stride;
        stride *= count;
        remaining_count /= count;
    }
    *view = reshaped;
    return true;
}

static uint64_t get_sort_key(const anymul_tensor_view *view, int dimension) {
    return view->sizes[dimension] > 1 ? view->stride_bytes[dimension] : UINT64_MAX;
}

/* Moves the dimension with the smallest stride in `key`, from `first` up, to `first`. */
static void select_smallest_stride(anymul_tensor_view *key, anymul_tensor_view *other, int first) {
    for (int i = first + 1; i < MAX_DIMENSIONS; i++) {
        if (get_sort_key(key, i) < get_sort_key(key, first)) {
            anymul_swap_dimensions(key, first, i);
            anymul_swap_dimensions(other, first, i);
        }
    }
}

static bool is_continued_by(const anymul_tensor_view *view, int inner, int outer) {
    const uint32_t count = view->sizes[inner] / (inner ? 1 : get_block_values(view));
    return view->stride_bytes[outer] == view->stride_bytes[inner] * count &&
           (uint64_t)view->sizes[inner] * view->sizes[outer] <= INT32_MAX;
}

void anymul_coalesce_dimensions(anymul_tensor_view *x, anymul_tensor_view *y) {
    const bool has_blocks = get_block_values(x) > 1 || get_block_values(y) > 1;
    for (int inner = 0; inner < MAX_DIMENSIONS; inner++) {
        if (inner > 0 || !has_blocks) {
            select_smallest_stride(y, x, inner);
        }
        for (int outer = inner + 1; outer < MAX_DIMENSIONS; outer++) {
            select_smallest_stride(y, x, outer);
            if (is_continued_by(x, inner, outer) && is_continued_by(y, inner, outer)) {
                x->sizes[inner] = y->sizes[inner] *= y->sizes[outer];
                x->sizes[outer] = y->sizes[outer] = 1;
            }
        }
    }
    if (!is_contiguous_along(x, 0)) {
        select_smallest_stride(x, y, 1);
    }
}

static uint64_t combine_address_bits(const anymul_tensor_view *view) {
    uint64_t bits = view->offset_bytes;
    for (int i = 1; i < MAX_DIMENSIONS; i++) {
        bits |= view->sizes[i] > 1 ? view->stride_bytes[i] : 0;
    }
    return bits;
}

void anymul_retype_as_words(anymul_tensor_view *x, anymul_tensor_view *y) {
    if (x->type == ANYMUL_I32) {
        x->type = y->type = ANYMUL_F32;
    }
    if (x->type != y->type || !is_contiguous_along(x, 0) || !is_contiguous_along(y, 0)) {
        return;
    }
    const uint64_t row_bytes = x->sizes[0] / get_block_values(x) * x->stride_bytes[0];
    const bool has_words = (row_bytes | combine_address_bits(x) | combine_address_bits(y)) % 4 == 0;
    x->type = y->type = has_words ? ANYMUL_F32 : ANYMUL_F16;
    x->stride_bytes[0] = y->stride_bytes[0] = has_words ? 4 : 2;
    x->sizes[0] = y->sizes[0] = (uint32_t)(row_bytes / x->stride_bytes[0]);
}
