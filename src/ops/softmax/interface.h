/* What the planner tells softmax.comp. */
#ifndef ANYMUL_OPS_SOFTMAX_INTERFACE_H
#define ANYMUL_OPS_SOFTMAX_INTERFACE_H

#define SOFTMAX_NAMES(NAME)                                                                        \
    NAME(SOFTMAX_Y, 0)                                                                             \
    NAME(SOFTMAX_X, 1)                                                                             \
    NAME(SOFTMAX_MASK, 2)                                                                          \
    NAME(SOFTMAX_SINKS, 3)                                                                         \
    NAME(SOFTMAX_PARTIALS, 4) /* scratch: a maximum and a sum for each chunk of each row */        \
    NAME(KIND_WHOLE_ROWS, 0)                                                                       \
    NAME(KIND_STORE_PARTIALS, 1)                                                                   \
    NAME(KIND_LOAD_PARTIALS, 2)

#define SOFTMAX_PARAMETERS(PARAMETER)                                                              \
    PARAMETER(float, scale)                                                                        \
    PARAMETER(float, alibi_exponent_step)                                                          \
    PARAMETER(uint, alibi_power_of_two_heads)                                                      \
    PARAMETER(uint, first_head)

#endif
