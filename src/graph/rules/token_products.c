/* The products of one token that share X, with the RMS norm before them and all that follows each:
 *
 *     (norm →) up to three of: product chain (→ RoPE) (→ set_rows)
 *     (norm →) gate and up chains → GLU
 *     experts → multiply by the routing weights → add the slots (→ add a residual) */
#include "core/arithmetic.h"
#include "core/error.h"
#include "graph/rules/patterns.h"
#include "ops/matmul/fused.h"
#include "ops/rope/angles.h"
#include "weights/pack.h"
#include "weights/shards.h"

#include <string.h>

struct token_products {
    struct fused_desc fused;
    struct product_chain chains[MAX_FUSED_PRODUCTS];
};

/* ---- Products ------------------------------------------------------------------------------- */

static bool is_token_product(const struct graph_node *node) {
    const anymul_problem *problem = &node->desc.multiply;
    if (node->is_fused || node->desc.op != ANYMUL_OP_MULTIPLY || !problem->weights ||
        problem->n != 1 || problem->weights->k == 0 || !buffer_is_given(node->output.buffer)) {
        return false;
    }
    const anymul_ending *ending = &problem->ending;
    const bool has_experts = problem->operation == ANYMUL_MULTIPLY_EXPERTS;
    return (has_experts ||
            (problem->operation == ANYMUL_MULTIPLY && anymul_count_rows(&node->output) == 1)) &&
           (ending->scale == 0 || ending->scale == 1) && !buffer_is_given(ending->scales.buffer) &&
           ending->combine != ANYMUL_COMBINE_MULTIPLY &&
           !(buffer_is_given(ending->bias.buffer) && (has_experts || problem->weights->gated));
}

static anymul_tensor_view make_vector(anymul_array array, anymul_type type, uint32_t size) {
    return (anymul_tensor_view){
        array.buffer, type, array.offset_bytes, {size, 1, 1, 1}, {sizeof(uint32_t)}};
}

static bool views_overlap(const anymul_tensor_view *a, const anymul_tensor_view *b) {
    return anymul_ranges_overlap(a->buffer, anymul_get_view_range(a), b->buffer,
                                 anymul_get_view_range(b));
}

static anymul_tensor_view get_ids(const anymul_problem *problem) {
    return problem->operation == ANYMUL_MULTIPLY_EXPERTS
               ? make_vector(problem->ids, ANYMUL_I32, problem->slots)
               : (anymul_tensor_view){0};
}

/* Adds a product and its chain. False if it does not go with the products before it. */
static bool add_product(struct group *group, uint32_t node, struct token_products *products) {
    struct fused_desc *fused = &products->fused;
    const struct graph_node *nodes = group->graph->nodes;
    if (!is_token_product(&nodes[node]) || fused->product_count == MAX_FUSED_PRODUCTS) {
        return false;
    }
    const anymul_problem *problem = &nodes[node].desc.multiply;
    const anymul_tensor_view ids = get_ids(problem);
    if (fused->product_count > 0 &&
        (!anymul_views_are_equal(&ids, &fused->ids) ||
         problem->weights->batches[0] != fused->products[0].weights->batches[0])) {
        return false;
    }
    struct product_chain *chain = &products->chains[fused->product_count];
    *chain = anymul_match_product_chain(group, node);
    fused->ids = ids;
    fused->products[fused->product_count++] = (struct fused_product){
        .weights = problem->weights,
        .bias = make_vector(chain->problem.ending.bias, ANYMUL_F32, problem->weights->m),
        .y = nodes[chain->last].output,
    };
    return true;
}

static bool has_residual(const struct product_chain *chain) {
    return buffer_is_given(chain->residual.buffer) ||
           chain->problem.ending.combine == ANYMUL_COMBINE_ADD;
}

/* Whether the chain has only what each of several products may have. */
static bool is_affine(const struct product_chain *chain) {
    return !has_residual(chain) && chain->problem.ending.activation == ANYMUL_ACTIVATION_NONE &&
           !chain->problem.weights->gated;
}

/* ---- RoPE and the KV cache ------------------------------------------------------------------ */

