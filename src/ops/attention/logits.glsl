// The arithmetic of logits that all attention shaders share.

// WGSL cannot ask for unrolling, without which the arrays of these shaders leave their registers.
#ifdef IN_SLANG
#undef UNROLL
#define UNROLL [ForceUnroll] for
#endif

// The running maximum, and the log-sum-exp, of no keys. WGSL has no infinity.
CONSTANT float NO_LOGIT = -3.4028234e38;
CONSTANT float LOWEST_BIAS = -3.4e38; // of a key that is not masked

CONSTANT float LOG2_E = 1.442695041;

// exp(logit - maximum), for a logit of at most the maximum. No intermediate overflows, and NaN
// stays.
float get_weight(float logit, float maximum) {
    const float half_difference = 0.5 * logit - 0.5 * maximum;
    return half_difference < -64.0 ? 0.0 : exp2(half_difference * (2.0 * LOG2_E));
}

// The share of a row's softmax that remains for its keys beside the sink at element `index`.
float get_sink_factor(uint index, float log_sum) {
    if (!has_operand(ATTENTION_SINKS)) {
        return 1.0;
    }
    const uint bits = load_word(ATTENTION_SINKS, index);
    const float sink = uintBitsToFloat(min(bits, floatBitsToUint(NO_LOGIT)));
    const float maximum = max(sink, log_sum);
    const float key_weight = get_weight(log_sum, maximum);
    return key_weight / (key_weight + get_weight(sink, maximum));
}
