// The input and output of one pass over rows of candidates.
#include "ops/top_k/candidates.glsl"

TOP_K_NAMES(DECLARE_NAME)

uvec2 load_candidate(Lane lane, uint index) {
    const uint address = lane.row_number * p.sizes.x + min(index, p.sizes.x - 1);
    return pad_candidate(load_words2(TOP_K_SOURCE, address), index);
}

// `value` is the element of x at `index`, if the pass reads x.
uvec2 get_input_candidate(Lane lane, uint index, float value) {
    if (has_operand(TOP_K_X)) {
        return pad_candidate(uvec2(get_key(value, p.is_ascending != 0), index), index);
    }
    return load_candidate(lane, index);
}

void store_candidate(Lane lane, uint index, uvec2 candidate) {
    if (!lane.is_active || index >= p.output_size) {
        return;
    }
    if (has_operand(TOP_K_Y)) {
        const Row row = get_lane_row(TOP_K_Y, lane);
        store_word(TOP_K_Y, row.offset + index * row.stride, candidate.y);
    } else {
        store_words2(TOP_K_DESTINATION, lane.row_number * p.output_size + index, candidate);
    }
}
