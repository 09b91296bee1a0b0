/* Validates the nodes, plans each fused group or plain node, and then
 * schedules the dispatches and assigns their memory. */
#include "core/arithmetic.h"
#include "core/array.h"
#include "graph/fusion.h"
#include "graph/graph.h"
#include "ops/matmul/desc.h"

#include <stdio.h>

struct compiler {
    const struct planner *planner;
    struct command_list *list;
    anymul_error *error;

    struct node_list graph;
    bool disables_fusion;
    void *captures; /* large enough for every rule */
    struct plan node_plan;
    uint32_t stage_count;

    uint32_t *access_ends; /* by the id of a temporary: 1 + the last node to access it, or 0 */
    uint32_t access_end_capacity;
    uint32_t temporary_count; /* exceeds every id; each node's scratch takes the next */
};

anymul_buffer anymul_temporary_buffer(uint32_t id) {
    return (anymul_buffer){.handle = FIRST_TEMPORARY_HANDLE + id, .size_bytes = UINT64_C(1) << 48};
}

anymul_status anymul_attribute_error(const anymul_node *node, uint32_t index, anymul_status status,
                                     anymul_error *error) {
    if (status == ANYMUL_OK || !error) {
        return status;
    }
    const anymul_error cause = *error;
    const struct operation *operation = anymul_get_operation(node->op);
    return FAIL(error, status, "node %u (%.64s%s%s): %s", index, node->name ? node->name : "",
                node->name ? ", " : "", operation ? operation->name : "unknown", cause.message);
}

static anymul_status check_access(struct compiler *compiler, const struct memory_access *access) {
    anymul_error *error = compiler->error;
    REQUIRE(error, !access->buffer.host,
            "%s.buffer (a host buffer) must be a GPU buffer or a temporary", access->name);
    if (!is_temporary_handle(access->buffer.handle)) {
        return ANYMUL_OK;
    }
    const uint32_t id = get_temporary_id(access->buffer.handle);
    REQUIRE(error, id < ANYMUL_MAX_TEMPORARIES, "%s.buffer (temporary %u) must have an id below %d",
            access->name, id, ANYMUL_MAX_TEMPORARIES);
    compiler->temporary_count = (uint32_t)max_u64(compiler->temporary_count, id + 1);
    TRY(RESERVE(compiler->access_ends, compiler->access_end_capacity, id + 1, error));
    REQUIRE(error, !access->is_read || compiler->access_ends[id],
            "%s.buffer (temporary %u) must be written by an earlier node", access->name, id);
    return ANYMUL_OK;
}

static anymul_tensor_view get_output(const anymul_node *node) {
    struct matmul_desc matmul;
    if (node->op != ANYMUL_OP_MULTIPLY) {
        return *get_const_operand(node, anymul_get_operation(node->op)->operands);
    }
    (void)anymul_validate_matmul(&node->multiply, &matmul, NULL);
    return anymul_get_operand_view(&matmul, BINDING_Y);
}

static anymul_status validate_node(struct compiler *compiler, struct graph_node *node) {
    const struct access_list *accesses = &node->accesses;
    TRY(anymul_validate_node(&node->desc, &node->accesses, compiler->error));
    for (uint32_t i = 0; i < accesses->count; i++) {
        TRY(check_access(compiler, &accesses->entries[i]));
    }
    for (uint32_t i = 0; i < accesses->count; i++) {
        const uint64_t handle = accesses->entries[i].buffer.handle;
        if (is_temporary_handle(handle)) {
            compiler->access_ends[get_temporary_id(handle)] = node->position + 1;
        }
    }
    node->output = get_output(&node->desc);
    return ANYMUL_OK;
}

/* Appends the members that a dispatch of node_plan computes to the list's node indices. */
static anymul_status list_nodes(const struct compiler *compiler, const struct group *group,
                                const struct fusion_rule *rule, uint32_t dispatch,
                                struct dispatch_origin *origin) {
    struct command_list *list = compiler->list;
    TRY(RESERVE(list->node_indices, list->node_index_capacity,
                list->node_index_count + group->count, compiler->error));
    origin->first_node = list->node_index_count;
    for (uint32_t i = 0; i < group->count; i++) {
        const uint32_t node = group->members[i].node;
        if (!rule || !rule->computes_node ||
            rule->computes_node(compiler->captures, &compiler->node_plan, dispatch, node)) {
            list->node_indices[list->node_index_count++] = node;
        }
    }
    origin->node_count = list->node_index_count - origin->first_node;
    return ANYMUL_OK;
}

/* Inserts node_plan into the list, which stays ordered by position. A plain node has no rule. */
static anymul_status insert_plan(struct compiler *compiler, const struct group *group,
                                 const struct fusion_rule *rule, uint32_t position) {
    struct plan *node_plan = &compiler->node_plan;
    struct command_list *list = compiler->list;
    if (node_plan->count == 0) {
        return ANYMUL_OK;
    }
    if (node_plan->scratch_bytes) {
        anymul_bind_scratch(
            node_plan, (anymul_memory){anymul_temporary_buffer(compiler->temporary_count++), 0});
    }
    TRY(anymul_reserve_dispatches(&list->plan, node_plan->count, compiler->error));
    TRY(RESERVE(list->origins, list->origin_capacity, list->plan.count + node_plan->count,
                compiler->error));
    uint32_t start = list->plan.count;
    for (; start > 0 && list->origins[start - 1].position > position; start--) {
        list->origins[start - 1 + node_plan->count] = list->origins[start - 1];
        list->plan.dispatches[start - 1 + node_plan->count] = list->plan.dispatches[start - 1];
    }
    list->plan.count += node_plan->count;
    for (uint32_t i = 0; i < node_plan->count; i++) {
        compiler->stage_count += i == 0 || node_plan->dispatches[i].needs_barrier;
        list->plan.dispatches[start + i] = node_plan->dispatches[i];
        list->origins[start + i] =
            (struct dispatch_origin){.position = position, .stage = compiler->stage_count};
        TRY(list_nodes(compiler, group, rule, i, &list->origins[start + i]));
    }
    return ANYMUL_OK;
}

