#include "conformance/nodes/suite.h"

#include "core/arithmetic.h"

#define LIST_FAMILY(name) {anymul_list_##name##_cases, anymul_add_random_##name##_case},

static const struct {
    void (*list_cases)(const struct planner *planner, struct case_list *list);
    void (*add_random_case)(const struct planner *planner, uint64_t *random,
                            struct case_list *list);
} families[] = {NODE_FAMILIES(LIST_FAMILY)};

void anymul_list_node_suite(const struct planner *planner, struct case_list *list) {
    anymul_list_node_edges(list);
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        families[i].list_cases(planner, list);
    }
}

void anymul_list_random_nodes(const struct planner *planner, uint32_t count, uint32_t seed,
                              struct case_list *list) {
    const uint32_t first = list->count;
    uint64_t random = seed;
    for (uint32_t i = 0; i < count; i++) {
        families[i % COUNT_OF(families)].add_random_case(planner, &random, list);
    }
    for (uint32_t i = first; i < list->count; i++) {
        list->cases[i].group = "random nodes";
        list->cases[i].seed = seed;
    }
}
