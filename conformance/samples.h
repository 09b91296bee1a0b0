/* Seeded random numbers, and random data of any type, for checks and benchmarks. */
#ifndef ANYMUL_CONFORMANCE_SAMPLES_H
#define ANYMUL_CONFORMANCE_SAMPLES_H

#include <anymul/anymul.h>

/* SplitMix64. Any value seeds it. */
static inline uint64_t draw_random_bits(uint64_t *random) {
    uint64_t bits = *random += 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31);
}

static inline uint32_t draw_random_below(uint64_t *random, uint32_t limit) {
    return (uint32_t)(((draw_random_bits(random) >> 32) * limit) >> 32);
}

/* In [0, 1). */
static inline double draw_random_fraction(uint64_t *random) {
    return (double)(draw_random_bits(random) >> 11) * 0x1p-53;
}

/* Writes `value_count` finite values of a type that multiplies, in whole blocks. Their mean is near
 * zero and their root mean square near `magnitude`, as far as the type reaches. To be quick, long
 * arrays repeat after a prime number of blocks. */
void anymul_sample_blocks(anymul_type type, double magnitude, uint64_t *random, void *blocks,
                          size_t value_count);

/* Writes one F32, F16, BF16 or F8_E4M3 value, at any alignment. */
void anymul_encode_float(anymul_type type, double value, void *element);

#endif
