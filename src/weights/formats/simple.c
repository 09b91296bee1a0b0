/* The types with evenly spaced values and one level of scales. */
#include "weights/formats/family.h"

struct q1_0 {
    uint8_t scale[2], positive[16];
};
ASSERT_SIZE(struct q1_0, 18);

/* Q1_0 stores only signs, applied to a single entry of ones. Its indices stay zero. */
static const struct codebook ones = {.levels = {1}};

static void decode_q1_0(const void *restrict blocks, struct superblock *restrict superblock) {
    const struct q1_0 *block = blocks;
    for (size_t b = 0; b < SUPERBLOCK_VALUES / 128; b++, block++) {
        superblock->block_scales[b] = load_u16(block->scale);
        for (size_t i = 0; i < 16; i++) {
            superblock->signs[16 * b + i] = (uint8_t)~block->positive[i];
        }
    }
}

struct q2_0 {
    uint8_t scale[2], codes[16];
};
ASSERT_SIZE(struct q2_0, 18);

static void decode_q2_0(const void *restrict blocks, struct superblock *restrict superblock) {
    const struct q2_0 *block = blocks;
    uint8_t nibbles[SUPERBLOCK_VALUES / 2];
    for (size_t b = 0; b < SUPERBLOCK_VALUES / 64; b++, block++) {
        superblock->block_scales[b] = load_u16(block->scale);
        split_adjacent_fields(block->codes, 16, 4, nibbles + 32 * b);
    }
    split_adjacent_fields(nibbles, sizeof nibbles, 2, superblock->codes);
}

struct q4_0 {
    uint8_t scale[2], codes[16];
};
ASSERT_SIZE(struct q4_0, 18);

static void decode_q4_0(const void *restrict blocks, struct superblock *restrict superblock) {
    const struct q4_0 *block = blocks;
    for (size_t b = 0; b < SUPERBLOCK_BLOCKS; b++, block++) {
        superblock->block_scales[b] = load_u16(block->scale);
        split_bytes(block->codes, 16, 4, superblock->codes + 32 * b);
    }
}

struct q4_1 {
    uint8_t scale[2], min[2], codes[16];
};
ASSERT_SIZE(struct q4_1, 20);

static void decode_q4_1(const void *restrict blocks, struct superblock *restrict superblock) {
    const struct q4_1 *block = blocks;
    for (size_t b = 0; b < SUPERBLOCK_BLOCKS; b++, block++) {
        superblock->block_scales[b] = load_u16(block->scale);
        superblock->block_mins[b] = load_u16(block->min);
        split_bytes(block->codes, 16, 4, superblock->codes + 32 * b);
    }
}

struct five_bit_codes {
    uint8_t high[4], low[16];
};

static inline void split_five_bit_codes(const struct five_bit_codes *restrict packed,
                                        uint8_t *restrict codes) {
    split_bytes(packed->low, 16, 4, codes);
    for (size_t i = 0; i < 4; i++) {
        /* Each of eight copies of the byte keeps one bit, which the sum carries to the top. */
        const uint64_t kept = packed->high[i] * 0x0101010101010101U & 0x8040201008040201U;
        const uint64_t fifth_bits = (kept + 0x7F7F7F7F7F7F7F7FU) >> 3 & 0x1010101010101010U;
        store_u64(codes + 8 * i, load_u64(codes + 8 * i) | fifth_bits);
    }
}

struct q5_0 {
    uint8_t scale[2];
    struct five_bit_codes codes;
};
ASSERT_SIZE(struct q5_0, 22);

static void decode_q5_0(const void *restrict blocks, struct superblock *restrict superblock) {
    const struct q5_0 *block = blocks;
    for (size_t b = 0; b < SUPERBLOCK_BLOCKS; b++, block++) {
        superblock->block_scales[b] = load_u16(block->scale);
        split_five_bit_codes(&block->codes, superblock->codes + 32 * b);
    }
}

struct q5_1 {
    uint8_t scale[2], min[2];
    struct five_bit_codes codes;
};
ASSERT_SIZE(struct q5_1, 24);

