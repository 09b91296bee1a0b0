/* The codes of a superblock of two adjacent rows, as the words of its fragments. pack.h gives their
 * order. */
#ifndef ANYMUL_WEIGHTS_FRAGMENTS_H
#define ANYMUL_WEIGHTS_FRAGMENTS_H

#include "weights/pack.h"

enum { SUPERBLOCK_FRAGMENTS = SUPERBLOCK_VALUES / FRAGMENT_COLUMNS, MAX_FRAGMENT_WORDS = 32 };

/* The same word of every fragment. Working along it suits vector instructions. */
typedef uint32_t fragment_word[SUPERBLOCK_FRAGMENTS];

/* Writes the fragments' whole words, and then their tails if they have any. */
void anymul_encode_fragments(const struct layout *layout, const struct superblock rows[2],
                             fragment_word *words);

/* Exchanges the bits under `mask` with those `distance` above them. */
static inline uint32_t swap_bits(uint32_t word, uint32_t mask, uint32_t distance) {
    const uint32_t difference = (word ^ word >> distance) & mask;
    return word ^ difference ^ difference << distance;
}

/* Turns four 8-bit codes in order of value into their packed order. */
static inline uint32_t swap_middle_bytes(uint32_t word) {
    return swap_bits(word, 0xFF00, 8);
}

#endif
