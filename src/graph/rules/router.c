/* The router of a layer with experts, as llama.cpp writes it:
 *
 *     [softmax | sigmoid] → [add] → top_k → get_rows → [softmax | sum_rows → [clamp] → divide] →
 * [scale]
 *
 * get_rows gathers from the scores before the add. Its rows are single elements, so the graph views
 * one matrix as {columns, tokens} in some nodes and as {1, columns, tokens} in others. */
#include "ops/router/router.h"

#include "graph/fusion.h"

#include <float.h>
#include <string.h>

struct matcher {
    struct group *group;
    const struct graph_node *nodes;
    struct router *router;
    uint32_t last; /* the member whose output the next step reads */
};

/* From {columns, tokens} to {1, columns, tokens}. */
static anymul_tensor_view insert_dimension(anymul_tensor_view view) {
    memmove(view.sizes + 1, view.sizes, sizeof view.sizes - sizeof *view.sizes);
    memmove(view.stride_bytes + 1, view.stride_bytes,
            sizeof view.stride_bytes - sizeof *view.stride_bytes);
    view.sizes[0] = 1;
    return view;
}

static anymul_tensor_view remove_dimension(anymul_tensor_view view) {
    memmove(view.sizes, view.sizes + 1, sizeof view.sizes - sizeof *view.sizes);
    memmove(view.stride_bytes, view.stride_bytes + 1,
            sizeof view.stride_bytes - sizeof *view.stride_bytes);
    view.sizes[MAX_DIMENSIONS - 1] = 1;
    return view;
}

/* Finds a use of a node's output as the first input of an `op` node, through `view`. */
static const anymul_node *find_consumer(const struct matcher *matcher, uint32_t producer,
                                        anymul_op op, anymul_tensor_view view, struct use *use) {
    const struct operand_info *input = &anymul_get_operation(op)->operands[1];
    struct use_list uses;
    anymul_find_uses(matcher->group->graph, producer, &uses);
    for (uint32_t i = 0; i < uses.count; i++) {
        const anymul_node *node = &matcher->nodes[uses.entries[i].node].desc;
        if (node->op == op && anymul_use_is_operand(uses.entries[i], input->name) &&
            anymul_views_are_equal(get_const_operand(node, input), &view)) {
            *use = uses.entries[i];
            return node;
        }
    }
    return NULL;
}

/* An equal view does not imply this, since another node may have overwritten it. */
static bool reads_result(const struct matcher *matcher, uint32_t consumer, uint32_t producer) {
    struct use_list uses;
    anymul_find_uses(matcher->group->graph, producer, &uses);
    bool is_found = false;
    for (uint32_t i = 0; i < uses.count; i++) {
        is_found |= uses.entries[i].node == consumer;
    }
    return is_found;
}

/* The fused dispatch keeps every intermediate in f32. */
static bool has_f32_output(const struct matcher *matcher, uint32_t node) {
    return matcher->nodes[node].output.type == ANYMUL_F32;
}

static void consume(struct matcher *matcher, struct use use) {
    anymul_add_use(matcher->group, use);
    matcher->last = use.node;
}

static bool is_plain_softmax(const anymul_node *node) {
    const anymul_softmax_desc *softmax = &node->softmax;
    return node->op == ANYMUL_OP_SOFTMAX && (softmax->scale == 0 || softmax->scale == 1) &&
           !buffer_is_given(softmax->mask.buffer) && !buffer_is_given(softmax->sinks.buffer);
}

/* ---- Selection ------------------------------------------------------------------------------ */

/* From the scores, which are the output of the last member, to the top_k. */
static bool match_top_k(struct matcher *matcher) {
    const struct graph_node *nodes = matcher->nodes;
    struct use use;
    const anymul_node *add =
        find_consumer(matcher, matcher->last, ANYMUL_OP_BINARY, nodes[matcher->last].output, &use);
    if (add && add->binary.kind == ANYMUL_BINARY_ADD && has_f32_output(matcher, use.node) &&
        memcmp(add->binary.a.sizes, add->binary.y.sizes, sizeof add->binary.y.sizes) == 0) {
        matcher->router->bias = add->binary.b;
        consume(matcher, use);
    }
    if (!find_consumer(matcher, matcher->last, ANYMUL_OP_TOP_K, nodes[matcher->last].output,
                       &use)) {
        return false;
    }
    consume(matcher, use);
    return true;
}

/* From the top_k, which is the last member, to the get_rows that gathers from `scores`. */
static bool match_gather(struct matcher *matcher, anymul_tensor_view scores) {
    const anymul_top_k_desc *top_k = &matcher->nodes[matcher->last].desc.top_k;
    const anymul_tensor_view table = insert_dimension(scores);
    struct use_list uses;
    anymul_find_uses(matcher->group->graph, matcher->last, &uses);
    for (uint32_t i = 0; i < uses.count && !top_k->ascending && scores.sizes[3] == 1; i++) {
        const anymul_node *node = &matcher->nodes[uses.entries[i].node].desc;
        if (node->op != ANYMUL_OP_GET_ROWS) {
            continue;
        }
        /* ggml sorts all experts, and then takes a view of the first. */
        anymul_tensor_view selected = top_k->y;
        selected.sizes[0] = node->get_rows.indices.sizes[0];
        if (selected.sizes[0] <= top_k->y.sizes[0] &&
            anymul_views_are_equal(&node->get_rows.indices, &selected) &&
            anymul_views_are_equal(&node->get_rows.x, &table)) {
            matcher->router->ids = top_k->y;
            matcher->router->weights = remove_dimension(node->get_rows.y);
            anymul_keep_output(matcher->group, matcher->last);
            consume(matcher, uses.entries[i]);
            return true;
        }
    }
    return false;
}

