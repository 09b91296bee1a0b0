#version 450
// Requires Vulkan 1.2.
// Attention on matrix units. A workgroup stages a tile of K and V in workgroup memory as f16, while
// the loads of the next are in flight. Each subgroup keeps its rows of Q and their sums in
// registers. So does the softmax: the accumulators of Q · Kᵀ give each lane the
// elements that it holds of the left operand of the product with V
// (capabilities.accumulators_follow_w).
//
// With few rows or a large head, COLUMN_WARPS subgroups compute the same weights, and each applies
// them to its share of V's columns. That needs no exchange, and leaves enough loads in flight.
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_EXT_spirv_intrinsics : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_ballot : require

#include "ops/attention/interface.h"
#include "ops/matrix_unit.h"

#define PARAMETERS ATTENTION_PARAMETERS
#define HAS_LARGE_PARAMETERS
#define CONSTANTS(CONSTANT)                                                                        \
    ATTENTION_CONSTANTS(CONSTANT) ATTENTION_MATRIX_CONSTANTS(CONSTANT) MATRIX_CONSTANTS(CONSTANT)
#include "common/portable.glsl"

// RoundingModeRTE for 16 bits.
spirv_execution_mode(capabilities = [4467], 4462, 16);

ATTENTION_OPERANDS(DECLARE_NAME)
ATTENTION_LIMITS(DECLARE_NAME)

#include "ops/attention/workgroup_tile.glsl"

#include "mask_scan.glsl"
#include "staging.glsl"

#define LeftMatrix coopmat<float16_t, gl_ScopeSubgroup, MATRIX_ROWS, MATRIX_K, gl_MatrixUseA>
#define RightMatrix coopmat<float16_t, gl_ScopeSubgroup, MATRIX_K, MATRIX_TOKENS, gl_MatrixUseB>
#define SumMatrix                                                                                  \
    coopmat<float, gl_ScopeSubgroup, MATRIX_ROWS, MATRIX_TOKENS, gl_MatrixUseAccumulator>

const uint QUERY_MATRICES = PADDED_KEY_SIZE / MATRIX_K;
const uint SCORE_MATRICES = TILE_KEYS / MATRIX_TOKENS;
const uint WEIGHT_MATRICES = TILE_KEYS / MATRIX_K;
const uint SUM_MATRICES = WARP_COLUMNS / MATRIX_TOKENS;

// Of one accumulator matrix, in one lane.
const uint LANE_ROWS = MATRIX_ROWS / ROW_LANES;
const uint LANE_COLUMNS = DIVIDE_UP(MATRIX_TOKENS, K_LANES);
const uint LANE_ELEMENTS = LANE_ROWS * LANE_COLUMNS;

// Weights are at most 2^14 instead of 1, so that f16 keeps the small ones.
const float WEIGHT_EXPONENT = 14.0;
const float WEIGHT_UNIT = 1.0 / 16384.0;

LeftMatrix queries[QUERY_MATRICES];
SumMatrix scores[SCORE_MATRICES];
LeftMatrix weights[WEIGHT_MATRICES];
SumMatrix sums[SUM_MATRICES];
float row_scales[LANE_ROWS];
float maxima[LANE_ROWS];
float weight_sums[LANE_ROWS]; // of this lane's keys

// ---- The order of elements ----------------------------------------------------------------------

uint get_warp_row() {
    return gl_SubgroupID / COLUMN_WARPS * MATRIX_ROWS;
}

uint get_warp_column() {
    return gl_SubgroupID % COLUMN_WARPS * WARP_COLUMNS;
}

uint get_tile_row(uint lane_row) {
    return get_warp_row() + lane_row * ROW_LANES +
           (gl_SubgroupInvocationID >> ROW_LANE_SHIFT) % ROW_LANES;
}

uint get_k_lane() {
    return (gl_SubgroupInvocationID >> K_LANE_SHIFT) % K_LANES;
}

uint get_lane_row(uint element) {
    return element / LANE_COLUMNS;
}

uint get_tile_key(uint matrix, uint element) {
    return matrix * MATRIX_TOKENS + get_k_lane() * LANE_COLUMNS + element % LANE_COLUMNS;
}

// Where that key's weight goes in its left operand.
uint get_weight_element(uint matrix, uint element) {
    const uint value = matrix % (MATRIX_K / MATRIX_TOKENS) * LANE_COLUMNS + element % LANE_COLUMNS;
    return (value / W_CONTIGUOUS_COUNT * LANE_ROWS + get_lane_row(element)) * W_CONTIGUOUS_COUNT +
           value % W_CONTIGUOUS_COUNT;
}

// ---- The main loop ------------------------------------------------------------------------------

