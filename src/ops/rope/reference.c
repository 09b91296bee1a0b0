/* RoPE in float64. docs/operations.md states the bound. */
#include "ops/rope/reference.h"

#include "ops/rope/angles.h"

#include <float.h>
#include <math.h>

struct pair_section {
    uint32_t section;
    uint32_t power; /* of the frequency ratio */
};

static struct pair_section find_section(const anymul_rope_desc *rope, uint32_t pair) {
    if (!has_sections(rope)) {
        return (struct pair_section){0, pair};
    }
    const uint32_t *sizes = rope->sections;
    uint32_t index = pair % (sizes[0] + sizes[1] + sizes[2] + sizes[3]);
    if (rope->mode == ANYMUL_ROPE_INTERLEAVED_SECTIONS) {
        return (struct pair_section){index < 3 * sizes[index % 3] ? index % 3 : 3, pair};
    }
    uint32_t section = 0;
    for (; index >= sizes[section]; section++) {
        index -= sizes[section];
    }
    return (struct pair_section){section, rope->mode == ANYMUL_ROPE_VISION ? index : pair};
}

static struct bounded_value compute_angle(const anymul_rope_desc *rope,
                                          const struct rope_frequencies *frequencies,
                                          uint32_t token, uint32_t pair) {
    const struct pair_section found = find_section(rope, pair);
    const double position = anymul_load_element(
        &rope->positions, (const uint32_t[MAX_DIMENSIONS]){token, found.section});
    const double factor =
        buffer_is_given(rope->frequency_factors.buffer)
            ? anymul_load_element(&rope->frequency_factors, (const uint32_t[MAX_DIMENSIONS]){pair})
            : 1;
    const double ramp_steps =
        fmin(fmax((double)frequencies->ramp_end - pair, 0), frequencies->ramp_length);
    const double angle = position * (frequencies->scale + frequencies->ramp_step * ramp_steps) *
                         pow(frequencies->ratio, found.power) / factor;

    /* The reciprocal of the factor has 42 bits, and each fixed-point step truncates. */
    const double truncation = (64.0 + pair + frequencies->ramp_length) * 0x1p-53;
    return (struct bounded_value){.value = angle,
                                  .bound = fabs(angle) * 0x1p-41 +
                                           fabs(position) * truncation / fmin(fabs(factor), 1)};
}

static struct bounded_value compute_element(const anymul_rope_desc *rope,
                                            const struct rope_frequencies *frequencies,
                                            const uint32_t index[MAX_DIMENSIONS]) {
    const uint32_t pair_count = frequencies->pair_count;
    const uint32_t column = index[0];
    const double x = anymul_load_element(&rope->x, index);
    if (column >= 2 * pair_count) {
        return exactly(x);
    }
    const bool is_adjacent = rope->mode == ANYMUL_ROPE_NORMAL;
    const bool is_second = is_adjacent ? column % 2 : column >= pair_count;
    const uint32_t other_column =
        is_adjacent ? column ^ 1 : (column + pair_count) % (2 * pair_count);
    const double other_x = anymul_load_element(
        &rope->x, (const uint32_t[MAX_DIMENSIONS]){other_column, index[1], index[2], index[3]});

    const struct bounded_value angle =
        compute_angle(rope, frequencies, index[2], is_adjacent ? column / 2 : column % pair_count);
    const double y = x * cos(angle.value) + (is_second ? other_x : -other_x) * sin(angle.value);
    const double magnitude = fabs(frequencies->magnitude);
    const double length = magnitude * hypot(x, other_x);
    return (struct bounded_value){
        frequencies->magnitude * y,
        length * (12 * F32_ROUNDING + angle.bound) + 3 * FLT_MIN * (1 + magnitude), length};
}

anymul_status anymul_compute_rope_reference(const anymul_node *node,
                                            const struct reference_sink *sink,
                                            anymul_error *error) {
    (void)error;
    const anymul_rope_desc *rope = &node->rope;
    const struct rope_frequencies frequencies = anymul_get_rope_frequencies(rope);
    uint32_t index[MAX_DIMENSIONS] = {0};
    do {
        emit_element(sink, &rope->y, index, compute_element(rope, &frequencies, index));
    } while (anymul_advance_index(&rope->y, 0, index));
    return ANYMUL_OK;
}
