#include "runtime/graph.h"

#include "core/array.h"
#include "core/mutex.h"
#include "runtime/compile_queue.h"
#include "weights/shards.h"

#include <stdio.h>

static const anymul_weights *get_node_weights(const anymul_node *node) {
    return node->op == ANYMUL_OP_MULTIPLY ? node->multiply.weights : NULL;
}

anymul_status anymul_plan_graph(const anymul_device *device, const anymul_graph_desc *desc,
                                struct command_list *list, anymul_error *error) {
    REQUIRE_NOT_NULL(error, desc);
    const anymul_node *nodes = desc->nodes;
    const size_t node_count = desc->node_count;
    REQUIRE(error, nodes || node_count == 0, "nodes must not be NULL when node_count is %zu",
            node_count);
    REQUIRE(error, node_count <= ANYMUL_MAX_NODES, "node_count (%zu) must be at most %d",
            node_count, ANYMUL_MAX_NODES);
    for (uint32_t i = 0; i < node_count; i++) {
        const anymul_status status =
            anymul_check_weights_device(device, get_node_weights(&nodes[i]), error);
        TRY(anymul_attribute_error(&nodes[i], i, status, error));
    }
    return anymul_compile_graph(&device->planner, desc, list, error);
}

static anymul_status add_external_buffer(anymul_graph *graph, anymul_buffer buffer,
                                         const char *name, uint32_t node_index,
                                         anymul_error *error) {
    bool is_new = is_gpu_buffer(buffer) && buffer.size_bytes > 0;
    for (uint32_t i = graph->external_count; is_new && i-- > 0;) {
        is_new = graph->external_buffers[i].buffer.handle != buffer.handle;
    }
    if (is_new) {
        TRY(RESERVE(graph->external_buffers, graph->external_capacity, graph->external_count + 1,
                    error));
        struct external_buffer *external = &graph->external_buffers[graph->external_count++];
        external->buffer = buffer;
        (void)snprintf(external->name, sizeof external->name, "%s in node %u", name, node_index);
    }
    return ANYMUL_OK;
}

static anymul_status list_external_buffers(anymul_graph *graph, const anymul_graph_desc *desc,
                                           anymul_error *error) {
    for (uint32_t index = 0; index < desc->node_count; index++) {
        anymul_node node = desc->nodes[index];
        struct access_list accesses;
        TRY(anymul_validate_node(&node, &accesses, error));
        for (uint32_t i = 0; i < accesses.count; i++) {
            const struct memory_access *access = &accesses.entries[i];
            TRY(add_external_buffer(graph, access->buffer, access->name, index, error));
        }
        TRY(add_external_buffer(graph, anymul_get_external_weights_buffer(get_node_weights(&node)),
                                "the packed weights", index, error));
    }
    return ANYMUL_OK;
}

static anymul_status split_into_batches(anymul_graph *graph, anymul_error *error) {
    const struct plan *plan = &graph->list.plan;
    uint64_t products = 0;
    for (uint32_t i = 0; i < plan->count; i++) {
        products += plan->dispatches[i].products;
        if (i == 0 || products > graph->device->planner.capabilities.max_products) {
            TRY(RESERVE(graph->batches, graph->batch_capacity, graph->batch_count + 1, error));
            graph->batches[graph->batch_count++].first = i;
            products = plan->dispatches[i].products;
        }
        graph->batches[graph->batch_count - 1].count++;
    }
    return ANYMUL_OK;
}

static anymul_status allocate_temporaries(anymul_graph *graph, anymul_error *error) {
    struct command_list *list = &graph->list;
    for (uint32_t i = 0; i < list->allocation_count; i++) {
        TRY(anymul_allocate_buffer(graph->device, list->allocation_bytes[i], &graph->allocations[i],
                                   error));
        graph->info.memory_bytes += list->allocation_bytes[i];
    }
    anymul_bind_allocations(list, graph->allocations);
    return ANYMUL_OK;
}

static anymul_status build_graph(anymul_graph *graph, const anymul_graph_desc *desc,
                                 anymul_error *error) {
    anymul_device *device = graph->device;
    const struct plan *plan = &graph->list.plan;
    TRY(anymul_plan_graph(device, desc, &graph->list, error));

    graph->allocations = calloc(graph->list.allocation_count + 1, sizeof *graph->allocations);
    graph->pipelines = (void **)calloc(plan->count + 1, sizeof *graph->pipelines);
    graph->dispatch_infos = calloc(plan->count + 1, sizeof *graph->dispatch_infos);
    graph->pool_lock = anymul_mutex_create();
    if (!graph->allocations || !graph->pipelines || !graph->dispatch_infos || !graph->pool_lock) {
        return OUT_OF_MEMORY(error);
    }
    TRY(device->backend->create_pool(device->context, &graph->pool, error));
    TRY(device->backend->validate_buffer ? list_external_buffers(graph, desc, error) : ANYMUL_OK);
    TRY(split_into_batches(graph, error));
    TRY(allocate_temporaries(graph, error));

    struct compile_queue queue = {.device = device, .error = error};
    TRY(anymul_finish_compile_queue(&queue, anymul_enqueue_variants(&queue, plan)));
    for (uint32_t i = 0; i < plan->count; i++) {
        graph->pipelines[i] = anymul_look_up_pipeline(device, &plan->dispatches[i].variant);
        graph->dispatch_infos[i] = anymul_explain_dispatch(&graph->list, i);
    }
    graph->info.dispatch_count = plan->count;
    graph->info.dispatches = graph->dispatch_infos;
    return ANYMUL_OK;
}

anymul_status anymul_graph_create(anymul_device *device, const anymul_graph_desc *desc,
                                  anymul_graph **graph, anymul_error *error) {
    REQUIRE_NOT_NULL(error, graph);
    *graph = NULL;
    REQUIRE_NOT_NULL(error, device);
    anymul_graph *created = calloc(1, sizeof *created);
    if (!created) {
        return OUT_OF_MEMORY(error);
    }
    created->device = device;
    anymul_retain_device(device);
    const anymul_status status = build_graph(created, desc, error);
    if (status != ANYMUL_OK) {
        anymul_graph_destroy(created);
        return status;
    }
    *graph = created;
    return ANYMUL_OK;
}

void anymul_graph_destroy(anymul_graph *graph) {
    if (!graph) {
        return;
    }
    anymul_device *device = graph->device;
    for (uint32_t i = 0; i < graph->batch_count && graph->batches[i].bundle; i++) {
        device->backend->destroy_bundle(device->context, graph->batches[i].bundle);
    }
    if (graph->pool) {
        device->backend->destroy_pool(graph->pool);
    }
    for (uint32_t i = 0; graph->allocations && i < graph->list.allocation_count; i++) {
        anymul_free_buffer(device, graph->allocations[i]);
    }
    anymul_mutex_destroy(graph->pool_lock);
    anymul_free_command_list(&graph->list);
    free(graph->allocations);
    free((void *)graph->pipelines);
    free(graph->dispatch_infos);
    free(graph->batches);
    free(graph->external_buffers);
    free(graph);
    anymul_release_device(device);
}

const anymul_graph_info *anymul_graph_explain(const anymul_graph *graph) {
    return graph ? &graph->info : NULL;
}
