/* Works back from the addresses in each dispatch to the iteration range of products that it
 * computes. The iteration ranges tile the problem exactly when their hashes add up to the
 * problem's, but for a chance near 2^-50. */
#include "audit.h"

#include "conformance/samples.h"
#include "core/arithmetic.h"
#include "core/error.h"
#include "weights/pack.h"

/* The latest dispatch that has bound each operand. Packed weights aside, they bind one iteration
 * range. */
struct last_bindings {
    const struct matmul_dispatch *dispatches[OPERAND_COUNT];
};

/* Additive along every axis, as a volume is, but particular to where the iteration range lies. */
static uint64_t hash_range(const struct iteration_range *iteration_range) {
    uint64_t product = 1;
    for (uint64_t axis = 0; axis < AXIS_COUNT; axis++) {
        uint64_t start = axis << 40 | iteration_range->start[axis];
        uint64_t end = start + iteration_range->count[axis];
        product *= draw_random_bits(&end) - draw_random_bits(&start);
    }
    return product;
}

static bool binds_operand(const struct matmul_dispatch *dispatch, int slot) {
    return dispatch->bindings[slot].size_bytes && dispatch->bindings[slot].handle;
}

/* Where the shader finds the operand's first element, in bytes from the start of its buffer. */
static uint64_t get_first_address(const struct matmul_desc *matmul,
                                  const struct matmul_dispatch *dispatch, int slot) {
    const struct matmul_parameters *p = &dispatch->parameters;
    const uint32_t start = slot == BINDING_W        ? p->w_offset
                           : slot == BINDING_SCALES ? p->flags >> 24
                                                    : p->starts >> 8 * (slot - BINDING_X) & 0xFFU;
    const uint64_t unit = matmul->operands[slot].format->block_bytes == 4 ? 4 : 2;
    return dispatch->bindings[slot].offset_bytes + start * unit;
}

/* Y does not overlap itself, so its longest strides take what they can of an address. */
static void locate_in_y(const struct matmul_desc *matmul, uint64_t address,
                        struct iteration_range *iteration_range) {
    const struct operand *y = &matmul->operands[BINDING_Y];
    uint64_t remainder = address - y->offset_bytes;
    for (int iteration = 0; iteration < AXIS_COUNT; iteration++) {
        int longest = -1;
        for (int axis = 0; axis < AXIS_COUNT; axis++) {
            const uint64_t stride =
                matmul->iteration_range.count[axis] > 1 ? y->stride_bytes[axis] : 0;
            if (stride && stride <= remainder &&
                (longest < 0 || stride > y->stride_bytes[longest])) {
                longest = axis;
            }
        }
        if (longest >= 0) {
            iteration_range->start[longest] = (uint32_t)(remainder / y->stride_bytes[longest]);
            remainder %= y->stride_bytes[longest];
        }
    }
}

static struct iteration_range get_iteration_range(const struct matmul_desc *matmul,
                                                  const struct last_bindings *last_bindings,
                                                  uint32_t first_k) {
    const struct matmul_parameters *p = &last_bindings->dispatches[BINDING_W]->parameters;
    const bool gated = matmul->weights && matmul->weights->gated;
    struct iteration_range iteration_range = {
        .start[AXIS_K] = first_k,
        .count = {p->k, p->rows >> gated, p->n, p->repeat0, p->matrices0, p->repeat1, 1}};
    locate_in_y(matmul, get_first_address(matmul, last_bindings->dispatches[BINDING_Y], BINDING_Y),
                &iteration_range);
    if (matmul->operation == ANYMUL_MULTIPLY) {
        iteration_range.count[AXIS_MATRIX1] =
            p->token_rows / (p->n * p->repeat0 * p->matrices0 * p->repeat1);
    } else {
        const enum axis indexed_axis =
            matmul->operation == ANYMUL_GET_ROWS ? AXIS_ROW : AXIS_MATRIX0;
        iteration_range.start[indexed_axis] =
            last_bindings->dispatches[BINDING_IDS]->parameters.first_id;
    }
    return iteration_range;
}

static anymul_status audit_operand(const struct matmul_desc *matmul,
                                   const struct matmul_dispatch *dispatch, int slot,
                                   const struct iteration_range *iteration_range,
                                   anymul_error *error) {
    const char *name = anymul_get_operand_name(slot);
    REQUIRE(error, dispatch, "%s is never bound", name);
    const struct byte_range range =
        anymul_get_operand_range(&matmul->operands[slot], iteration_range);
    const struct binding *binding = &dispatch->bindings[slot];
    REQUIRE(error, get_first_address(matmul, dispatch, slot) == range.offset_bytes,
            "%s starts at the wrong offset", name);
    REQUIRE(error,
            range.offset_bytes + range.size_bytes <= binding->offset_bytes + binding->size_bytes,
            "%s ends past its binding", name);
    return ANYMUL_OK;
}

/* Shards hold whole matrices or the row panels of one, so row panels are numbered straight through
 * them. */
