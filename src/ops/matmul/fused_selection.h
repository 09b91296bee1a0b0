/* Picks the main loop and the tiling of fused products. */
#ifndef ANYMUL_OPS_MATMUL_FUSED_SELECTION_H
#define ANYMUL_OPS_MATMUL_FUSED_SELECTION_H

#include "ops/matmul/fused.h"

/* Of W, counting both of a gated pair. */
uint32_t anymul_count_fused_rows(const struct fused_product *product);

bool anymul_has_neox_rope(const struct fused_desc *fused);

/* The vec4s of X that a workgroup keeps in its memory. */
uint32_t anymul_count_norm_vec4s(const struct fused_desc *fused);

/* Sets the constants that follow from the fastest kernel that fits. False if none does. */
bool anymul_select_fused_variant(const struct planner *planner, const struct fused_desc *fused,
                                 struct matmul_variant *variant);

#endif
