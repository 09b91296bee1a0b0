/* Halves the iteration range until each subrange fits the device. A range is planned, and its
 * dispatches are discarded if any of its dispatches breaks a limit, so the limits are checked here
 * and nowhere else. */
#include "ops/matmul/plan.h"

#include "core/arithmetic.h"
#include "core/error.h"
#include "ops/matmul/dispatches.h"
#include "ops/matmul/operands.h"
#include "ops/matmul/selection.h"
#include "weights/pack.h"
#include "weights/shards.h"

#include <inttypes.h>
#include <stdlib.h>

/* Bounds the split count of one dispatch, and the length of a row of converted X. */
#define MAX_K_CHUNK 65536
#define MAX_AXIS_COUNT (UINT64_C(1) << 24)
#define MAX_SCRATCH_BYTES (UINT64_C(512) << 20)

/* What is too large in a range. */
enum excess { EXCESS_NONE, EXCESS_WEIGHTS, EXCESS_TOKEN_ROWS, EXCESS_RESULTS };

struct splitter {
    const struct planner *planner;
    const struct matmul_desc *matmul;
    uint32_t k_chunk;
    struct plan *plan;
    anymul_error *error;
};

/* ---- Limits --------------------------------------------------------------------------------- */

/* Halving rows or token rows does not shorten an operand whose k has the long stride. */
static uint32_t get_max_k_chunk(const struct capabilities *capabilities,
                                const struct matmul_desc *matmul) {
    uint64_t k_chunk = MAX_K_CHUNK;
    for (int slot = BINDING_W; slot <= BINDING_X; slot++) {
        const struct operand *operand = &matmul->operands[slot];
        if (operand->stride_bytes[AXIS_K]) {
            const uint64_t blocks =
                capabilities->max_binding_bytes / 2 / operand->stride_bytes[AXIS_K];
            k_chunk = min_u64(k_chunk, blocks * operand->format->block_values);
        }
    }
    return (uint32_t)max_u64(k_chunk / TILE_COLUMNS, 1) * TILE_COLUMNS;
}

static enum excess find_range_excess(const struct matmul_desc *matmul,
                                     const struct iteration_range *iteration_range) {
    const uint64_t matrices =
        (uint64_t)iteration_range->count[AXIS_MATRIX0] * iteration_range->count[AXIS_MATRIX1];
    if (iteration_range->count[AXIS_ROW] > MAX_AXIS_COUNT ||
        matrices > (has_experts(matmul) ? SORTED_MATRICES : MAX_AXIS_COUNT) ||
        (matmul->weights && anymul_find_first_shard(matmul->weights, iteration_range) !=
                                anymul_find_last_shard(matmul->weights, iteration_range))) {
        return EXCESS_WEIGHTS;
    }
    return anymul_count_token_rows(matmul, iteration_range) > MAX_AXIS_COUNT ? EXCESS_TOKEN_ROWS
                                                                             : EXCESS_NONE;
}

static enum excess find_dispatch_excess(const struct capabilities *capabilities,
                                        const struct dispatch *dispatch) {
    static const enum excess by_binding[BINDING_COUNT] = {
        [BINDING_W] = EXCESS_WEIGHTS,         [BINDING_X] = EXCESS_TOKEN_ROWS,
        [BINDING_Y] = EXCESS_RESULTS,         [BINDING_IDS] = EXCESS_TOKEN_ROWS,
        [BINDING_BIAS] = EXCESS_WEIGHTS,      [BINDING_SCALES] = EXCESS_WEIGHTS,
        [BINDING_WORKSPACE] = EXCESS_RESULTS, [BINDING_METADATA] = EXCESS_RESULTS,
    };
    for (int slot = 0; slot < BINDING_COUNT; slot++) {
        if (dispatch->bindings[slot].size_bytes > capabilities->max_binding_bytes) {
            return by_binding[slot];
        }
    }
    if (dispatch->grid[1] > capabilities->max_workgroups) {
        return EXCESS_WEIGHTS;
    }
    const bool is_too_long = dispatch->grid[0] > capabilities->max_workgroups ||
                             dispatch->grid[2] > capabilities->max_workgroups ||
                             dispatch->products > capabilities->max_products;
    return is_too_long ? EXCESS_RESULTS : EXCESS_NONE;
}

