// The steps of the direct tier's main loop.
//
// A sum does not care in which order it meets k. So each lane decodes a fragment of its own, and
// feeds the next few values of it, with the same columns of X, to whichever elements it happens to
// hold. All that the device must tell (see ops/matmul/element_order.c) is that K_LANES lanes share
// a row, and ROW_LANES lanes share a column.
//
// A *step* is K_LANES fragments of k for each of WARP_TILES_K subgroups, and a *k iteration* is
// DEPTH steps. Each iteration begins by loading the next, all at once: NVIDIA's GPUs wait for all
// loads that cross a loop's end together, so a ring of stages would hide nothing.
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_vote : require

const bool HAS_STAGE = X_SOURCE == X_SHARED;
const uint PAIR_GAP = ROW_LANES;

#include "matrices.glsl"

const uint LANE_VALUES = MATRIX_K / K_LANES;      // of one row, in one matrix
const uint LANE_W_ROWS = MATRIX_ROWS / ROW_LANES; // that a lane holds of one matrix
const uint LANE_X_ROWS = MATRIX_TOKENS / ROW_LANES;
const uint LANE_FRAGMENTS = DIVIDE_UP(WARP_TILE_ROWS, 2 * ROW_LANES);
const uint LANE_TOKENS = TOKEN_MATRICES * LANE_X_ROWS;

uint row_lane, k_lane;

void begin_lane() {
    row_lane = (gl_SubgroupInvocationID >> ROW_LANE_SHIFT) % ROW_LANES;
    k_lane = (gl_SubgroupInvocationID >> K_LANE_SHIFT) % K_LANES;
}

uint get_element_index(uint contiguous_count, uint row_count, uint matrix_row, uint value) {
    return (value / contiguous_count * row_count + matrix_row) * contiguous_count +
           value % contiguous_count;
}

uint get_lane_row(uint fragment) {
    return warp_tile_m * WARP_TILE_ROWS + 2 * (fragment * ROW_LANES + row_lane);
}

uint get_lane_token(uint token) {
    const uint matrix_row = token * ROW_LANES + row_lane;
    return warp_tile_n * WARP_TILE_TOKENS +
           (PHASES > 1 ? matrix_row % WARP_TILE_TOKENS : matrix_row);
}

uint get_lane_phase(uint token) {
    return (token * ROW_LANES + row_lane) / WARP_TILE_TOKENS;
}

const uint STEP_FRAGMENTS = WARP_TILES_K * K_LANES;

// The lane's fragment in a step, as a tile of the workgroup's share of k and a quarter of it.
uvec2 get_lane_fragment(uint step) {
    if (K_LANES == TILE_FRAGMENTS) {
        return uvec2(step * WARP_TILES_K + warp_tile_k, k_lane);
    }
    const uint fragment = step * STEP_FRAGMENTS + warp_tile_k * K_LANES + k_lane;
    return uvec2(fragment / TILE_FRAGMENTS, fragment % TILE_FRAGMENTS);
}

// The lane's 16 values of each of its tokens, as f16 values. With PHASES, each row of the matrix
// has the values of one step, and is zero in the others.
const uint X_STEPS = DEPTH / PHASES;
uvec4 x[X_STEPS][LANE_TOKENS][2];

uint get_x_word(uint local_step, uint token, uint pair) {
    const bool is_other_phase = PHASES > 1 && get_lane_phase(token) != local_step % PHASES;
    return is_other_phase ? 0 : x[local_step / PHASES][token][pair / 4][pair % 4];
}

#include "direct_weights.glsl"
#include "direct_raw.glsl"

// ---- Steps -------------------------------------------------------------------------------------

// Multiplies values `first` to `first` + LANE_VALUES - 1 of every lane's fragments. Weights are
// decoded just before their use: decoding more at once spills registers.
void multiply_columns(uint local_step, F16Scales scales[LANE_FRAGMENTS], uint first) {
    XMatrix tokens[TOKEN_MATRICES];
    UNROLL (uint token = 0; token < LANE_TOKENS; token++) {
        UNROLL (uint i = 0; i < LANE_VALUES; i++) {
            const uint value = first + i;
            tokens[token / LANE_X_ROWS]
                  [get_element_index(X_CONTIGUOUS_COUNT, LANE_X_ROWS, token % LANE_X_ROWS, i)] =
                      extract_f16(get_x_word(local_step, token, value / 2), value);
        }
    }
    UNROLL (uint matrix = 0; matrix < get_mma_loop_bound(ROW_MATRICES); matrix++) {
        WMatrix weights;
        UNROLL (uint matrix_row = 0; matrix_row < LANE_W_ROWS; matrix_row++) {
            const uint row = matrix * LANE_W_ROWS + matrix_row;
            UNROLL (uint i = 0; i < LANE_VALUES; i += 2) {
                const uint value = row % 2 * FRAGMENT_COLUMNS + first + i;
                const uint pair =
                    dequantize_pair_f16(fragments[local_step][row / 2], scales[row / 2], value / 2);
                weights[get_element_index(W_CONTIGUOUS_COUNT, LANE_W_ROWS, matrix_row, i)] =
                    extract_f16(pair, value);
                if (LANE_VALUES > 1) {
                    weights[get_element_index(W_CONTIGUOUS_COUNT, LANE_W_ROWS, matrix_row, i + 1)] =
                        extract_f16(pair, 1);
                }
            }
        }
        UNROLL (uint j = 0; j < get_mma_loop_bound(TOKEN_MATRICES); j++) {
            sums[matrix][j] = coopMatMulAdd(weights, tokens[j], sums[matrix][j]);
        }
    }
}

void multiply_step(uint local_step) {
    F16Scales scales[LANE_FRAGMENTS];
    UNROLL (uint i = 0; i < LANE_FRAGMENTS; i++) {
        scales[i] = get_fragment_scales(local_step, i);
    }
    UNROLL (uint first = 0; first < get_mma_loop_bound(FRAGMENT_COLUMNS); first += LANE_VALUES) {
        multiply_columns(local_step, scales, first);
    }
}

// Warp tiles that meet at barriers must all take the same steps.
bool has_step(uint step) {
    const uint k_offset = X_SOURCE == X_SHARED ? 0 : warp_tile_k * K_LANES;
    return step * STEP_FRAGMENTS + k_offset < work.tile_count * TILE_FRAGMENTS;
}
