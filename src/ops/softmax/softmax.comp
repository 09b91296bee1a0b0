// Softmax. A workgroup owns a row, or several short ones, and keeps its first tile in registers.
// A long row is split between workgroups, each of which owns every chunk_count-th tile: one
// dispatch stores their statistics, and the next combines those and stores y. Each invocation
// stores only elements that it alone uses, so y may be x.
#include "ops/softmax/interface.h"

#define OWN_PARAMETERS SOFTMAX_PARAMETERS
#include "common/row_tiles.glsl"

#include "common/alibi.glsl"
#include "ops/softmax/statistics.glsl"

SOFTMAX_NAMES(DECLARE_NAME)

Tile load_logits(Lane lane, uint tile_number, float slope) {
    const Tile x = load_tile(SOFTMAX_X, lane, tile_number);
    const Tile mask = load_tile(SOFTMAX_MASK, lane, tile_number);
    const uint masked_x_bits = p.scale > 0 ? NEGATIVE_INFINITY_BITS : POSITIVE_INFINITY_BITS;
    Tile logits;
    FOR_EACH_VECTOR (i) {
        vec4 values = saturate_logits(p.scale * x.vectors[i] + slope * mask.vectors[i]);
        values = mask_logits(values, x.vectors[i], masked_x_bits);
        values = mask_logits(values, mask.vectors[i], NEGATIVE_INFINITY_BITS);
        logits.vectors[i] =
            pad_past_row(SOFTMAX_X, get_column(lane, tile_number, i), values, MASKED_LOGIT);
    }
    return logits;
}

void run_workgroup(uint workgroup, uint thread) {
    const Lane lane = get_lane(workgroup, thread);
    const float slope = get_alibi_slope(p.alibi_exponent_step, p.alibi_power_of_two_heads,
                                        p.first_head + lane.row_index.y);
    const float sink = has_operand(SOFTMAX_SINKS)
                           ? load_element(SOFTMAX_SINKS, get_lane_row(SOFTMAX_SINKS, lane).offset)
                           : 0.0;
    const uint first_partial = lane.row_number * p.chunk_count;
    vec2 statistics = vec2(MASKED_LOGIT, 0);
    if (KIND == KIND_LOAD_PARTIALS && thread < p.chunk_count) {
        statistics = uintBitsToFloat(load_words2(SOFTMAX_PARTIALS, first_partial + thread));
    }
    Tile logits = load_logits(lane, lane.chunk, slope);
    if (KIND != KIND_LOAD_PARTIALS) {
        statistics = get_tile_statistics(logits);
        for (uint t = lane.chunk + p.chunk_count; t < count_tiles(); t += p.chunk_count) {
            statistics =
                combine_partials(statistics, get_tile_statistics(load_logits(lane, t, slope)));
        }
    }
    statistics = reduce_row(thread, get_threads_per_row(), statistics);
    if (KIND == KIND_STORE_PARTIALS) {
        if (thread == 0) {
            store_words2(SOFTMAX_PARTIALS, first_partial + lane.chunk, floatBitsToUint(statistics));
        }
        return;
    }
    if (has_operand(SOFTMAX_SINKS)) {
        statistics =
            combine_partials(statistics, get_logit_statistics(convert_to_logits(vec4(sink)).x));
    }

    for (uint t = lane.chunk; t < count_tiles(); t += p.chunk_count) {
        if (t != lane.chunk) {
            logits = load_logits(lane, t, slope);
        }
        store_tile(SOFTMAX_Y, lane, t, get_probabilities(logits, statistics));
    }
}