static bool is_dense(const anymul_tensor_view *view) {
    uint64_t stride_bytes = sizeof(float);
    bool is_contiguous = view->type == ANYMUL_F32;
    for (int i = 0; i < MAX_DIMENSIONS; i++) {
        is_contiguous &= view->sizes[i] == 1 || view->stride_bytes[i] == stride_bytes;
        stride_bytes *= view->sizes[i];
    }
    return is_contiguous;
}

/* Whether a use, which lies within the output, is all of it in another shape. */
static bool is_reshaped(const anymul_tensor_view *use, const anymul_tensor_view *output) {
    return is_dense(use) && is_dense(output) &&
           anymul_count_elements(use) == anymul_count_elements(output);
}

static bool have_same_rotation(const anymul_rope_desc *a, const anymul_rope_desc *b) {
    const struct rope_angles angles[] = {anymul_get_rope_angles(a), anymul_get_rope_angles(b)};
    const bool has_factors = buffer_is_given(a->frequency_factors.buffer);
    /* NOLINTNEXTLINE(*-suspicious-memory-comparison,cert-*): the shader takes these bits. */
    return memcmp(&angles[0], &angles[1], sizeof *angles) == 0 && a->mode == b->mode &&
           a->x.sizes[0] == b->x.sizes[0] && get_rotated_count(a) == get_rotated_count(b) &&
           anymul_views_are_equal(&a->positions, &b->positions) &&
           has_factors == buffer_is_given(b->frequency_factors.buffer) &&
           (!has_factors || anymul_views_are_equal(&a->frequency_factors, &b->frequency_factors));
}

/* In the NeoX mode the halves of the rotated elements are whole row panels. */
static bool is_fusable_rope(const anymul_rope_desc *rope) {
    const uint32_t rotated_count = get_rotated_count(rope);
    const uint32_t head_size = rope->x.sizes[0];
    return rope->x.sizes[2] == 1 && rope->x.sizes[3] == 1 && is_dense(&rope->y) &&
           (rope->mode == ANYMUL_ROPE_NORMAL
                ? head_size % 2 == 0 && rotated_count > 0
                : rope->mode == ANYMUL_ROPE_NEOX && rotated_count > 0 &&
                      rotated_count % (2 * PANEL_ROWS) == 0 && head_size % rotated_count == 0);
}

static void match_rope(struct group *group, uint32_t *last, struct fused_product *product,
                       anymul_rope_desc *shared_rope) {
    struct use use;
    const anymul_node *node = anymul_find_sole_use(group->graph, *last, &use);
    if (!node || node->op != ANYMUL_OP_ROPE || !anymul_use_is_operand(use, "x") ||
        !is_reshaped(&node->rope.x, &product->y) || !is_fusable_rope(&node->rope) ||
        (buffer_is_given(shared_rope->x.buffer) && !have_same_rotation(shared_rope, &node->rope))) {
        return;
    }
    anymul_add_use(group, use);
    *last = use.node;
    *shared_rope = node->rope;
    product->is_rotated = true;
    product->y.buffer = node->rope.y.buffer;
    product->y.offset_bytes = node->rope.y.offset_bytes;
}

static void match_cache_write(struct group *group, uint32_t last, struct fused_product *product) {
    struct use use;
    const anymul_node *node = anymul_find_sole_use(group->graph, last, &use);
    if (node && node->op == ANYMUL_OP_SET_ROWS && anymul_use_is_operand(use, "x") &&
        is_reshaped(&node->set_rows.x, &product->y) && anymul_count_rows(&node->set_rows.x) == 1 &&
        (node->set_rows.y.type == ANYMUL_F32 || node->set_rows.y.type == ANYMUL_F16)) {
        anymul_add_use(group, use);
        product->y = node->set_rows.y;
        product->row_index = node->set_rows.indices;
    }
}

/* ---- GLU ------------------------------------------------------------------------------------ */

