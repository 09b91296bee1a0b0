/* The shape of a device's matrix units, as specialization constants. */
#ifndef ANYMUL_OPS_MATRIX_UNIT_H
#define ANYMUL_OPS_MATRIX_UNIT_H

/* They multiply MATRIX_ROWS × MATRIX_K weights by MATRIX_K × MATRIX_TOKENS activations. The other
 * constants say which lane holds which element: see ops/matmul/element_order.c. */
#define MATRIX_CONSTANTS(CONSTANT)                                                                 \
    CONSTANT(16, MATRIX_ROWS, rows)                                                                \
    CONSTANT(17, MATRIX_TOKENS, tokens)                                                            \
    CONSTANT(18, MATRIX_K, k)                                                                      \
    CONSTANT(19, ROW_LANES, row_lanes)                                                             \
    CONSTANT(20, ROW_LANE_SHIFT, row_lane_shift)                                                   \
    CONSTANT(21, K_LANES, k_lanes)                                                                 \
    CONSTANT(22, K_LANE_SHIFT, k_lane_shift)                                                       \
    CONSTANT(23, W_CONTIGUOUS_COUNT, w_contiguous_count)                                           \
    CONSTANT(24, X_CONTIGUOUS_COUNT, x_contiguous_count)

#ifndef IN_SHADER

#include "core/name_lists.h"

struct matrix_unit {
    MATRIX_CONSTANTS(DECLARE_CONSTANT)
};

#endif
#endif
