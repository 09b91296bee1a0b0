// Attention in f32, without matrix units. A vec4 holds four rows, so each element of K and V that
// is loaded serves four, and the heads of a group read the cache once.
//
// For a tile of keys, four invocations share each pair of keys: they take different rows or, in a
// tile of fewer than 16 rows, different columns. The weights then pass through workgroup memory to
// invocations that each own 8 columns of four rows of the result, for a share of the keys.
#include "ops/attention/interface.h"

#define PARAMETERS ATTENTION_PARAMETERS
#define HAS_LARGE_PARAMETERS
#define CONSTANTS ATTENTION_CONSTANTS
#include "common/portable.glsl"

ATTENTION_OPERANDS(DECLARE_NAME)
ATTENTION_LIMITS(DECLARE_NAME)

#include "ops/attention/workgroup_tile.glsl"

#define ROW_VECTORS (TILE_ROWS / 4)
CONSTANT uint MAXIMUM_GROUPS = 8;

// The loads of this many steps of a loop are in flight together.
CONSTANT uint MAX_BATCH = 4;
#define BATCH (ROLLS_LOOPS != 0 ? 1u : MAX_BATCH)
#define FOR_BATCH(j)                                                                               \
    UNROLL (uint j = 0; j < MAX_BATCH; j++)                                                        \
        if (j < BATCH)

shared vec4 queries[MAX_HEAD_SIZE]; // by column, and then by row
shared vec4 scores[4 * VECTOR_TILE_KEYS];
shared vec4 maxima[4 * MAXIMUM_GROUPS];

void stage_queries(Tile tile, uint thread) {
    for (uint i = thread; i < KEY_SIZE * ROW_VECTORS; i += VECTOR_THREADS) {
        vec4 values;
        FOR_EACH (row, 4) {
            const Row q_row = get_row(p.q_offset, uvec4(KEY_SIZE), p.q_strides,
                                      get_query_index(tile, i % ROW_VECTORS * 4 + row));
            values[row] = load_element(ATTENTION_Q, q_row.offset + i / ROW_VECTORS * q_row.stride);
        }
        queries[i] = values * p.scale;
    }
}

bool is_fully_masked(vec4 logits) {
    return max(max(logits.x, logits.y), max(logits.z, logits.w)) == NO_LOGIT;
}

// Leaves this invocation's share of the dot products of two keys in `scores`.
void multiply_keys(Tile tile, uint first_key, uint thread, bool is_masked) {
    Row k_rows[2];
    vec4 sums[2];
    UNROLL (uint i = 0; i < 2; i++) {
        k_rows[i] = get_row(p.k_offset, uvec4(KEY_SIZE), p.k_strides,
                            get_key_index(tile, first_key + i * (VECTOR_TILE_KEYS / 2)));
        sums[i] = vec4(0);
    }
    const uint step = 16 / ROW_VECTORS;
    for (uint first = thread % 4 / ROW_VECTORS * 4; first < KEY_SIZE && !is_masked;
         first += BATCH * step) {
        vec4 k[MAX_BATCH][2];
        FOR_BATCH (j) {
            UNROLL (uint i = 0; i < 2; i++) {
                k[j][i] = load_vec4(ATTENTION_K, k_rows[i], min(first + j * step, KEY_SIZE - 4));
            }
        }
        FOR_BATCH (j) {
            if (KEY_SIZE % (BATCH * step) == 0 || first + j * step < KEY_SIZE) {
                UNROLL (uint column = 0; column < 4; column++) {
                    const vec4 q =
                        queries[(first + j * step + column) * ROW_VECTORS + thread % ROW_VECTORS];
                    sums[0] += k[j][0][column] * q;
                    sums[1] += k[j][1][column] * q;
                }
            }
        }
    }
    scores[thread] = sums[0];
    scores[thread + VECTOR_THREADS] = sums[1];
}

