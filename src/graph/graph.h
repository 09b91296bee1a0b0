/* Compiles a list of nodes into a command list: validation, fusion, planning, barriers and memory.
 * It calls no GPU. */
#ifndef ANYMUL_GRAPH_GRAPH_H
#define ANYMUL_GRAPH_GRAPH_H

#include "ops/operation.h"

/* What the compiler knows of a dispatch besides the dispatch itself. */
struct dispatch_origin {
    uint32_t first_node, node_count; /* in node_indices */
    uint32_t position;               /* the index in the list of nodes at which it takes effect */
    uint32_t stage; /* its planner declared the dispatches of one stage independent */
    uint32_t level; /* the count of barriers before it */
};

/* Starts as zeros. Until anymul_bind_allocations(), temporaries and scratch are bound by temporary
 * handles, whose ids are indices into `allocation_bytes`. */
struct command_list {
    struct plan plan;
    struct dispatch_origin *origins; /* one for each dispatch */
    uint32_t origin_capacity;
    uint32_t *node_indices; /* the nodes that each dispatch computes */
    uint32_t node_index_count, node_index_capacity;

    uint64_t *allocation_bytes; /* the size of each buffer that the runtime must create */
    uint32_t allocation_count, allocation_capacity;
};

/* Free the list even after a failure. Its first dispatch has a barrier. */
anymul_status anymul_compile_graph(const struct planner *planner, const anymul_graph_desc *desc,
                                   struct command_list *list, anymul_error *error);
void anymul_free_command_list(struct command_list *list);

/* Its `nodes` point into the list. */
anymul_dispatch_info anymul_explain_dispatch(const struct command_list *list, uint32_t index);

/* Prefixes a failure's message with the node's index, name and operation. */
anymul_status anymul_attribute_error(const anymul_node *node, uint32_t index, anymul_status status,
                                     anymul_error *error);

/* schedule.c: moves each dispatch to the earliest level that its dependencies allow. */
anymul_status anymul_schedule_dispatches(struct command_list *list, anymul_error *error);

/* memory.c: gives temporaries whose lifetimes are disjoint the same allocation, and renumbers their
 * handles to the allocations' indices. `temporary_count` exceeds every id. */
anymul_status anymul_assign_allocations(struct command_list *list, uint32_t temporary_count,
                                        anymul_error *error);

/* Replaces those handles with the buffers', one for each allocation. */
void anymul_bind_allocations(struct command_list *list, const anymul_buffer *buffers);

#endif
