// Loads 16 consecutive values of a row from the caller's buffers, or from converted X. Nothing past
// k is ever loaded: it could be NaN, or outside the buffer. It reads as zero.

// GLSL cannot pass buffers. `binding` is a constant at every call.
uint load_word(uint binding, uint index) {
    return binding == BINDING_W ? w_words[index] : x_words[index];
}

uvec4 load_vec4(uint binding, uint index) {
    return binding == BINDING_W ? w_vec4s[index] : x_vec4s[index];
}

uint load_halfword(uint binding, uint index) {
    return load_word(binding, index / 2) >> 16 * (index % 2) & 0xFFFF;
}

Values load_values(uint binding, uint kind, uint access, uint row_start, uint column_stride,
                   uint column) {
    const uint vec4_values = kind == CODE_F32 ? 4 : 8;
    Values values = Values(uvec4[](uvec4(0), uvec4(0), uvec4(0), uvec4(0)));
    if (access == ACCESS_SCALAR) {
        UNROLL (uint i = 0; i < FRAGMENT_COLUMNS; i++) {
            const uint index = row_start + min(column + i, p.k - 1) * column_stride;
            const uint bits = kind == CODE_F32 ? load_word(binding, index)
                                               : load_halfword(binding, index) << 16 * (i % 2);
            values.vec4s[i / vec4_values][i * 4 / vec4_values % 4] |= column + i < p.k ? bits : 0;
        }
    } else {
        const uint first = row_start / vec4_values + column / vec4_values;
        UNROLL (uint i = 0; i < FRAGMENT_COLUMNS / vec4_values; i++) {
            if (access == ACCESS_WHOLE || column + i * vec4_values < p.k) {
                values.vec4s[i] = load_vec4(binding, first + i);
            }
        }
    }
    return values;
}

Values load_x(uint row_start, uint fragment) {
    return load_values(BINDING_X, X_KIND, X_ACCESS, row_start,
                       has_flag(FLAG_X_TRANSPOSED) ? p.x_stride : 1, fragment * FRAGMENT_COLUMNS);
}

// Converted X is f16 in tiles of 8 token rows × 64 columns, so that a subgroup's loads are
// contiguous. This is the index of a fragment's first 8 values. The others lie
// CONVERTED_HALF_STRIDE further on.
const uint CONVERTED_HALF_STRIDE = 32;
const uint CONVERTED_TILE_VEC4S = 64;

uint get_converted_index(uint token_row, uint fragment, uint row_tiles) {
    return (token_row / 8 * row_tiles + fragment / TILE_FRAGMENTS) * CONVERTED_TILE_VEC4S +
           token_row % 8 * TILE_FRAGMENTS + fragment % TILE_FRAGMENTS;
}
