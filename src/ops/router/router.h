/* The router of a layer with experts, as one dispatch. It is no operation of its own: the fusion
 * rule in graph/rules/router.c finds it. For each token:
 *
 *     scores = the logits, their softmax or their sigmoid
 *     ids = top_k(scores + bias)
 *     weights = scale · (w, softmax(w) or w / max(sum(w), min_sum)), where w = scores[ids] */
#ifndef ANYMUL_OPS_ROUTER_ROUTER_H
#define ANYMUL_OPS_ROUTER_ROUTER_H

#include "core/name_lists.h"
#include "ops/operation.h"
#include "ops/router/interface.h"

enum { ROUTER_STEPS(DECLARE_NAME) };

/* Each view is normalized, and has one row for each token. */
struct router {
    uint32_t steps;
    anymul_tensor_view logits;  /* the outputs may overlap it */
    anymul_tensor_view bias;    /* optional; broadcasts */
    anymul_tensor_view ids;     /* I32 */
    anymul_tensor_view weights; /* of the first ids, which may be fewer than all */
    float min_sum, scale;
};

/* Fails with ANYMUL_ERROR_UNSUPPORTED if one dispatch cannot compute it. */
anymul_status anymul_plan_router(const struct capabilities *capabilities,
                                 const struct router *router, struct plan *plan,
                                 anymul_error *error);

#endif