static bool match_glu(struct group *group, struct token_products *products) {
    struct fused_desc *fused = &products->fused;
    struct use uses[2];
    const anymul_node *node =
        fused->product_count == 2
            ? anymul_find_sole_use(group->graph, products->chains[0].last, &uses[0])
            : NULL;
    if (!node || node->op != ANYMUL_OP_GLU || !anymul_get_glu_activation(node->glu.kind) ||
        node != anymul_find_sole_use(group->graph, products->chains[1].last, &uses[1])) {
        return false;
    }
    const int gate_index = anymul_use_is_operand(uses[0], "gate") ? 0 : 1;
    struct fused_product gate = fused->products[gate_index];
    struct fused_product up = fused->products[1 - gate_index];
    if (!anymul_views_are_equal(&gate.y, &node->glu.gate) ||
        !anymul_views_are_equal(&up.y, &node->glu.up) || gate.y.type != ANYMUL_F32 ||
        up.y.type != ANYMUL_F32) {
        return false;
    }
    anymul_add_use(group, uses[0]);
    anymul_add_use(group, uses[1]);
    gate.y = node->glu.y;
    up.y = (anymul_tensor_view){0};
    fused->products[0] = gate;
    fused->products[1] = up;
    fused->grouping = GROUPING_GLU;
    fused->activation = anymul_get_glu_activation(node->glu.kind);
    return true;
}

/* ---- Groups --------------------------------------------------------------------------------- */

static void match_single_output(struct token_products *products) {
    struct fused_desc *fused = &products->fused;
    const struct product_chain *chain = &products->chains[0];
    fused->grouping = chain->problem.weights->gated ? GROUPING_GATED : GROUPING_CONCATENATED;
    fused->activation = chain->problem.ending.activation;
    fused->residual = chain->problem.ending.combine == ANYMUL_COMBINE_ADD ? fused->products[0].y
                                                                          : chain->residual;
}

/* Adds what follows the chains. False if they cannot share a dispatch. */
static bool match_outputs(struct group *group, struct token_products *products) {
    struct fused_desc *fused = &products->fused;
    const bool has_experts = buffer_is_given(fused->ids.buffer);
    for (uint32_t i = 0; i < fused->product_count; i++) {
        if (!is_affine(&products->chains[i])) {
            match_single_output(products);
            return fused->product_count == 1 &&
                   !(has_experts && has_residual(&products->chains[0]));
        }
    }
    if (match_glu(group, products) || has_experts) {
        return true;
    }
    for (uint32_t i = 0; i < fused->product_count; i++) {
        uint32_t last = products->chains[i].last;
        match_rope(group, &last, &fused->products[i], &fused->rope);
        match_cache_write(group, last, &fused->products[i]);
    }
    return true;
}

static bool match_norm_and_products(struct group *group, uint32_t first, void *captures) {
    struct token_products *products = captures;
    const struct node_list *graph = group->graph;
    if (graph->nodes[first].desc.op != ANYMUL_OP_NORM ||
        anymul_count_rows(&graph->nodes[first].output) != 1) {
        return false;
    }
    anymul_norm_desc norm;
    struct use_list uses;
    const uint32_t last = anymul_match_norm(group, first, &norm);
    if (!anymul_is_plain_rms_norm(&norm) || !anymul_find_product_uses(graph, last, &uses)) {
        return false;
    }
    for (uint32_t i = 0; i < uses.count; i++) {
        anymul_add_use(group, uses.entries[i]);
        if (!add_product(group, uses.entries[i].node, products)) {
            return false;
        }
    }
    products->fused.x = norm.x;
    products->fused.has_norm = true;
    products->fused.norm_weight = norm.weight;
    products->fused.epsilon = norm.epsilon;
    return match_outputs(group, products);
}

static bool match_product(struct group *group, uint32_t first, struct token_products *products) {
    if (!add_product(group, first, products)) {
        return false;
    }
    products->fused.x = anymul_get_product_input(&group->graph->nodes[first].desc.multiply);
    return true;
}

/* The legality check rejects the group if X changes between its products. */
static bool match_sibling_products(struct group *group, uint32_t first, void *captures) {
    struct token_products *products = captures;
    const struct node_list *graph = group->graph;
    if (!match_product(group, first, products)) {
        return false;
    }
    const anymul_tensor_view *x = &products->fused.x;
    for (uint32_t i = first + 1; i < min_u64(graph->count, first + MAX_GROUP_SPAN); i++) {
        if (views_overlap(x, &graph->nodes[i].output)) {
            break;
        }
        if (is_token_product(&graph->nodes[i])) {
            const anymul_tensor_view other =
                anymul_get_product_input(&graph->nodes[i].desc.multiply);
            if (anymul_views_are_equal(x, &other)) {
                add_product(group, i, products);
            }
        }
    }
    return products->fused.product_count > 1 && match_outputs(group, products);
}