static void decode_q5_1(const void *restrict blocks, struct superblock *restrict superblock) {
    const struct q5_1 *block = blocks;
    for (size_t b = 0; b < SUPERBLOCK_BLOCKS; b++, block++) {
        superblock->block_scales[b] = load_u16(block->scale);
        superblock->block_mins[b] = load_u16(block->min);
        split_five_bit_codes(&block->codes, superblock->codes + 32 * b);
    }
}

struct q8_0 {
    uint8_t scale[2], signed_codes[32];
};
ASSERT_SIZE(struct q8_0, 34);

static void decode_q8_0(const void *restrict blocks, struct superblock *restrict superblock) {
    const struct q8_0 *block = blocks;
    for (size_t b = 0; b < SUPERBLOCK_BLOCKS; b++, block++) {
        superblock->block_scales[b] = load_u16(block->scale);
        for (size_t i = 0; i < 32; i++) {
            superblock->codes[32 * b + i] = block->signed_codes[i] ^ 128;
        }
    }
}

/* Each byte is a fraction of 256, whose leading digits in base 3 are codes. */
struct tq1_0 {
    uint8_t first[32], middle[16], last[4], scale[2];
};
ASSERT_SIZE(struct tq1_0, 54);

static inline void split_trits(const uint8_t *restrict bytes, size_t byte_count, size_t digits,
                               uint8_t *restrict codes) {
    for (size_t i = 0; i < byte_count; i++) {
        uint8_t fraction = bytes[i];
        for (size_t digit = 0; digit < digits; digit++) {
            codes[digit * byte_count + i] = (fraction > 256 / 3) + (fraction > 512 / 3);
            fraction = (uint8_t)(fraction * 3);
        }
    }
}

static void decode_tq1_0(const void *restrict blocks, struct superblock *restrict superblock) {
    const struct tq1_0 *block = blocks;
    superblock->block_scales[0] = load_u16(block->scale);
    split_trits(block->first, 32, 5, superblock->codes);
    split_trits(block->middle, 16, 5, superblock->codes + 160);
    split_trits(block->last, 4, 4, superblock->codes + 240);
}

struct tq2_0 {
    uint8_t codes[2][32], scale[2];
};
ASSERT_SIZE(struct tq2_0, 66);

static void decode_tq2_0(const void *restrict blocks, struct superblock *restrict superblock) {
    const struct tq2_0 *block = blocks;
    superblock->block_scales[0] = load_u16(block->scale);
    for (size_t half = 0; half < 2; half++) {
        split_bytes(block->codes[half], 32, 2, superblock->codes + 128 * half);
    }
}

const struct format anymul_simple_formats[] = {
    {TYPE(Q1_0, 128, struct q1_0, decode_q1_0), .layout = {MAGNITUDE_TABLE(0, 8), BLOCKS(128)},
     .codebook = &ones},
    {TYPE(Q2_0, 64, struct q2_0, decode_q2_0), .layout = {INTEGERS(2, 1), BLOCKS(64)}},
    {TYPE(Q4_0, 32, struct q4_0, decode_q4_0), .layout = {INTEGERS(4, 8), BLOCKS(32)}},
    {TYPE(Q4_1, 32, struct q4_1, decode_q4_1), .layout = {INTEGERS(4, 0), BLOCKS(32), MINS}},
    {TYPE(Q5_0, 32, struct q5_0, decode_q5_0), .layout = {INTEGERS(5, 16), BLOCKS(32)}},
    {TYPE(Q5_1, 32, struct q5_1, decode_q5_1), .layout = {INTEGERS(5, 0), BLOCKS(32), MINS}},
    {TYPE(Q8_0, 32, struct q8_0, decode_q8_0), .layout = {INTEGERS(8, 128), BLOCKS(32)}},
    {TYPE(TQ1_0, 256, struct tq1_0, decode_tq1_0), .layout = {INTEGERS(2, 1), BLOCKS(256)}},
    {TYPE(TQ2_0, 256, struct tq2_0, decode_tq2_0), .layout = {INTEGERS(2, 1), BLOCKS(256)}},
    {0},
};
