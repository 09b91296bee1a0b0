/* Up to three products of one token by packed weights, with what precedes and follows them in a
 * transformer layer, as one dispatch. */
#ifndef ANYMUL_OPS_MATMUL_FUSED_H
#define ANYMUL_OPS_MATMUL_FUSED_H

#include "ops/matmul/fused_interface.h"
#include "ops/matmul/plan.h"

/* All views are normalized. An optional one is absent if it has no buffer. */
struct fused_product {
    const anymul_weights *weights;
    anymul_tensor_view bias; /* optional */
    bool is_rotated;
    anymul_tensor_view y;         /* {m, slots}; absent for the up product of a GLU */
    anymul_tensor_view row_index; /* optional: one I32 or I64, which selects the row of y */
};

/* For each product, y = rope(activation(W · norm(x) + bias)) + residual. */
struct fused_desc {
    enum grouping grouping;
    struct fused_product products[MAX_FUSED_PRODUCTS];
    uint32_t product_count;

    anymul_tensor_view x;           /* {k}, or {k, slots} */
    bool has_norm;                  /* RMS */
    anymul_tensor_view norm_weight; /* optional */
    float epsilon;

    anymul_activation activation; /* of the only product, or of the gate */
    anymul_rope_desc rope;        /* normal or NeoX */
    anymul_tensor_view residual;  /* optional, where there is one output of one row */

    anymul_tensor_view ids;            /* with experts: {slots} */
    anymul_tensor_view expert_weights; /* with GROUPING_EXPERT_SUM: {1, slots} */
};

/* Appends one dispatch. Fails with ANYMUL_ERROR_UNSUPPORTED, and no message, if the operands'
 * types, strides or alignment do not suit the fused shaders, or exceed a limit of the device. An
 * output overlaps no input but a bias or residual that is the same view. */
anymul_status anymul_plan_fused(const struct planner *planner, const struct fused_desc *fused,
                                struct plan *plan, anymul_error *error);

#endif
