// The activation that the flags select.

float apply_activation(float value) {
    if (has_flag(FLAG_RELU)) {
        return value < 0 ? 0 : value;
    }
    if (has_flag(FLAG_GELU | FLAG_SILU)) {
        // Both are value · sigmoid(t). Past the cut-off, the divisor would leave the normal range.
        const float t =
            has_flag(FLAG_SILU) ? value : value * (1.59576912 + 0.0713548163 * value * value);
        return t < -87 ? 0 : value / (1 + exp(-t));
    }
    return value;
}
