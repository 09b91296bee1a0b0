// RMS, layer and L2 norms. A workgroup owns a row, or several short ones. The first tile of each
// operand is loaded before any reduction and stays in registers, so a row of one tile waits for
// memory once. Each invocation stores only elements that it alone uses, so y may be x.
#include "ops/norm/interface.h"

#define OWN_PARAMETERS NORM_PARAMETERS
#include "common/row_tiles.glsl"

#include "common/row_sum.glsl"

NORM_NAMES(DECLARE_NAME)

CONSTANT float TWO_TO_40 = 1099511627776.0;
CONSTANT float TWO_TO_80 = TWO_TO_40 * TWO_TO_40;
CONSTANT float TWO_TO_MINUS_40 = 1.0 / TWO_TO_40;
CONSTANT float TWO_TO_MINUS_80 = 1.0 / TWO_TO_80;

// A layer norm's deviations are x * scale - mean. The scale keeps them and their sum finite.
struct Center {
    float scale, mean;
};

// Summing relative to the first element makes the mean of a constant row exact.
Center find_center(uint thread, Lane lane, Tile first) {
    const float origin = load_column(NORM_X, get_lane_row(NORM_X, lane), 0);
    const vec2 sum = sum_row(NORM_X, thread, lane, first, origin);
    Center center;
    center.scale = sum.y;
    center.mean = origin * sum.y + sum.x * p.inverse_count;
    return center;
}

vec4 get_deviations(vec4 x, Center center) {
    return KIND == KIND_LAYER ? x * center.scale - center.mean : x;
}

// A square may overflow or underflow. So the squares are summed at three scales, as in Blue's
// algorithm, of which at least one is in range: that takes no second reduction. The fourth sum, of
// the deviations themselves, corrects the rounding of the mean.
vec4 sum_squares(Lane lane, uint tile_number, Tile x, Center center) {
    vec4 sums = vec4(0);
    FOR_EACH_VECTOR (i) {
        const vec4 d = pad_past_row(NORM_X, get_column(lane, tile_number, i),
                                    get_deviations(x.vectors[i], center), 0.0);
        const vec4 scaled_down = rescale(d, TWO_TO_MINUS_80);
        const vec4 scaled_up = rescale(d, TWO_TO_80);
        sums += vec4(dot(scaled_down, scaled_down), dot(d, d), dot(scaled_up, scaled_up),
                     KIND == KIND_LAYER ? dot(d, vec4(1)) : 0.0);
    }
    return sums;
}

// The two factors that normalize a deviation. Their product may be out of range.
vec2 get_factors(vec4 means, Center center) {
    const vec3 epsilons =
        vec3(p.epsilon_scaled_down, p.epsilon, p.epsilon_scaled_up) * (center.scale * center.scale);
    const bool is_large = max(means.x, epsilons.x) > TWO_TO_MINUS_80;
    const bool is_small = !is_large && max(means.y, epsilons.y) < TWO_TO_MINUS_80;
    const float scale = is_large ? TWO_TO_MINUS_80 : is_small ? TWO_TO_80 : 1.0;
    const float root_of_scale = is_large ? TWO_TO_MINUS_40 : is_small ? TWO_TO_40 : 1.0;
    const float epsilon = is_large ? epsilons.x : is_small ? epsilons.z : epsilons.y;
    const float correction = means.w * scale;
    const float variance = (is_large   ? means.x
                            : is_small ? means.z
                                       : means.y) -
                           correction * correction;
    const float square = KIND != KIND_L2      ? variance + epsilon
                         : variance < epsilon ? epsilon
                                              : variance;
    return vec2(root_of_scale, square <= 0 ? 0.0 : root_of_scale * inversesqrt(square));
}

void run_workgroup(uint workgroup, uint thread) {
    const Lane lane = get_lane(workgroup, thread);
    Tile x = load_tile(NORM_X, lane, 0);
    Tile weight = load_tile(NORM_WEIGHT, lane, 0);
    Tile bias = load_tile(NORM_BIAS, lane, 0);
    Center center;
    center.scale = 1.0;
    center.mean = 0.0;
    if (KIND == KIND_LAYER) {
        center = find_center(thread, lane, x);
    }

    vec4 sums = vec4(0);
    for (uint t = 1; t < count_tiles(); t++) {
        sums += sum_squares(lane, t, load_tile(NORM_X, lane, t), center);
    }
    sums += sum_squares(lane, 0, x, center);
    const vec4 means = reduce_row(thread, get_threads_per_row(), sums) * p.inverse_count;
    const vec2 factors = get_factors(means, center);

    for (uint t = 0; t < count_tiles(); t++) {
        if (t > 0) {
            x = load_tile(NORM_X, lane, t);
            weight = load_tile(NORM_WEIGHT, lane, t);
            bias = load_tile(NORM_BIAS, lane, t);
        }
        Tile y;
        FOR_EACH_VECTOR (i) {
            const vec4 d =
                get_deviations(x.vectors[i], center) - (KIND == KIND_LAYER ? means.w : 0.0);
            const vec4 norm = rescale(d, factors.x) * factors.y;
            const vec4 weighted = has_operand(NORM_WEIGHT) ? norm * weight.vectors[i] : norm;
            y.vectors[i] = has_operand(NORM_BIAS) ? weighted + bias.vectors[i] : weighted;
        }
        store_tile(NORM_Y, lane, t, y);
    }
}
