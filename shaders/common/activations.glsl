// Activation functions with a small relative error at any scale. They include nothing, and use only
// exp, log and division where Vulkan and WGSL bound their error: the built-in tanh may overflow,
// and the built-in log has only an absolute bound near 1.

// exp(-x) for x >= 0. The bound of exp grows with its argument, so underflow is explicit.
float compute_negative_exp(float x) {
    const float e = exp(-x); // unconditionally, so that neighbouring elements overlap
    return x > 104.0 ? 0.0 : e;
}

// exp(x) - 1 for x <= 0. Near zero, where that cancels, it is the Taylor series.
float compute_expm1(float x) {
    if (x > -0.5) {
        const float tail = 1.0 / 120 + x * (1.0 / 720 + x * (1.0 / 5040 + x * (1.0 / 40320)));
        return x * (1.0 + x * (1.0 / 2 + x * (1.0 / 6 + x * (1.0 / 24 + x * tail))));
    }
    return compute_negative_exp(-x) - 1.0;
}

// log(1 + x) for x in [-0.5, 1], as the Taylor series of 2 atanh(s).
float compute_log1p(float x) {
    const float s = x / (2.0 + x);
    const float q = s * s;
    const float tail = 2.0 / 9 + q * (2.0 / 11 + q * (2.0 / 13));
    return s * (2.0 + q * (2.0 / 3 + q * (2.0 / 5 + q * (2.0 / 7 + q * tail))));
}

float compute_log(float x) {
    return x >= 0.5 && x <= 2.0 ? compute_log1p(x - 1.0) : log(x);
}

// The built-in division is unspecified for divisors above 2^126.
float compute_quotient(float a, float b) {
    const float scale = abs(b) > 1e37 ? 0.125 : 1.0;
    return (a * scale) / (b * scale);
}

float compute_tanh(float x) {
    const float m = compute_expm1(-2.0 * abs(x));
    return (x < 0 ? m : -m) / (2.0 + m);
}

float compute_sigmoid(float x) {
    const float e = compute_negative_exp(abs(x));
    return (x < 0 ? e : 1.0) / (1.0 + e);
}

float compute_hard_sigmoid(float x) {
    return clamp((x + 3.0) * (1.0 / 6), 0.0, 1.0);
}

float compute_softplus(float x) {
    return max(x, 0.0) + compute_log1p(compute_negative_exp(abs(x)));
}

float compute_relu(float x) {
    return x > 0 ? x : 0.0;
}

float compute_silu(float x) {
    return x * compute_sigmoid(x);
}

// The tanh form, by (1 + tanh(t)) / 2 = sigmoid(2t).
float compute_gelu(float x) {
    const float t = clamp(x, -16.0, 16.0);
    return x * compute_sigmoid(t * (1.5957691216 + 0.0713548163 * t * t));
}

float compute_gelu_quick(float x) {
    return x * compute_sigmoid(1.702 * x);
}

// The normal distribution's tail beyond a is t P(t) exp(-a^2 / 2). P is a minimax fit, with a
// relative error under 1e-7 until the tail underflows.
float compute_gelu_erf(float x) {
    const float a = min(abs(x), 16.0);
    const float t = 1.0 / (1.0 + 0.25 * a);
    const float high =
        0.19716115 + t * (-0.19925286 + t * (0.29050422 + t * (-0.15012772 + t * 0.025178434)));
    const float fit =
        0.09979285 + t * (0.09859286 + t * (0.10322078 + t * (0.03493026 + t * high)));
    const float tail = t * fit * compute_negative_exp(0.5 * a * a);
    return x * (x < 0 ? tail : 1.0 - tail);
}

float compute_swiglu_oai(float gate, float up, float alpha, float limit) {
    const float g = min(gate, limit);
    return g * compute_sigmoid(alpha * g) * (clamp(up, -limit, limit) + 1.0);
}