static enum excess try_plan_range(const struct splitter *s,
                                  const struct iteration_range *iteration_range) {
    const struct capabilities *capabilities = &s->planner->capabilities;
    struct plan *plan = s->plan;
    enum excess excess = find_range_excess(s->matmul, iteration_range);
    if (excess) {
        return excess;
    }
    const uint32_t first = plan->count;
    const uint64_t scratch =
        anymul_add_dispatches(s->planner, s->matmul, iteration_range, s->k_chunk, plan);
    for (uint32_t i = first; i < plan->count && !excess; i++) {
        excess = find_dispatch_excess(capabilities, &plan->dispatches[i]);
    }
    if (!excess && scratch > min_u64(capabilities->max_binding_bytes, MAX_SCRATCH_BYTES)) {
        excess = EXCESS_RESULTS;
    }
    if (excess) {
        plan->count = first;
    } else {
        plan->scratch_bytes = max_u64(plan->scratch_bytes, scratch);
    }
    return excess;
}

/* ---- Splitting ------------------------------------------------------------------------------ */

static uint32_t get_split_granularity(enum axis axis) {
    return axis == AXIS_K ? TILE_COLUMNS : axis == AXIS_ROW ? PANEL_ROWS : 1;
}

static bool can_halve(const struct iteration_range *iteration_range, enum axis axis) {
    return iteration_range->count[axis] > get_split_granularity(axis);
}

/* Batches go from the outside in, so that each range still numbers its own without gaps. These
 * yield AXIS_COUNT when nothing is left to cut. */
static enum axis select_weights_axis(const struct iteration_range *iteration_range) {
    return can_halve(iteration_range, AXIS_MATRIX1)   ? AXIS_MATRIX1
           : can_halve(iteration_range, AXIS_MATRIX0) ? AXIS_MATRIX0
           : can_halve(iteration_range, AXIS_ROW)     ? AXIS_ROW
                                                      : AXIS_COUNT;
}

static enum axis select_token_axis(const struct matmul_desc *matmul,
                                   const struct iteration_range *iteration_range) {
    for (int axis = AXIS_MATRIX1; axis >= AXIS_TOKEN; axis--) {
        if (can_halve(iteration_range, axis) && !(axis == AXIS_MATRIX0 && has_experts(matmul))) {
            return axis;
        }
    }
    return AXIS_COUNT;
}

/* Token rows if Y spans more along them, which is usual, and otherwise Y's columns. */
static enum axis select_results_axis(const struct matmul_desc *matmul,
                                     const struct iteration_range *iteration_range) {
    const uint64_t *strides = matmul->operands[BINDING_Y].stride_bytes;
    const enum axis columns = matmul->operation == ANYMUL_GET_ROWS ? AXIS_K : AXIS_ROW;
    const enum axis token_rows = select_token_axis(matmul, iteration_range);
    if (!can_halve(iteration_range, columns)) {
        return token_rows == AXIS_COUNT ? select_weights_axis(iteration_range) : token_rows;
    }
    if (token_rows == AXIS_COUNT) {
        return columns;
    }
    const bool rows_span_more =
        multiply_sizes(strides[token_rows], iteration_range->count[token_rows]) >=
        multiply_sizes(strides[columns], iteration_range->count[columns]);
    return rows_span_more ? token_rows : columns;
}

