// The tiled tier, for many tokens without matrix units.
//
// A workgroup decodes DEPTH fragments of k for its rows and tokens into workgroup memory, as f32,
// once. Each invocation then sums WARP_TILE_ROWS × WARP_TILE_TOKENS results in registers, a column
// at a time. One 16-byte read brings four rows or four tokens, so each sum always meets the same
// two registers, and the compiler can keep the three in different banks. An invocation's vec4s of
// rows lie WARP_TILES_M apart, so that neighbours read adjacent banks and store adjacent results.

#include common.wgsl
#include weights.wgsl
#include work.wgsl
#include epilogue.wgsl

#define PAIRS TILE_ROWS / 2
#define THREAD_TILE_PAIRS WARP_TILE_ROWS / 2
#define ROW_VEC4S WARP_TILE_ROWS / 4
#define UNROLLED_COLUMNS 8
#define W_FRAGMENTS PAIRS * DEPTH
#define X_FRAGMENTS TILE_TOKENS * DEPTH
#define W_ITERATIONS (W_FRAGMENTS + THREADS - 1) / THREADS
#define X_ITERATIONS (X_FRAGMENTS + THREADS - 1) / THREADS

// Not a vector, whose components two invocations may not write at once.
alias Float4 = array<f32, 4>;

// WGSL clamps every index that it cannot prove to be in range. In nested arrays, most of the main
// loop's indices are constants, and the others are clamped once.
struct Column {
    w: array<array<Float4, WARP_TILES_M>, ROW_VEC4S>,
    x: array<array<Float4, WARP_TILE_TOKENS / 4>, WARP_TILES_N>,
}

var<workgroup> shared_memory: array<array<Column, UNROLLED_COLUMNS>, DEPTH *
    FRAGMENT_COLUMNS / UNROLLED_COLUMNS>;
var<private> sums: array<array<vec2f, THREAD_TILE_PAIRS>, WARP_TILE_TOKENS>;
var<private> warp_tile_m: u32;
var<private> warp_tile_n: u32;

// The first invocations load weights and the last load X, so that few have to do both.
fn get_w_item(iteration: u32) -> u32 {
    return thread + iteration * THREADS;
}

fn get_x_item(iteration: u32) -> u32 {
    return THREADS - 1 - thread + iteration * THREADS;
}

var<private> row_pairs: array<RowPair, W_ITERATIONS>;
var<private> x_offsets: array<u32, X_ITERATIONS>;
var<private> fragments: array<Fragment, W_ITERATIONS>;
var<private> x_fragments: array<Values, X_ITERATIONS>;

// Invocations without a fragment load another's: after a branch, the next load would wait for this
// one.
fn load_stage(first_fragment: u32) {
    #unroll iteration, W_ITERATIONS
        let fragment = first_fragment + get_w_item(iteration) / PAIRS % DEPTH;
        fragments[iteration] = load_fragment(row_pairs[iteration], fragment / TILE_FRAGMENTS,
                                             fragment % TILE_FRAGMENTS);
    #end
    #unroll iteration, X_ITERATIONS
        x_fragments[iteration] = load_x(x_offsets[iteration],
            first_fragment + get_x_item(iteration) / TILE_TOKENS % DEPTH);
    #end
}

fn store_shared_weights(fragment: Fragment, item: u32) {
    let first = item / PAIRS * (FRAGMENT_COLUMNS / UNROLLED_COLUMNS);
    let vec4_index = item % PAIRS / 2;
    let fragment_scales = decode_scales(fragment);
    #unroll i, 4
        let weights = array(decode_weights4(fragment, fragment_scales, 0, i),
                            decode_weights4(fragment, fragment_scales, 1, i));
        #unroll j, 8
            const column = 4 * i + j / 2;
            shared_memory[first + column / UNROLLED_COLUMNS][column % UNROLLED_COLUMNS]
                .w[vec4_index / WARP_TILES_M][vec4_index % WARP_TILES_M][item % 2 * 2 + j % 2] =
                    weights[j % 2][j / 2];
        #end
    #end
}

