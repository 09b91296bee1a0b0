/* Copy, repeat, concat and pad, each as a copy problem. */
#include "core/arithmetic.h"
#include "core/error.h"
#include "ops/copy/layout.h"
#include "ops/copy/problem.h"
#include "ops/copy/reference.h"

#include <inttypes.h>

/* ---- Copy ----------------------------------------------------------------------------------- */

static anymul_status validate_copy(const anymul_node *node, struct access_list *accesses,
                                   anymul_error *error) {
    (void)accesses;
    const anymul_tensor_view *x = &node->copy.x;
    const anymul_tensor_view *y = &node->copy.y;
    REQUIRE(error, (x->type == ANYMUL_I32) == (y->type == ANYMUL_I32),
            "x.type (%s) and y.type (%s) must both be I32 if either is",
            anymul_type_describe(x->type).name, anymul_type_describe(y->type).name);
    REQUIRE(error, anymul_count_elements(x) == anymul_count_elements(y),
            "the product of x.sizes (%" PRIu64 ") must equal that of y.sizes (%" PRIu64 ")",
            anymul_count_elements(x), anymul_count_elements(y));
    return ANYMUL_OK;
}

static anymul_tensor_view make_scratch_view(anymul_type type,
                                            const uint32_t sizes[MAX_DIMENSIONS]) {
    anymul_tensor_view view = {.type = type};
    uint64_t stride = anymul_type_describe(type).block_bytes;
    for (int i = 0; i < MAX_DIMENSIONS; i++) {
        view.sizes[i] = sizes[i];
        view.stride_bytes[i] = stride;
        stride *= sizes[i] / (i ? 1 : get_block_values(&view));
    }
    view.buffer.size_bytes = round_up(stride, sizeof(uint32_t));
    return view;
}

static anymul_status plan_same_shape_copy(const struct planner *planner, anymul_tensor_view x,
                                          anymul_tensor_view y, struct plan *plan,
                                          anymul_error *error) {
    return anymul_plan_copy_problem(&planner->capabilities,
                                    (struct copy_problem){.views = {[COPY_Y] = y, [COPY_X] = x}},
                                    plan, error);
}

/* Views that have no shape in common copy through dense scratch memory. */
static anymul_status plan_copy(const struct planner *planner, const anymul_node *node,
                               struct plan *plan, anymul_error *error) {
    anymul_tensor_view x = node->copy.x;
    anymul_tensor_view y = node->copy.y;
    if (anymul_reshape_view(&x, y.sizes) || anymul_reshape_view(&y, x.sizes)) {
        return plan_same_shape_copy(planner, x, y, plan, error);
    }
    const anymul_type type = get_block_values(&x) > 1 && x.type != y.type ? ANYMUL_F32 : x.type;
    const anymul_tensor_view scratch = make_scratch_view(type, x.sizes);
    plan->scratch_bytes = scratch.buffer.size_bytes;
    TRY(plan_same_shape_copy(planner, x, scratch, plan, error));
    return plan_same_shape_copy(planner, make_scratch_view(type, y.sizes), y, plan, error);
}

const struct operation anymul_copy_operation = {
    .name = "copy",
    .operands = {{NODE_FIELD(copy, y), CACHE_TYPES | TYPE_BIT(ANYMUL_I32), OPERAND_OUTPUT},
                 {NODE_FIELD(copy, x), CACHE_TYPES | TYPE_BIT(ANYMUL_I32), 0}},
    .tile_size = COPY_TILE_SIZE,
    .validate = validate_copy,
    .plan = plan_copy,
    .reference = anymul_compute_copy_reference,
};

/* ---- Repeat --------------------------------------------------------------------------------- */

static anymul_status plan_repeat(const struct planner *planner, const anymul_node *node,
                                 struct plan *plan, anymul_error *error) {
    const struct copy_problem problem = {
        .mapping = MAPPING_REPEAT, .views = {[COPY_Y] = node->repeat.y, [COPY_X] = node->repeat.x}};
    return anymul_plan_copy_problem(&planner->capabilities, problem, plan, error);
}

const struct operation anymul_repeat_operation = {
    .name = "repeat",
    .operands = {{NODE_FIELD(repeat, y), FLOAT_TYPES, OPERAND_OUTPUT},
                 {NODE_FIELD(repeat, x), FLOAT_TYPES, OPERAND_BROADCAST}},
    .tile_size = COPY_TILE_SIZE,
    .plan = plan_repeat,
    .reference = anymul_compute_repeat_reference,
};