/* Packed weights are cut where a shard ends, if one does along this axis. */
static uint32_t count_first_half(const struct matmul_desc *matmul,
                                 const struct iteration_range *iteration_range, enum axis axis) {
    const anymul_weights *weights = matmul->weights;
    const uint32_t first = weights ? anymul_find_first_shard(weights, iteration_range) : 0;
    const uint32_t last = weights ? anymul_find_last_shard(weights, iteration_range) : 0;
    if (first == last || axis == AXIS_MATRIX1) {
        return (uint32_t)round_up(iteration_range->count[axis] / 2, get_split_granularity(axis));
    }
    const struct shard middle = anymul_get_shard(weights, first + (last - first + 1) / 2);
    if (axis == AXIS_ROW) {
        return middle.first_panel * weights->panel_outputs - iteration_range->start[AXIS_ROW];
    }
    const uint64_t matrix =
        middle.first_matrix - (uint64_t)iteration_range->start[AXIS_MATRIX1] * weights->batches[0];
    return (uint32_t)max_u64(matrix - iteration_range->start[AXIS_MATRIX0], 1);
}

/* NOLINTNEXTLINE(misc-no-recursion): each level halves an axis. */
static anymul_status plan_range(const struct splitter *s,
                                const struct iteration_range *iteration_range) {
    const uint64_t k_chunk_count = s->matmul->iteration_range.count[AXIS_K] / s->k_chunk + 1;
    TRY(anymul_reserve_dispatches(s->plan, k_chunk_count * MAX_K_CHUNK_DISPATCHES, s->error));
    const enum excess excess = try_plan_range(s, iteration_range);
    if (!excess) {
        return ANYMUL_OK;
    }
    enum axis axis = excess == EXCESS_WEIGHTS ? select_weights_axis(iteration_range)
                     : excess == EXCESS_TOKEN_ROWS
                         ? select_token_axis(s->matmul, iteration_range)
                         : select_results_axis(s->matmul, iteration_range);
    if (axis == AXIS_COUNT && find_range_excess(s->matmul, iteration_range)) {
        axis = AXIS_ROW; /* two gated row panels, each in a shard of its own */
    }
    if (axis == AXIS_COUNT) {
        return FAIL(s->error, ANYMUL_ERROR_UNSUPPORTED,
                    "one tile of the problem exceeds the device's limits: the strides must keep "
                    "each operand of a tile within the binding size (%" PRIu64 " bytes)",
                    s->planner->capabilities.max_binding_bytes);
    }
    struct iteration_range half = *iteration_range;
    half.count[axis] = count_first_half(s->matmul, iteration_range, axis);
    TRY(plan_range(s, &half));
    half.start[axis] += half.count[axis];
    half.count[axis] = iteration_range->count[axis] - half.count[axis];
    return plan_range(s, &half);
}

/* ---- Planning ------------------------------------------------------------------------------- */

static anymul_status check_view(const struct matmul_desc *matmul, anymul_error *error) {
    const struct format *format = matmul->operands[BINDING_W].format;
    const anymul_type type = format->type;
    REQUIRE(error, matmul->operation != ANYMUL_GET_ROWS,
            "weights must not be NULL: ANYMUL_GET_ROWS takes packed weights");
    if (type != ANYMUL_F32 && type != ANYMUL_F16 && type != ANYMUL_BF16 && type != ANYMUL_Q4_0 &&
        type != ANYMUL_Q8_0) {
        return FAIL(error, ANYMUL_ERROR_UNSUPPORTED,
                    "a view of W may be of F32, F16, BF16, Q4_0 or Q8_0; pack %s with "
                    "anymul_weights_create()",
                    format->name);
    }
    return ANYMUL_OK;
}

anymul_status anymul_plan_matmul(const struct planner *planner, const struct matmul_desc *matmul,
                                 struct plan *plan, anymul_error *error) {
    reset_plan(plan);
    if (anymul_matmul_is_empty(matmul)) {
        return ANYMUL_OK;
    }
    if (!matmul->weights) {
        TRY(check_view(matmul, error));
    }
    if (!plan->selection_cache) {
        plan->selection_cache = calloc(1, sizeof *plan->selection_cache);
        if (!plan->selection_cache) {
            return OUT_OF_MEMORY(error);
        }
    }
    const struct splitter splitter = {planner, matmul,
                                      get_max_k_chunk(&planner->capabilities, matmul), plan, error};
    return plan_range(&splitter, &matmul->iteration_range);
}
