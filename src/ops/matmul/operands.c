#include "ops/matmul/operands.h"

#include "core/arithmetic.h"
#include "core/half.h"
#include "weights/pack.h"
#include "weights/shards.h"

/* Shaders count in elements, or in the halfwords that blocks are aligned to. */
static uint32_t get_unit_shift(const struct operand *operand) {
    return operand->format->block_bytes == 4 ? 2 : 1;
}

static uint32_t get_stride(const struct operand *operand, enum axis axis) {
    return (uint32_t)(operand->stride_bytes[axis] >> get_unit_shift(operand));
}

/* Binds from the aligned address before the operand, and returns where in there it starts. */
static uint32_t bind_operand(const struct operand_context *context, enum binding_slot slot,
                             struct matmul_dispatch *dispatch) {
    const struct operand *operand = &context->matmul->operands[slot];
    const struct byte_range range = anymul_get_operand_range(operand, context->iteration_range);
    const uint64_t padding = range.offset_bytes & (context->capabilities->binding_alignment - 1);
    if (range.size_bytes) {
        dispatch->bindings[slot] =
            (struct binding){operand->buffer.handle, range.offset_bytes - padding,
                             round_up(padding + range.size_bytes, 4)};
    }
    const uint32_t start = (uint32_t)padding >> get_unit_shift(operand);
    if (slot == BINDING_SCALES) {
        dispatch->parameters.flags |= start << 24;
    } else if (slot != BINDING_W) {
        dispatch->parameters.starts |= start << 8 * (slot - BINDING_X);
    }
    return start;
}

/* Whether every row starts at a multiple of `bytes`, a power of two, and is contiguous. */
static bool rows_are_aligned(const struct operand *operand,
                             const struct iteration_range *iteration_range, enum axis columns,
                             uint32_t start, uint32_t bytes) {
    uint64_t bits = (uint64_t)start << get_unit_shift(operand) |
                    (uint64_t)iteration_range->count[columns] << get_unit_shift(operand);
    for (int axis = 0; axis < AXIS_COUNT; axis++) {
        bits |= axis != (int)columns && iteration_range->count[axis] > 1
                    ? operand->stride_bytes[axis]
                    : 0;
    }
    return !operand->transposed && (bits & (bytes - 1)) == 0;
}

static enum access select_float_access(const struct operand *operand,
                                       const struct iteration_range *iteration_range,
                                       uint32_t start) {
    if (!rows_are_aligned(operand, iteration_range, AXIS_K, start, 16)) {
        return ACCESS_SCALAR;
    }
    return iteration_range->count[AXIS_K] % TILE_COLUMNS == 0 ? ACCESS_WHOLE : ACCESS_ALIGNED;
}

/* ---- W -------------------------------------------------------------------------------------- */

static uint64_t first_matrix(const anymul_weights *weights,
                             const struct iteration_range *iteration_range) {
    return (uint64_t)iteration_range->start[AXIS_MATRIX1] * weights->batches[0] +
           iteration_range->start[AXIS_MATRIX0];
}

uint32_t anymul_find_first_shard(const anymul_weights *weights,
                                 const struct iteration_range *iteration_range) {
    return anymul_find_shard_index(weights, first_matrix(weights, iteration_range),
                                   iteration_range->start[AXIS_ROW] / weights->panel_outputs);
}

uint32_t anymul_find_last_shard(const anymul_weights *weights,
                                const struct iteration_range *iteration_range) {
    const uint64_t matrices =
        (uint64_t)iteration_range->count[AXIS_MATRIX0] * iteration_range->count[AXIS_MATRIX1];
    const uint32_t last_row =
        iteration_range->start[AXIS_ROW] + (iteration_range->count[AXIS_ROW] - 1);
    return anymul_find_shard_index(weights, first_matrix(weights, iteration_range) + matrices - 1,
                                   last_row / weights->panel_outputs);
}

static void bind_packed_weights(const anymul_weights *weights,
                                const struct iteration_range *iteration_range,
                                struct matmul_dispatch *dispatch) {
    const uint32_t index = anymul_find_first_shard(weights, iteration_range);
    const struct shard shard = anymul_get_shard(weights, index);
    const anymul_memory *memory = &weights->shards[index];
    dispatch->bindings[BINDING_W] =
        (struct binding){memory->buffer.handle, memory->offset_bytes, shard.size_bytes};
    dispatch->variant.layout = weights->format->layout;
    dispatch->variant.w_access = ACCESS_PACKED;

    const uint64_t panel =
        (first_matrix(weights, iteration_range) - shard.first_matrix) * shard.panel_count +
        (iteration_range->start[AXIS_ROW] / weights->panel_outputs - shard.first_panel);
    struct matmul_parameters *p = &dispatch->parameters;
    p->w_offset = (uint32_t)((weights->table_bytes + panel * weights->panel_bytes) / 4);
    p->w_stride = (uint32_t)(weights->panel_bytes / 4);
    p->w_stride0 = p->w_stride * shard.panel_count;
    p->w_stride1 = p->w_stride0 * weights->batches[0];
    p->first_tile = iteration_range->start[AXIS_K] / TILE_COLUMNS;
    p->row_panel_tiles = (uint32_t)divide_up(weights->k, TILE_COLUMNS);
    p->flags |= weights->gated ? FLAG_GATED : 0;
}

