// Decodes weights to f16 for matrix units. They are first divided by a power of two for each row,
// which the epilogue multiplies back, so that only their spread has to fit f16, not their size.

fn load_row_exponents(rows: RowPair, matrix: u32, row: u32) -> vec2i {
    #if CODE_KIND == CODE_F16
        return vec2i(0);
    #elif W_ACCESS == ACCESS_PACKED
        return load_packed_exponents(rows);
    #else
        let metadata_index = get_row_exponent_index(matrix, min(row, (p.rows - 1) & ~1u));
        return vec2i(vec2u(metadata[metadata_index], metadata[metadata_index + 1]));
    #end
}

// Of the even row and the odd row, each twice: weight = (code - center) · scale + offset.
struct F16Scales {
    center: array<vec2h, 2>,
    scale: array<vec2h, 2>,
    offset: array<vec2h, 2>,
    factors: vec2f, // for weights that are floats
}

fn broadcast_rows(values: vec2f) -> array<vec2h, 2> {
    let f16_pair = vec2h(values);
    return array(f16_pair.xx, f16_pair.yy);
}

fn get_f16_scales(fragment: Fragment, factors: vec2f) -> F16Scales {
    let exact = decode_scales(fragment);
    #if HAS_MIN
        // Counting from the code nearest to zero, no term is much larger than the weight itself.
        // Otherwise the roundings of scale and min would not cancel where their products do.
        let zero_code = select(-exact.min / exact.scale, vec2f(0), exact.scale == vec2f(0));
        let center = round(clamp(zero_code, vec2f(0), vec2f(f32(mask(CODE_BITS, 0)))));
    #else
        let center = vec2f(f32(CODE_ZERO));
    #end
    let offset = fma(center, exact.scale, exact.min) * factors;
    let scale = exact.scale * factors;
    return F16Scales(broadcast_rows(center), broadcast_rows(scale), broadcast_rows(offset),
                     factors);
}

// The bits of two f16 values.
fn dequantize_pair_f16(fragment: Fragment, fragment_scales: F16Scales, pair: u32) -> u32 {
    let row = pair / 8;
    #if CODE_KIND == CODE_F16 || CODE_KIND == CODE_F8
        return get_pair_halfwords(fragment, pair);
    #elif !HAS_CODES
        let factor = select(fragment_scales.factors.x, fragment_scales.factors.y, row == 1);
        return bitcast<u32>(vec2h(decode_pair_values(fragment, pair) * factor));
    #elif CODE_VALUES == 2
        return bitcast<u32>(bitcast<vec2h>(load_table_word(fragment,
                                                           pair)) * fragment_scales.scale[row]);
    #else
        // As in decode_field(), but two at a time. Here multiplying before subtracting would cancel
        // every bit, so the difference passes through an integer operation that cannot be folded.
        let base = replicate_halfword((15 + 10 - get_code_shift(pair)) << 10);
        let codes = get_pair_codes(fragment,
            pair) & replicate_halfword(mask(DECODED_BITS, get_code_shift(pair)));
        let zero = bitcast<vec2h>(base) + fragment_scales.center[row];
        let difference = bitcast<u32>(bitcast<vec2h>(codes | make_opaque(base)) - zero);
        let values = bitcast<vec2h>(difference ^ (get_pair_signs(fragment, pair) | make_opaque(0)));
        #if HAS_MIN
            return bitcast<u32>(fma(values, fragment_scales.scale[row],
                                    fragment_scales.offset[row]));
        #else
            return bitcast<u32>(values * fragment_scales.scale[row]);
        #end
    #end
}
