/* The cases of all operations on tensor views. Each family has a file of its own, for what its rows
 * of the table do not imply: its shapes, its hazards and its random cases. */
#ifndef ANYMUL_CONFORMANCE_NODES_SUITE_H
#define ANYMUL_CONFORMANCE_NODES_SUITE_H

#include "conformance/nodes/node_case.h"

#define NODE_FAMILIES(FAMILY)                                                                      \
    FAMILY(elementwise) FAMILY(reduction) FAMILY(rope) FAMILY(copy) FAMILY(attention)

#define DECLARE_FAMILY(name)                                                                       \
    void anymul_list_##name##_cases(const struct planner *planner, struct case_list *list);        \
    void anymul_add_random_##name##_case(const struct planner *planner, uint64_t *random,          \
                                         struct case_list *list);
NODE_FAMILIES(DECLARE_FAMILY)

void anymul_list_node_suite(const struct planner *planner, struct case_list *list);

/* Each needs gigabytes of memory. */
void anymul_list_large_node_cases(struct case_list *list);

/* Round-robin over the families. The cases for a smaller count are a prefix of those for a larger.
 */
void anymul_list_random_nodes(const struct planner *planner, uint32_t count, uint32_t seed,
                              struct case_list *list);

#endif
