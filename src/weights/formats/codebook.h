/* Codebooks: the tables of the types whose codes stand for several values each. */
#ifndef ANYMUL_WEIGHTS_FORMATS_CODEBOOK_H
#define ANYMUL_WEIGHTS_FORMATS_CODEBOOK_H

#include <stdint.h>

/* An entry is a level number for each of its values, from the low bits up. */
struct codebook {
    const uint16_t *entries; /* NULL where each code is its own entry */
    uint32_t level_bits;
    int8_t levels[16];
    /* IQ1 has its entries twice: a code with this bit set lowers their values by 1, and one
     * without raises them by 1. */
    uint32_t delta_sign_bit;
};

extern const struct codebook anymul_iq1_codebook, anymul_iq2_xxs_codebook, anymul_iq2_xs_codebook,
    anymul_iq2_s_codebook, anymul_iq3_xxs_codebook, anymul_iq3_s_codebook;

static inline int get_codebook_value(const struct codebook *codebook, uint32_t code,
                                     uint32_t position) {
    const uint32_t entry =
        codebook->entries ? codebook->entries[code & ~codebook->delta_sign_bit] : code;
    const uint32_t level =
        entry >> (position * codebook->level_bits) & ((1U << codebook->level_bits) - 1);
    const int delta =
        (codebook->delta_sign_bit != 0) - 2 * ((code & codebook->delta_sign_bit) != 0);
    return codebook->levels[level] + delta;
}

#endif
