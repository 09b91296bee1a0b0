#version 450
// The tiled tier, for many tokens without matrix units.
//
// A workgroup decodes DEPTH fragments of k for its rows and tokens into workgroup memory, as f32,
// once. Each invocation then sums WARP_TILE_ROWS × WARP_TILE_TOKENS results in registers, a column
// at a time. One 16-byte read brings four rows or four tokens, so each sum always meets the same
// two registers, and the compiler can keep the three in different banks.

#include "common.glsl"

const uint PARTIAL_SUMS = 1;
const bool IS_SCALED = false;
const bool HAS_STAGE = true;
const uint PAIR_GAP = 1;

#include "shared_sums.glsl"

#include "epilogue.glsl"

// Workgroup memory has, for every column, a value of each row and then one of each token.
const uint STAGE_STRIDE = (TILE_ROWS + TILE_TOKENS) / 4;
const uint ROW_VEC4S = DIVIDE_UP(WARP_TILE_ROWS, 4);
const uint TOKEN_VEC4S = DIVIDE_UP(WARP_TILE_TOKENS, 4);
const uint UNROLLED_COLUMNS = 8;
const uint W_FRAGMENTS = TILE_ROWS / 2 * DEPTH;
const uint X_FRAGMENTS = TILE_TOKENS * DEPTH;
const uint W_ITERATIONS = DIVIDE_UP(W_FRAGMENTS, THREADS);
const uint X_ITERATIONS = DIVIDE_UP(X_FRAGMENTS, THREADS);

// An invocation's vec4s of rows lie WARP_TILES_M apart, so that neighbours read adjacent banks.
vec4 sums[WARP_TILE_TOKENS][ROW_VEC4S];
uint warp_tile_m, warp_tile_n;

void store_shared_sums(uint pass) {
    UNROLL (uint token = 0; token < WARP_TILE_TOKENS; token++) {
        if (token / PASS_TOKENS == pass) {
            const uint first = get_sums_start(0, warp_tile_n, token % PASS_TOKENS) + warp_tile_m;
            UNROLL (uint vec4_index = 0; vec4_index < ROW_VEC4S; vec4_index++) {
                shared_memory[first + vec4_index * WARP_TILES_M] =
                    floatBitsToUint(sums[token][vec4_index]);
            }
        }
    }
}

// The first invocations load weights and the last load X, so that few have to do both.
uint get_w_item(uint iteration) {
    return gl_LocalInvocationIndex + iteration * THREADS;
}

uint get_x_item(uint iteration) {
    return THREADS - 1 - gl_LocalInvocationIndex + iteration * THREADS;
}

// Only the last iteration may lack work. Saying so keeps branches out of the others.
bool has_item(uint item, uint iteration, uint count) {
    return (iteration + 1) * THREADS <= count || item < count;
}

RowPair rows[W_ITERATIONS];
uint x_offsets[X_ITERATIONS];
Fragment fragments[W_ITERATIONS];
Values x[X_ITERATIONS];

// Invocations without a fragment load another's: after a branch, the next load would wait for this
// one.
void load_stage(uint first_fragment) {
    UNROLL (uint iteration = 0; iteration < W_ITERATIONS; iteration++) {
        const uint fragment = first_fragment + get_w_item(iteration) / (TILE_ROWS / 2) % DEPTH;
        fragments[iteration] =
            load_fragment(rows[iteration], fragment / TILE_FRAGMENTS, fragment % TILE_FRAGMENTS);
    }
    UNROLL (uint iteration = 0; iteration < X_ITERATIONS; iteration++) {
        x[iteration] = load_x(x_offsets[iteration],
                              first_fragment + get_x_item(iteration) / TILE_TOKENS % DEPTH);
    }
}

// Four consecutive columns of a row, or of a token, which counts on from the rows.
void store_shared_columns(uint first_column, uint tile_row, vec4 values) {
    UNROLL (uint i = 0; i < 4; i++) {
        store_shared_float((first_column + i) * STAGE_STRIDE, tile_row, values[i]);
    }
}

