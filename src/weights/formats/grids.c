/* The IQ1, IQ2 and IQ3 types, whose codes pick 4 or 8 values from a codebook. */
#include "weights/formats/family.h"

/* Each byte holds seven signs. The eighth makes the number of negative values even. */
static uint32_t complete_signs(uint32_t sign_bits) {
    uint32_t parity = sign_bits ^ sign_bits << 4;
    parity ^= parity << 2;
    parity ^= parity << 1;
    return sign_bits | (parity & 0x80808080);
}

/* In the XXS types a word holds a group's 4 × 7 signs, and above them its scale. */
static inline void decode_xxs_group(uint32_t word, size_t group, struct superblock *superblock) {
    const uint32_t halves = (word & 0x3FFF) | (word << 2 & 0x3FFF0000);
    const uint32_t sign_bits = (halves & 0x007F007F) | (halves << 1 & 0x7F007F00);
    store_u32(superblock->signs + 4 * group, complete_signs(sign_bits));
    superblock->group_scales[group] = word >> 28;
}

static inline void widen_indices(const uint8_t *restrict bytes, size_t count,
                                 uint16_t *restrict indices) {
    for (size_t i = 0; i < count; i++) {
        indices[i] = bytes[i];
    }
}

/* Puts `bits` ≤ 3 bits of `high` above the low byte of each of four indices. */
static inline void extend_indices(uint16_t indices[4], uint32_t high, uint32_t bits) {
    const uint32_t distance = 16 - bits; /* that brings the next bits to the next index */
    uint64_t copies = low_bits(high, 4 * bits);
    copies |= copies << distance;
    copies |= copies << (2 * distance);
    const uint64_t mask = low_bits(0xFF, bits) * 0x0100010001000100U;
    store_u64(indices, load_u64(indices) | (copies << 8 & mask));
}

struct iq1_s {
    uint8_t scale[2], low[32];
    uint8_t groups[8][2]; /* 4 × 3 high bits of indices, 3 bits of scale, the delta's sign */
};
ASSERT_SIZE(struct iq1_s, 50);

static void decode_iq1_s(const void *restrict blocks, struct superblock *restrict superblock) {
    const struct iq1_s *block = blocks;
    superblock->block_scales[0] = load_u16(block->scale);
    widen_indices(block->low, 32, superblock->indices);
    for (size_t g = 0; g < 8; g++) {
        const uint32_t group = load_u16(block->groups[g]);
        uint16_t *indices = superblock->indices + 4 * g;
        extend_indices(indices, group, 3);
        store_u64(indices, load_u64(indices) | (group >> 15) * 0x0800080008000800U);
        superblock->group_scales[g] = group >> 12 & 7;
    }
}

struct iq1_m {
    uint8_t low[32], high[16];
    uint8_t scales[4][2]; /* 4 × 3 bits of group scales, then 4 bits of the block's scale */
};
ASSERT_SIZE(struct iq1_m, 56);

static void decode_iq1_m(const void *restrict blocks, struct superblock *restrict superblock) {
    const struct iq1_m *block = blocks;
    uint8_t high[32];
    split_adjacent_fields(block->high, 16, 4, high);
    for (size_t i = 0; i < 32; i++) {
        superblock->indices[i] = (uint16_t)(block->low[i] | high[i] << 8);
    }
    superblock->block_scales[0] = 0;
    for (size_t quarter = 0; quarter < 4; quarter++) {
        const uint32_t scales = load_u16(block->scales[quarter]);
        superblock->block_scales[0] |= scales >> 12 << (4 * quarter);
        for (size_t g = 0; g < 4; g++) {
            superblock->group_scales[4 * quarter + g] = scales >> (3 * g) & 7;
        }
    }
}

struct iq2_xxs {
    uint8_t scale[2];
    struct {
        uint8_t indices[4], signs_and_scale[4];
    } groups[8];
};
ASSERT_SIZE(struct iq2_xxs, 66);

static void decode_iq2_xxs(const void *restrict blocks, struct superblock *restrict superblock) {
    const struct iq2_xxs *block = blocks;
    superblock->block_scales[0] = load_u16(block->scale);
    for (size_t g = 0; g < 8; g++) {
        widen_indices(block->groups[g].indices, 4, superblock->indices + 4 * g);
        decode_xxs_group(load_u32(block->groups[g].signs_and_scale), g, superblock);
    }
}

struct iq2_xs {
    uint8_t scale[2], codes[32][2] /* 9 bits of index, 7 of signs */, groups[8];
};
ASSERT_SIZE(struct iq2_xs, 74);

