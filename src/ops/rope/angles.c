#include "ops/rope/angles.h"

#include <math.h>

#define RADIANS_PER_TURN 6.283185307179586476925

static double get_or_default(float value, double default_value) {
    return value != 0 ? value : default_value;
}

/* The fractional pair that rotates by `turn_count` turns over the original context. */
static double find_pair_with_turns(const anymul_rope_desc *rope, double base, double turn_count) {
    return get_rotated_count(rope) * log(rope->original_context / (turn_count * RADIANS_PER_TURN)) /
           (2 * log(base));
}

/* Fast pairs keep their frequency, slow ones are scaled, and a linear ramp lies between them. */
static void apply_yarn(const anymul_rope_desc *rope, double base,
                       struct rope_frequencies *frequencies) {
    const double last_index = get_rotated_count(rope) - 1;
    const double fast_pair = find_pair_with_turns(rope, base, get_or_default(rope->beta_fast, 32));
    const double slow_pair = find_pair_with_turns(rope, base, get_or_default(rope->beta_slow, 1));
    const double start = fmin(fmax(floor(fast_pair), 0), last_index);
    const double end = fmax(fmin(ceil(slow_pair), last_index), start + 1);
    frequencies->ramp_end = (uint32_t)end;
    frequencies->ramp_length = (uint32_t)(end - start);
    frequencies->ramp_step = (1 - frequencies->scale) * rope->extrapolation_factor / (end - start);
    frequencies->magnitude *= 1 - 0.1 * log(frequencies->scale);
}

struct rope_frequencies anymul_get_rope_frequencies(const anymul_rope_desc *rope) {
    const uint32_t rotated_count = get_rotated_count(rope);
    const double base = get_or_default(rope->frequency_base, 10000);
    struct rope_frequencies frequencies = {
        .pair_count = rope->mode == ANYMUL_ROPE_VISION ? rotated_count : rotated_count / 2,
        .scale = get_or_default(rope->frequency_scale, 1),
        .ratio = pow(base, -2.0 / rotated_count),
        .magnitude = get_or_default(rope->attention_factor, 1),
    };
    if (rope->extrapolation_factor != 0) {
        apply_yarn(rope, base, &frequencies);
    }
    return frequencies;
}

/* With 56 fraction bits, in two's complement. */
static uint64_t convert_to_fixed_turns(double radians) {
    const uint64_t magnitude = (uint64_t)(fabs(radians) / RADIANS_PER_TURN * 0x1p56);
    return radians < 0 ? 0 - magnitude : magnitude;
}

struct rope_angles anymul_get_rope_angles(const anymul_rope_desc *rope) {
    const struct rope_frequencies frequencies = anymul_get_rope_frequencies(rope);
    return (struct rope_angles){
        .scale = convert_to_fixed_turns(frequencies.scale),
        .ratio = (uint64_t)(frequencies.ratio * 0x1p64),
        .ramp_step = convert_to_fixed_turns(frequencies.ramp_step),
        .ramp_end = (uint16_t)frequencies.ramp_end,
        .ramp_length = (uint16_t)frequencies.ramp_length,
        .magnitude = (float)frequencies.magnitude,
    };
}
