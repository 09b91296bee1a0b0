/* ALiBi slopes, which multiply the mask: the host half of shaders/common/alibi.glsl. */
#ifndef ANYMUL_OPS_ALIBI_H
#define ANYMUL_OPS_ALIBI_H

#include "ops/error_bound.h"

#include <math.h>

/* The shader's parameters. */
struct alibi {
    float exponent_step;
    uint32_t power_of_two_heads; /* the head count, rounded down */
};

/* `head_count` is that of the whole node, not of a slice. As in ggml, every slope is 1 unless
 * `max_bias` is positive. */
static inline struct alibi get_alibi_parameters(float max_bias, uint32_t head_count) {
    const uint32_t heads = UINT32_C(1) << ilogb(head_count);
    return (struct alibi){max_bias > 0 ? -max_bias / 2 / (float)heads : 0, heads};
}

/* The slope in float64. Its bound covers a rounded exponent x, and exp2's 3 + 2|x| ULP. */
static inline struct bounded_value estimate_alibi_slope(struct alibi alibi, uint32_t head) {
    const uint32_t heads = alibi.power_of_two_heads;
    const double exponent =
        alibi.exponent_step * (head < heads ? 2.0 * head + 2 : 2.0 * (head - heads) + 1);
    const double slope = exp2(exponent);
    return (struct bounded_value){
        slope, exponent == 0 ? 0 : (6 - 6 * exponent) * F32_ROUNDING * slope, slope};
}

#endif
