// Decodes weights and X to f16 for matrix units. Both are first divided by a power of two for each
// row, which the epilogue multiplies back, so that only their spread has to fit f16, not their
// size.
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_EXT_spirv_intrinsics : require

// RoundingModeRTE for 16 bits. Left to itself, a driver may round towards zero.
spirv_execution_mode(capabilities = [4467], 4462, 16);

ivec2 load_row_exponents(RowPair rows, uint matrix, uint row) {
    if (CODE_KIND == CODE_F16 || CODE_KIND == CODE_F8) {
        return ivec2(CODE_KIND == CODE_F8 ? 8 : 0);
    }
    return load_stored_exponents(rows, matrix, row);
}

vec2 get_normalizing_factors(ivec2 exponents) {
    return vec2(get_power_of_two(-exponents.x), get_power_of_two(-exponents.y));
}

// Of the even row and the odd row: weight = (code - center) · scale + offset.
struct F16Scales {
    f16vec2 center, scale, offset;
    vec2 factors; // for weights that are floats
};

// With factors of zero, the weights are zeros.
F16Scales get_f16_scales(Fragment fragment, vec2 factors) {
    const FragmentScales exact = decode_scales(fragment);
    vec2 center = vec2(CODE_ZERO);
    if (HAS_MIN != 0) {
        // Counting from the code nearest to zero, no term is much larger than the weight itself.
        // Otherwise the roundings of scale and min would not cancel where their products do.
        const float top = get_power_of_two(int(CODE_BITS)) - 1;
        const vec2 nonzero_range = fma(exact.scale, vec2(-top), vec2(1e-28));
        center = roundEven(clamp(exact.min / nonzero_range, 0, 1) * top);
    }
    precise const vec2 scale = exact.scale * factors;
    precise const vec2 offset = fma(center, exact.scale, exact.min) * factors;
    return F16Scales(f16vec2(center), f16vec2(scale), f16vec2(offset), factors);
}

// Indexing a vector of f16 values by a loop's counter sends it through memory on some drivers.
float16_t extract_f16(uint word, uint index) {
    return index % 2 == 0 ? unpackFloat2x16(word).x : unpackFloat2x16(word).y;
}

f16vec2 broadcast_row(f16vec2 f16_pair, uint row) {
    return row == 0 ? f16_pair.xx : f16_pair.yy;
}

// The bits of two f16 values.
uint dequantize_pair_f16(Fragment fragment, F16Scales scales, uint pair) {
    const uint row = pair / 8;
    const float factor = row == 0 ? scales.factors.x : scales.factors.y;
    if (CODE_KIND == CODE_F16 || CODE_KIND == CODE_F8) {
        return factor == 0 ? 0 : get_pair_halfwords(fragment, pair);
    }
    if (!HAS_CODES) {
        return packFloat2x16(f16vec2(decode_pair_values(fragment, pair) * factor));
    }
    if (CODE_VALUES == 2) {
        return packFloat2x16(unpackFloat2x16(load_table_word(fragment, pair)) *
                             broadcast_row(scales.scale, row));
    }
    // As in decode_field(), but two at a time.
    const uint base = replicate_halfword(15 + 10 - get_code_shift(pair) << 10);
    const uint codes = insert_codes(get_pair_codes(fragment, pair), make_opaque(base));
    precise const f16vec2 values =
        unpackFloat2x16(codes) - broadcast_row(unpackFloat2x16(base) + scales.center, row);
    precise const f16vec2 weights = HAS_MIN != 0 ? fma(values, broadcast_row(scales.scale, row),
                                                       broadcast_row(scales.offset, row))
                                                 : values * broadcast_row(scales.scale, row);
    return packFloat2x16(weights) ^ get_pair_signs(fragment, pair);
}

// Values 8i to 8i + 7, each times `factor`.
uvec4 convert_x_to_f16(Values x, uint i, float factor) {
    const f16vec4 low = f16vec4(get_x_floats(x, 2 * i) * factor);
    const f16vec4 high = f16vec4(get_x_floats(x, 2 * i + 1) * factor);
    return uvec4(packFloat2x16(low.xy), packFloat2x16(low.zw), packFloat2x16(high.xy),
                 packFloat2x16(high.zw));
}
