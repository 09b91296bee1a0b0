/* The structs that the tools exchange with entry_points.c. scripts/build.js generates codecs. */
#ifndef ANYMUL_JS_TOOLS_ENTRY_POINTS_H
#define ANYMUL_JS_TOOLS_ENTRY_POINTS_H

#include "conformance/cases.h"

struct case_selection {
    uint32_t random_count, seed;
    bool is_shape_only;
};

struct case_info {
    const char *group;
    uint32_t family;
    anymul_tier tier; /* that the case forces */
    bool is_node;
    struct description description;
};

struct chain_result {
    double seconds; /* of one multiplication */
    double transferred_bytes, flops;
    anymul_plan_info plan;
};

/* Overrides the planner's capabilities, to generate the shaders of a GPU that is absent. */
struct device_profile {
    anymul_device_kind kind;
    uint32_t subgroup_size, max_shared_bytes;
    struct matrix_unit staged;
};

#endif
