/* The types whose four bits pick one of 16 unevenly spaced values. Their layouts look up two values
 * at once. */
#include "weights/formats/family.h"

static const struct codebook iq4_pairs = {
    .level_bits = 4,
    .levels = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113},
};

/* Twice the E2M1 numbers, which makes them integers. Their group scales are halved in turn. */
static const struct codebook fp4_pairs = {
    .level_bits = 4,
    .levels = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12},
};

/* The bytes' low nibbles come before their high ones. */
static inline void pair_nibbles(const uint8_t *restrict bytes, size_t byte_count,
                                uint16_t *restrict indices) {
    for (size_t i = 0; i < byte_count / 2; i++) {
        const uint16_t pair = load_u16(bytes + 2 * i);
        indices[i] = (pair & 0x0F) | (pair >> 4 & 0xF0);
        indices[byte_count / 2 + i] = (pair >> 4 & 0x0F) | (pair >> 8 & 0xF0);
    }
}

struct iq4_nl {
    uint8_t scale[2], codes[16];
};
ASSERT_SIZE(struct iq4_nl, 18);

static void decode_iq4_nl(const void *restrict blocks, struct superblock *restrict superblock) {
    const struct iq4_nl *block = blocks;
    for (size_t b = 0; b < SUPERBLOCK_BLOCKS; b++, block++) {
        superblock->block_scales[b] = load_u16(block->scale);
        pair_nibbles(block->codes, 16, superblock->indices + 16 * b);
    }
}

struct iq4_xs {
    uint8_t scale[2], groups_high[2], groups_low[4], codes[8][16];
};
ASSERT_SIZE(struct iq4_xs, 136);

static void decode_iq4_xs(const void *restrict blocks, struct superblock *restrict superblock) {
    const struct iq4_xs *block = blocks;
    superblock->block_scales[0] = load_u16(block->scale);
    for (size_t g = 0; g < 8; g++) {
        const uint32_t low = load_u32(block->groups_low) >> (4 * g) & 15;
        const uint32_t high = load_u16(block->groups_high) >> (2 * g) & 3;
        superblock->group_scales[g] = (uint8_t)((low | high << 4) - 32);
        pair_nibbles(block->codes[g], 16, superblock->indices + 16 * g);
    }
}

struct mxfp4 {
    uint8_t exponent, codes[16];
};
ASSERT_SIZE(struct mxfp4, 17);

static void decode_mxfp4(const void *restrict blocks, struct superblock *restrict superblock) {
    const struct mxfp4 *block = blocks;
    for (size_t b = 0; b < SUPERBLOCK_BLOCKS; b++, block++) {
        superblock->group_scales[b] = block->exponent;
        pair_nibbles(block->codes, 16, superblock->indices + 16 * b);
    }
}

struct nvfp4 {
    uint8_t groups[4], codes[4][8];
};
ASSERT_SIZE(struct nvfp4, 36);

static void decode_nvfp4(const void *restrict blocks, struct superblock *restrict superblock) {
    const struct nvfp4 *block = blocks;
    for (size_t b = 0; b < SUPERBLOCK_VALUES / 64; b++, block++) {
        memcpy(superblock->group_scales + 4 * b, block->groups, sizeof block->groups);
        for (size_t g = 0; g < 4; g++) {
            pair_nibbles(block->codes[g], 8, superblock->indices + 32 * b + 8 * g);
        }
    }
}

const struct format anymul_nonlinear_formats[] = {
    {TYPE(IQ4_NL, 32, struct iq4_nl, decode_iq4_nl), .layout = {TABLE(8, 2), BLOCKS(32)},
     .codebook = &iq4_pairs},
    {TYPE(IQ4_XS, 256, struct iq4_xs, decode_iq4_xs),
     .layout = {TABLE(8, 2), GROUPS(I8, 32), BLOCKS(256)}, .codebook = &iq4_pairs},
    {TYPE(MXFP4, 32, struct mxfp4, decode_mxfp4), .layout = {TABLE(8, 2), GROUPS(E8M0, 32)},
     .codebook = &fp4_pairs},
    {TYPE(NVFP4, 64, struct nvfp4, decode_nvfp4), .layout = {TABLE(8, 2), GROUPS(E4M3, 16)},
     .codebook = &fp4_pairs},
    {0},
};
