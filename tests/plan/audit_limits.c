/* The rules that a driver or a validation layer would enforce. */
#include "audit.h"

#include "core/arithmetic.h"
#include "core/error.h"
#include "weights/pack.h"

static bool is_preprocessing(const struct matmul_dispatch *dispatch) {
    const uint32_t shader = dispatch->variant.shader;
    return shader == SHADER_SORT_EXPERTS || shader == SHADER_CONVERT_ACTIVATIONS ||
           shader == SHADER_ROW_EXPONENTS;
}

static bool writes_binding(const struct matmul_dispatch *dispatch, int slot) {
    const uint32_t shader = dispatch->variant.shader;
    return slot == BINDING_Y ||
           (slot == BINDING_WORKSPACE && shader == SHADER_CONVERT_ACTIVATIONS) ||
           (slot == BINDING_METADATA &&
            (is_preprocessing(dispatch) || shader == SHADER_GET_PACKED_ROWS));
}

static uint64_t get_buffer_bytes(const struct mock_plan *mock, int slot, uint64_t handle) {
    if (handle == 0) {
        return mock->plan.scratch_bytes;
    }
    for (uint32_t i = 0; slot == BINDING_W && i < mock->weights.shard_count; i++) {
        if (mock->weights.shards[i].buffer.handle == handle) {
            return mock->weights.shards[i].buffer.size_bytes;
        }
    }
    const bool is_operand =
        slot < OPERAND_COUNT && mock->matmul.operands[slot].buffer.handle == handle;
    return is_operand ? mock->matmul.operands[slot].buffer.size_bytes : 0;
}

static anymul_status audit_binding(const struct mock_plan *mock,
                                   const struct matmul_dispatch *dispatch, int slot,
                                   anymul_error *error) {
    const struct capabilities *device = &mock->planner.capabilities;
    const struct binding *binding = &dispatch->bindings[slot];
    REQUIRE(error, binding->size_bytes <= device->max_binding_bytes, "binding %d is too long",
            slot);
    REQUIRE(error,
            binding->offset_bytes % device->binding_alignment == 0 && binding->size_bytes % 4 == 0,
            "binding %d is not aligned", slot);
    REQUIRE(error,
            binding->offset_bytes + binding->size_bytes <=
                get_buffer_bytes(mock, slot, binding->handle),
            "binding %d leaves its buffer", slot);
    for (int other = 0; other < BINDING_COUNT; other++) {
        const struct binding *other_binding = &dispatch->bindings[other];
        if (other == slot || !other_binding->size_bytes ||
            other_binding->handle != binding->handle) {
            continue;
        }
        const bool conflicts = binding->handle
                                   ? device->exclusive_buffers && writes_binding(dispatch, slot)
                                   : bindings_overlap(binding, other_binding);
        REQUIRE(error, !conflicts, "bindings %d and %d may not share their buffer", slot, other);
    }
    return ANYMUL_OK;
}

static uint64_t count_sum_terms(const struct matmul_dispatch *dispatch) {
    const uint64_t columns =
        dispatch->variant.shader == SHADER_VECTOR ? FRAGMENT_COLUMNS : TILE_COLUMNS;
    return columns *
           divide_up(dispatch->parameters.split_tiles, dispatch->variant.tiling.warp_tiles_k);
}

static anymul_status audit_dispatch(const struct mock_plan *mock,
                                    const struct matmul_dispatch *dispatch, anymul_error *error) {
    const struct capabilities *device = &mock->planner.capabilities;
    const struct matmul_variant *variant = &dispatch->variant;
    for (int axis = 0; axis < 3; axis++) {
        REQUIRE(error, dispatch->grid[axis] >= 1 && dispatch->grid[axis] <= device->max_workgroups,
                "%u workgroups along axis %d", dispatch->grid[axis], axis);
    }
    REQUIRE(error, variant->threads >= 1 && variant->threads <= device->max_threads,
            "a workgroup of %u threads", variant->threads);
    const uint32_t entry_bytes = variant->layout.code_values == 8 ? 8 : 4;
    const uint32_t table_bytes =
        variant->shares_table ? entry_bytes << variant->layout.code_bits : 0;
    REQUIRE(error, variant->shared_vec4s * 16 + table_bytes <= device->max_shared_bytes,
            "too much workgroup memory");
    if (is_multiplication(dispatch)) {
        const struct matmul_parameters *p = &dispatch->parameters;
        REQUIRE(error, (uint64_t)p->rows * p->k * p->token_rows <= device->max_products,
                "a dispatch is too long for the watchdog");
        REQUIRE(error, ANYMUL_TIER_VECTOR + variant->shader <= device->best_tier,
                "a tier that the device lacks");
        /* The worst-case bounds of docs/accuracy.md assume these lengths. */
        const uint64_t term_count = count_sum_terms(dispatch);
        REQUIRE(error, term_count <= (variant->shader >= SHADER_STAGED ? 16384 : 1408),
                "an accumulator adds %u products", (unsigned)term_count);
    }
    for (int slot = 0; slot < BINDING_COUNT; slot++) {
        if (dispatch->bindings[slot].size_bytes) {
            TRY(audit_binding(mock, dispatch, slot, error));
        }
    }
    return ANYMUL_OK;
}

/* The preprocessing shaders share the metadata buffer, of which each writes a section of its own.
 */
static bool have_data_race(const struct matmul_dispatch *a, const struct matmul_dispatch *b) {
    for (int i = 0; i < BINDING_COUNT; i++) {
        for (int j = 0; j < BINDING_COUNT; j++) {
            const bool in_sections = i == BINDING_METADATA && j == BINDING_METADATA &&
                                     is_preprocessing(a) && is_preprocessing(b) &&
                                     a->variant.shader != b->variant.shader;
            if ((writes_binding(a, i) || writes_binding(b, j)) && !in_sections &&
                bindings_overlap(&a->bindings[i], &b->bindings[j])) {
                return true;
            }
        }
    }
    return false;
}

anymul_status audit_limits(const struct mock_plan *mock, anymul_error *error) {
    const struct matmul_dispatch *dispatches = mock->dispatches;
    REQUIRE(error, mock->plan.count > 0 && !dispatches[0].needs_barrier,
            "the plan is empty or starts with a barrier");
    uint32_t pass_start = 0;
    for (uint32_t i = 0; i < mock->plan.count; i++) {
        TRY(audit_dispatch(mock, &dispatches[i], error));
        pass_start = dispatches[i].needs_barrier ? i : pass_start;
        for (uint32_t earlier = pass_start; earlier < i; earlier++) {
            REQUIRE(error, !have_data_race(&dispatches[earlier], &dispatches[i]),
                    "no barrier between dispatches %u and %u", earlier, i);
        }
    }
    return ANYMUL_OK;
}
