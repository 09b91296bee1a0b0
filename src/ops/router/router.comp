// The router of router.h. A workgroup owns a token, or several, and an invocation four experts. The
// layout and the functions are those of softmax and top-k, so it selects what they would.
#include "ops/router/interface.h"

#define OWN_PARAMETERS ROUTER_PARAMETERS
#include "common/row_tiles.glsl"

#include "common/activations.glsl"
#include "ops/softmax/statistics.glsl"
#include "ops/top_k/candidates.glsl"
#include "ops/top_k/sort.glsl"

ROUTER_OPERANDS(DECLARE_NAME)
ROUTER_STEPS(DECLARE_NAME)

shared float shared_scores[4 * MAX_PORTABLE_THREADS];

uvec2 load_sibling(Lane lane, uint index) {
    return sorted[index];
}

bool has_step(uint step_bit) {
    return (KIND & step_bit) != 0;
}

// The fewest invocations, a power of two, that hold `count` columns.
uint count_lanes(uint count) {
    uint lanes = 1;
    while (4 * lanes < count) {
        lanes *= 2;
    }
    return lanes;
}

// Over the first `count` columns of the row.
vec4 compute_softmax(uint thread, Lane lane, vec4 values, uint count) {
    Tile logits;
    logits.vectors[0] = mix(vec4(MASKED_LOGIT), convert_to_logits(values),
                            lessThan(4 * lane.index + uvec4(0, 1, 2, 3), uvec4(count)));
    const vec2 statistics = reduce_row(thread, count_lanes(count), get_tile_statistics(logits));
    return get_probabilities(logits, statistics).vectors[0];
}

// Statistics that all have one maximum combine by adding their sums.
vec4 divide_by_sum(uint thread, vec4 weights) {
    const float sum =
        reduce_row(thread, count_lanes(p.weight_count), vec2(0, dot(weights, vec4(1)))).y;
    return weights / (sum < p.min_sum ? p.min_sum : sum);
}

void run_workgroup(uint workgroup, uint thread) {
    const Lane lane = get_lane(workgroup, thread);
    const uint first = 4 * lane.index;
    vec4 scores = load_tile(ROUTER_LOGITS, lane, 0).vectors[0];
    const vec4 bias = load_tile(ROUTER_BIAS, lane, 0).vectors[0];
    if (has_step(ROUTER_SOFTMAX_OF_LOGITS)) {
        scores = compute_softmax(thread, lane, scores, p.sizes.x);
    }
    Candidates own;
    FOR_EACH_CANDIDATE (i) {
        const float score =
            has_step(ROUTER_SIGMOID_OF_LOGITS) ? compute_sigmoid(scores[i]) : scores[i];
        const uint key = get_key(has_operand(ROUTER_BIAS) ? score + bias[i] : score, false);
        own.at[i] = pad_candidate(uvec2(key, first + i), first + i);
        shared_scores[4 * thread + i] = score;
    }
    own = sort_tile(lane, thread, own, 1, 4 * count_lanes(p.id_count));

    const Row id_row = get_lane_row(ROUTER_IDS, lane);
    vec4 weights = vec4(0);
    FOR_EACH_CANDIDATE (i) {
        if (lane.is_active && first + i < p.id_count) {
            store_word(ROUTER_IDS, id_row.offset + (first + i) * id_row.stride, own.at[i].y);
        }
        if (first + i < p.weight_count) {
            weights[i] = shared_scores[4 * thread - first + own.at[i].y];
        }
    }
    if (has_step(ROUTER_SOFTMAX_OF_WEIGHTS)) {
        weights = compute_softmax(thread, lane, weights, p.weight_count);
    } else if (has_step(ROUTER_DIVIDE_BY_SUM)) {
        weights = divide_by_sum(thread, weights);
    }
    Row weight_row = get_lane_row(ROUTER_WEIGHTS, lane);
    weight_row.size = p.weight_count;
    if (lane.is_active && first < p.weight_count) {
        store_vec4(ROUTER_WEIGHTS, weight_row, first, weights * p.scale);
    }
}