/* ---- Concat --------------------------------------------------------------------------------- */

static anymul_status validate_concat(const anymul_node *node, struct access_list *accesses,
                                     anymul_error *error) {
    (void)accesses;
    const anymul_concat_desc *concat = &node->concat;
    REQUIRE(error, concat->dimension < MAX_DIMENSIONS, "dimension (%u) must be from 0 to %d",
            concat->dimension, MAX_DIMENSIONS - 1);
    for (uint32_t i = 0; i < MAX_DIMENSIONS; i++) {
        const uint32_t a = concat->a.sizes[i], b = concat->b.sizes[i], y = concat->y.sizes[i];
        const bool is_summed = i == concat->dimension;
        REQUIRE(error, is_summed ? (uint64_t)a + b == y : a == y && b == y,
                "a.sizes[%u] (%u) and b.sizes[%u] (%u) must %s y.sizes[%u] (%u)", i, a, i, b,
                is_summed ? "sum to" : "equal", i, y);
    }
    return ANYMUL_OK;
}

static anymul_status plan_concat(const struct planner *planner, const anymul_node *node,
                                 struct plan *plan, anymul_error *error) {
    const anymul_concat_desc *concat = &node->concat;
    struct copy_problem problem = {
        .mapping = MAPPING_WINDOW,
        .views = {[COPY_Y] = concat->y, [COPY_X] = concat->a, [COPY_EXTRA] = concat->b}};
    problem.origins[COPY_EXTRA][concat->dimension] = concat->a.sizes[concat->dimension];
    return anymul_plan_copy_problem(&planner->capabilities, problem, plan, error);
}

const struct operation anymul_concat_operation = {
    .name = "concat",
    .operands = {{NODE_FIELD(concat, y), FLOAT_TYPES, OPERAND_OUTPUT},
                 {NODE_FIELD(concat, a), FLOAT_TYPES, 0},
                 {NODE_FIELD(concat, b), FLOAT_TYPES, 0}},
    .attributes =
        (const struct attribute_info[]){{NODE_FIELD(concat, dimension), ATTRIBUTE_UINT32, NULL},
                                        {0}},
    .tile_size = COPY_TILE_SIZE,
    .validate = validate_concat,
    .plan = plan_concat,
    .reference = anymul_compute_concat_reference,
};

/* ---- Pad ------------------------------------------------------------------------------------ */

static anymul_status validate_pad(const anymul_node *node, struct access_list *accesses,
                                  anymul_error *error) {
    (void)accesses;
    const anymul_pad_desc *pad = &node->pad;
    for (int i = 0; i < MAX_DIMENSIONS; i++) {
        REQUIRE(error, (uint64_t)pad->leading[i] + pad->x.sizes[i] <= pad->y.sizes[i],
                "leading[%d] (%u) plus x.sizes[%d] (%u) must be at most y.sizes[%d] (%u)", i,
                pad->leading[i], i, pad->x.sizes[i], i, pad->y.sizes[i]);
    }
    return ANYMUL_OK;
}

static anymul_status plan_pad(const struct planner *planner, const anymul_node *node,
                              struct plan *plan, anymul_error *error) {
    struct copy_problem problem = {.mapping = MAPPING_WINDOW,
                                   .views = {[COPY_Y] = node->pad.y, [COPY_X] = node->pad.x}};
    memcpy(problem.origins[COPY_X], node->pad.leading, sizeof node->pad.leading);
    return anymul_plan_copy_problem(&planner->capabilities, problem, plan, error);
}

const struct operation anymul_pad_operation = {
    .name = "pad",
    .operands = {{NODE_FIELD(pad, y), FLOAT_TYPES, OPERAND_OUTPUT},
                 {NODE_FIELD(pad, x), FLOAT_TYPES, 0}},
    .attributes =
        (const struct attribute_info[]){
            {NODE_FIELD(pad, leading[0]), ATTRIBUTE_UINT32, NULL},
            {NODE_FIELD(pad, leading[1]), ATTRIBUTE_UINT32, NULL},
            {NODE_FIELD(pad, leading[2]), ATTRIBUTE_UINT32, NULL},
            {NODE_FIELD(pad, leading[3]), ATTRIBUTE_UINT32, NULL},
            {0},
        },
    .tile_size = COPY_TILE_SIZE,
    .validate = validate_pad,
    .plan = plan_pad,
    .reference = anymul_compute_pad_reference,
};
