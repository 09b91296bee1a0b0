#version 450
// Stores an exponent for each row of a view, as the packer does for packed weights. The grid is
// pairs of rows × matrices.

#define WRITES_SCRATCH
#include "common.glsl"
#include "absmax.glsl"

void main() {
    const uint row = 2 * get_global_row();
    const uint matrix = gl_WorkGroupID.y;
    const uint fragment_count = row < p.rows ? count_k_tiles() * TILE_FRAGMENTS : 0;
    const RowPair rows = find_row_pair(matrix % p.matrices0, matrix / p.matrices0, row);

    vec2 absmax = vec2(0);
    for (uint index = get_first_fragment(); index < fragment_count; index += p.threads_per_row) {
        const Fragment fragment =
            load_fragment(rows, index / TILE_FRAGMENTS, index % TILE_FRAGMENTS);
        if (HAS_CODES) {
            absmax = max(absmax, abs(decode_scales(fragment).scale) * CODE_ZERO);
            continue;
        }
        UNROLL (uint pair = 0; pair < 16 + UNROLL_IN_DRIVER; pair++) {
            const vec2 magnitudes = abs(decode_pair_values(fragment, pair));
            absmax[pair / 8] = max(absmax[pair / 8], max(magnitudes.x, magnitudes.y));
        }
    }
    const ivec2 exponents = reduce_exponents(absmax);
    if (get_first_fragment() == 0 && row < p.rows) {
        metadata[get_row_exponent_index(matrix, row)] = uint(exponents.x);
        metadata[get_row_exponent_index(matrix, row + 1)] = uint(exponents.y);
    }
}
