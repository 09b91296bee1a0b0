/* Seeded random bytes, the same on every system. */
#ifndef ANYMUL_TESTS_FORMAT_RANDOM_H
#define ANYMUL_TESTS_FORMAT_RANDOM_H

#include <stdint.h>
#include <stdlib.h>

/* The caller frees them. */
static inline uint8_t *generate_random_bytes(size_t count, uint64_t seed) {
    uint8_t *bytes = malloc(count);
    if (!bytes) {
        abort();
    }
    for (size_t i = 0; i < count; i++) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        bytes[i] = (uint8_t)(seed >> 56);
    }
    return bytes;
}

#endif
