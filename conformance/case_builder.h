/* Helpers for the files that define cases. */
#ifndef ANYMUL_CONFORMANCE_CASE_BUILDER_H
#define ANYMUL_CONFORMANCE_CASE_BUILDER_H

#include "conformance/cases.h"

/* Writes the cases of one group for one tier. Pipelines are slow to compile, so features are
 * assigned to the tier's kernels round-robin instead of being crossed with all of them. */
struct case_builder {
    const struct planner *planner;
    struct case_list *list;
    const char *group;
    struct kernel_list kernels; /* the tier's */
    uint32_t next_kernel_index;
};

struct group {
    const char *name;
    void (*write)(struct case_builder *builder);
    enum { EACH_TIER, PLANNER_CHOICE } scope; /* PLANNER_CHOICE: once, with no kernel forced */
};

void anymul_write_groups(const struct planner *planner, const struct group *groups,
                         size_t group_count, struct case_list *list);

struct kernel_list anymul_list_tier_kernels(const struct planner *planner, anymul_tier tier);

/* Of a tier's kernels, the one whose tile suits n tokens best. */
struct kernel anymul_select_kernel_for_tokens(const struct kernel_list *kernels, uint32_t n);

/* Q4_0 weights on the next kernel, in a shape that is a little more than one tile each way. */
struct check_case anymul_make_default_case(struct case_builder *builder);

/* Rounds k up to whole blocks, numbers the case, and finds its family. */
void anymul_add_case(struct case_builder *builder, struct check_case test);

/* Numbers a case whose family is known. */
void anymul_append_case(struct case_list *list, struct check_case test);

/* A binding limit that holds `panel_count` row panels of the case's weights, or one tile of
 * each operand if that is more. */
uint64_t anymul_get_binding_limit(const struct check_case *test, uint32_t panel_count);

#endif
