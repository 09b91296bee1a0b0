/* An RMS norm or a GLU whose consumers all run matrix kernels stores X in their converted form:
 *
 *     norm (→ multiply) | GLU → product chains */
#include "ops/matmul/producer.h"

#include "graph/rules/patterns.h"

enum { MAX_CONSUMERS = 4 };

struct converted_group {
    struct producer producer;
    uint32_t last_producer_node;
    struct product_chain chains[MAX_CONSUMERS];
    uint32_t chain_count;
};

static bool match_producer(struct group *group, uint32_t first, struct converted_group *converted) {
    const anymul_node *node = &group->graph->nodes[first].desc;
    if (node->op == ANYMUL_OP_GLU) {
        converted->producer = (struct producer){node->glu.gate, node->glu.up,
                                                anymul_get_glu_activation(node->glu.kind), 0};
        converted->last_producer_node = first;
        return converted->producer.activation != ANYMUL_ACTIVATION_NONE;
    }
    if (node->op != ANYMUL_OP_NORM) {
        return false;
    }
    anymul_norm_desc norm;
    converted->last_producer_node = anymul_match_norm(group, first, &norm);
    converted->producer = (struct producer){norm.x, norm.weight, .epsilon = norm.epsilon};
    return anymul_is_plain_rms_norm(&norm);
}

static bool match_converted_x(struct group *group, uint32_t first, void *captures) {
    struct converted_group *converted = captures;
    struct use_list uses;
    if (!match_producer(group, first, converted) ||
        !anymul_find_product_uses(group->graph, converted->last_producer_node, &uses) ||
        uses.count > MAX_CONSUMERS) {
        return false;
    }
    /* The producer has finished before any product writes. */
    anymul_allow_overlap(group, (struct use){first, NULL});
    for (uint32_t i = 0; i < uses.count; i++) {
        anymul_add_use(group, uses.entries[i]);
        converted->chains[converted->chain_count++] =
            anymul_match_product_chain(group, uses.entries[i].node);
    }
    return true;
}

static anymul_status plan_converted_x(const struct planner *planner, const void *captures,
                                      struct plan *plan, anymul_error *error) {
    const struct converted_group *converted = captures;
    struct plan consumer = {0};
    anymul_status status = ANYMUL_OK;
    for (uint32_t i = 0; i < converted->chain_count && status == ANYMUL_OK; i++) {
        /* No dispatch binds X, so its buffer must not constrain the plan. */
        struct product_chain chain = converted->chains[i];
        chain.problem.x.buffer = get_unbound_buffer();
        status = anymul_plan_product_chain(planner, &chain, &consumer, error);
        if (status == ANYMUL_OK) {
            status = anymul_append_consumer(&planner->capabilities, &converted->producer, &consumer,
                                            plan, error);
        }
    }
    anymul_plan_free(&consumer);
    return status;
}

static bool computes_node(const void *captures, const struct plan *plan, uint32_t dispatch,
                          uint32_t node) {
    const struct converted_group *converted = captures;
    if (dispatch == 0) {
        return node <= converted->last_producer_node;
    }
    const struct product_chain *chain =
        &converted->chains[anymul_find_consumer_index(plan, dispatch)];
    bool is_in_chain = false;
    for (uint32_t i = 0; i < chain->node_count; i++) {
        is_in_chain |= chain->nodes[i] == node;
    }
    return is_in_chain;
}

const struct fusion_rule anymul_converted_x_rule = {
    .capture_bytes = sizeof(struct converted_group),
    .match = match_converted_x,
    .plan = plan_converted_x,
    .computes_node = computes_node,
};