/* ---- Normalization -------------------------------------------------------------------------- */

static void match_softmax_of_weights(struct matcher *matcher) {
    struct router *router = matcher->router;
    struct use use;
    const anymul_node *node = anymul_find_sole_use(matcher->group->graph, matcher->last, &use);
    if (node && is_plain_softmax(node) &&
        anymul_views_are_equal(&node->softmax.x, &router->weights)) {
        router->steps |= ROUTER_SOFTMAX_OF_WEIGHTS;
        router->weights = node->softmax.y;
        consume(matcher, use);
    }
}

static void match_division_by_sum(struct matcher *matcher) {
    struct router *router = matcher->router;
    const struct node_list *graph = matcher->group->graph;
    struct use sum, dividend, divisor;
    if (!find_consumer(matcher, matcher->last, ANYMUL_OP_SUM_ROWS, router->weights, &sum) ||
        !find_consumer(matcher, matcher->last, ANYMUL_OP_BINARY, router->weights, &dividend)) {
        return;
    }
    struct use clamp = sum;
    const anymul_node *node =
        find_consumer(matcher, sum.node, ANYMUL_OP_UNARY, matcher->nodes[sum.node].output, &clamp);
    const anymul_binary_desc *division = &matcher->nodes[dividend.node].desc.binary;
    if ((node && (node->unary.kind != ANYMUL_UNARY_CLAMP || node->unary.beta < FLT_MAX)) ||
        !has_f32_output(matcher, sum.node) || !has_f32_output(matcher, clamp.node) ||
        !anymul_find_sole_use(graph, clamp.node, &divisor) || divisor.node != dividend.node ||
        division->kind != ANYMUL_BINARY_DIVIDE ||
        !anymul_views_are_equal(&division->b, &matcher->nodes[clamp.node].output) ||
        memcmp(division->a.sizes, division->y.sizes, sizeof division->y.sizes) != 0) {
        return;
    }
    router->steps |= ROUTER_DIVIDE_BY_SUM;
    router->min_sum = node && node->unary.alpha > 0 ? node->unary.alpha : 0;
    router->weights = division->y;
    consume(matcher, sum);
    consume(matcher, clamp);
    consume(matcher, divisor);
    consume(matcher, dividend);
}

static void match_scale(struct matcher *matcher) {
    struct router *router = matcher->router;
    struct use use;
    const anymul_node *node = anymul_find_sole_use(matcher->group->graph, matcher->last, &use);
    if (!node || node->op != ANYMUL_OP_UNARY || node->unary.kind != ANYMUL_UNARY_SCALE ||
        node->unary.beta != 0) {
        return;
    }
    const anymul_tensor_view as_rows = insert_dimension(router->weights);
    const bool is_reshaped = anymul_views_are_equal(&node->unary.x, &as_rows);
    if (is_reshaped || anymul_views_are_equal(&node->unary.x, &router->weights)) {
        router->scale = node->unary.alpha;
        router->weights = is_reshaped ? remove_dimension(node->unary.y) : node->unary.y;
        consume(matcher, use);
    }
}

/* ---- The rule ------------------------------------------------------------------------------- */

static bool match_router(struct group *group, uint32_t first, void *captures) {
    struct router *router = captures;
    struct matcher matcher = {group, group->graph->nodes, router, first};
    const anymul_node *node = &matcher.nodes[first].desc;
    const bool is_sigmoid = node->op == ANYMUL_OP_UNARY && node->unary.kind == ANYMUL_UNARY_SIGMOID;
    const bool has_activation = is_sigmoid || is_plain_softmax(node);
    if (has_activation ? !has_f32_output(&matcher, first) || !match_top_k(&matcher)
                       : node->op != ANYMUL_OP_TOP_K) {
        return false;
    }
    router->steps = is_sigmoid       ? ROUTER_SIGMOID_OF_LOGITS
                    : has_activation ? ROUTER_SOFTMAX_OF_LOGITS
                                     : 0;
    router->logits = *get_const_operand(node, &anymul_get_operation(node->op)->operands[1]);
    router->scale = 1;
    if (!match_gather(&matcher, has_activation ? matcher.nodes[first].output : router->logits)) {
        return false;
    }
    const struct use gathered = {matcher.last, "x"};
    anymul_allow_overlap(group, (struct use){first, "x"});
    if (!has_activation) {
        anymul_allow_overlap(group, gathered);
    } else if (reads_result(&matcher, gathered.node, first)) {
        anymul_add_use(group, gathered);
    } else {
        return false;
    }
    /* Only the sum of probabilities is sure to be in range. */
    if (has_f32_output(&matcher, matcher.last)) {
        (has_activation ? match_division_by_sum : match_softmax_of_weights)(&matcher);
    }
    if (has_f32_output(&matcher, matcher.last)) {
        match_scale(&matcher);
    }
    return true;
}

static anymul_status plan_router(const struct planner *planner, const void *captures,
                                 struct plan *plan, anymul_error *error) {
    return anymul_plan_router(&planner->capabilities, captures, plan, error);
}

const struct fusion_rule anymul_router_rule = {
    .capture_bytes = sizeof(struct router), .match = match_router, .plan = plan_router};