void multiply_keys() {
    FOR_EACH (j, SCORE_MATRICES) {
        scores[j] = SumMatrix(0);
    }
    FOR_EACH (step, QUERY_MATRICES) {
        FOR_EACH (j, SCORE_MATRICES) {
            RightMatrix keys;
            coopMatLoad(keys, staged, j * MATRIX_TOKENS * K_STRIDE + step * (MATRIX_K / 8),
                        K_STRIDE, gl_CooperativeMatrixLayoutColumnMajor);
            scores[j] = coopMatMulAdd(queries[step], keys, scores[j]);
        }
    }
}

// A row of V that was divided by 2^e adds e to the base-2 logarithm of its weight.
float get_value_exponent(uint key) {
    return is_scaled(ATTENTION_V) ? value_exponents[key] : 0.0;
}

// The logits are `precise`: fused with the subtraction of their maximum, the rounding error of a
// huge one would overflow its weight.
void compute_logits() {
    FOR_EACH (j, SCORE_MATRICES) {
        UNROLL (uint e = 0; e < LANE_ELEMENTS; e++) {
            const uint key = get_tile_key(j, e);
            const float key_scale = is_scaled(ATTENTION_K) ? key_scales[key] : 1.0;
            precise float logit =
                apply_soft_cap(scores[j][e] * (row_scales[get_lane_row(e)] * key_scale));
            if (is_scaled(ATTENTION_V)) {
                logit = fma(get_value_exponent(key), 1.0 / LOG2_E, logit);
            }
            scores[j][e] = logit;
        }
    }
}

void add_biases(Tile tile, uint key_tile) {
    uint bits[SCORE_MATRICES][LANE_ELEMENTS];
    FOR_EACH (j, SCORE_MATRICES) {
        FOR_EACH (e, LANE_ELEMENTS) {
            bits[j][e] = load_mask_bits(tile, mask_offsets[get_tile_row(get_lane_row(e))],
                                        key_tile * TILE_KEYS + get_tile_key(j, e));
        }
    }
    FOR_EACH (j, SCORE_MATRICES) {
        FOR_EACH (e, LANE_ELEMENTS) {
            const float bias =
                get_bias(tile, bits[j][e], mask_slopes[get_tile_row(get_lane_row(e))],
                         key_tile * TILE_KEYS + get_tile_key(j, e));
            scores[j][e] = bias == NO_LOGIT ? NO_LOGIT : scores[j][e] + bias;
        }
    }
}

void update_maxima() {
    float new_maxima[LANE_ROWS];
    UNROLL (uint row = 0; row < LANE_ROWS; row++) {
        new_maxima[row] = maxima[row];
    }
    FOR_EACH (j, SCORE_MATRICES) {
        UNROLL (uint e = 0; e < LANE_ELEMENTS; e++) {
            new_maxima[get_lane_row(e)] = max(new_maxima[get_lane_row(e)], scores[j][e]);
        }
    }
    float decays[LANE_ROWS];
    UNROLL (uint row = 0; row < LANE_ROWS; row++) {
        UNROLL (uint distance = 1; distance < K_LANES; distance *= 2) {
            new_maxima[row] =
                max(new_maxima[row], subgroupShuffleXor(new_maxima[row], distance << K_LANE_SHIFT));
        }
        // In two steps, since a sum that V's exponents made huge outlasts the factor's underflow.
        const float root = exp2((maxima[row] - new_maxima[row]) * (0.5 * LOG2_E));
        precise const float weight_sum = weight_sums[row] * root * root;
        weight_sums[row] = weight_sum;
        decays[row] = root * root;
        maxima[row] = new_maxima[row];
    }
    FOR_EACH (j, SUM_MATRICES) {
        UNROLL (uint e = 0; e < LANE_ELEMENTS; e++) {
            sums[j][e] *= decays[get_lane_row(e)];
        }
    }
}

void compute_weights() {
    FOR_EACH (j, SCORE_MATRICES) {
        UNROLL (uint e = 0; e < LANE_ELEMENTS; e++) {
            precise const float difference = scores[j][e] - maxima[get_lane_row(e)];
            const float exponent = fma(difference, LOG2_E, WEIGHT_EXPONENT);
            weights[j * MATRIX_TOKENS / MATRIX_K][get_weight_element(j, e)] =
                float16_t(exp2(exponent));
            weight_sums[get_lane_row(e)] +=
                exp2(is_scaled(ATTENTION_V) ? exponent - get_value_exponent(get_tile_key(j, e))
                                            : exponent);
        }
    }
}

void multiply_values() {
    const uint first = V_START + get_warp_column() / 8;
    FOR_EACH (step, WEIGHT_MATRICES) {
        FOR_EACH (j, SUM_MATRICES) {
            RightMatrix values;
            coopMatLoad(values, staged,
                        first + step * MATRIX_K * V_STRIDE + j * (MATRIX_TOKENS / 8), V_STRIDE,
                        gl_CooperativeMatrixLayoutRowMajor);
            sums[j] = coopMatMulAdd(weights[step], values, sums[j]);
        }
    }
}

