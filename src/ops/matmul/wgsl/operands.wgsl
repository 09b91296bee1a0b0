// Loads 16 consecutive values of a row from the caller's X, and finds them in converted X.

fn load_x(row_start: u32, fragment: u32) -> Values {
    #define KIND X_KIND
    #define ACCESS X_ACCESS
    #if ACCESS == ACCESS_SCALAR
        let source = &x_words;
    #else
        let source = &x_vec4s;
    #end
    let column = fragment * FRAGMENT_COLUMNS;
    let column_stride = select(1u, p.x_stride, has_flag(FLAG_X_TRANSPOSED));
    #include load_values.wgsl
}

// Converted X is f16 in tiles of 8 token rows × 64 columns, so that a subgroup's loads are
// contiguous. This is the index of a fragment's first 8 values. The others lie
// CONVERTED_HALF_STRIDE further on.
#define CONVERTED_HALF_STRIDE 32
#define CONVERTED_TILE_VEC4S 64

fn get_converted_index(token_row: u32, fragment: u32) -> u32 {
    return (token_row / 8 * count_k_tiles() + fragment / TILE_FRAGMENTS) * CONVERTED_TILE_VEC4S +
        token_row % 8 * TILE_FRAGMENTS +
           fragment % TILE_FRAGMENTS;
}
