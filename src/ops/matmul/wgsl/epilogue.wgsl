// The epilogue of every kernel: it scales its sums, adds the bias, and stores them, a pair of rows
// at a time.

#include store.wgsl

var<workgroup> y_offsets: array<u32, TILE_TOKENS>;

fn get_result_offset(work: WorkTile, token: u32) -> u32 {
    return get_y_offset(get_token_row(work,
        token)) + (p.first_partial + work.split) * p.token_rows * p.y_stride;
}

// Called early, so that its loads and divisions pass while the first weights are in flight. A
// barrier must come between this and finish_pair().
fn begin_epilogue(work: WorkTile) {
    #unroll iteration, (TILE_TOKENS + THREADS - 1) / THREADS
        let token = thread + iteration * THREADS;
        if token < TILE_TOKENS {
            #if ROUTING != ROUTING_NONE
                y_offsets[token] = get_result_offset(work, token);
            #end
            #if X_SOURCE != X_RAW
                x_exponents[token] = i32(metadata[get_converted_row(get_token_row(work, token))]);
            #end
        }
    #end
}

fn load_epilogue_scale(work: WorkTile) -> f32 {
    var scale = bitcast<f32>(p.scale_bits);
    if has_flag(FLAG_SCALES) && work.has_matrix {
        scale *= scales[get_start_offset(BINDING_SCALES) + work.matrix];
    }
    return scale;
}

fn load_bias(work: WorkTile, row: u32) -> vec2f {
    let start = get_start_offset(BINDING_BIAS) + work.matrix * p.bias_stride;
    let index = select(vec2u(row, min(row + 1, p.rows - 1)), vec2u(row / 2, row / 2 + p.bias_gap),
                    has_flag(FLAG_GATED));
    return vec2f(bias[start + index.x], bias[start + index.y]);
}

// `token` and `pair` count within the workgroup's tile.
fn has_result(work: WorkTile, token: u32, pair: u32) -> bool {
    return token < work.token_count && work.first_row + 2 * pair < p.rows;
}

fn finish_pair(work: WorkTile, token: u32, pair: u32, scaled_sums: vec2f) {
    let row = work.first_row + 2 * pair;
    var sums = scaled_sums;
    // In the last split of k, or it would round every other split to its own precision.
    if has_flag(FLAG_BIAS) && work.has_matrix && work.split == p.splits - 1 {
        sums += load_bias(work, row);
    }
    #if ROUTING == ROUTING_NONE
        store_results(get_result_offset(work, token), row, sums);
    #else
        store_results(y_offsets[token], row, sums);
    #end
}
