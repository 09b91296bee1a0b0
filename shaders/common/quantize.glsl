// Quantizes a block of 32 values to an f16 scale and codes of 8 or 4 bits, bit for bit as
// ops/copy/reference.c does. Pure functions, which need only float16.glsl.

// Of two values in their order in a block, the first one with the largest magnitude. A NaN wins.
// A block's search starts from 0.
uint select_largest(uint earlier_bits, uint later_bits) {
    return (later_bits & 0x7FFFFFFFu) > (earlier_bits & 0x7FFFFFFFu) ? later_bits : earlier_bits;
}

// The correctly rounded quotient of two f32 values, as bits. The divisor may be negative, and all
// three are normal. Native division may be 2.5 ULP off, so its exact remainder corrects it.
uint divide_rounded(uint dividend_bits, uint divisor_bits) {
    const uint divisor = (divisor_bits & 0x7FFFFFu) | 0x800000u;
    const uint mantissa = (dividend_bits & 0x7FFFFFu) | 0x800000u;
    const uint shift = mantissa < divisor ? 1u : 0u;
    const uint dividend = mantissa << shift;
    const uint too_low = uint(float(dividend) / float(divisor) * 8388608.0) - 8;
    const uint remainder = (dividend << 23) - too_low * divisor;
    const uint quotient = too_low + (remainder + divisor / 2) / divisor; // there are no ties
    return (((dividend_bits >> 23) - (divisor_bits >> 23) + 126 - shift) << 23) + quotient;
}

struct BlockScale {
    uint f16_bits;
    float inverse; // 0 if the block is not finite, or too small for any code to matter
};

BlockScale get_block_scale(bool has_nibbles, uint largest_bits) {
    const uint magnitude = largest_bits & 0x7FFFFFFFu;
    const uint sign_bit = has_nibbles ? ~largest_bits & 0x80000000u : 0u;
    BlockScale scale;
    scale.inverse = 0.0;
    if (magnitude < (127u - 117) << 23) {
        scale.f16_bits = sign_bit >> 16;
    } else if (magnitude >= 0x7F800000u) {
        scale.f16_bits = magnitude > 0x7F800000u ? 0x7E00u : sign_bit >> 16 | 0x7C00u;
    } else {
        const uint bits = has_nibbles ? sign_bit | (magnitude - (3u << 23))
                                      : divide_rounded(magnitude, floatBitsToUint(127.0));
        scale.f16_bits = round_to_f16_bits(uintBitsToFloat(bits));
        scale.inverse = uintBitsToFloat(divide_rounded(floatBitsToUint(1.0), bits));
    }
    return scale;
}

uint quantize_value(bool has_nibbles, float value, float inverse_scale) {
    const float scaled = inverse_scale == 0.0 ? 0.0 : value * inverse_scale;
    if (has_nibbles) {
        return uint(min(scaled, 7.0) + 8.5); // min() keeps the product from fusing with the sum
    }
    const uint magnitude = (uint(abs(scaled) * 2.0) + 1) / 2; // ties away from zero
    return (scaled < 0.0 ? 0u - magnitude : magnitude) & 0xFFu;
}