// Adds up the shares of a dot product, from scores[index] on.
vec4 compute_logits(uint index, vec4 biases) {
    vec4 logits = vec4(0);
    for (uint i = 0; i < 4; i += ROW_VECTORS) {
        logits += scores[index + i];
    }
    UNROLL (uint row = 0; row < 4; row++) {
        logits[row] =
            biases[row] == NO_LOGIT ? NO_LOGIT : apply_soft_cap(logits[row]) + biases[row];
    }
    return logits;
}

// Of the tile of keys, for this invocation's rows. All invocations call it together.
vec4 reduce_maxima(uint thread) {
    if (thread < 4 * MAXIMUM_GROUPS && thread % 4 < ROW_VECTORS) {
        vec4 maximum = vec4(NO_LOGIT);
        UNROLL (uint i = 0; i < VECTOR_TILE_KEYS / MAXIMUM_GROUPS; i++) {
            maximum = max(maximum, scores[thread + i * 4 * MAXIMUM_GROUPS]);
        }
        maxima[thread] = maximum;
    }
    barrier();
    vec4 maximum = vec4(NO_LOGIT);
    UNROLL (uint i = 0; i < MAXIMUM_GROUPS; i++) {
        maximum = max(maximum, maxima[4 * i + thread % ROW_VECTORS]);
    }
    return maximum;
}

vec4 get_weights(vec4 logits, vec4 maximum) {
    vec4 weights;
    UNROLL (uint row = 0; row < 4; row++) {
        weights[row] = logits[row] == NO_LOGIT ? 0.0 : get_weight(logits[row], maximum[row]);
    }
    return weights;
}

// For four rows: the weighted sums of 8 columns of V, and the sums of the weights.
struct Sums {
    vec4 values[8];
    vec4 weights;
};

Sums make_zero_sums() {
    Sums sums;
    UNROLL (uint i = 0; i < 8; i++) {
        sums.values[i] = vec4(0);
    }
    sums.weights = vec4(0);
    return sums;
}

// The invocations that own different parts of the result, and how many of them own each part.
#define OUTPUT_THREADS (ROW_VECTORS * VALUE_SIZE / 8)
#define KEY_SHARES (VECTOR_THREADS / OUTPUT_THREADS)

uint get_output_column(uint thread, uint vector) {
    return thread % OUTPUT_THREADS / ROW_VECTORS * 4 + vector * (VALUE_SIZE / 2);
}

Sums multiply_values(Tile tile, uint first_key, uint thread) {
    Sums sums = make_zero_sums();
    for (uint first = thread / OUTPUT_THREADS; first < VECTOR_TILE_KEYS;
         first += BATCH * KEY_SHARES) {
        vec4 v[MAX_BATCH][2];
        FOR_BATCH (j) {
            const Row v_row = get_row(p.v_offset, uvec4(VALUE_SIZE), p.v_strides,
                                      get_key_index(tile, first_key + first + j * KEY_SHARES));
            UNROLL (uint i = 0; i < 2; i++) {
                v[j][i] = load_vec4(ATTENTION_V, v_row, get_output_column(thread, i));
            }
        }
        FOR_BATCH (j) {
            const uint key = first + j * KEY_SHARES;
            const vec4 weights =
                key < VECTOR_TILE_KEYS ? scores[4 * key + thread % ROW_VECTORS] : vec4(0);
            sums.weights += weights;
            UNROLL (uint row = 0; row < 4; row++) {
                if (weights[row] != 0) { // a masked key's V may be NaN
                    sums.values[2 * row] += weights[row] * v[j][0];
                    sums.values[2 * row + 1] += weights[row] * v[j][1];
                }
            }
        }
    }
    return sums;
}

// Adds up the values of the invocations that own the same part of the result.
vec4 reduce_key_shares(uint thread, vec4 value) {
    barrier();
    scores[thread] = value;
    barrier();
    vec4 sum = vec4(0);
    for (uint i = 0; i < KEY_SHARES && thread < OUTPUT_THREADS; i++) {
        sum += scores[thread + i * OUTPUT_THREADS];
    }
    return sum;
}

