#include "ops/matmul/fused.h"

#include "core/arithmetic.h"
#include "core/error.h"
#include "core/half.h"
#include "ops/matmul/fused_bindings.h"
#include "ops/matmul/fused_selection.h"
#include "ops/matmul/operands.h"
#include "ops/rope/angles.h"
#include "weights/pack.h"
#include "weights/shards.h"

enum { WORD_BYTES = 4, OUTPUT_FLAG_BITS = 4 };

/* An invocation finishes a pair of rows. */
static bool has_supported_weights(const struct fused_desc *fused) {
    bool is_supported = true;
    for (uint32_t i = 0; i < fused->product_count; i++) {
        const struct fused_product *product = &fused->products[i];
        is_supported &= product->weights->shard_count == 1 && product->weights->m <= INT32_MAX &&
                        anymul_count_fused_rows(product) % 2 == 0;
    }
    return is_supported;
}

static uint32_t get_output_flags(const struct fused_desc *fused,
                                 const struct fused_product *product) {
    return (product->y.type == ANYMUL_F16 ? OUTPUT_F16 : 0) |
           (product->is_rotated ? OUTPUT_ROTATED : 0) |
           (product->is_rotated && anymul_has_neox_rope(fused) ? OUTPUT_NEOX : 0) |
           (product->row_index.type == ANYMUL_I64 ? OUTPUT_I64_INDEX : 0);
}

static uint32_t get_row_stride(const anymul_tensor_view *view) {
    return view->sizes[1] > 1 ? (uint32_t)(view->stride_bytes[1] / WORD_BYTES) : 0;
}

/* Gives a product the next workgroups of the grid, unless it shares those of the gate. */
static void add_product(const struct fused_desc *fused, uint32_t index,
                        struct fused_dispatch *dispatch) {
    const struct fused_product *product = &fused->products[index];
    const anymul_weights *weights = product->weights;
    const struct tiling *tiling = &dispatch->variant.tiling;
    struct fused_parameters *p = &dispatch->parameters;
    p->rows[index] = anymul_count_fused_rows(product);
    p->w_offset[index] = (uint32_t)(weights->table_bytes / WORD_BYTES);
    p->w_panel_stride[index] = (uint32_t)(weights->panel_bytes / WORD_BYTES);
    p->w_matrix_stride[index] = p->w_panel_stride[index] * weights->matrix_panels;
    p->y_stride[index] = get_row_stride(&product->y);
    p->y_rows[index] = product->y.sizes[1];
    dispatch->constants.output_flags |= get_output_flags(fused, product)
                                        << OUTPUT_FLAG_BITS * index;
    if (index > 0) {
        dispatch->constants.later_layouts[index - 1] = weights->format->layout;
    }
    if (buffer_is_given(product->y.buffer)) {
        const uint32_t tile_rows =
            fused->grouping >= GROUPING_GLU ? tiling->warp_tile_rows : count_tile_rows(tiling);
        p->first_workgroup[index] = dispatch->grid[0];
        dispatch->grid[0] += (uint32_t)divide_up(p->rows[index], tile_rows);
    }
    dispatch->products += (uint64_t)p->rows[index] * p->k * max_u64(fused->ids.sizes[0], 1);
}

static void set_parameters(const struct fused_desc *fused, struct fused_parameters *p) {
    p->k = fused->x.sizes[0];
    p->row_panel_tiles = (uint32_t)divide_up(p->k, TILE_COLUMNS);
    p->flags = get_activation_flag(fused->activation);
    p->epsilon_bits = float_to_bits(fused->epsilon);
    p->expert_count = fused->products[0].weights->batches[0];
    p->x_stride = get_row_stride(&fused->x);
    p->expert_weight_stride = get_row_stride(&fused->expert_weights);
    if (buffer_is_given(fused->rope.positions.buffer)) {
        const struct rope_angles angles = anymul_get_rope_angles(&fused->rope);
        memcpy(p->rope_frequencies, &angles, sizeof p->rope_frequencies);
        memcpy(p->rope_yarn, (const char *)&angles + sizeof p->rope_frequencies,
               sizeof p->rope_yarn);
        p->head_size = fused->rope.x.sizes[0];
        p->pair_count = get_rotated_count(&fused->rope) / 2;
    }
}

anymul_status anymul_plan_fused(const struct planner *planner, const struct fused_desc *fused,
                                struct plan *plan, anymul_error *error) {
    const struct capabilities *capabilities = &planner->capabilities;
    const bool has_ids = buffer_is_given(fused->ids.buffer);
    struct fused_dispatch dispatch = {
        .constants = {.product_count = fused->product_count,
                      .grouping = fused->grouping,
                      .norm_vec4s = anymul_count_norm_vec4s(fused)},
        .grid = {0, has_ids && fused->grouping != GROUPING_EXPERT_SUM ? fused->ids.sizes[0] : 1},
    };
    if (!has_supported_weights(fused) ||
        !anymul_bind_fused_operands(capabilities, fused, &dispatch) ||
        !anymul_select_fused_variant(planner, fused, &dispatch.variant)) {
        return ANYMUL_ERROR_UNSUPPORTED;
    }
    set_parameters(fused, &dispatch.parameters);
    for (uint32_t i = 0; i < fused->product_count; i++) {
        add_product(fused, i, &dispatch);
    }
    struct matmul_variant *variant = &dispatch.variant;
    variant->x_kind = CODE_F32;
    variant->x_access = dispatch.parameters.k % TILE_COLUMNS ? ACCESS_ALIGNED : ACCESS_WHOLE;
    variant->routing = has_ids ? ROUTING_IDS : ROUTING_NONE;
    variant->may_flush_f16 = !capabilities->preserves_f16_subnormals;
    variant->has_residual = buffer_is_given(fused->residual.buffer);
    if (max_u64(dispatch.grid[0], dispatch.grid[1]) > capabilities->max_workgroups ||
        dispatch.products > capabilities->max_products) {
        return ANYMUL_ERROR_UNSUPPORTED;
    }
    TRY(anymul_reserve_dispatches(plan, 1, error));
    anymul_encode_fused_dispatch(&dispatch, &plan->dispatches[plan->count++]);
    return ANYMUL_OK;
}
