// The staged matrix tier, for subgroup matrices of any shape. A warp tile is a subgroup.
//
// A workgroup decodes one tile of k for its rows into workgroup memory as f16, beside the same
// columns of converted X. Its subgroups then load their matrices from there. The loads of the next
// tile are under way while they multiply.

#include common.wgsl
#include weights.wgsl
#include work.wgsl
#include dequantize_f16.wgsl
#include matrices.wgsl

// A row or token has 8 vec4s of f16 values. One more keeps the rows of a matrix in different banks.
#define STAGE_STRIDE 9
#define X_STAGE TILE_ROWS * STAGE_STRIDE
#define W_ITERATIONS (PAIRS * TILE_FRAGMENTS + THREADS - 1) / THREADS
#define X_ITERATIONS (TILE_TOKENS * TILE_FRAGMENTS + THREADS - 1) / THREADS

var<private> row_pairs: array<RowPair, W_ITERATIONS>;
var<private> row_factors: array<vec2f, W_ITERATIONS>;
var<private> x_starts: array<u32, X_ITERATIONS>;
var<private> fragments: array<Fragment, W_ITERATIONS>;
var<private> x_fragments: array<array<vec4u, 2>, X_ITERATIONS>;
var<private> quarter: u32;

// The row pair or token that this invocation stages in an iteration.
fn get_item(iteration: u32) -> u32 {
    return (thread + iteration * THREADS) / TILE_FRAGMENTS;
}

// Only the last iteration may lack work. Saying so keeps branches out of the others.
fn has_item(iteration: u32, count: u32) -> bool {
    return (iteration + 1) * THREADS <= count * TILE_FRAGMENTS || get_item(iteration) < count;
}

fn load_stage(tile: u32) {
    #unroll iteration, W_ITERATIONS
        if has_item(iteration, PAIRS) {
            fragments[iteration] = load_fragment(row_pairs[iteration], tile, quarter);
        }
    #end
    #unroll iteration, X_ITERATIONS
        if has_item(iteration, TILE_TOKENS) {
            x_fragments[iteration][0] =
                converted_x[x_starts[iteration] + tile * CONVERTED_TILE_VEC4S];
            x_fragments[iteration][1] = converted_x[x_starts[iteration] + tile * CONVERTED_TILE_VEC4S +
                                                    CONVERTED_HALF_STRIDE];
        }
    #end
}

// The order of columns is free, so the fragments' halves go 4 vec4s apart, which avoids bank
// conflicts.
fn store_stage() {
    #unroll iteration, W_ITERATIONS
        if has_item(iteration, PAIRS) {
            let fragment_scales = get_f16_scales(fragments[iteration], row_factors[iteration]);
            #unroll i, 4
                var words: vec4u;
                #unroll j, 4
                    words[j] =
                        dequantize_pair_f16(fragments[iteration], fragment_scales, 4 * i + j);
                #end
                shared_memory[(2 * get_item(iteration) + i / 2) * STAGE_STRIDE + quarter + i % 2 * 4] =
                    words;
            #end
        }
    #end
    #unroll iteration, X_ITERATIONS
        if has_item(iteration, TILE_TOKENS) {
            shared_memory[X_STAGE + get_item(iteration) * STAGE_STRIDE + quarter] =
                x_fragments[iteration][0];
            shared_memory[X_STAGE + get_item(iteration) * STAGE_STRIDE + quarter + 4] =
                x_fragments[iteration][1];
        }
    #end
}

fn multiply_stage(sums: ptr<function, Sums>, vec4_index: u32) {
    var weights: array<WMatrix, ROW_MATRICES>;
    #unroll i, ROW_MATRICES
        let index = (warp_tile_m * WARP_TILE_ROWS + i * MATRIX_ROWS) * STAGE_STRIDE + vec4_index;
        weights[i] = subgroupMatrixLoad<WMatrix, row_major>(&shared_memory, index, STAGE_STRIDE);
    #end
    #unroll j, TOKEN_MATRICES
        let index = X_STAGE + (warp_tile_n * WARP_TILE_TOKENS + j * MATRIX_TOKENS) * STAGE_STRIDE +
                    vec4_index;
        let tokens = subgroupMatrixLoad<XMatrix, col_major>(&shared_memory, index, STAGE_STRIDE);
        #unroll i, ROW_MATRICES
            (*sums)[i][j] = subgroupMatrixMultiplyAccumulate(weights[i], tokens, (*sums)[i][j]);
        #end
    #end
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32,
        @builtin(subgroup_id) warp_tile: u32) {
    thread = index;
    let work = find_work_tile(group);
    if is_idle(work) {
        return;
    }
    begin_warp_tile(warp_tile);
    quarter = thread % TILE_FRAGMENTS;
    #unroll iteration, X_ITERATIONS
        x_starts[iteration] = get_converted_index(get_converted_row(get_token_row(work,
            get_item(iteration))), quarter);
    #end
    #unroll iteration, W_ITERATIONS
        row_pairs[iteration] = find_tile_row_pair(work, 2 * get_item(iteration));
    #end
    load_stage(work.first_tile);
    #unroll iteration, W_ITERATIONS
        let exponents = load_row_exponents(row_pairs[iteration], work.matrix,
                                           work.first_row + 2 * get_item(iteration));
        row_factors[iteration] = get_powers_of_two(-exponents);
        if quarter == 0 && has_item(iteration, PAIRS) {
            w_exponents[get_item(iteration)] = exponents;
        }
    #end
    begin_epilogue(work);

    var sums: Sums;
    for (var tile = 0u; tile < work.tile_count; tile++) {
        workgroupBarrier();
        store_stage();
        workgroupBarrier();
        load_stage(get_k_tile(work, tile + 1));
        for (var vec4_index = 0u; vec4_index < 8; vec4_index += MATRIX_K / 4) {
            multiply_stage(&sums, vec4_index);
            multiply_stage(&sums, vec4_index + MATRIX_K / 8);
        }
    }
    run_epilogue(work, &sums);
}
