#ifndef ANYMUL_OPS_ATTENTION_REFERENCE_H
#define ANYMUL_OPS_ATTENTION_REFERENCE_H

#include "ops/operation.h"

#include <math.h>

static inline float get_attention_scale(const anymul_attention_desc *desc) {
    return desc->scale != 0 ? desc->scale : (float)(1 / sqrt(desc->k.sizes[0]));
}

/* An F32 cache keeps attention off the matrix units, whose operands are f16. */
static inline bool may_round_to_f16(const anymul_attention_desc *desc) {
    return desc->k.type != ANYMUL_F32 && desc->v.type != ANYMUL_F32;
}

anymul_status anymul_compute_attention_reference(const anymul_node *node,
                                                 const struct reference_sink *sink,
                                                 anymul_error *error);

#endif
