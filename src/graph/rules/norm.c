/* A multiply and an add after a norm become its weight and its bias. */
#include "core/error.h"
#include "graph/rules/patterns.h"

static void match_operand(struct group *group, anymul_binary_kind kind, uint32_t *last,
                          anymul_tensor_view *operand) {
    struct use use;
    if (buffer_is_given(operand->buffer) || group->graph->nodes[*last].output.type != ANYMUL_F32) {
        return;
    }
    const anymul_tensor_view *other = anymul_find_binary_use(group->graph, *last, kind, &use);
    if (other) {
        anymul_add_use(group, use);
        *operand = *other;
        *last = use.node;
    }
}

uint32_t anymul_match_norm(struct group *group, uint32_t first, anymul_norm_desc *norm) {
    uint32_t last = first;
    *norm = group->graph->nodes[first].desc.norm;
    if (!buffer_is_given(norm->bias.buffer)) {
        match_operand(group, ANYMUL_BINARY_MULTIPLY, &last, &norm->weight);
    }
    match_operand(group, ANYMUL_BINARY_ADD, &last, &norm->bias);
    norm->y = group->graph->nodes[last].output;
    return last;
}

bool anymul_is_plain_rms_norm(const anymul_norm_desc *norm) {
    const anymul_tensor_view *weight = &norm->weight;
    return norm->kind == ANYMUL_NORM_RMS && norm->x.type == ANYMUL_F32 &&
           !buffer_is_given(norm->bias.buffer) &&
           (!buffer_is_given(weight->buffer) ||
            (weight->type == ANYMUL_F32 && weight->sizes[0] == norm->x.sizes[0] &&
             anymul_count_rows(weight) == 1));
}

static bool match_scaled_norm(struct group *group, uint32_t first, void *captures) {
    anymul_node *node = captures;
    struct access_list accesses;
    node->op = ANYMUL_OP_NORM;
    if (group->graph->nodes[first].desc.op != ANYMUL_OP_NORM ||
        anymul_match_norm(group, first, &node->norm) == first) {
        return false;
    }
    /* Validation accepts x only in place. */
    anymul_allow_overlap(group, (struct use){first, "x"});
    return anymul_validate_node(node, &accesses, NULL) == ANYMUL_OK;
}

static anymul_status plan_scaled_norm(const struct planner *planner, const void *captures,
                                      struct plan *plan, anymul_error *error) {
    return anymul_get_operation(ANYMUL_OP_NORM)->plan(planner, captures, plan, error);
}

const struct fusion_rule anymul_norm_rule = {
    .capture_bytes = sizeof(anymul_node), .match = match_scaled_norm, .plan = plan_scaled_norm};
