// Finds and loads fragments of W, whether it is packed or a view of the caller's buffer.

// Rows past the last are the last again: their results are not stored.
RowPair find_row_pair(uint matrix0, uint matrix1, uint row) {
    const uint matrix_start = p.w_offset + matrix0 * p.w_stride0 + matrix1 * p.w_stride1;
    const uvec2 rows = min(uvec2(row, row + 1), p.rows - 1);
    if (W_ACCESS == ACCESS_PACKED) {
        return uvec2(matrix_start + rows.x / 16 * p.w_stride, row % 16 / 2);
    }
    return matrix_start + rows * (has_flag(FLAG_W_TRANSPOSED) ? 1 : p.w_stride);
}

// A block is an f16 scale, then either 32 signed bytes, or 16 bytes whose low nibbles come first.
uvec4 load_block_codes(uint block_start, uint second_half) {
    const uint first = block_start + 1 + (CODE_BITS == 8 ? 8 * second_half : 0);
    const bool straddles = first % 2 != 0;
    uvec4 codes;
    UNROLL (uint i = 0; i < 4; i++) {
        const uint low = w_words[first / 2 + i];
        const uint high = w_words[first / 2 + (i < 3 || straddles ? i + 1 : i)];
        codes[i] = straddles ? low >> 16 | high << 16 : low;
    }
    codes = CODE_BITS == 8 ? codes ^ 0x80808080 : codes >> 4 * second_half & 0x0F0F0F0F;
    return codes & 0xFF0000FF | codes << 8 & 0x00FF0000 | codes >> 8 & 0x0000FF00;
}

Fragment load_blocks(RowPair rows, uint column) {
    const uvec2 starts = rows + min(column, p.k - 1) / 32 * (1 + 2 * CODE_BITS);
    Fragment fragment;
    fragment.codes[0] = load_block_codes(starts.x, column / FRAGMENT_COLUMNS % 2);
    fragment.codes[1] = load_block_codes(starts.y, column / FRAGMENT_COLUMNS % 2);
    fragment.block.x = load_halfword(BINDING_W, starts.x) | load_halfword(BINDING_W, starts.y)
                                                                << 16;
    fragment.block.x = column < p.k ? fragment.block.x : 0;
    return fragment;
}

Fragment load_floats(RowPair rows, uint column) {
    const uint stride = has_flag(FLAG_W_TRANSPOSED) ? p.w_stride : 1;
    const uint row_vec4s = CODE_KIND == CODE_F32 ? 4 : 2;
    Fragment fragment;
    UNROLL (uint row = 0; row < 2; row++) {
        const Values values =
            load_values(BINDING_W, CODE_KIND, W_ACCESS, rows[row], stride, column);
        UNROLL (uint i = 0; i < row_vec4s; i++) {
            fragment.codes[row * row_vec4s + i] = values.vec4s[i];
        }
    }
    return fragment;
}

Fragment load_fragment(RowPair rows, uint tile, uint quarter) {
    if (W_ACCESS == ACCESS_PACKED) {
        return load_packed(rows, p.first_tile + tile, quarter);
    }
    const uint column = (tile * TILE_FRAGMENTS + quarter) * FRAGMENT_COLUMNS;
    return W_ACCESS == ACCESS_BLOCKS ? load_blocks(rows, column) : load_floats(rows, column);
}