static bool match_single_product(struct group *group, uint32_t first, void *captures) {
    struct token_products *products = captures;
    return match_product(group, first, products) && match_outputs(group, products);
}

static anymul_status plan_products(const struct planner *planner, const void *captures,
                                   struct plan *plan, anymul_error *error) {
    const struct token_products *products = captures;
    return anymul_plan_fused(planner, &products->fused, plan, error);
}

/* Whether a chain's plain plan is as good as one fused dispatch. A product that has nothing to fuse
 * keeps a split of k, but need not stage Y in scratch where that shares a buffer with X. */
static bool prefers_plain_plan(const struct planner *planner, const struct product_chain *chain,
                               const struct plan *plan) {
    const bool is_split = anymul_decode_matmul_dispatch(plan->dispatches).parameters.splits != 1;
    return plan->count == 1 || planner->forced.kernel.tier || (chain->node_count == 1 && is_split);
}

static anymul_status plan_single_product(const struct planner *planner, const void *captures,
                                         struct plan *plan, anymul_error *error) {
    const struct token_products *products = captures;
    const struct fused_product *product = products->fused.products;
    if (!product->is_rotated && !buffer_is_given(product->row_index.buffer)) {
        const anymul_status status =
            anymul_plan_product_chain(planner, products->chains, plan, error);
        if (status == ANYMUL_OK ? prefers_plain_plan(planner, products->chains, plan)
                                : status != ANYMUL_ERROR_UNSUPPORTED) {
            return status;
        }
        reset_plan(plan);
    }
    return plan_products(planner, captures, plan, error);
}

/* ---- The experts' weighted sum -------------------------------------------------------------- */

static anymul_tensor_view get_slot_row(anymul_tensor_view view, uint32_t slot) {
    view.offset_bytes += slot * view.stride_bytes[1];
    view.sizes[1] = 1;
    return view;
}

/* ((slot 0 + slot 1) + slot 2) + ..., of a node's output. Moves `last` to the last add. */
static bool match_slot_sum(struct group *group, uint32_t *last) {
    const struct node_list *graph = group->graph;
    const anymul_tensor_view weighted = graph->nodes[*last].output;
    struct use_list uses;
    if (!anymul_find_uses(graph, *last, &uses) || uses.count != weighted.sizes[1] ||
        uses.count < 2 || uses.entries[0].node != uses.entries[1].node) {
        return false;
    }
    anymul_tensor_view sum = get_slot_row(weighted, 0);
    anymul_add_use(group, uses.entries[0]);
    for (uint32_t slot = 1; slot < uses.count; slot++) {
        const anymul_node *node = &graph->nodes[uses.entries[slot].node].desc;
        const anymul_tensor_view row = get_slot_row(weighted, slot);
        struct use sum_use = uses.entries[0];
        if (node->op != ANYMUL_OP_BINARY || node->binary.kind != ANYMUL_BINARY_ADD ||
            sum.type != ANYMUL_F32 || !anymul_views_are_equal(&node->binary.a, &sum) ||
            !anymul_views_are_equal(&node->binary.b, &row) ||
            memcmp(node->binary.y.sizes, row.sizes, sizeof row.sizes) != 0 ||
            (slot > 1 && anymul_find_sole_use(graph, *last, &sum_use) != node)) {
            return false;
        }
        anymul_add_use(group, sum_use);
        anymul_add_use(group, uses.entries[slot]);
        *last = uses.entries[slot].node;
        sum = node->binary.y;
    }
    return true;
}

