#ifndef ANYMUL_OPS_ATTENTION_PLAN_H
#define ANYMUL_OPS_ATTENTION_PLAN_H

#include "ops/operation.h"

/* The most scratch that a node takes, whatever its sizes. */
#define MAX_ATTENTION_SCRATCH_BYTES (UINT64_C(64) << 20)

anymul_status anymul_plan_attention(const struct planner *planner, const anymul_node *node,
                                    struct plan *plan, anymul_error *error);

#endif
