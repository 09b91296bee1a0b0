// Online softmax. The statistics of some logits are their maximum m and the sum of exp(logit - m).
// This instantiates reduce_row() for them. No value is infinite, since WGSL may assume so, and
// there is no branch, so the latencies of an invocation's elements overlap.

CONSTANT float MAX_LOGIT = 3.4028234664e38;
CONSTANT float MIN_LOGIT = -3.4028232636e38;
CONSTANT float MASKED_LOGIT = -MAX_LOGIT; // below every other

CONSTANT uint POSITIVE_INFINITY_BITS = 0x7F800000u;
CONSTANT uint NEGATIVE_INFINITY_BITS = 0xFF800000u;

// Keeps a NaN, unlike clamp().
vec4 saturate_logits(vec4 logits) {
    const vec4 raised = mix(logits, vec4(MIN_LOGIT), lessThan(logits, vec4(MIN_LOGIT)));
    return mix(raised, vec4(MAX_LOGIT), lessThan(vec4(MAX_LOGIT), logits));
}

// Masks the logits for which `values` has these bits.
vec4 mask_logits(vec4 logits, vec4 values, uint bits) {
    return mix(logits, vec4(MASKED_LOGIT), equal(floatBitsToUint(values), uvec4(bits)));
}

// For values that need no scale and no mask.
vec4 convert_to_logits(vec4 values) {
    return mask_logits(saturate_logits(values), values, NEGATIVE_INFINITY_BITS);
}

// exp(logits - maximum). The comparison makes the maximum's weight exactly 1, even if the compiler
// fuses the subtraction with the product that gave the logit.
vec4 get_weights(vec4 logits, float maximum) {
    const vec4 weights =
        mix(exp(logits - maximum), vec4(1), greaterThanEqual(logits, vec4(maximum)));
    return mix(weights, vec4(0), lessThan(logits, vec4(max(maximum - 104.0, MIN_LOGIT))));
}

vec2 get_logit_statistics(float logit) {
    return vec2(logit, get_weights(vec4(logit), logit).x);
}

vec2 get_tile_statistics(Tile logits) {
    vec4 maxima = vec4(MASKED_LOGIT);
    FOR_EACH_VECTOR (i) {
        maxima = max(maxima, logits.vectors[i]);
    }
    const float maximum = max(max(maxima.x, maxima.y), max(maxima.z, maxima.w));
    vec4 sums = vec4(0);
    FOR_EACH_VECTOR (i) {
        sums += get_weights(logits.vectors[i], maximum);
    }
    return vec2(maximum, dot(sums, vec4(1)));
}

// The sum is at least 1, unless every logit is masked.
Tile get_probabilities(Tile logits, vec2 statistics) {
    const float factor = 1.0 / statistics.y;
    Tile y;
    FOR_EACH_VECTOR (i) {
        const vec4 weights = get_weights(logits.vectors[i], statistics.x);
        y.vectors[i] = mix(weights * factor, vec4(0), equal(logits.vectors[i], vec4(MASKED_LOGIT)));
    }
    return y;
}

#define PARTIAL vec2
vec2 combine_partials(vec2 a, vec2 b) {
    const float maximum = max(a.x, b.x);
    return vec2(maximum, dot(get_weights(vec4(a.x, b.x, 0, 0), maximum).xy, vec2(a.y, b.y)));
}
#include "common/row_reduction.glsl"
