/* What the planner tells elementwise.comp. */
#ifndef ANYMUL_OPS_ELEMENTWISE_INTERFACE_H
#define ANYMUL_OPS_ELEMENTWISE_INTERFACE_H

#define ELEMENTWISE_NAMES(NAME)                                                                    \
    NAME(ELEMENTWISE_Y, 0)                                                                         \
    NAME(ELEMENTWISE_A, 1)                                                                         \
    NAME(ELEMENTWISE_B, 2)                                                                         \
    NAME(FIRST_BINARY_OPERATOR, 64)                                                                \
    NAME(FIRST_GLU_OPERATOR, 128)

#define ELEMENTWISE_PARAMETERS(PARAMETER)                                                          \
    PARAMETER(float, alpha)                                                                        \
    PARAMETER(float, beta) /* or a GLU's limit */

/* Each operator's value in its public enumeration, its name, and its GLSL expression. */
// clang-format off
#define UNARY_OPERATORS(OPERATOR) \
    OPERATOR(0, scale, p.alpha * a + p.beta) \
    OPERATOR(1, clamp, a < p.alpha ? p.alpha : a > p.beta ? p.beta : a) \
    OPERATOR(2, abs, abs(a)) \
    OPERATOR(3, negate, -a) \
    OPERATOR(4, sign, a > 0 ? 1.0 : a < 0 ? -1.0 : 0.0) \
    OPERATOR(5, step, a > 0 ? 1.0 : 0.0) \
    OPERATOR(6, square, a * a) \
    OPERATOR(7, sqrt, a == 0 ? a : sqrt(a)) \
    OPERATOR(8, exp, a < -104.0 ? 0.0 : exp(a)) \
    OPERATOR(9, log, compute_log(a)) \
    OPERATOR(10, sin, compute_sine(a, 0)) \
    OPERATOR(11, cos, compute_sine(a, 1)) \
    OPERATOR(12, tanh, compute_tanh(a)) \
    OPERATOR(13, sigmoid, compute_sigmoid(a)) \
    OPERATOR(14, hard_sigmoid, compute_hard_sigmoid(a)) \
    OPERATOR(15, softplus, compute_softplus(a)) \
    OPERATOR(16, relu, compute_relu(a)) \
    OPERATOR(17, leaky_relu, a < 0 ? p.alpha * a : compute_relu(a)) \
    OPERATOR(18, elu, a > 0 ? a : compute_expm1(a)) \
    OPERATOR(19, gelu, compute_gelu(a)) \
    OPERATOR(20, gelu_erf, compute_gelu_erf(a)) \
    OPERATOR(21, gelu_quick, compute_gelu_quick(a)) \
    OPERATOR(22, silu, compute_silu(a)) \
    OPERATOR(23, hard_swish, a * compute_hard_sigmoid(a))

#define BINARY_OPERATORS(OPERATOR) \
    OPERATOR(0, add, a + b) \
    OPERATOR(1, subtract, a - b) \
    OPERATOR(2, multiply, a * b) \
    OPERATOR(3, divide, compute_quotient(a, b))

#define GLU_OPERATORS(OPERATOR) \
    OPERATOR(0, swiglu, compute_silu(a) * b) \
    OPERATOR(1, reglu, compute_relu(a) * b) \
    OPERATOR(2, geglu, compute_gelu(a) * b) \
    OPERATOR(3, geglu_erf, compute_gelu_erf(a) * b) \
    OPERATOR(4, geglu_quick, compute_gelu_quick(a) * b) \
    OPERATOR(5, swiglu_oai, compute_swiglu_oai(a, b, p.alpha, p.beta))
// clang-format on

#endif