static void decode_iq2_xs(const void *restrict blocks, struct superblock *restrict superblock) {
    const struct iq2_xs *block = blocks;
    superblock->block_scales[0] = load_u16(block->scale);
    split_adjacent_fields(block->groups, 8, 4, superblock->group_scales);
    for (size_t i = 0; i < 32; i++) {
        superblock->indices[i] = load_u16(block->codes[i]) & 511;
        superblock->signs[i] = load_u16(block->codes[i]) >> 9;
    }
    for (size_t i = 0; i < 32; i += 4) {
        store_u32(superblock->signs + i, complete_signs(load_u32(superblock->signs + i)));
    }
}

struct iq2_s {
    uint8_t scale[2], low[32], signs[32], high[8], groups[8];
};
ASSERT_SIZE(struct iq2_s, 82);

static void decode_iq2_s(const void *restrict blocks, struct superblock *restrict superblock) {
    const struct iq2_s *block = blocks;
    superblock->block_scales[0] = load_u16(block->scale);
    split_adjacent_fields(block->groups, 8, 4, superblock->group_scales);
    memcpy(superblock->signs, block->signs, sizeof block->signs);
    widen_indices(block->low, 32, superblock->indices);
    for (size_t i = 0; i < 8; i++) {
        extend_indices(superblock->indices + 4 * i, block->high[i], 2);
    }
}

struct iq3_xxs {
    uint8_t scale[2], indices[64], signs_and_scales[8][4];
};
ASSERT_SIZE(struct iq3_xxs, 98);

static void decode_iq3_xxs(const void *restrict blocks, struct superblock *restrict superblock) {
    const struct iq3_xxs *block = blocks;
    superblock->block_scales[0] = load_u16(block->scale);
    widen_indices(block->indices, 64, superblock->indices);
    for (size_t g = 0; g < 8; g++) {
        decode_xxs_group(load_u32(block->signs_and_scales[g]), g, superblock);
    }
}

struct iq3_s {
    uint8_t scale[2], low[64], high[8], signs[32], groups[4];
};
ASSERT_SIZE(struct iq3_s, 110);

static void decode_iq3_s(const void *restrict blocks, struct superblock *restrict superblock) {
    const struct iq3_s *block = blocks;
    superblock->block_scales[0] = load_u16(block->scale);
    split_adjacent_fields(block->groups, 4, 4, superblock->group_scales);
    memcpy(superblock->signs, block->signs, sizeof block->signs);
    widen_indices(block->low, 64, superblock->indices);
    for (size_t i = 0; i < 8; i++) {
        extend_indices(superblock->indices + 8 * i, block->high[i], 1);
        extend_indices(superblock->indices + 8 * i + 4, block->high[i] >> 4, 1);
    }
}

const struct format anymul_grid_formats[] = {
    {TYPE(IQ1_S, 256, struct iq1_s, decode_iq1_s),
     .layout = {SIGNED_TABLE(12, 8), GROUPS(ODD4, 32), BLOCKS(256)},
     .codebook = &anymul_iq1_codebook},
    {TYPE(IQ1_M, 256, struct iq1_m, decode_iq1_m),
     .layout = {SIGNED_TABLE(12, 8), GROUPS(ODD4, 16), BLOCKS(256)},
     .codebook = &anymul_iq1_codebook},
    {TYPE(IQ2_XXS, 256, struct iq2_xxs, decode_iq2_xxs),
     .layout = {MAGNITUDE_TABLE(8, 8), GROUPS(ODD4, 32), BLOCKS(256)},
     .codebook = &anymul_iq2_xxs_codebook},
    {TYPE(IQ2_XS, 256, struct iq2_xs, decode_iq2_xs),
     .layout = {MAGNITUDE_TABLE(9, 8), GROUPS(ODD4, 16), BLOCKS(256)},
     .codebook = &anymul_iq2_xs_codebook},
    {TYPE(IQ2_S, 256, struct iq2_s, decode_iq2_s),
     .layout = {MAGNITUDE_TABLE(10, 8), GROUPS(ODD4, 16), BLOCKS(256)},
     .codebook = &anymul_iq2_s_codebook},
    {TYPE(IQ3_XXS, 256, struct iq3_xxs, decode_iq3_xxs),
     .layout = {MAGNITUDE_TABLE(8, 4), GROUPS(ODD4, 32), BLOCKS(256)},
     .codebook = &anymul_iq3_xxs_codebook},
    {TYPE(IQ3_S, 256, struct iq3_s, decode_iq3_s),
     .layout = {MAGNITUDE_TABLE(9, 4), GROUPS(ODD4, 32), BLOCKS(256)},
     .codebook = &anymul_iq3_s_codebook},
    {0},
};
