/* Rearranges codes into fragments. The loops are plain and of fixed length, for compilers to
 * vectorize: each switch here only makes a parameter constant. */
#include "weights/fragments.h"

#include "weights/formats/bits.h"

/* Distributes a row's words over the fragments, `count` to each. */
static inline void distribute_words(const void *restrict source, size_t count,
                                    fragment_word *restrict words) {
    for (size_t fragment = 0; fragment < SUPERBLOCK_FRAGMENTS; fragment++) {
        for (size_t w = 0; w < count; w++) {
            words[w][fragment] = load_u32((const uint8_t *)source + 4 * (fragment * count + w));
        }
    }
}

/* Codes of 8 bits or more stay in order, but for the middle bytes of 8-bit ones. */
static inline void encode_wide(const struct superblock rows[2], uint32_t bits,
                               fragment_word *words) {
    for (size_t row = 0; row < 2; row++) {
        distribute_words(rows[row].words, bits / 2, words + row * (bits / 2));
    }
    for (size_t w = 0; bits == 8 && w < bits; w++) {
        for (size_t fragment = 0; fragment < SUPERBLOCK_FRAGMENTS; fragment++) {
            words[w][fragment] = swap_middle_bytes(words[w][fragment]);
        }
    }
}

/* Writes the first code of every pair (for the low halves of words), then every second code. */
static inline void deinterleave_pairs(const uint8_t *restrict codes,
                                      uint8_t *restrict deinterleaved) {
    for (size_t p = 0; p < SUPERBLOCK_VALUES / 2; p++) {
        deinterleaved[p] = codes[2 * p];
        deinterleaved[SUPERBLOCK_VALUES / 2 + p] = codes[2 * p + 1];
    }
}

/* Halves the number of bytes, by merging `bits` bits of each adjacent two, from bit `shift` up. */
static inline void merge_adjacent_bytes(const uint8_t *restrict bytes, size_t count, uint32_t shift,
                                        uint32_t bits, uint8_t *restrict joined) {
    const uint16_t mask = (uint16_t)(low_bits(0xFF, bits) * 0x0101);
    for (size_t i = 0; i < count / 2; i++) {
        const uint16_t pair = load_u16(bytes + 2 * i) >> shift & mask;
        joined[i] = (uint8_t)(pair | pair >> (8 - bits));
    }
}

/* Makes one stream of 1, 2 or 4 bits of each code, from bit `shift` up. */
static inline void extract_bit_stream(const uint8_t *codes, uint32_t shift, uint32_t bits,
                                      uint8_t *stream) {
    uint8_t pairs[SUPERBLOCK_VALUES / 2], quartets[SUPERBLOCK_VALUES / 4];
    if (bits == 4) {
        merge_adjacent_bytes(codes, SUPERBLOCK_VALUES, shift, 4, stream);
    } else if (bits == 2) {
        merge_adjacent_bytes(codes, SUPERBLOCK_VALUES, shift, 2, pairs);
        merge_adjacent_bytes(pairs, sizeof pairs, 0, 4, stream);
    } else {
        merge_adjacent_bytes(codes, SUPERBLOCK_VALUES, shift, 1, pairs);
        merge_adjacent_bytes(pairs, sizeof pairs, 0, 2, quartets);
        merge_adjacent_bytes(quartets, sizeof quartets, 0, 4, stream);
    }
}

/* Writes the `bits` words that hold 1, 2 or 4 bits of each separated code, from bit `shift` up. */
static inline void encode_bit_field(uint8_t deinterleaved[2][SUPERBLOCK_VALUES], uint32_t shift,
                                    uint32_t bits, fragment_word *restrict words) {
    uint8_t streams[2][SUPERBLOCK_VALUES / 2];
    const size_t high =
        (size_t)bits * SUPERBLOCK_FRAGMENTS; /* where the high halves start in a stream */
    for (size_t row = 0; row < 2; row++) {
        extract_bit_stream(deinterleaved[row], shift, bits, streams[row]);
    }
    for (size_t fragment = 0; bits == 1 && fragment < SUPERBLOCK_FRAGMENTS; fragment++) {
        const uint16_t low_half = (uint16_t)(streams[0][fragment] | streams[1][fragment] << 8);
        const uint16_t high_half =
            (uint16_t)(streams[0][high + fragment] | streams[1][high + fragment] << 8);
        words[0][fragment] = low_half | (uint32_t)high_half << 16;
    }
    for (size_t row = 0; bits > 1 && row < 2; row++) {
        uint32_t joined[2 * SUPERBLOCK_FRAGMENTS];
        for (size_t i = 0; i < high / 2; i++) {
            joined[i] = load_u16(streams[row] + 2 * i) |
                        (uint32_t)load_u16(streams[row] + high + 2 * i) << 16;
        }
        distribute_words(joined, bits / 2, words + row * (bits / 2));
    }
}

