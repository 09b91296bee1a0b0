// Stores an exponent for each row of a view, as the packer does for packed weights. The grid is
// pairs of rows × matrices.

#include common.wgsl
#include weights.wgsl
#include absmax.wgsl

fn get_row_absmax(fragment: Fragment) -> vec2f {
    #if HAS_CODES
        return abs(decode_scales(fragment).scale) * f32(CODE_ZERO);
    #else
        var absmax = vec2f(0);
        #unroll pair, 16
            let magnitudes = abs(decode_pair_values(fragment, pair));
            absmax[pair / 8] = max(absmax[pair / 8], max(magnitudes.x, magnitudes.y));
        #end
        return absmax;
    #end
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
    thread = index;
    let row = 2 * get_global_row(group.x);
    let matrix = group.y;
    let fragment_count = select(0u, count_k_tiles() * TILE_FRAGMENTS, row < p.rows);
    let rows = find_row_pair(matrix % p.matrices0, matrix / p.matrices0, row);

    var absmax = vec2f(0);
    for (var index = get_first_fragment(); index < fragment_count; index += p.threads_per_row) {
        absmax = max(absmax,
            get_row_absmax(load_fragment(rows, index / TILE_FRAGMENTS, index % TILE_FRAGMENTS)));
    }
    let exponents = reduce_exponents(absmax);
    if get_first_fragment() == 0 && row < p.rows {
        metadata[get_row_exponent_index(matrix, row)] = u32(exponents.x);
        metadata[get_row_exponent_index(matrix, row + 1)] = u32(exponents.y);
    }
}
