// Decodes the rows of packed weights that the ids pick. An invocation takes one fragment of one
// token row.

#include common.wgsl
#include weights.wgsl
#include store.wgsl

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let fragment_count = divide_up(p.k, FRAGMENT_COLUMNS);
    let fragment_index = id.x % fragment_count;
    let token_row = id.x / fragment_count;
    if token_row >= p.token_rows {
        return;
    }
    let row = resolve_id(token_row, p.rows);
    if has_flag(FLAG_PARTIAL) && fragment_index == 0 {
        metadata[get_sorted_row_index(token_row)] =
            select(token_row, NO_TOKEN_ROW, row == OTHER_DISPATCH);
    }
    if row == OTHER_DISPATCH {
        return;
    }
    var weights: array<vec4f, 4>;
    if row != p.rows {
        let fragment = load_fragment(find_row_pair(0, 0, row & ~1u),
            fragment_index / TILE_FRAGMENTS, fragment_index % TILE_FRAGMENTS);
        let fragment_scales = decode_scales(fragment);
        #unroll i, 4
            weights[i] = select(decode_weights4(fragment, fragment_scales, 0, i),
                                decode_weights4(fragment, fragment_scales, 1, i), row % 2 != 0);
        #end
    }
    for (var i = 0u; i < FRAGMENT_COLUMNS && fragment_index * FRAGMENT_COLUMNS + i < p.k; i += 2) {
        let weight_vec4 = weights[i / 4];
        store_column_pair(get_y_offset(token_row), fragment_index * FRAGMENT_COLUMNS + i, p.k,
                          select(weight_vec4.xy, weight_vec4.zw, i % 4 != 0));
    }
}