void store_rows(Tile tile, uint thread, vec4 maximum, Sums sums) {
    const vec4 weight_sums = reduce_key_shares(thread, sums.weights);
    FOR_EACH (row, 4) {
        const vec4 low = reduce_key_shares(thread, sums.values[2 * row]);
        const vec4 high = reduce_key_shares(thread, sums.values[2 * row + 1]);
        const uint tile_row = thread % ROW_VECTORS * 4 + row;
        if (thread < OUTPUT_THREADS && tile_row < count_tile_rows(tile)) {
            const uvec3 index = get_query_index(tile, tile_row);
            const float factor =
                finish_row(tile, index, maximum[row], weight_sums[row], thread < ROW_VECTORS);
            for (uint i = 0; i < 2; i++) {
                store_vec4(ATTENTION_Y, get_output_row(tile, index), get_output_column(thread, i),
                           (i == 0 ? low : high) * factor);
            }
        }
    }
}

void run_workgroup(uint workgroup, uint thread) {
    const Tile tile = get_tile(workgroup);
    stage_queries(tile, thread);
    uvec4 mask_offsets = uvec4(0);
    vec4 slopes = vec4(1);
    if (has_operand(ATTENTION_MASK)) {
        FOR_EACH (row, 4) {
            const uvec3 index = get_query_index(tile, thread % ROW_VECTORS * 4 + row);
            mask_offsets[row] = get_mask_offset(tile, index);
            slopes[row] = get_mask_slope(index);
        }
    }

    vec4 maximum = vec4(NO_LOGIT);
    Sums sums = make_zero_sums();
    for (uint first_key = 0; first_key < tile.key_count; first_key += VECTOR_TILE_KEYS) {
        vec4 biases[2];
        vec4 logits[2];
        UNROLL (uint i = 0; i < 2; i++) {
            const uint key = first_key + (thread + i * VECTOR_THREADS) / 4;
            FOR_EACH (row, 4) {
                biases[i][row] =
                    get_bias(tile, load_mask_bits(tile, mask_offsets[row], key), slopes[row], key);
            }
        }
        barrier();
        multiply_keys(tile, first_key + thread / 4, thread,
                      is_fully_masked(max(biases[0], biases[1])));
        barrier();
        const bool owns_logits = thread % 4 < ROW_VECTORS;
        UNROLL (uint i = 0; i < 2; i++) {
            if (owns_logits) {
                logits[i] = compute_logits(thread + i * VECTOR_THREADS, biases[i]);
                // A key whose logit is NaN must not pass for a masked one in the maximum.
                scores[thread + i * VECTOR_THREADS] =
                    max(logits[i], min(biases[i], vec4(LOWEST_BIAS)));
            }
        }
        barrier();
        const vec4 tile_maximum = reduce_maxima(thread);
        const vec4 new_maximum = max(maximum, tile_maximum);
        UNROLL (uint i = 0; i < 2; i++) {
            if (owns_logits) {
                scores[thread + i * VECTOR_THREADS] = get_weights(logits[i], new_maximum);
            }
        }
        barrier();
        if (thread < KEY_SHARES * OUTPUT_THREADS && !is_fully_masked(tile_maximum)) {
            // Summing each tile apart keeps the rounding error from growing with every key.
            const Sums tile_sums = multiply_values(tile, first_key, thread);
            const vec4 decay = get_weights(maximum, new_maximum);
            sums.weights = sums.weights * decay + tile_sums.weights;
            UNROLL (uint i = 0; i < 8; i++) {
                sums.values[i] = sums.values[i] * decay[i / 2] + tile_sums.values[i];
            }
        }
        maximum = new_maximum;
    }
    store_rows(tile, thread, maximum, sums);
}