void process_keys(Tile tile) {
    const uint key_tile_count = divide_up(tile.key_count, TILE_KEYS);
    uint key_tile = find_unmasked_tile(0, key_tile_count);
    if (key_tile > 0 && key_tile < key_tile_count) {
        load_cache_tile(tile, key_tile);
    }
    barrier();
    [[dont_unroll]] while (key_tile < key_tile_count) {
        const bool reads_mask = has_biases(key_tile);
        stage_cache_tile(reads_mask);
        barrier();
        const uint next_tile = find_unmasked_tile(key_tile + 1, key_tile_count);
        if (next_tile < key_tile_count) {
            load_cache_tile(tile, next_tile);
        }
        multiply_keys();
        compute_logits();
        if (reads_mask) {
            add_biases(tile, key_tile);
        }
        update_maxima();
        compute_weights();
        multiply_values();
        barrier();
        key_tile = next_tile;
    }
}

// ---- Before and after it ------------------------------------------------------------------------

void initialize_rows() {
    FOR_EACH (step, QUERY_MATRICES) {
        coopMatLoad(queries[step], staged, get_warp_row() * K_STRIDE + step * (MATRIX_K / 8),
                    K_STRIDE, gl_CooperativeMatrixLayoutRowMajor);
    }
    FOR_EACH (j, SUM_MATRICES) {
        sums[j] = SumMatrix(0);
    }
    UNROLL (uint row = 0; row < LANE_ROWS; row++) {
        row_scales[row] = query_scales[get_tile_row(row)];
        maxima[row] = LOWEST_BIAS;
        weight_sums[row] = 0;
    }
}

shared vec2 row_statistics[TILE_ROWS]; // the maximum and the sum, and then the output's factor
shared uint output_offsets[TILE_ROWS];

void finish_rows(Tile tile, uint thread) {
    UNROLL (uint row = 0; row < LANE_ROWS; row++) {
        float sum = weight_sums[row];
        UNROLL (uint distance = 1; distance < K_LANES; distance *= 2) {
            sum += subgroupShuffleXor(sum, distance << K_LANE_SHIFT);
        }
        if (get_k_lane() == 0 && get_warp_column() == 0) {
            row_statistics[get_tile_row(row)] = vec2(maxima[row], sum * WEIGHT_UNIT);
        }
    }
    barrier();
    for (uint row = thread; row < count_tile_rows(tile); row += THREADS) {
        const uvec3 index = get_query_index(tile, row);
        const vec2 statistics = row_statistics[row];
        row_statistics[row].x =
            finish_row(tile, index, statistics.x, statistics.y, true) * WEIGHT_UNIT;
        output_offsets[row] = get_output_row(tile, index).offset;
    }
    barrier();
}

// The sums pass through workgroup memory, OUTPUT_COLUMNS at a time, to be stored as vectors.
void store_rows(Tile tile, uint first_matrix) {
    const uint stride = OUTPUT_COLUMNS / 4 + 1;
    const uint first = gl_SubgroupID * MATRIX_ROWS * stride;
    FOR_EACH (j, OUTPUT_COLUMNS / MATRIX_TOKENS) {
        if (first_matrix + j < SUM_MATRICES) {
            coopMatStore(sums[first_matrix + j], staged, first + j * (MATRIX_TOKENS / 4), stride,
                         gl_CooperativeMatrixLayoutRowMajor);
        }
    }
    barrier();
    const uint vector = gl_SubgroupInvocationID % (OUTPUT_COLUMNS / 4);
    const uint warp_column = first_matrix * MATRIX_TOKENS + 4 * vector;
    const uint column = get_warp_column() + warp_column;
    const uint rows_per_pass = LANES / (OUTPUT_COLUMNS / 4);
    FOR_EACH (pass, DIVIDE_UP(MATRIX_ROWS, rows_per_pass)) {
        const uint matrix_row =
            pass * rows_per_pass + gl_SubgroupInvocationID / (OUTPUT_COLUMNS / 4);
        const uint row = get_warp_row() + matrix_row;
        if (matrix_row < MATRIX_ROWS && row < count_tile_rows(tile) && warp_column < WARP_COLUMNS &&
            column < VALUE_SIZE) {
            store_vec4(ATTENTION_Y, Row(output_offsets[row], p.y_strides.x, VALUE_SIZE), column,
                       uintBitsToFloat(staged[first + matrix_row * stride + vector]) *
                           row_statistics[row].x);
        }
    }
    barrier();
}

// The loads of the first keys, of Q and of the mask are in flight together.
void run_workgroup(uint workgroup, uint thread) {
    const Tile tile = get_tile(workgroup);
    load_cache_tile(tile, 0);
    load_queries(tile);
    scan_mask(tile, thread);
    stage_queries();
    barrier();
    initialize_rows();
    process_keys(tile);
    finish_rows(tile, thread);
    UNROLL (uint j = 0; j < SUM_MATRICES; j += OUTPUT_COLUMNS / MATRIX_TOKENS) {
        store_rows(tile, j);
    }
}