fn store_shared_x(x: Values, item: u32) {
    let first = item / TILE_TOKENS * (FRAGMENT_COLUMNS / UNROLLED_COLUMNS);
    let token = item % TILE_TOKENS;
    #unroll column, FRAGMENT_COLUMNS
        shared_memory[first + column / UNROLLED_COLUMNS][column % UNROLLED_COLUMNS]
            .x[token / WARP_TILE_TOKENS][token % WARP_TILE_TOKENS / 4][token % 4] =
                get_x_floats(x, column / 4)[column % 4];
    #end
}

fn store_stage() {
    #unroll iteration, W_ITERATIONS
        if (iteration + 1) * THREADS <= W_FRAGMENTS || get_w_item(iteration) < W_FRAGMENTS {
            store_shared_weights(fragments[iteration], get_w_item(iteration));
        }
    #end
    #unroll iteration, X_ITERATIONS
        if (iteration + 1) * THREADS <= X_FRAGMENTS || get_x_item(iteration) < X_FRAGMENTS {
            store_shared_x(x_fragments[iteration], get_x_item(iteration));
        }
    #end
}

fn multiply_column(column_group: u32, column: u32) {
    var weights: array<Float4, ROW_VEC4S>;
    #unroll vec4_index, ROW_VEC4S
        weights[vec4_index] = shared_memory[column_group][column].w[vec4_index][warp_tile_m];
    #end
    let x = shared_memory[column_group][column].x[warp_tile_n];
    #unroll token, WARP_TILE_TOKENS
        #unroll pair, THREAD_TILE_PAIRS
            let weight_pair =
                vec2f(weights[pair / 2][pair % 2 * 2], weights[pair / 2][pair % 2 * 2 + 1]);
            sums[token][pair] = fma(weight_pair, vec2f(x[token / 4][token % 4]), sums[token][pair]);
        #end
    #end
}

// The loops stay rolled, since a store is much code. Each iteration takes the first sums and moves
// the others up, since indexing them by the loop counter would take them all out of registers.
fn run_epilogue(work: WorkTile) {
    let scale = load_epilogue_scale(work);
    workgroupBarrier();
    for (var i = 0u; i < WARP_TILE_TOKENS; i++) {
        let token = warp_tile_n * WARP_TILE_TOKENS + i;
        var token_sums = sums[0];
        #unroll next, WARP_TILE_TOKENS - 1
            sums[next] = sums[next + 1];
        #end
        for (var j = 0u; j < THREAD_TILE_PAIRS; j++) {
            let pair = 2 * (warp_tile_m + j / 2 * WARP_TILES_M) + j % 2;
            if has_result(work, token, pair) {
                finish_pair(work, token, pair, token_sums[0] * scale);
            }
            #unroll next, THREAD_TILE_PAIRS - 1
                token_sums[next] = token_sums[next + 1];
            #end
        }
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
    thread = index;
    let work = find_work_tile(group);
    if is_idle(work) {
        return;
    }
    // Each read is then shared with a neighbour, which halves its time on NVIDIA's GPUs.
    const paired_lanes = 2 - WARP_TILES_N % 2;
    warp_tile_m = thread / paired_lanes % WARP_TILES_M;
    warp_tile_n = thread / (paired_lanes * WARP_TILES_M) * paired_lanes + thread % paired_lanes;
    #unroll iteration, W_ITERATIONS
        row_pairs[iteration] = find_tile_row_pair(work, get_w_item(iteration) % PAIRS * 2);
    #end
    #unroll iteration, X_ITERATIONS
        x_offsets[iteration] =
            get_x_offset(get_token_row(work, get_x_item(iteration) % TILE_TOKENS));
    #end
    begin_epilogue(work);

    let first_fragment = work.first_tile * TILE_FRAGMENTS;
    let end_fragment = first_fragment + work.tile_count * TILE_FRAGMENTS;
    load_stage(first_fragment);
    for (var fragment = first_fragment; fragment < end_fragment; fragment += DEPTH) {
        workgroupBarrier();
        store_stage();
        workgroupBarrier();
        if fragment + DEPTH < end_fragment {
            load_stage(fragment + DEPTH);
        }
        for (var column_group = 0u; column_group < DEPTH * FRAGMENT_COLUMNS / UNROLLED_COLUMNS;
             column_group++) {
            #unroll column, UNROLLED_COLUMNS
                multiply_column(column_group, column);
            #end
        }
    }
    run_epilogue(work);
}
