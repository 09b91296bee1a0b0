/* Halves a problem until each of its host operands fits a staging buffer. */
#include "core/arithmetic.h"
#include "core/error.h"
#include "ops/matmul/operands.h"
#include "runtime/staging.h"
#include "runtime/staging_layout.h"
#include "weights/pack.h"

/* Large enough to fill a GPU, and small enough to fit beside a model that nearly fills its memory.
 */
#define MAX_STAGING_BYTES (UINT64_C(256) << 20)

struct tile_splitter {
    const struct matmul_desc *matmul;
    uint64_t limit_bytes;
    tile_visitor visit;
    void *argument;
};

/* Packed weights are addressed in whole row panels. */
static uint32_t get_granularity(enum axis axis) {
    return axis == AXIS_ROW ? PANEL_ROWS : 1;
}

/* The outermost axis along which the operand shrinks, since kernels number a tile's matrices
 * without gaps. A tile needs all of k and all experts. AXIS_COUNT if there is no such axis. */
static enum axis find_split_axis(const struct matmul_desc *matmul, const struct operand *operand,
                                 const struct iteration_range *iteration_range) {
    for (int axis = AXIS_COUNT - 1; axis > AXIS_K; axis--) {
        if (operand->stride_bytes[axis] && iteration_range->count[axis] > get_granularity(axis) &&
            !(axis == AXIS_MATRIX0 && has_experts(matmul))) {
            return axis;
        }
    }
    return AXIS_COUNT;
}

/* Maps the tile's first element to byte 0 of a placeholder buffer. The offset is modulo 2^64. */
static void stage_operand(struct staging_tile *tile, enum binding_slot slot) {
    struct operand *operand = &tile->matmul.operands[slot];
    tile->sources[slot] = *operand;
    tile->has_host_operands = true;
    if (tile->is_compacted[slot]) {
        anymul_compact_operand(operand, &tile->matmul.iteration_range);
    }
    operand->buffer = (anymul_buffer){.handle = UINT64_MAX - slot};
    operand->offset_bytes -=
        anymul_get_operand_range(operand, &tile->matmul.iteration_range).offset_bytes;
}

/* NOLINTNEXTLINE(misc-no-recursion): each level halves an axis. */
static anymul_status visit_range(const struct tile_splitter *splitter,
                                 const struct iteration_range *iteration_range) {
    struct staging_tile tile = {.matmul = *splitter->matmul};
    tile.matmul.iteration_range = *iteration_range;
    for (int slot = 0; slot < OPERAND_COUNT; slot++) {
        const struct operand *operand = &splitter->matmul->operands[slot];
        if (!operand->buffer.host) {
            continue;
        }
        tile.is_compacted[slot] =
            anymul_get_operand_range(operand, iteration_range).size_bytes > splitter->limit_bytes;
        const bool is_too_large =
            tile.is_compacted[slot] &&
            anymul_get_dense_bytes(operand, iteration_range) > splitter->limit_bytes;
        const enum axis axis =
            is_too_large ? find_split_axis(splitter->matmul, operand, iteration_range) : AXIS_COUNT;
        if (axis != AXIS_COUNT) {
            struct iteration_range half = *iteration_range;
            half.count[axis] =
                (uint32_t)round_up(iteration_range->count[axis] / 2, get_granularity(axis));
            TRY(visit_range(splitter, &half));
            half.start[axis] += half.count[axis];
            half.count[axis] = iteration_range->count[axis] - half.count[axis];
            return visit_range(splitter, &half);
        }
        stage_operand(&tile, slot);
    }
    return splitter->visit(splitter->argument, &tile);
}

anymul_status anymul_visit_tiles(const anymul_device *device, const anymul_problem *problem,
                                 tile_visitor visit, void *argument, anymul_error *error) {
    struct matmul_desc matmul;
    TRY(anymul_validate_problem(device, problem, &matmul, error));
    const uint64_t limit_bytes =
        min_u64(MAX_STAGING_BYTES, device->device_properties.info.max_buffer_bytes / 4 * 4);
    return visit_range(&(struct tile_splitter){&matmul, limit_bytes, visit, argument},
                       &matmul.iteration_range);
}
