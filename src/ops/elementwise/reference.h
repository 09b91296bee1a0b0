#ifndef ANYMUL_OPS_ELEMENTWISE_REFERENCE_H
#define ANYMUL_OPS_ELEMENTWISE_REFERENCE_H

#include "ops/operation.h"

/* Of a unary, binary or GLU node. */
anymul_status anymul_compute_elementwise_reference(const anymul_node *node,
                                                   const struct reference_sink *sink,
                                                   anymul_error *error);

#endif
