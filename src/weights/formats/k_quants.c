/* The K types: evenly spaced values, with small integer scales under one f16 scale for 256. */
#include "weights/formats/family.h"

/* GGUF subtracts these types' mins, and layouts add them. */
static uint16_t load_negated_half(const uint8_t *bytes) {
    return load_u16(bytes) ^ 0x8000;
}

struct q2_k {
    uint8_t groups[16], codes[2][32], scale[2], min[2];
};
ASSERT_SIZE(struct q2_k, 84);

static void decode_q2_k(const void *restrict blocks, struct superblock *restrict superblock) {
    const struct q2_k *block = blocks;
    superblock->block_scales[0] = load_u16(block->scale);
    superblock->block_mins[0] = load_negated_half(block->min);
    for (size_t g = 0; g < 16; g++) {
        superblock->group_scales[g] = block->groups[g] & 15;
        superblock->group_mins[g] = block->groups[g] >> 4;
    }
    for (size_t half = 0; half < 2; half++) {
        split_bytes(block->codes[half], 32, 2, superblock->codes + 128 * half);
    }
}

struct q3_k {
    uint8_t high[32], low[2][32], groups_low[8], groups_high[4], scale[2];
};
ASSERT_SIZE(struct q3_k, 110);

static void decode_q3_k(const void *restrict blocks, struct superblock *restrict superblock) {
    const struct q3_k *block = blocks;
    superblock->block_scales[0] = load_u16(block->scale);
    split_bytes(block->groups_low, 8, 4, superblock->group_scales);
    add_high_bits(block->groups_high, 4, 2, 4, superblock->group_scales);
    for (size_t g = 0; g < 16; g++) {
        superblock->group_scales[g] -= 32;
    }
    for (size_t half = 0; half < 2; half++) {
        split_bytes(block->low[half], 32, 2, superblock->codes + 128 * half);
    }
    add_high_bits(block->high, 32, 1, 2, superblock->codes);
}

/* Groups have six bits of scale and six of min. The last four groups keep their low bits in
 * `nibbles`, and their high bits above those of the first four. */
struct six_bit_scales {
    uint8_t scale[2], min[2], group_scales[4], group_mins[4], nibbles[4];
};

static uint64_t join_six_bits(uint32_t first, uint32_t nibbles) {
    const uint64_t last = (nibbles & 0x0F0F0F0F) | (first >> 2 & 0x30303030);
    return (first & 0x3F3F3F3F) | last << 32;
}

static inline void decode_nibbles_and_scales(const uint8_t *restrict nibbles,
                                             const struct six_bit_scales *restrict scales,
                                             struct superblock *restrict superblock) {
    const uint32_t shared = load_u32(scales->nibbles);
    superblock->block_scales[0] = load_u16(scales->scale);
    superblock->block_mins[0] = load_negated_half(scales->min);
    store_u64(superblock->group_scales, join_six_bits(load_u32(scales->group_scales), shared));
    store_u64(superblock->group_mins, join_six_bits(load_u32(scales->group_mins), shared >> 4));
    for (size_t quarter = 0; quarter < 4; quarter++) {
        split_bytes(nibbles + 32 * quarter, 32, 4, superblock->codes + 64 * quarter);
    }
}

struct q4_k {
    struct six_bit_scales scales;
    uint8_t codes[128];
};
ASSERT_SIZE(struct q4_k, 144);

static void decode_q4_k(const void *restrict blocks, struct superblock *restrict superblock) {
    const struct q4_k *block = blocks;
    decode_nibbles_and_scales(block->codes, &block->scales, superblock);
}

struct q5_k {
    struct six_bit_scales scales;
    uint8_t high[32], low[128];
};
ASSERT_SIZE(struct q5_k, 176);

static void decode_q5_k(const void *restrict blocks, struct superblock *restrict superblock) {
    const struct q5_k *block = blocks;
    decode_nibbles_and_scales(block->low, &block->scales, superblock);
    add_high_bits(block->high, 32, 1, 4, superblock->codes);
}

struct q6_k {
    uint8_t low[2][64], high[2][32], groups[16], scale[2];
};
ASSERT_SIZE(struct q6_k, 210);

static void decode_q6_k(const void *restrict blocks, struct superblock *restrict superblock) {
    const struct q6_k *block = blocks;
    superblock->block_scales[0] = load_u16(block->scale);
    memcpy(superblock->group_scales, block->groups, sizeof block->groups);
    for (size_t half = 0; half < 2; half++) {
        split_bytes(block->low[half], 64, 4, superblock->codes + 128 * half);
        add_high_bits(block->high[half], 32, 2, 4, superblock->codes + 128 * half);
    }
}

const struct format anymul_k_formats[] = {
    {TYPE(Q2_K, 256, struct q2_k, decode_q2_k),
     .layout = {INTEGERS(2, 0), GROUPS(U4, 16), BLOCKS(256), MINS}},
    {TYPE(Q3_K, 256, struct q3_k, decode_q3_k),
     .layout = {INTEGERS(3, 4), GROUPS(I8, 16), BLOCKS(256)}},
    {TYPE(Q4_K, 256, struct q4_k, decode_q4_k),
     .layout = {INTEGERS(4, 0), GROUPS(I8, 32), BLOCKS(256), MINS}},
    {TYPE(Q5_K, 256, struct q5_k, decode_q5_k),
     .layout = {INTEGERS(5, 0), GROUPS(I8, 32), BLOCKS(256), MINS}},
    {TYPE(Q6_K, 256, struct q6_k, decode_q6_k),
     .layout = {INTEGERS(6, 32), GROUPS(I8, 16), BLOCKS(256)}},
    {0},
};
