#version 450
// Requires Vulkan 1.2.
// The staged matrix tier, for matrix units of any shape and any order of elements.
//
// A workgroup decodes one tile of k for its rows into workgroup memory as f16, beside the same
// columns of converted X. Its subgroups then load their matrices from there. The loads of the next
// tile are under way while they multiply.

#include "common.glsl"

const bool HAS_STAGE = true;
const uint PAIR_GAP = 1;

#include "matrices.glsl"

#include "epilogue.glsl"

// A row or token has 8 vec4s of f16 values. One more keeps the rows of a matrix in different banks.
const uint STAGE_STRIDE = 9;
const uint X_STAGE = TILE_ROWS * STAGE_STRIDE;
const uint W_FRAGMENTS = TILE_ROWS / 2 * TILE_FRAGMENTS;
const uint X_FRAGMENTS = TILE_TOKENS * TILE_FRAGMENTS;
const uint W_ITERATIONS = DIVIDE_UP(W_FRAGMENTS, THREADS);
const uint X_ITERATIONS = DIVIDE_UP(X_FRAGMENTS, THREADS);

RowPair rows[W_ITERATIONS];
vec2 factors[W_ITERATIONS];
uint x_starts[X_ITERATIONS];
Fragment fragments[W_ITERATIONS];
uvec4 x[X_ITERATIONS][2];
uint quarter;

// The row pair or token that this invocation stages in an iteration.
uint get_item(uint iteration) {
    return (gl_LocalInvocationIndex + iteration * THREADS) / TILE_FRAGMENTS;
}

void load_stage(uint tile) {
    UNROLL (uint iteration = 0; iteration < W_ITERATIONS; iteration++) {
        if (get_item(iteration) < TILE_ROWS / 2) {
            fragments[iteration] = load_fragment(rows[iteration], tile, quarter);
        }
    }
    UNROLL (uint iteration = 0; iteration < X_ITERATIONS; iteration++) {
        if (get_item(iteration) < TILE_TOKENS) {
            x[iteration][0] = converted_x[x_starts[iteration] + tile * CONVERTED_TILE_VEC4S];
            x[iteration][1] = converted_x[x_starts[iteration] + tile * CONVERTED_TILE_VEC4S +
                                          CONVERTED_HALF_STRIDE];
        }
    }
}

// The order of columns is free, so the fragments' halves go 4 vec4s apart, which avoids bank
// conflicts.
void store_stage() {
    UNROLL (uint iteration = 0; iteration < W_ITERATIONS; iteration++) {
        if (get_item(iteration) < TILE_ROWS / 2) {
            const F16Scales scales = get_f16_scales(fragments[iteration], factors[iteration]);
            UNROLL (uint i = 0; i < 4; i++) {
                uvec4 words;
                UNROLL (uint j = 0; j < 4; j++) {
                    words[j] = dequantize_pair_f16(fragments[iteration], scales, 4 * i + j);
                }
                shared_memory[(2 * get_item(iteration) + i / 2) * STAGE_STRIDE + quarter +
                              i % 2 * 4] = words;
            }
        }
    }
    UNROLL (uint iteration = 0; iteration < X_ITERATIONS; iteration++) {
        if (get_item(iteration) < TILE_TOKENS) {
            shared_memory[X_STAGE + get_item(iteration) * STAGE_STRIDE + quarter] = x[iteration][0];
            shared_memory[X_STAGE + get_item(iteration) * STAGE_STRIDE + quarter + 4] =
                x[iteration][1];
        }
    }
}

void multiply_stage(uint vec4_index) {
    WMatrix weights[ROW_MATRICES];
    UNROLL (uint i = 0; i < ROW_MATRICES; i++) {
        const uint row = warp_tile_m * WARP_TILE_ROWS + i * MATRIX_ROWS;
        coopMatLoad(weights[i], shared_memory, row * STAGE_STRIDE + vec4_index, STAGE_STRIDE,
                    gl_CooperativeMatrixLayoutRowMajor);
    }
    UNROLL (uint j = 0; j < get_mma_loop_bound(TOKEN_MATRICES); j++) {
        const uint token = warp_tile_n * WARP_TILE_TOKENS + j * MATRIX_TOKENS;
        XMatrix tokens;
        coopMatLoad(tokens, shared_memory, X_STAGE + token * STAGE_STRIDE + vec4_index,
                    STAGE_STRIDE, gl_CooperativeMatrixLayoutColumnMajor);
        UNROLL (uint i = 0; i < get_mma_loop_bound(ROW_MATRICES); i++) {
            sums[i][j] = coopMatMulAdd(weights[i], tokens, sums[i][j]);
        }
    }
}

void main() {
    if (!find_work_tile()) {
        return;
    }
    begin_warp_tile();
    quarter = gl_LocalInvocationIndex % TILE_FRAGMENTS;
    UNROLL (uint iteration = 0; iteration < X_ITERATIONS; iteration++) {
        x_starts[iteration] = get_converted_index(
            get_converted_row(get_token_row(get_item(iteration))), quarter, count_k_tiles());
    }
    UNROLL (uint iteration = 0; iteration < W_ITERATIONS; iteration++) {
        rows[iteration] = find_tile_row_pair(2 * get_item(iteration));
    }
    load_stage(work.first_tile);
    UNROLL (uint iteration = 0; iteration < W_ITERATIONS; iteration++) {
        const ivec2 exponents = load_row_exponents(rows[iteration], work.matrix,
                                                   work.first_row + 2 * get_item(iteration));
        factors[iteration] = get_normalizing_factors(exponents);
        if (quarter == 0 && get_item(iteration) < TILE_ROWS / 2) {
            w_exponents[get_item(iteration)] = exponents;
        }
    }
    begin_epilogue();
    load_shared_table();

    [[dont_unroll]] for (uint tile = 0; tile < work.tile_count; tile++) {
        barrier();
        store_stage();
        barrier();
        load_stage(get_k_tile(tile + 1));
        [[dont_unroll]] for (uint vec4_index = 0; vec4_index < 8; vec4_index += MATRIX_K / 4) {
            multiply_stage(vec4_index);
            multiply_stage(vec4_index + MATRIX_K / 8);
        }
    }
    run_epilogue();
}
