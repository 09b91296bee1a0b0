/* The host's half of shaders/common/rope_angles.glsl. Descriptors here are validated ones. */
#ifndef ANYMUL_OPS_ROPE_ANGLES_H
#define ANYMUL_OPS_ROPE_ANGLES_H

#include <anymul/ops.h>

/* The ranges of the fields of struct rope_angles. */
enum { MAX_ROTATED_COUNT = 32768, MAX_FREQUENCY_SCALE = 1024 };

/* A descriptor's angles, with its defaults filled in. Pair i has the frequency
 * (scale + ramp_step · clamp(ramp_end - i, 0, ramp_length)) · ratio^i, in radians per position. */
struct rope_frequencies {
    uint32_t pair_count;
    double scale, ratio;
    double ramp_step; /* 0 without YaRN */
    uint32_t ramp_end, ramp_length;
    double magnitude; /* the attention factor, with YaRN's correction */
};

struct rope_frequencies anymul_get_rope_frequencies(const anymul_rope_desc *rope);

/* The same in fixed point and in turns: two uvec4 parameters of a shader. */
struct rope_angles {
    uint64_t scale;     /* 56 fraction bits */
    uint64_t ratio;     /* 64 fraction bits */
    uint64_t ramp_step; /* 56 fraction bits, in two's complement */
    uint16_t ramp_end, ramp_length;
    float magnitude;
};

struct rope_angles anymul_get_rope_angles(const anymul_rope_desc *rope);

static inline bool has_sections(const anymul_rope_desc *rope) {
    return rope->mode >= ANYMUL_ROPE_SECTIONS;
}

static inline uint32_t get_rotated_count(const anymul_rope_desc *rope) {
    const uint32_t pair_count = rope->x.sizes[0] / 2;
    const uint32_t maximum = rope->mode == ANYMUL_ROPE_VISION ? pair_count : 2 * pair_count;
    return rope->rotated_count ? rope->rotated_count : maximum;
}

#endif
