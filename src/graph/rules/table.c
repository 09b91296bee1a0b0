/* One row for each rule. Among rules that start at the same node, larger groups come first. */
#include "graph/fusion.h"

// clang-format off
#define RULES(ROW) \
    ROW(anymul_router_rule) \
    ROW(anymul_norm_products_rule) \
    ROW(anymul_converted_x_rule) \
    ROW(anymul_norm_rule) \
    ROW(anymul_expert_sum_rule) \
    ROW(anymul_sibling_products_rule) \
    ROW(anymul_token_product_rule) \
    ROW(anymul_product_epilogue_rule) \
    /* end of the table */
// clang-format on

#define DECLARE_RULE(name) extern const struct fusion_rule name;
RULES(DECLARE_RULE)

#define LIST_RULE(name) &(name),
const struct fusion_rule *const anymul_fusion_rules[] = {RULES(LIST_RULE) NULL};
