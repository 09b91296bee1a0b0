// The main loop of the vector tier.
//
// A warp tile of 32 invocations reads whole tiles, one fragment each, so every load is coalesced
// and no weight passes through workgroup memory. WARP_TILES_K warp tiles interleave along k, and
// each loads DEPTH tiles an iteration ahead, which keeps enough loads in flight even for few rows.
// Warp tiles need not be subgroups.

var<private> row_pairs: array<RowPair, PANELS>;
var<private> x_offsets: array<u32, WARP_TILE_TOKENS>;
var<private> next_fragments: array<array<Fragment, PANELS>, DEPTH>;

fn load_weights(work: WorkTile, first_tile: u32) {
    #unroll i, DEPTH
        #unroll panel, PANELS
            next_fragments[i][panel] =
                load_fragment(row_pairs[panel], get_k_tile(work, first_tile + i), quarter);
        #end
    #end
}

// A tile past the last is the last again, and counts as zeros.
fn multiply_tile(work: WorkTile, sums: ptr<function, Sums>, fragments: array<Fragment, PANELS>,
                 tile: u32, is_past_k: bool) {
    var weights: array<array<vec4f, 8>, PANELS>;
    #unroll panel, PANELS
        let exact = decode_scales(fragments[panel]);
        let fragment_scales = FragmentScales(select(exact.scale, vec2f(0), is_past_k),
                                             select(exact.min, vec2f(0), is_past_k));
        #unroll i, 8
            weights[panel][i] = decode_weights4(fragments[panel], fragment_scales, i / 4, i % 4);
        #end
    #end
    #unroll token, WARP_TILE_TOKENS
        let x = load_x(x_offsets[token], get_k_tile(work, tile) * TILE_FRAGMENTS + quarter);
        #unroll i, 4
            let x_vec4 = get_x_floats(x, i);
            #unroll panel, PANELS
                let sum = (*sums)[panel][token];
                (*sums)[panel][token] = vec2f(accumulate_dot(sum.x, weights[panel][i], x_vec4),
                                             accumulate_dot(sum.y, weights[panel][4 + i], x_vec4));
            #end
        #end
    #end
}

// Requests the weights of the first iteration.
fn begin_main_loop(work: WorkTile) {
    #unroll panel, PANELS
        row_pairs[panel] = find_tile_row_pair(work, first_row + 16 * panel);
    #end
    #unroll token, WARP_TILE_TOKENS
        x_offsets[token] = get_x_offset(get_token_row(work, token));
    #end
    if p.k != 0 {
        load_weights(work, warp_tile_k * DEPTH);
    }
}

fn run_main_loop(work: WorkTile, sums: ptr<function, Sums>) {
    for (var first = warp_tile_k * DEPTH; first < work.tile_count; first += DEPTH * WARP_TILES_K) {
        let fragments = next_fragments;
        load_weights(work, first + DEPTH * WARP_TILES_K);
        #unroll i, DEPTH
            multiply_tile(work, sums, fragments[i], first + i,
                          i > 0 && first + i >= work.tile_count);
        #end
    }
}