static struct group begin_group(struct compiler *compiler, uint32_t index) {
    reset_plan(&compiler->node_plan);
    return (struct group){.graph = &compiler->graph, .members = {{.node = index}}, .count = 1};
}

/* Changes nothing if the rule does not apply. */
static anymul_status apply_rule(struct compiler *compiler, const struct fusion_rule *rule,
                                uint32_t index) {
    struct group group = begin_group(compiler, index);
    uint32_t position = 0;
    memset(compiler->captures, 0, rule->capture_bytes);
    if (!rule->match(&group, index, compiler->captures) || !anymul_check_group(&group, &position)) {
        return ANYMUL_OK;
    }
    anymul_error error = {0};
    const anymul_status status =
        rule->plan(compiler->planner, compiler->captures, &compiler->node_plan, &error);
    if (status == ANYMUL_ERROR_UNSUPPORTED) {
        return ANYMUL_OK;
    }
    if (status != ANYMUL_OK) {
        return FAIL(compiler->error, status, "%s", error.message);
    }
    anymul_commit_group(&group, position, &compiler->graph);
    return insert_plan(compiler, &group, rule, position);
}

static anymul_status plan_node(struct compiler *compiler, uint32_t index) {
    const struct graph_node *node = &compiler->graph.nodes[index];
    for (const struct fusion_rule *const *rule = anymul_fusion_rules;
         *rule && !node->is_fused && !compiler->disables_fusion; rule++) {
        TRY(apply_rule(compiler, *rule, index));
    }
    if (node->is_fused) {
        return ANYMUL_OK;
    }
    const struct group group = begin_group(compiler, index);
    TRY(anymul_get_operation(node->desc.op)
            ->plan(compiler->planner, &node->desc, &compiler->node_plan, compiler->error));
    return insert_plan(compiler, &group, NULL, index);
}

static anymul_status compile_nodes(struct compiler *compiler, const anymul_node *descs) {
    struct graph_node *nodes = compiler->graph.nodes;
    anymul_error *error = compiler->error;
    for (uint32_t i = 0; i < compiler->graph.count; i++) {
        nodes[i] = (struct graph_node){.desc = descs[i], .position = i};
        TRY(anymul_attribute_error(&descs[i], i, validate_node(compiler, &nodes[i]), error));
    }
    for (uint32_t i = 0; i < compiler->graph.count; i++) {
        const uint64_t handle = nodes[i].output.buffer.handle;
        nodes[i].uses_end = compiler->access_ends && is_temporary_handle(handle)
                                ? compiler->access_ends[get_temporary_id(handle)]
                                : compiler->graph.count;
    }
    for (uint32_t i = 0; i < compiler->graph.count; i++) {
        TRY(anymul_attribute_error(&descs[i], i, plan_node(compiler, i), error));
    }
    TRY(anymul_schedule_dispatches(compiler->list, error));
    return anymul_assign_allocations(compiler->list, compiler->temporary_count, error);
}

static size_t get_max_capture_bytes(void) {
    size_t size_bytes = 1;
    for (const struct fusion_rule *const *rule = anymul_fusion_rules; *rule; rule++) {
        size_bytes = (size_t)max_u64(size_bytes, (*rule)->capture_bytes);
    }
    return size_bytes;
}

anymul_status anymul_compile_graph(const struct planner *planner, const anymul_graph_desc *desc,
                                   struct command_list *list, anymul_error *error) {
    const uint32_t node_count = (uint32_t)desc->node_count;
    if (node_count == 0) {
        return ANYMUL_OK;
    }
    struct compiler compiler = {
        .planner = planner,
        .list = list,
        .error = error,
        .graph = {calloc(node_count, sizeof(struct graph_node)), node_count},
        .disables_fusion = desc->disable_fusion,
        .captures = malloc(get_max_capture_bytes()),
    };
    const anymul_status status = compiler.graph.nodes && compiler.captures
                                     ? compile_nodes(&compiler, desc->nodes)
                                     : OUT_OF_MEMORY(error);
    anymul_plan_free(&compiler.node_plan);
    free(compiler.access_ends);
    free(compiler.graph.nodes);
    free(compiler.captures);
    return status;
}

void anymul_free_command_list(struct command_list *list) {
    anymul_plan_free(&list->plan);
    free(list->origins);
    free(list->node_indices);
    free(list->allocation_bytes);
    *list = (struct command_list){0};
}

anymul_dispatch_info anymul_explain_dispatch(const struct command_list *list, uint32_t index) {
    const struct dispatch *dispatch = &list->plan.dispatches[index];
    const struct shader *shader = dispatch->variant.shader;
    anymul_dispatch_info info = {.has_barrier = dispatch->needs_barrier,
                                 .node_count = list->origins[index].node_count,
                                 .nodes = &list->node_indices[list->origins[index].first_node]};
    if (shader->format_name) {
        shader->format_name(&dispatch->variant, info.kernel);
    } else {
        (void)snprintf(info.kernel, sizeof info.kernel, "%s", shader->name);
    }
    return info;
}
