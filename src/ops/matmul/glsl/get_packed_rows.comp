#version 450
// Decodes the rows of packed weights that the ids pick. An invocation takes one fragment of one
// token row.

#define WRITES_SCRATCH
#include "common.glsl"
#include "store.glsl"

void main() {
    const uint fragment_count = DIVIDE_UP(p.k, FRAGMENT_COLUMNS);
    const uint fragment_index = gl_GlobalInvocationID.x % fragment_count;
    const uint token_row = gl_GlobalInvocationID.x / fragment_count;
    if (token_row >= p.token_rows) {
        return;
    }
    const uint row = resolve_id(token_row, p.rows);
    if (has_flag(FLAG_PARTIAL) && fragment_index == 0) {
        metadata[get_sorted_row_index(token_row)] =
            row == OTHER_DISPATCH ? NO_TOKEN_ROW : token_row;
    }
    if (row == OTHER_DISPATCH) {
        return;
    }
    const Fragment fragment =
        load_fragment(find_row_pair(0, 0, row & ~1u), fragment_index / TILE_FRAGMENTS,
                      fragment_index % TILE_FRAGMENTS);
    const FragmentScales scales = decode_scales(fragment);
    vec4 weights[4];
    UNROLL (uint i = 0; i < 4 + UNROLL_IN_DRIVER; i++) {
        weights[i] = row == p.rows  ? vec4(0)
                     : row % 2 == 0 ? decode_weights4(fragment, scales, 0, i)
                                    : decode_weights4(fragment, scales, 1, i);
    }
    for (uint i = 0; i < FRAGMENT_COLUMNS && fragment_index * FRAGMENT_COLUMNS + i < p.k; i += 2) {
        store_column_pair(get_y_offset(token_row), fragment_index * FRAGMENT_COLUMNS + i, p.k,
                          i % 4 == 0 ? weights[i / 4].xy : weights[i / 4].zw, vec2(-0.0));
    }
}