/* Within each byte, moves the high bits of codes as far apart as their low bits are. */
static inline void spread_high_bits(uint32_t bits, uint32_t *words) {
    for (size_t fragment = 0; fragment < SUPERBLOCK_FRAGMENTS; fragment++) {
        uint32_t word = bits == 5 ? swap_bits(words[fragment], 0x22222222, 1) : words[fragment];
        word = swap_bits(word, 0x0C0C0C0C, 2);
        words[fragment] = bits == 3 ? swap_bits(word, 0x22222222, 1) : word;
    }
}

static void encode_narrow(const struct superblock rows[2], uint32_t bits, fragment_word *words) {
    uint8_t deinterleaved[2][SUPERBLOCK_VALUES];
    for (size_t row = 0; row < 2; row++) {
        deinterleave_pairs(rows[row].codes, deinterleaved[row]);
    }
    /* The low bits, then any high bits. */
    if (bits < 4) {
        encode_bit_field(deinterleaved, 0, 2, words);
    } else {
        encode_bit_field(deinterleaved, 0, 4, words);
    }
    switch (bits) {
    case 3:
        encode_bit_field(deinterleaved, 2, 1, words + 2);
        spread_high_bits(3, words[2]);
        break;
    case 5:
        encode_bit_field(deinterleaved, 4, 1, words + 4);
        spread_high_bits(5, words[4]);
        break;
    case 6:
        encode_bit_field(deinterleaved, 4, 2, words + 4);
        spread_high_bits(6, words[4]);
        spread_high_bits(6, words[5]);
        break;
    default: break;
    }
}

static void encode_values(const struct superblock rows[2], uint32_t bits, fragment_word *words) {
    switch (bits) {
    case 32: encode_wide(rows, 32, words); break;
    case 16: encode_wide(rows, 16, words); break;
    case 8: encode_wide(rows, 8, words); break;
    default: encode_narrow(rows, bits, words);
    }
}

static void encode_signs(const struct superblock rows[restrict 2], uint32_t *restrict words) {
    for (size_t fragment = 0; fragment < SUPERBLOCK_FRAGMENTS; fragment++) {
        const uint32_t even = load_u16(rows[0].signs + 2 * fragment);
        const uint32_t odd = load_u16(rows[1].signs + 2 * fragment);
        /* Gathers every other bit in the low half, and the rest in the high half. */
        uint32_t word = swap_bits(even | odd << 16, 0x22222222, 1);
        word = swap_bits(word, 0x0C0C0C0C, 2);
        word = swap_bits(word, 0x00F000F0, 4);
        words[fragment] = swap_middle_bytes(word);
    }
}

/* Writes the stream of indices in pairs. Each row has `count` pairs in a fragment. */
static inline void encode_indices(const struct superblock rows[2], size_t count, uint32_t bits,
                                  fragment_word *restrict words) {
    fragment_word pairs[FRAGMENT_COLUMNS / 2];
    for (size_t row = 0; row < 2; row++) {
        distribute_words(rows[row].indices, count, pairs + row * count);
    }
    memset(words, 0, sizeof *words);
    for (size_t i = 0, filled = 0; i < 2 * count; i++) {
        for (size_t fragment = 0; fragment < SUPERBLOCK_FRAGMENTS; fragment++) {
            const uint32_t pair = (pairs[i][fragment] & 0xFFFF) | pairs[i][fragment] >> 16 << bits;
            words[0][fragment] |= pair << filled;
            words[1][fragment] =
                pair >> 1 >> (31 - filled); /* in two shifts, as a shift by 32 is undefined */
        }
        filled += (size_t)2 * bits;
        words += filled / 32;
        filled %= 32;
    }
}

void anymul_encode_fragments(const struct layout *layout, const struct superblock rows[2],
                             fragment_word *words) {
    if (layout->code_kind != CODE_TABLE) {
        encode_values(rows, layout->code_bits, words);
        return;
    }
    if (layout->has_signs) {
        encode_signs(rows, *words++);
    }
    if (layout->code_bits == 0) {
        return;
    }
    switch (layout->code_values) {
    case 2: encode_indices(rows, 4, layout->code_bits, words); break;
    case 4: encode_indices(rows, 2, layout->code_bits, words); break;
    default: encode_indices(rows, 1, layout->code_bits, words);
    }
}