void anymul_bind_w(const struct operand_context *context, struct matmul_dispatch *dispatch) {
    if (context->matmul->weights) {
        bind_packed_weights(context->matmul->weights, context->iteration_range, dispatch);
        return;
    }
    const struct operand *w = &context->matmul->operands[BINDING_W];
    struct matmul_parameters *p = &dispatch->parameters;
    p->w_offset = bind_operand(context, BINDING_W, dispatch);
    p->w_stride = get_stride(w, w->transposed ? AXIS_K : AXIS_ROW);
    p->w_stride0 = get_stride(w, AXIS_MATRIX0);
    p->w_stride1 = get_stride(w, AXIS_MATRIX1);
    p->flags |= w->transposed ? FLAG_W_TRANSPOSED : 0;
    dispatch->variant.layout = w->format->layout;
    dispatch->variant.w_access =
        w->format->block_values > 1 ? ACCESS_BLOCKS
                                    : select_float_access(w, context->iteration_range, p->w_offset);
}

/* ---- The others ----------------------------------------------------------------------------- */

void anymul_bind_x(const struct operand_context *context, struct matmul_dispatch *dispatch) {
    const struct operand *x = &context->matmul->operands[BINDING_X];
    const bool is_shared = slots_share_x(context->matmul);
    const uint32_t start = bind_operand(context, BINDING_X, dispatch);
    struct matmul_parameters *p = &dispatch->parameters;
    p->x_stride = get_stride(x, x->transposed ? AXIS_K : is_shared ? AXIS_REPEAT0 : AXIS_TOKEN);
    p->x_stride0 = get_stride(x, AXIS_REPEAT0);
    p->x_stride1 = get_stride(x, AXIS_REPEAT1);
    p->flags |= (x->transposed ? FLAG_X_TRANSPOSED : 0) | (is_shared ? FLAG_X_BROADCAST : 0);
    dispatch->variant.x_kind = x->format->layout.code_kind;
    dispatch->variant.x_access = select_float_access(x, context->iteration_range, start);
}

void anymul_bind_ids(const struct operand_context *context, struct matmul_dispatch *dispatch) {
    const enum axis selected_axis = has_experts(context->matmul) ? AXIS_MATRIX0 : AXIS_ROW;
    bind_operand(context, BINDING_IDS, dispatch);
    dispatch->parameters.ids_stride =
        get_stride(&context->matmul->operands[BINDING_IDS], AXIS_REPEAT0);
    dispatch->parameters.first_id = context->iteration_range->start[selected_axis];
    dispatch->parameters.id_count = context->matmul->iteration_range.count[selected_axis];
}

void anymul_bind_scale_and_bias(const struct operand_context *context,
                                struct matmul_dispatch *dispatch) {
    const struct operand *bias = &context->matmul->operands[BINDING_BIAS];
    struct matmul_parameters *p = &dispatch->parameters;
    p->scale_bits = float_to_bits(context->matmul->scale);
    if (context->matmul->operands[BINDING_SCALES].format && !context->matmul->has_residual) {
        bind_operand(context, BINDING_SCALES, dispatch);
        p->flags |= FLAG_SCALES;
    }
    const uint32_t k_end =
        context->iteration_range->start[AXIS_K] + context->iteration_range->count[AXIS_K];
    if (bias->format && k_end == context->matmul->iteration_range.count[AXIS_K]) {
        bind_operand(context, BINDING_BIAS, dispatch);
        p->bias_stride = get_stride(bias, AXIS_MATRIX0);
        p->bias_gap = (uint32_t)(bias->gap_bytes / sizeof(float));
        p->flags |= FLAG_BIAS;
    }
}

void anymul_bind_y(const struct operand_context *context, struct matmul_dispatch *dispatch) {

    static const uint32_t combinations[] = {0, FLAG_ADD, FLAG_MULTIPLY};
    const struct matmul_desc *matmul = context->matmul;
    const struct operand *y = &matmul->operands[BINDING_Y];
    const enum axis columns = matmul->operation == ANYMUL_GET_ROWS ? AXIS_K : AXIS_ROW;
    const uint32_t start = bind_operand(context, BINDING_Y, dispatch);
    const bool has_pairs =
        rows_are_aligned(y, context->iteration_range, columns, start, 2 * y->format->block_bytes);

    struct matmul_parameters *p = &dispatch->parameters;
    p->y_stride = get_stride(y, y->transposed ? columns : AXIS_TOKEN);
    p->y_stride0 = get_stride(y, AXIS_REPEAT0);
    p->y_stride1 = get_stride(y, AXIS_REPEAT1);
    p->flags |= get_activation_flag(matmul->activation) | combinations[matmul->combine] |
                (y->transposed ? FLAG_Y_TRANSPOSED : 0) | (has_pairs ? FLAG_Y_PAIRS : 0) |
                (matmul->weights && matmul->weights->gated ? FLAG_GATED : 0);
    dispatch->variant.y_kind = y->format->layout.code_kind;
    dispatch->variant.has_residual = matmul->has_residual;
    if (matmul->has_residual) {
        bind_operand(context, BINDING_SCALES, dispatch);
    }
}
