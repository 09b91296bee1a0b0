/* A bias, an activation and a residual after a product become its epilogue, for any n. */
#include "core/error.h"
#include "graph/rules/patterns.h"
#include "ops/matmul/plan.h"
#include "weights/shards.h"

anymul_tensor_view anymul_get_product_input(const anymul_problem *problem) {
    struct matmul_desc matmul;
    (void)anymul_validate_matmul(problem, &matmul, NULL);
    return anymul_get_operand_view(&matmul, BINDING_X);
}

bool anymul_find_product_uses(const struct node_list *graph, uint32_t node, struct use_list *uses) {
    const anymul_tensor_view *output = &graph->nodes[node].output;
    if (output->type != ANYMUL_F32 || !anymul_find_uses(graph, node, uses)) {
        return false;
    }
    for (uint32_t i = 0; i < uses->count; i++) {
        const anymul_node *consumer = &graph->nodes[uses->entries[i].node].desc;
        if (consumer->op != ANYMUL_OP_MULTIPLY || !anymul_use_is_operand(uses->entries[i], "X")) {
            return false;
        }
        const anymul_tensor_view x = anymul_get_product_input(&consumer->multiply);
        if (!anymul_views_are_equal(&x, output)) {
            return false;
        }
    }
    return uses->count > 0;
}

static bool has_contiguous_rows(const anymul_tensor_view *view) {
    return view->stride_bytes[0] == anymul_type_describe(view->type).block_bytes;
}

static bool can_extend(const struct node_list *graph, const struct product_chain *chain) {
    return chain->problem.operation != ANYMUL_GET_ROWS &&
           chain->problem.ending.combine == ANYMUL_COMBINE_STORE &&
           graph->nodes[chain->last].output.type == ANYMUL_F32;
}

static bool has_linear_result(const anymul_problem *problem) {
    return problem->ending.activation == ANYMUL_ACTIVATION_NONE &&
           !(problem->weights && problem->weights->gated);
}

static void extend_chain(struct group *group, struct use use, struct product_chain *chain) {
    const anymul_tensor_view *y = &group->graph->nodes[use.node].output;
    anymul_add_use(group, use);
    chain->last = chain->nodes[chain->node_count++] = use.node;
    chain->problem.y =
        (anymul_view){.buffer = y->buffer,
                      .type = y->type,
                      .offset_bytes = y->offset_bytes,
                      .stride_bytes = y->stride_bytes[1],
                      .batch_stride_bytes = {y->stride_bytes[2], y->stride_bytes[3]}};
}

/* The other input of an add that the chain can end with, or NULL. An add of two products of the
 * group belongs to the first chain alone. */
static const anymul_tensor_view *find_addend(const struct group *group,
                                             const struct product_chain *chain, struct use *use) {
    const struct node_list *graph = group->graph;
    const anymul_tensor_view *addend =
        can_extend(graph, chain)
            ? anymul_find_binary_use(graph, chain->last, ANYMUL_BINARY_ADD, use)
            : NULL;
    return addend && !anymul_is_member(group, use->node) && has_contiguous_rows(addend) &&
                   has_contiguous_rows(&graph->nodes[use->node].output)
               ? addend
               : NULL;
}

/* With experts, an id out of range gives zeros without the bias, which an add would not. */
static void match_bias(struct group *group, struct product_chain *chain) {
    anymul_problem *problem = &chain->problem;
    struct use use;
    const anymul_tensor_view *bias = find_addend(group, chain, &use);
    if (!bias || problem->operation != ANYMUL_MULTIPLY || !has_linear_result(problem) ||
        buffer_is_given(problem->ending.bias.buffer)) {
        return;
    }
    const anymul_tensor_view *y = &group->graph->nodes[use.node].output;
    if (bias->type == ANYMUL_F32 && bias->sizes[0] == y->sizes[0] && anymul_count_rows(bias) == 1 &&
        !anymul_views_are_equal(bias, y)) {
        problem->ending.bias = (anymul_array){bias->buffer, bias->offset_bytes, 0};
        problem->ending.bias_per_matrix = false;
        extend_chain(group, use, chain);
    }
}

