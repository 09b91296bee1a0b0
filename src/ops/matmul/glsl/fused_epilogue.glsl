// The epilogue of fused products: the norm's factor, the bias, the activation or GLU, RoPE, the
// experts' weighted sum and the residual. An invocation finishes one pair of rows.
#include "activation.glsl"
#include "common/rope_angles.glsl"

const uint WARP_TILE_PAIRS = WARP_TILE_ROWS / 2;
const bool HAS_ROPE = (OUTPUT_FLAGS & 0x111 * OUTPUT_ROTATED) != 0;

shared vec2 rotations[HAS_ROPE ? TILE_ROWS : 1];

bool is_rotated(uint row) {
    return HAS_ROPE && has_output_flag(work.product, OUTPUT_ROTATED) &&
           row % p.head_size < 2 * p.pair_count;
}

// Called early, so that it runs while the first weights are in flight.
void compute_rotations() {
    for (uint i = gl_LocalInvocationIndex; HAS_ROPE && i < TILE_ROWS; i += THREADS) {
        const uint row = get_first_row(i / WARP_TILE_ROWS) + i % WARP_TILE_ROWS;
        if (is_rotated(row)) {
            const uint column = row % p.head_size;
            const uint pair =
                has_output_flag(work.product, OUTPUT_NEOX) ? column % p.pair_count : column / 2;
            const float factor =
                has_operand(SLOT_FACTORS) ? frequency_factors[get_offset(SLOT_FACTORS) + pair] : 1;
            rotations[i] =
                get_rope_rotation(p.rope_frequencies, p.rope_yarn,
                                  positions[get_offset(SLOT_POSITIONS)], pair, pair, factor);
        }
    }
}

// `pair` counts within the warp tile.
vec2 load_biased_sums(uint warp_tile_m, uint pair, float norm_factor) {
    const uint product = get_product(warp_tile_m);
    const uint word = get_sum_word(warp_tile_m * WARP_TILE_PAIRS + pair);
    vec2 sums = reduce_partial_sums(word / 4, word % 4) * norm_factor;
    if (has_operand(SLOT_BIAS + product)) {
        const uint index = get_offset(SLOT_BIAS + product) + get_first_row(warp_tile_m) + 2 * pair;
        sums +=
            vec2(LOAD_OF_PRODUCT(product, bias, index), LOAD_OF_PRODUCT(product, bias, index + 1));
    }
    return sums;
}

vec2 apply_rope(vec2 values, uint warp_tile_m, uint pair, float norm_factor) {
    const uint index = warp_tile_m * WARP_TILE_ROWS + 2 * pair;
    if (!has_output_flag(work.product, OUTPUT_NEOX)) {
        return rotate_pair(values, rotations[index]);
    }
    const vec2 partners =
        load_biased_sums(1 - warp_tile_m, pair, norm_factor) * (warp_tile_m == 0 ? 1 : -1);
    return vec2(rotate_pair(vec2(values.x, partners.x), rotations[index]).x,
                rotate_pair(vec2(values.y, partners.y), rotations[index + 1]).x);
}

vec2 sum_experts(uint pair) {
    precise vec2 total = vec2(0);
    UNROLL (uint slot = 0; slot < WARP_TILES_M; slot++) {
        total += load_biased_sums(slot, pair, 1) *
                 expert_weights[get_offset(SLOT_EXPERT_WEIGHTS) + slot * p.expert_weight_stride];
    }
    return total;
}

// With gated weights, only the first is a result.
vec2 compute_results(uint warp_tile_m, uint pair, uint row, float norm_factor) {
    if (GROUPING == GROUPING_EXPERT_SUM) {
        return sum_experts(pair);
    }
    const vec2 sums = load_biased_sums(warp_tile_m, pair, norm_factor);
    const vec2 values = vec2(apply_activation(sums.x), apply_activation(sums.y));
    return GROUPING == GROUPING_GATED ? values * sums.y
           : GROUPING == GROUPING_GLU ? values * load_biased_sums(1, pair, norm_factor)
           : is_rotated(row)          ? apply_rope(values, warp_tile_m, pair, norm_factor)
                                      : values;
}

void store_y(uint product, uint index, uint word) {
    if (product == 0) {
        y0[index] = word;
    } else if (product == 1) {
        y1[index] = word;
    } else {
        y2[index] = word;
    }
}

// The slot, or the row of a cache. A negative or 64-bit index gives one out of range.
uint get_y_row(uint product) {
    if (!has_operand(SLOT_ROW_INDEX + product)) {
        return gl_WorkGroupID.y;
    }
    const uint offset = get_offset(SLOT_ROW_INDEX + product);
    return has_output_flag(product, OUTPUT_I64_INDEX) &&
                   LOAD_OF_PRODUCT(product, row_index, offset + 1) != 0
               ? ~0u
               : LOAD_OF_PRODUCT(product, row_index, offset);
}

void finish_pair(uint warp_tile_m, uint pair, float norm_factor) {
    const uint product = GROUPING == GROUPING_CONCATENATED ? work.product : 0;
    const uint row = get_first_row(warp_tile_m) + 2 * pair;
    const uint y_row = get_y_row(product);
    if (row >= p.rows[product] || y_row >= p.y_rows[product]) {
        return;
    }
    const uint column = GROUPING == GROUPING_GATED ? row / 2 : row;
    const uint start = get_offset(SLOT_Y + product) + y_row * p.y_stride[product];
    vec2 results = compute_results(warp_tile_m, pair, row, norm_factor);
    if (HAS_RESIDUAL != 0) {
        const uint index = get_offset(SLOT_RESIDUAL) + column;
        results += vec2(residual[index], GROUPING == GROUPING_GATED ? 0 : residual[index + 1]);
    }
    if (has_output_flag(product, OUTPUT_F16)) {
        store_y(product, start + column / 2,
                round_to_f16_bits(results.x) | round_to_f16_bits(results.y) << 16);
        return;
    }
    store_y(product, start + column, floatBitsToUint(results.x));
    if (GROUPING != GROUPING_GATED) {
        store_y(product, start + column + 1, floatBitsToUint(results.y));
    }
}

void run_epilogue(float norm_factor) {
    if (NORM_VEC4S != 0) {
        barrier(); // the sums replace X in workgroup memory
    }
    store_shared_sums(0);
    barrier();
    if (REDUCTION_RADIX > 1) {
        prereduce_partial_sums();
    }
    const uint pair_count = GROUPING >= GROUPING_GLU ? WARP_TILE_PAIRS : PAIRS;
    [[dont_unroll]] for (uint pair = gl_LocalInvocationIndex; pair < pair_count; pair += THREADS) {
        finish_pair(pair / WARP_TILE_PAIRS, pair % WARP_TILE_PAIRS, norm_factor);
    }
}
