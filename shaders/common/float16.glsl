// Conversions from and to f16, with no 16-bit type.

// Converts two f16 values exactly. A subnormal is its integer mantissa times 2^-24.
vec2 unpack_f16(uint word) {
    if (MAY_FLUSH_F16 == 0) {
        return unpackHalf2x16(word);
    }
    const uvec2 magnitudes = uvec2(word, word >> 16) & 0x7FFF;
    const uvec2 signed_units = (uvec2(word << 16, word) & 0x80000000u) | (127u - 24) << 23;
    return mix(unpackHalf2x16(word), vec2(magnitudes) * uintBitsToFloat(signed_units),
               lessThan(magnitudes, uvec2(0x400)));
}

// Rounds to the nearest, ties to even. packHalf2x16 may round towards zero.
uint round_to_f16_bits(float value) {
    const uint magnitude = floatBitsToUint(value) & 0x7FFFFFFFu;
    const uint normal = (magnitude - ((127u - 15) << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    const uint subnormal = uint(roundEven(min(abs(value), 1.0) * 16777216.0));
    const uint bits = magnitude > 0x7F800000u         ? 0x7E00u
                      : magnitude < (127u - 14) << 23 ? subnormal
                                                      : min(normal, 0x7C00u);
    return (floatBitsToUint(value) >> 16 & 0x8000u) | bits;
}

// Likewise to bfloat16.
uint round_to_bf16_bits(float value) {
    const uint bits = floatBitsToUint(value);
    return (bits & 0x7FFFFFFFu) > 0x7F800000u ? bits >> 16 | 0x40
                                              : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