void store_stage() {
    UNROLL (uint iteration = 0; iteration < W_ITERATIONS; iteration++) {
        const uint column = get_w_item(iteration) / (TILE_ROWS / 2) * FRAGMENT_COLUMNS;
        const uint row = 2 * get_w_item(iteration) % TILE_ROWS;
        if (has_item(get_w_item(iteration), iteration, W_FRAGMENTS)) {
            const FragmentScales scales = decode_scales(fragments[iteration]);
            UNROLL (uint i = 0; i < 8; i++) {
                store_shared_columns(column + i / 2 * 4, row + i % 2,
                                     decode_weights4(fragments[iteration], scales, i % 2, i / 2));
            }
        }
    }
    UNROLL (uint iteration = 0; iteration < X_ITERATIONS; iteration++) {
        const uint column = get_x_item(iteration) / TILE_TOKENS * FRAGMENT_COLUMNS;
        if (has_item(get_x_item(iteration), iteration, X_FRAGMENTS)) {
            UNROLL (uint i = 0; i < 4; i++) {
                store_shared_columns(column + 4 * i,
                                     TILE_ROWS + get_x_item(iteration) % TILE_TOKENS,
                                     get_x_floats(x[iteration], i));
            }
        }
    }
}

void multiply_column(uint column) {
    const uint first = column * STAGE_STRIDE;
    UNROLL (uint token = 0; token < WARP_TILE_TOKENS; token++) {
        const uint x =
            shared_memory[first + TILE_ROWS / 4 + warp_tile_n * TOKEN_VEC4S + token / 4][token % 4];
        UNROLL (uint vec4_index = 0; vec4_index < ROW_VEC4S; vec4_index++) {
            const vec4 weights =
                uintBitsToFloat(shared_memory[first + warp_tile_m + vec4_index * WARP_TILES_M]);
            sums[token][vec4_index] =
                fma(weights, vec4(uintBitsToFloat(x)), sums[token][vec4_index]);
        }
    }
}

void main() {
    if (!find_work_tile()) {
        return;
    }
    // Each read is then shared with a neighbour, which halves its time on NVIDIA's GPUs.
    const uint paired_lanes = 2 - WARP_TILES_N % 2;
    warp_tile_m = gl_LocalInvocationIndex / paired_lanes % WARP_TILES_M;
    warp_tile_n = gl_LocalInvocationIndex / (paired_lanes * WARP_TILES_M) * paired_lanes +
                  gl_LocalInvocationIndex % paired_lanes;
    UNROLL (uint iteration = 0; iteration < W_ITERATIONS; iteration++) {
        rows[iteration] = find_tile_row_pair(2 * get_w_item(iteration) % TILE_ROWS);
    }
    UNROLL (uint iteration = 0; iteration < X_ITERATIONS; iteration++) {
        x_offsets[iteration] = get_x_offset(get_token_row(get_x_item(iteration) % TILE_TOKENS));
    }
    UNROLL (uint token = 0; token < WARP_TILE_TOKENS; token++) {
        UNROLL (uint vec4_index = 0; vec4_index < ROW_VEC4S; vec4_index++) {
            sums[token][vec4_index] = vec4(0);
        }
    }
    begin_epilogue();

    const uint first_fragment = work.first_tile * TILE_FRAGMENTS;
    const uint end_fragment = first_fragment + work.tile_count * TILE_FRAGMENTS;
    load_stage(first_fragment);
    [[dont_unroll]] for (uint fragment = first_fragment; fragment < end_fragment;
                         fragment += DEPTH) {
        barrier();
        store_stage();
        barrier();
        if (fragment + DEPTH < end_fragment) {
            load_stage(fragment + DEPTH);
        }
        [[dont_unroll]] for (uint first = 0; first < DEPTH * FRAGMENT_COLUMNS;
                             first += UNROLLED_COLUMNS) {
            UNROLL (uint i = 0; i < UNROLLED_COLUMNS; i++) {
                multiply_column(first + i);
            }
        }
    }
    run_epilogue();
}