static anymul_status audit_packed(const anymul_weights *weights,
                                  const struct matmul_dispatch *dispatch,
                                  const struct iteration_range *iteration_range,
                                  anymul_error *error) {
    const struct matmul_parameters *p = &dispatch->parameters;
    const struct binding *binding = &dispatch->bindings[BINDING_W];
    const struct shard shard =
        anymul_get_shard(weights, (uint32_t)(binding->handle - weights->shards[0].buffer.handle));
    const uint64_t start = (uint64_t)p->w_offset * 4;
    const uint64_t panel = shard.first_matrix * weights->matrix_panels + shard.first_panel +
                           (start - weights->table_bytes) / weights->panel_bytes;
    const uint64_t matrix = (uint64_t)iteration_range->start[AXIS_MATRIX1] * weights->batches[0] +
                            iteration_range->start[AXIS_MATRIX0];
    REQUIRE(error,
            panel * weights->panel_outputs ==
                    matrix * weights->matrix_panels * weights->panel_outputs +
                        iteration_range->start[AXIS_ROW] &&
                p->first_tile * TILE_COLUMNS == iteration_range->start[AXIS_K],
            "the packed weights start at the wrong offset");
    const uint64_t words = divide_up(p->rows, PANEL_ROWS) * p->w_stride +
                           (iteration_range->count[AXIS_MATRIX0] - UINT64_C(1)) * p->w_stride0 +
                           (iteration_range->count[AXIS_MATRIX1] - UINT64_C(1)) * p->w_stride1;
    REQUIRE(error, start + 4 * words <= binding->size_bytes, "the weights end past their binding");
    return ANYMUL_OK;
}

static anymul_status audit_grid(const struct matmul_dispatch *dispatch,
                                const struct iteration_range *iteration_range,
                                anymul_error *error) {
    const struct matmul_parameters *p = &dispatch->parameters;
    const struct matmul_variant *variant = &dispatch->variant;
    const uint64_t tokens =
        variant->routing == ROUTING_IDS ? 1 : count_tile_tokens(&variant->tiling);
    const uint32_t *grid = dispatch->grid;
    const uint64_t matrices =
        variant->routing == ROUTING_BATCHES
            ? (uint64_t)iteration_range->count[AXIS_MATRIX0] * iteration_range->count[AXIS_MATRIX1]
            : 1;
    REQUIRE(error,
            (uint64_t)grid[0] * grid[1] * grid[2] >=
                divide_up(p->rows, count_tile_rows(&variant->tiling)) *
                    divide_up(p->token_rows / matrices, tokens) * matrices * p->splits,
            "the grid has too few workgroups");
    if (variant->routing == ROUTING_SORTED) {
        /* At worst, each expert and the invalid ids get one token row, and one of them all the
         * rest. */
        const uint64_t groups = min_u64(p->token_rows, p->matrices0 + 1);
        REQUIRE(error, grid[0] >= groups + (p->token_rows - groups) / tokens,
                "some ids need more tiles than the grid has");
    }
    REQUIRE(error, (uint64_t)p->splits * p->split_tiles * TILE_COLUMNS >= p->k,
            "the splits end before k does");
    return ANYMUL_OK;
}

static anymul_status audit_iteration_range(const struct matmul_desc *matmul,
                                           const struct last_bindings *last_bindings,
                                           const struct iteration_range *iteration_range,
                                           anymul_error *error) {
    const struct matmul_dispatch *dispatch = last_bindings->dispatches[BINDING_W];
    const bool adds_bias = dispatch->parameters.flags & FLAG_BIAS;
    const bool ends_k = iteration_range->start[AXIS_K] + iteration_range->count[AXIS_K] ==
                        matmul->iteration_range.count[AXIS_K];
    REQUIRE(error, adds_bias == (matmul->operands[BINDING_BIAS].format && ends_k),
            "the bias is not added by the last K chunk alone");
    for (int slot = 0; slot < OPERAND_COUNT; slot++) {
        if (matmul->operands[slot].format && (slot != BINDING_BIAS || adds_bias)) {
            TRY(audit_operand(matmul, last_bindings->dispatches[slot], slot, iteration_range,
                              error));
        }
    }
    if (matmul->weights) {
        TRY(audit_packed(matmul->weights, dispatch, iteration_range, error));
    }
    return is_multiplication(dispatch) ? audit_grid(dispatch, iteration_range, error) : ANYMUL_OK;
}

anymul_status audit_coverage(const struct mock_plan *mock, anymul_error *error) {
    const struct matmul_desc *matmul = &mock->matmul;
    if (matmul->iteration_range.count[AXIS_K] == 0) {
        return ANYMUL_OK; /* no products, so no addresses of W and X to work back from */
    }
    const struct matmul_dispatch *end = mock->dispatches + mock->plan.count;
    struct last_bindings last_bindings = {0};
    uint64_t covered = 0;
    uint32_t first_k = 0;
    for (const struct matmul_dispatch *dispatch = mock->dispatches; dispatch < end; dispatch++) {
        for (int slot = 0; slot < OPERAND_COUNT; slot++) {
            last_bindings.dispatches[slot] =
                binds_operand(dispatch, slot) ? dispatch : last_bindings.dispatches[slot];
        }
        if (is_multiplication(dispatch) || dispatch->variant.shader == SHADER_GET_PACKED_ROWS) {
            const struct matmul_dispatch *writer = dispatch;
            while (!binds_operand(writer, BINDING_Y)) {
                REQUIRE(error, ++writer < end, "partial sums never reach Y");
            }
            last_bindings.dispatches[BINDING_Y] = writer;
            const struct iteration_range iteration_range =
                get_iteration_range(matmul, &last_bindings, first_k);
            TRY(audit_iteration_range(matmul, &last_bindings, &iteration_range, error));
            covered += hash_range(&iteration_range);
            first_k += iteration_range.count[AXIS_K];
        }
        first_k = binds_operand(dispatch, BINDING_Y) ? 0 : first_k;
    }
    REQUIRE(error, covered == hash_range(&matmul->iteration_range),
            "products are missed, or computed twice");
    return ANYMUL_OK;
}
