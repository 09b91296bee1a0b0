/* What the planner tells router.comp. */
#ifndef ANYMUL_OPS_ROUTER_INTERFACE_H
#define ANYMUL_OPS_ROUTER_INTERFACE_H

#define ROUTER_OPERANDS(NAME)                                                                      \
    NAME(ROUTER_IDS, 0)                                                                            \
    NAME(ROUTER_LOGITS, 1)                                                                         \
    NAME(ROUTER_WEIGHTS, 2)                                                                        \
    NAME(ROUTER_BIAS, 3)

/* The bits of KIND. At most one of each pair is set. */
#define ROUTER_STEPS(NAME)                                                                         \
    NAME(ROUTER_SOFTMAX_OF_LOGITS, 1)                                                              \
    NAME(ROUTER_SIGMOID_OF_LOGITS, 2)                                                              \
    NAME(ROUTER_SOFTMAX_OF_WEIGHTS, 4)                                                             \
    NAME(ROUTER_DIVIDE_BY_SUM, 8)

#define ROUTER_PARAMETERS(PARAMETER)                                                               \
    PARAMETER(uint, id_count)                                                                      \
    PARAMETER(uint, weight_count)                                                                  \
    PARAMETER(float, min_sum)                                                                      \
    PARAMETER(float, scale)

#endif