static bool match_expert_sum(struct group *group, uint32_t first, void *captures) {
    struct token_products *products = captures;
    struct fused_desc *fused = &products->fused;
    const struct node_list *graph = group->graph;
    if (!match_product(group, first, products) || !buffer_is_given(fused->ids.buffer) ||
        !is_affine(products->chains) || graph->nodes[first].output.type != ANYMUL_F32) {
        return false;
    }
    struct use use;
    const anymul_tensor_view *weights =
        anymul_find_binary_use(graph, first, ANYMUL_BINARY_MULTIPLY, &use);
    if (!weights || weights->sizes[0] != 1) {
        return false;
    }
    uint32_t last = use.node;
    anymul_add_use(group, use);
    anymul_allow_overlap(group, (struct use){first, NULL});
    anymul_allow_overlap(group, (struct use){last, NULL});
    if (!match_slot_sum(group, &last)) {
        return false;
    }
    const anymul_tensor_view *sum = &graph->nodes[last].output;
    const anymul_tensor_view *residual =
        sum->type == ANYMUL_F32 ? anymul_find_binary_use(graph, last, ANYMUL_BINARY_ADD, &use)
                                : NULL;
    if (residual && residual->sizes[0] == sum->sizes[0] && residual->type == ANYMUL_F32) {
        anymul_add_use(group, use);
        anymul_allow_overlap(group, (struct use){use.node, NULL});
        last = use.node;
        fused->residual = *residual;
    }
    fused->grouping = GROUPING_EXPERT_SUM;
    fused->expert_weights = *weights;
    fused->products[0].y = graph->nodes[last].output;
    return weights->sizes[1] == 1 || weights->sizes[1] == fused->ids.sizes[0];
}

/* Plans the sum into scratch, and then a copy to its output. */
static anymul_status plan_staged_sum(const struct planner *planner, struct fused_desc fused,
                                     struct plan *plan, anymul_error *error) {
    anymul_tensor_view *y = &fused.products[0].y;
    anymul_node copy = {.op = ANYMUL_OP_COPY, .copy.y = *y};
    struct access_list accesses;
    copy.copy.x = (anymul_tensor_view){get_unbound_buffer(), .sizes = {y->sizes[0]}};
    TRY(anymul_validate_node(&copy, &accesses, error));
    *y = copy.copy.x;
    TRY(anymul_get_operation(ANYMUL_OP_COPY)->plan(planner, &copy, plan, error));
    TRY(anymul_plan_fused(planner, &fused, plan, error));

    const struct dispatch sum = plan->dispatches[plan->count - 1];
    memmove(plan->dispatches + 1, plan->dispatches, (plan->count - 1) * sizeof sum);
    plan->dispatches[0] = sum;
    plan->dispatches[1].needs_barrier = true;
    plan->scratch_bytes = anymul_get_view_range(y).size_bytes;
    for (uint32_t i = 0; i < plan->count * MAX_BINDINGS; i++) {
        struct binding *binding = &plan->dispatches[i / MAX_BINDINGS].bindings[i % MAX_BINDINGS];
        binding->handle = binding->handle == y->buffer.handle ? 0 : binding->handle;
    }
    return ANYMUL_OK;
}

/* An allocator that frees each tensor after its last use often puts the sum over these inputs. */
static anymul_status plan_expert_sum(const struct planner *planner, const void *captures,
                                     struct plan *plan, anymul_error *error) {
    const struct fused_desc *fused = &((const struct token_products *)captures)->fused;
    const anymul_tensor_view *y = &fused->products[0].y;
    return views_overlap(y, &fused->x) || views_overlap(y, &fused->ids) ||
                   views_overlap(y, &fused->expert_weights)
               ? plan_staged_sum(planner, *fused, plan, error)
               : anymul_plan_fused(planner, fused, plan, error);
}

#define TOKEN_RULE(pattern, planner)                                                               \
    {.capture_bytes = sizeof(struct token_products), .match = (pattern), .plan = (planner)}

const struct fusion_rule anymul_norm_products_rule =
    TOKEN_RULE(match_norm_and_products, plan_products);
const struct fusion_rule anymul_sibling_products_rule =
    TOKEN_RULE(match_sibling_products, plan_products);
const struct fusion_rule anymul_expert_sum_rule = TOKEN_RULE(match_expert_sum, plan_expert_sum);
const struct fusion_rule anymul_token_product_rule =
    TOKEN_RULE(match_single_product, plan_single_product);
