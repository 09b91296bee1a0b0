// The epilogue of fused products: see fused_epilogue.glsl.

#define WARP_TILE_PAIRS WARP_TILE_ROWS / 2
#define HAS_ROPE (OPERAND_SLOTS >> SLOT_POSITIONS) % 2 && ROUTING == ROUTING_NONE

#if HAS_ROPE

#include rope_angles.wgsl

var<workgroup> rotations: array<vec2f, TILE_ROWS>;

fn is_rotated(product: u32, row: u32) -> bool {
    return has_output_flag(product, OUTPUT_ROTATED) && row % p.head_size < 2 * p.pair_count;
}

// Called early, so that it runs while the first weights are in flight.
fn compute_rotations(product: u32) {
    for (var i = thread; i < TILE_ROWS; i += THREADS) {
        let row = get_first_row(i / WARP_TILE_ROWS) + i % WARP_TILE_ROWS;
        if is_rotated(product, row) {
            let column = row % p.head_size;
            let pair =
                select(column / 2, column % p.pair_count, has_output_flag(product, OUTPUT_NEOX));
            let factor = select(1.0, load_float(SLOT_FACTORS, pair), has_operand(SLOT_FACTORS));
            let position = bitcast<i32>(load_word(SLOT_POSITIONS, 0));
            rotations[i] =
                get_rope_rotation(p.rope_frequencies, p.rope_yarn, position, pair, factor);
        }
    }
}

fn apply_rope(values: vec2f, warp_tile_m: u32, pair: u32, norm_factor: f32) -> vec2f {
    let index = warp_tile_m * WARP_TILE_ROWS + 2 * pair;
    if !has_output_flag(get_product(0), OUTPUT_NEOX) {
        return rotate_pair(values, rotations[index]);
    }
    let partners =
        load_biased_sums(1 - warp_tile_m, pair, norm_factor) * select(-1.0, 1.0, warp_tile_m == 0);
    return vec2f(rotate_pair(vec2f(values.x, partners.x), rotations[index]).x,
                 rotate_pair(vec2f(values.y, partners.y), rotations[index + 1]).x);
}

#end

// `pair` counts within the warp tile.
fn load_biased_sums(warp_tile_m: u32, pair: u32, norm_factor: f32) -> vec2f {
    let slot = SLOT_BIAS + get_product(warp_tile_m);
    var sums = load_shared_result(warp_tile_m * WARP_TILE_ROWS + 2 * pair, 0, 0) * norm_factor;
    if has_operand(slot) {
        let row = get_first_row(warp_tile_m) + 2 * pair;
        sums += vec2f(load_float(slot, row), load_float(slot, row + 1));
    }
    return sums;
}

// With gated weights, only the first is a result.
fn compute_results(warp_tile_m: u32, pair: u32, row: u32, norm_factor: f32) -> vec2f {
    #if GROUPING == GROUPING_EXPERT_SUM
        var total = vec2f(0);
        #unroll slot, WARP_TILES_M
            total += load_biased_sums(slot, pair, 1) *
                     load_float(SLOT_EXPERT_WEIGHTS, slot * p.expert_weight_stride);
        #end
        return total;
    #else
        let sums = load_biased_sums(warp_tile_m, pair, norm_factor);
        var values = vec2f(apply_activation(sums.x), apply_activation(sums.y));
        #if GROUPING == GROUPING_GATED
            values *= sums.y;
        #elif GROUPING == GROUPING_GLU
            values *= load_biased_sums(1, pair, norm_factor);
        #elif HAS_ROPE
            if is_rotated(get_product(0), row) {
                values = apply_rope(values, warp_tile_m, pair, norm_factor);
            }
        #end
        return values;
    #end
}

// The slot, or the row of a cache. A negative or 64-bit index gives one out of range.
fn get_y_row(product: u32) -> u32 {
    let slot = SLOT_ROW_INDEX + product;
    if !has_operand(slot) {
        return workgroup_id.y;
    }
    if has_output_flag(product, OUTPUT_I64_INDEX) && load_word(slot, 1) != 0 {
        return ~0u;
    }
    return load_word(slot, 0);
}

fn finish_pair(warp_tile_m: u32, pair: u32, norm_factor: f32) {
    let product = get_product(0);
    let row = get_first_row(warp_tile_m) + 2 * pair;
    let y_row = get_y_row(product);
    if row >= p.rows[product] || y_row >= p.y_rows[product] {
        return;
    }
    let column = select(row, row / 2, GROUPING == GROUPING_GATED);
    let start = y_row * p.y_stride[product];
    var results = compute_results(warp_tile_m, pair, row, norm_factor);
    #if HAS_RESIDUAL
        let next = column + u32(GROUPING != GROUPING_GATED);
        results += vec2f(load_float(SLOT_RESIDUAL, column), load_float(SLOT_RESIDUAL, next));
    #end
    if has_output_flag(product, OUTPUT_F16) {
        let word = round_to_f16_bits(results.x) | (round_to_f16_bits(results.y) << 16);
        store_word(SLOT_Y + product, start + column / 2, word);
        return;
    }
    store_word(SLOT_Y + product, start + column, bitcast<u32>(results.x));
    if GROUPING != GROUPING_GATED {
        store_word(SLOT_Y + product, start + column + 1, bitcast<u32>(results.y));
    }
}

fn run_epilogue(sums: ptr<function, Sums>, norm_factor: f32) {
    store_shared_sums(sums, 0);
    workgroupBarrier();
    const pair_count = select(PAIRS, WARP_TILE_PAIRS, GROUPING >= GROUPING_GLU);
    for (var pair = thread; pair < pair_count; pair += THREADS) {
        finish_pair(pair / WARP_TILE_PAIRS, pair % WARP_TILE_PAIRS, norm_factor);
    }
}
