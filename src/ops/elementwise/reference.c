/* The elementwise operators in float64. Each bound follows from the shader's formula and the
 * precision that Vulkan and WGSL guarantee: either rounding direction, 2.5 ULP for division, and
 * 3 + 2|x| ULP for exp(x). One ULP is at most two units of F32_ROUNDING. */
#include "ops/elementwise/reference.h"

#include <float.h>
#include <math.h>

/* An error of `units` times F32_ROUNDING of `scale`. The result may also flush to zero. */
static struct bounded_value bound_absolutely(double value, double units, double scale) {
    const double bound = units * F32_ROUNDING * fmin(fabs(scale), FLT_MAX) + FLT_MIN;
    return (struct bounded_value){value, bound, fabs(value)};
}

static struct bounded_value bound_relatively(double value, double units) {
    return bound_absolutely(value, units, value);
}

/* The magnitude of a negative argument of exp, up to where the result underflows. */
static double get_decay(double x) {
    return fmin(fmax(-x, 0), 104);
}

/* x · probability, where the probability may flush to zero. */
static struct bounded_value estimate_gated(double x, double probability, double units) {
    struct bounded_value y = bound_relatively(x * probability, units);
    y.bound += fabs(x) * fmin(probability, FLT_MIN);
    return y;
}

/* x · sigmoid(gate), where rounding the gate costs `gate_units`. */
static struct bounded_value estimate_sigmoid_gated(double x, double gate, double gate_units) {
    return estimate_gated(x, 1 / (1 + exp(-gate)), 20 + (4 + gate_units) * get_decay(gate));
}

static struct bounded_value estimate_hard_sigmoid(double x) {
    return bound_absolutely(fmin(fmax((x + 3) / 6, 0), 1), 6, x > -4);
}

static struct bounded_value estimate_unary(anymul_unary_kind kind, double x, double alpha,
                                           double beta) {
    const double root_of_2_over_pi = 0.7978845608028654;
    switch (kind) {
    case ANYMUL_UNARY_SCALE:
        return anymul_estimate_sum(bound_relatively(alpha * x, 2), exactly(beta));
    case ANYMUL_UNARY_CLAMP: return bound_relatively(x < alpha ? alpha : x > beta ? beta : x, 0);
    case ANYMUL_UNARY_ABS: return bound_relatively(fabs(x), 0);
    case ANYMUL_UNARY_NEGATE: return bound_relatively(-x, 0);
    case ANYMUL_UNARY_SIGN: return exactly((x > 0) - (x < 0));
    case ANYMUL_UNARY_STEP: return exactly(x > 0);
    case ANYMUL_UNARY_SQUARE: return bound_relatively(x * x, 2);
    case ANYMUL_UNARY_SQRT: return bound_relatively(sqrt(x), 10);
    case ANYMUL_UNARY_EXP: return bound_relatively(exp(x), 6 + 4 * get_decay(-fabs(x)));
    case ANYMUL_UNARY_LOG: return bound_relatively(log(x), 16);
    case ANYMUL_UNARY_SIN: return bound_absolutely(sin(x), 8, fmin(fabs(x), 1));
    case ANYMUL_UNARY_COS: return bound_absolutely(cos(x), 8, 1);
    case ANYMUL_UNARY_TANH: return bound_relatively(tanh(x), 24);
    case ANYMUL_UNARY_SIGMOID: return estimate_sigmoid_gated(1, x, 0);
    case ANYMUL_UNARY_HARD_SIGMOID: return estimate_hard_sigmoid(x);
    case ANYMUL_UNARY_SOFTPLUS:
        return estimate_gated(2, (fmax(x, 0) + log1p(exp(-fabs(x)))) / 2, 24 + 4 * get_decay(x));
    case ANYMUL_UNARY_RELU: return bound_relatively(fmax(x, 0), 0);
    case ANYMUL_UNARY_LEAKY_RELU: return bound_relatively(x < 0 ? alpha * x : fmax(x, 0), 2);
    case ANYMUL_UNARY_ELU: return bound_relatively(x > 0 ? x : expm1(x), 16);
    case ANYMUL_UNARY_GELU:
        return estimate_sigmoid_gated(x, 2 * root_of_2_over_pi * (x + 0.044715 * x * x * x), 9);
    case ANYMUL_UNARY_GELU_ERF:
        return estimate_gated(x, erfc(-x / sqrt(2)) / 2, 48 + 6 * get_decay(x * fabs(x) / 2));
    case ANYMUL_UNARY_GELU_QUICK: return estimate_sigmoid_gated(x, 1.702 * x, 3);
    case ANYMUL_UNARY_SILU: return estimate_sigmoid_gated(x, x, 0);
    default: return anymul_estimate_product(exactly(x), estimate_hard_sigmoid(x));
    }
}

static struct bounded_value estimate_binary(anymul_binary_kind kind, double a, double b) {
    switch (kind) {
    case ANYMUL_BINARY_ADD: return bound_relatively(a + b, 2);
    case ANYMUL_BINARY_SUBTRACT: return bound_relatively(a - b, 2);
    case ANYMUL_BINARY_MULTIPLY: return bound_relatively(a * b, 2);
    default: return bound_relatively(a / b, 5);
    }
}

static struct bounded_value estimate_glu(const anymul_glu_desc *glu, double gate, double up) {
    static const anymul_unary_kind activations[] = {
        [ANYMUL_GLU_SWIGLU] = ANYMUL_UNARY_SILU,
        [ANYMUL_GLU_REGLU] = ANYMUL_UNARY_RELU,
        [ANYMUL_GLU_GEGLU] = ANYMUL_UNARY_GELU,
        [ANYMUL_GLU_GEGLU_ERF] = ANYMUL_UNARY_GELU_ERF,
        [ANYMUL_GLU_GEGLU_QUICK] = ANYMUL_UNARY_GELU_QUICK,
    };
    if (glu->kind != ANYMUL_GLU_SWIGLU_OAI) {
        return anymul_estimate_product(estimate_unary(activations[glu->kind], gate, 0, 0),
                                       exactly(up));
    }
    const double g = fmin(gate, glu->limit);
    const double clamped = fmin(fmax(up, -glu->limit), glu->limit);
    return anymul_estimate_product(estimate_sigmoid_gated(g, glu->alpha * g, 2),
                                   bound_absolutely(clamped + 1, 2, fabs(clamped) + 1));
}

static struct bounded_value estimate_element(const anymul_node *node,
                                             const uint32_t index[MAX_DIMENSIONS]) {
    switch (node->op) {
    case ANYMUL_OP_UNARY:
        return estimate_unary(node->unary.kind, anymul_load_element(&node->unary.x, index),
                              node->unary.alpha, node->unary.beta);
    case ANYMUL_OP_BINARY:
        return estimate_binary(node->binary.kind, anymul_load_element(&node->binary.a, index),
                               anymul_load_element(&node->binary.b, index));
    default:
        return estimate_glu(&node->glu, anymul_load_element(&node->glu.gate, index),
                            anymul_load_element(&node->glu.up, index));
    }
}

anymul_status anymul_compute_elementwise_reference(const anymul_node *node,
                                                   const struct reference_sink *sink,
                                                   anymul_error *error) {
    (void)error;
    const anymul_tensor_view *y = get_const_operand(node, anymul_get_operation(node->op)->operands);
    uint32_t index[MAX_DIMENSIONS] = {0};
    do {
        emit_element(sink, y, index, estimate_element(node, index));
    } while (anymul_advance_index(y, 0, index));
    return ANYMUL_OK;
}
