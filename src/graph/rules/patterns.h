/* The patterns that several rules share. Each adds the nodes that it matches to the group. They
 * elide only F32 outputs, since a narrower type's rounding is part of the graph's result. */
#ifndef ANYMUL_GRAPH_RULES_PATTERNS_H
#define ANYMUL_GRAPH_RULES_PATTERNS_H

#include "graph/fusion.h"

/* A placeholder that overlaps no operand of any node, and that a finished plan does not bind. */
static inline anymul_buffer get_unbound_buffer(void) {
    return anymul_temporary_buffer(ANYMUL_MAX_TEMPORARIES);
}

/* norm (→ multiply) (→ add), as one norm. Returns the last node. */
uint32_t anymul_match_norm(struct group *group, uint32_t first, anymul_norm_desc *norm);

/* Whether it is an RMS norm of F32 without a bias, whose weight, if any, is one whole F32 row. */
bool anymul_is_plain_rms_norm(const anymul_norm_desc *norm);

/* ANYMUL_ACTIVATION_NONE if the products' kernels lack it. */
anymul_activation anymul_get_glu_activation(anymul_glu_kind kind);

/* X of a validated multiplication. */
anymul_tensor_view anymul_get_product_input(const anymul_problem *problem);

/* Whether a node's output is F32, has uses, and is needed only, and whole, as X of products. */
bool anymul_find_product_uses(const struct node_list *graph, uint32_t node, struct use_list *uses);

/* product (→ add a bias) (→ activation) (→ add a residual). */
struct product_chain {
    uint32_t nodes[4], node_count;
    uint32_t last;
    anymul_problem problem;      /* with the bias and the activation; Y is the last output */
    anymul_tensor_view residual; /* optional */
};

struct product_chain anymul_match_product_chain(struct group *group, uint32_t first);

/* Fails with ANYMUL_ERROR_UNSUPPORTED if the chain's operands do not suit the plain kernels. */
anymul_status anymul_plan_product_chain(const struct planner *planner,
                                        const struct product_chain *chain, struct plan *plan,
                                        anymul_error *error);

#endif