static anymul_activation get_activation(anymul_unary_kind kind) {
    switch (kind) {
    case ANYMUL_UNARY_RELU: return ANYMUL_ACTIVATION_RELU;
    case ANYMUL_UNARY_GELU: return ANYMUL_ACTIVATION_GELU;
    case ANYMUL_UNARY_SILU: return ANYMUL_ACTIVATION_SILU;
    default: return ANYMUL_ACTIVATION_NONE;
    }
}

anymul_activation anymul_get_glu_activation(anymul_glu_kind kind) {
    switch (kind) {
    case ANYMUL_GLU_SWIGLU: return ANYMUL_ACTIVATION_SILU;
    case ANYMUL_GLU_REGLU: return ANYMUL_ACTIVATION_RELU;
    case ANYMUL_GLU_GEGLU: return ANYMUL_ACTIVATION_GELU;
    default: return ANYMUL_ACTIVATION_NONE;
    }
}

static void match_activation(struct group *group, struct product_chain *chain) {
    const struct node_list *graph = group->graph;
    struct use use;
    const anymul_node *node = can_extend(graph, chain) && has_linear_result(&chain->problem)
                                  ? anymul_find_sole_use(graph, chain->last, &use)
                                  : NULL;
    if (node && node->op == ANYMUL_OP_UNARY && get_activation(node->unary.kind) &&
        anymul_views_are_equal(&node->unary.x, &graph->nodes[chain->last].output) &&
        has_contiguous_rows(&node->unary.y)) {
        chain->problem.ending.activation = get_activation(node->unary.kind);
        extend_chain(group, use, chain);
    }
}

/* The kernels address the residual as they do Y. */
static void match_residual(struct group *group, struct product_chain *chain) {
    struct use use;
    const anymul_tensor_view *residual = find_addend(group, chain, &use);
    if (!residual) {
        return;
    }
    const anymul_tensor_view *y = &group->graph->nodes[use.node].output;
    anymul_tensor_view moved = *residual;
    moved.buffer = y->buffer;
    moved.offset_bytes = y->offset_bytes;
    if (anymul_views_are_equal(residual, y)) {
        chain->problem.ending.combine = ANYMUL_COMBINE_ADD;
        extend_chain(group, use, chain);
        anymul_allow_overlap(group, (struct use){use.node, NULL});
    } else if (anymul_views_are_equal(&moved, y) && y->type == ANYMUL_F32 &&
               !buffer_is_given(chain->problem.ending.scales.buffer)) {
        chain->residual = *residual;
        extend_chain(group, use, chain);
    }
}

struct product_chain anymul_match_product_chain(struct group *group, uint32_t first) {
    struct product_chain chain = {
        {first}, 1, first, .problem = group->graph->nodes[first].desc.multiply};
    anymul_add_member(group, first);
    match_bias(group, &chain);
    match_activation(group, &chain);
    match_residual(group, &chain);
    return chain;
}

anymul_status anymul_plan_product_chain(const struct planner *planner,
                                        const struct product_chain *chain, struct plan *plan,
                                        anymul_error *error) {
    const anymul_tensor_view *residual = &chain->residual;
    struct matmul_desc matmul;
    if (anymul_validate_matmul(&chain->problem, &matmul, NULL) != ANYMUL_OK ||
        (planner->capabilities.exclusive_buffers &&
         residual->buffer.handle == chain->problem.y.buffer.handle)) {
        return ANYMUL_ERROR_UNSUPPORTED;
    }
    if (buffer_is_given(residual->buffer)) {
        anymul_add_residual(&matmul, residual->buffer, residual->offset_bytes);
    }
    return anymul_plan_matmul(planner, &matmul, plan, error);
}

static bool match_product_epilogue(struct group *group, uint32_t first, void *captures) {
    struct product_chain *chain = captures;
    if (group->graph->nodes[first].desc.op != ANYMUL_OP_MULTIPLY) {
        return false;
    }
    *chain = anymul_match_product_chain(group, first);
    return chain->last != first;
}

static anymul_status plan_product_epilogue(const struct planner *planner, const void *captures,
                                           struct plan *plan, anymul_error *error) {
    return anymul_plan_product_chain(planner, captures, plan, error);
}

const struct fusion_rule anymul_product_epilogue_rule = {
    .capture_bytes = sizeof(struct product_chain),
    .match = match_product_epilogue,
    .plan = plan_product_epilogue,
};
