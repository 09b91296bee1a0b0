#include "ops/row_dispatch.h"

#include "core/arithmetic.h"

/* The fewest invocations whose tile covers a row. The row count has no effect, so a row's result is
 * the same in any batch. */
static uint32_t get_log2_threads_per_row(uint32_t row_size, uint32_t tile_vectors,
                                         uint32_t threads) {
    const uint64_t required = min_u64(divide_up(row_size, UINT64_C(4) * tile_vectors), threads);
    uint32_t exponent = 0;
    while (UINT64_C(1) << exponent < required) {
        exponent++;
    }
    return exponent;
}

static struct row_constants get_constants(const struct row_launch *launch,
                                          const struct portable_dispatch *dispatch) {
    uint32_t periods[ROW_SLOTS][MAX_DIMENSIONS] = {0};
    for (int slot = 1; slot < ROW_SLOTS; slot++) {
        const bool is_input = !(launch->shader->written_slots >> slot & 1);
        for (int i = 0; is_input && i < MAX_DIMENSIONS; i++) {
            const uint32_t size = dispatch->views[slot].sizes.at[i];
            periods[slot][i] = size > 1 && size < launch->shape->sizes[i] ? size : 0;
        }
    }
    const uint32_t *sizes = launch->shape->sizes;
    const uint32_t threads = dispatch->constants.threads;
    const uint32_t default_vectors = sizes[0] <= 4 * threads ? 1 : MAX_TILE_VECTORS;
    const uint32_t tile_vectors = launch->tile_vectors ? launch->tile_vectors : default_vectors;
    /* The reductions gain little from rank 1, and would have more variants to warm. */
    const bool is_flat =
        sizes[1] == 1 && launch->tile_vectors &&
        UINT32_C(1) << get_log2_threads_per_row(sizes[0], tile_vectors, threads) == threads;
    const uint32_t rank = sizes[2] > 1 || sizes[3] > 1 ? 4 : is_flat ? 1 : 2;
    struct row_constants constants = {.kind = launch->kind,
                                      .tile_vectors = tile_vectors,
                                      .rank = rank,
                                      .has_chunks = rank > 1 && launch->chunk_count > 1};
    memcpy((char *)&constants + offsetof(struct row_constants, period_1_0), periods + 1,
           sizeof periods - sizeof periods[0]);
    return constants;
}

anymul_status anymul_append_row_dispatch(const struct capabilities *capabilities,
                                         const struct row_launch *launch, struct plan *plan,
                                         anymul_error *error) {
    const anymul_tensor_view *views[MAX_NODE_OPERANDS];
    for (int slot = 0; slot < MAX_NODE_OPERANDS; slot++) {
        const anymul_tensor_view *view = launch->views[slot];
        views[slot] = view && (slot >= ROW_SLOTS || buffer_is_given(view->buffer)) ? view : NULL;
    }
    struct portable_dispatch dispatch = anymul_bind_views(capabilities, launch->shader, views);
    if (launch->threads) {
        dispatch.constants.threads = launch->threads;
    }
    const struct row_constants constants = get_constants(launch, &dispatch);
    const struct shader_view *bound = dispatch.views;
    struct row_parameters common = {
        .offsets = {{bound[0].offset, bound[1].offset, bound[2].offset, bound[3].offset}},
        .strides_0 = bound[0].strides,
        .strides_1 = bound[1].strides,
        .strides_2 = bound[2].strides,
        .strides_3 = bound[3].strides,
        .log2_threads_per_row = get_log2_threads_per_row(
            launch->shape->sizes[0], constants.tile_vectors, dispatch.constants.threads),
        .chunk_count = launch->chunk_count ? launch->chunk_count : 1,
    };
    memcpy(&common.sizes, launch->shape->sizes, sizeof common.sizes);
    char parameters[MAX_PARAMETER_BYTES];
    memcpy(parameters, &common, sizeof common);
    if (launch->parameters) {
        memcpy(parameters + sizeof common, launch->parameters,
               launch->shader->parameter_bytes - sizeof common -
                   sizeof(struct portable_parameters));
    }
    const uint32_t rows_per_workgroup = dispatch.constants.threads >> common.log2_threads_per_row;
    const struct portable_launch portable = {
        .shader = launch->shader,
        .constants = &constants,
        .parameters = parameters,
        .workgroup_count = multiply_sizes(
            divide_up(anymul_count_rows(launch->shape), rows_per_workgroup), common.chunk_count),
        .products = anymul_count_elements(launch->shape),
    };
    return anymul_append_portable_dispatch(&dispatch, &portable, plan, error);
}

anymul_tensor_view anymul_get_scratch_pairs(const anymul_tensor_view *shape, uint32_t pair_count,
                                            uint64_t offset_bytes) {
    anymul_tensor_view view = {.type = ANYMUL_I64, .offset_bytes = offset_bytes};
    uint64_t size_bytes = sizeof(uint64_t);
    for (int i = 0; i < MAX_DIMENSIONS; i++) {
        view.sizes[i] = i ? shape->sizes[i] : pair_count;
        view.stride_bytes[i] = size_bytes;
        size_bytes = multiply_sizes(size_bytes, view.sizes[i]);
    }
    view.buffer.size_bytes = add_sizes(offset_bytes, size_bytes);
    return view;
}
