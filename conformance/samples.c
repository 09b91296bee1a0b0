/* Any bytes are valid codes, so a random block is random bytes with chosen scales. */
#include "conformance/samples.h"

#include "core/arithmetic.h"
#include "core/half.h"

enum { PERIOD_BLOCKS = 100003 };

struct scale_info {
    uint32_t scale_offset; /* in bytes; an f16 minimum follows the f16 scale */
    double magnitude;      /* of random codes under a scale of 1 */
    double min_per_scale;  /* the minimum that centres them on zero; 0 without one */
};

static const struct scale_info scale_infos[ANYMUL_TYPE_LIMIT] = {
    [ANYMUL_Q1_0] = {0, 1, 0},      [ANYMUL_Q2_0] = {0, 1.2, 0},    [ANYMUL_Q4_0] = {0, 4.6, 0},
    [ANYMUL_Q4_1] = {0, 4.6, -7.5}, [ANYMUL_Q5_0] = {0, 9.2, 0},    [ANYMUL_Q5_1] = {0, 9.2, -15.5},
    [ANYMUL_Q8_0] = {0, 74, 0},     [ANYMUL_Q2_K] = {80, 14, 1.5},  [ANYMUL_Q3_K] = {108, 43, 0},
    [ANYMUL_Q4_K] = {0, 260, 7.5},  [ANYMUL_Q5_K] = {0, 530, 15.5}, [ANYMUL_Q6_K] = {208, 1400, 0},
    [ANYMUL_IQ1_S] = {0, 7.4, 0},   [ANYMUL_IQ1_M] = {48, 7.4, 0},  [ANYMUL_IQ2_XXS] = {0, 52, 0},
    [ANYMUL_IQ2_XS] = {0, 52, 0},   [ANYMUL_IQ2_S] = {0, 52, 0},    [ANYMUL_IQ3_XXS] = {0, 150, 0},
    [ANYMUL_IQ3_S] = {0, 140, 0},   [ANYMUL_IQ4_NL] = {0, 68, 0},   [ANYMUL_IQ4_XS] = {0, 1300, 0},
    [ANYMUL_TQ1_0] = {52, 0.82, 0}, [ANYMUL_TQ2_0] = {64, 1.2, 0},  [ANYMUL_MXFP4] = {0, 5.9, 0},
    [ANYMUL_NVFP4] = {0, 2.9, 0},
};

static uint16_t encode_finite_half(double value) {
    return half_from_double(fmin(fmax(value, -65504), 65504));
}

/* E4M3 is the middle of the f16 that is 256 times smaller. */
static uint8_t encode_finite_e4m3(double value) {
    const uint16_t half = encode_finite_half(value / 256);
    return (uint8_t)((half >> 8 & 0x80U) | min_u64((half & 0x7FFFU) >> 7, 0x7E));
}

static void store_halfword(void *address, uint16_t bits) {
    memcpy(address, &bits, sizeof bits);
}

void anymul_encode_float(anymul_type type, double value, void *element) {
    const float single = (float)value;
    switch (type) {
    case ANYMUL_F16: store_halfword(element, half_from_double(value)); break;
    case ANYMUL_BF16: store_halfword(element, (uint16_t)(float_to_bits(single) >> 16)); break;
    case ANYMUL_F8_E4M3: *(uint8_t *)element = encode_finite_e4m3(value); break;
    default: memcpy(element, &single, sizeof single);
    }
}

static void fill_random_bytes(uint64_t *random, uint8_t *bytes, size_t size) {
    for (size_t offset = 0; offset < size; offset += sizeof(uint64_t)) {
        const uint64_t bits = draw_random_bits(random);
        memcpy(bytes + offset, &bits, min_u64(sizeof bits, size - offset));
    }
}

static double randomize_magnitude(double value, uint64_t *random) {
    return value * (0.5 + draw_random_fraction(random));
}

static void write_scales(anymul_type type, double magnitude, uint64_t *random, uint8_t *block) {
    const struct scale_info *scale_info = &scale_infos[type];
    uint8_t *field = block + scale_info->scale_offset;
    const double typical = magnitude / scale_info->magnitude;
    const double scale =
        randomize_magnitude(draw_random_below(random, 2) ? typical : -typical, random);
    if (type == ANYMUL_MXFP4) {
        *field = (uint8_t)fmin(fmax(128.5 + log2(fabs(scale)), 0), 250);
    } else if (type == ANYMUL_NVFP4) {
        for (int group = 0; group < 4; group++) {
            field[group] = encode_finite_e4m3(randomize_magnitude(typical, random));
        }
    } else if (type == ANYMUL_IQ1_M) { /* its f16 is the top nibbles of four halfwords */
        for (unsigned nibble = 0; nibble < 4; nibble++) {
            uint8_t *high = &field[2 * nibble + 1];
            *high = (uint8_t)((*high & 0xFU) | (encode_finite_half(scale) >> 4 * nibble) << 4);
        }
    } else {
        store_halfword(field, encode_finite_half(scale));
    }
    if (scale_info->min_per_scale != 0) {
        const double skew = 0.95 + 0.1 * draw_random_fraction(random);
        store_halfword(field + 2, encode_finite_half(scale * scale_info->min_per_scale * skew));
    }
}

void anymul_sample_blocks(anymul_type type, double magnitude, uint64_t *random, void *blocks,
                          size_t value_count) {
    const anymul_type_info info = anymul_type_describe(type);
    const size_t size = value_count / info.block_values * info.block_bytes;
    const size_t period = min_u64(size, (uint64_t)PERIOD_BLOCKS * info.block_bytes);
    uint8_t *bytes = blocks;
    for (uint8_t *block = bytes; block < bytes + period; block += info.block_bytes) {
        if (info.block_values == 1) {
            const double uniform = 2 * draw_random_fraction(random) - 1;
            anymul_encode_float(type, sqrt(3) * magnitude * uniform, block);
        } else {
            fill_random_bytes(random, block, info.block_bytes);
            write_scales(type, magnitude, random, block);
        }
    }
    for (size_t offset = period; offset < size; offset += period) {
        memcpy(bytes + offset, bytes, min_u64(period, size - offset));
    }
}
