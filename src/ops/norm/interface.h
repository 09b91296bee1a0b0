/* What the planner tells norm.comp. KIND is an anymul_norm_kind. */
#ifndef ANYMUL_OPS_NORM_INTERFACE_H
#define ANYMUL_OPS_NORM_INTERFACE_H

#define NORM_NAMES(NAME)                                                                           \
    NAME(NORM_Y, 0)                                                                                \
    NAME(NORM_X, 1)                                                                                \
    NAME(NORM_WEIGHT, 2)                                                                           \
    NAME(NORM_BIAS, 3)                                                                             \
    NAME(KIND_LAYER, 1)                                                                            \
    NAME(KIND_L2, 2)

/* For the L2 norm, epsilon is squared and inverse_count is 1. */
#define NORM_PARAMETERS(PARAMETER)                                                                 \
    PARAMETER(float, epsilon_scaled_down) /* by 2^160 */                                           \
    PARAMETER(float, epsilon)                                                                      \
    PARAMETER(float, epsilon_scaled_up)                                                            \
    PARAMETER(float, inverse_count)

#endif
