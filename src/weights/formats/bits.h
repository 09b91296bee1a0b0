/* Unaligned access to integers. Like GGUF and every GPU, the host is taken to be little-endian. */
#ifndef ANYMUL_WEIGHTS_FORMATS_BITS_H
#define ANYMUL_WEIGHTS_FORMATS_BITS_H

#include <stdint.h>
#include <string.h>

static inline uint32_t low_bits(uint32_t value, uint32_t count) {
    return value & ((1U << count) - 1);
}

#define DEFINE_ACCESS(bits)                                                                        \
    static inline uint##bits##_t load_u##bits(const void *address) {                               \
        uint##bits##_t value;                                                                      \
        memcpy(&value, address, sizeof value);                                                     \
        return value;                                                                              \
    }                                                                                              \
    static inline void store_u##bits(void *address, uint##bits##_t value) {                        \
        memcpy(address, &value, sizeof value);                                                     \
    }

DEFINE_ACCESS(16)
DEFINE_ACCESS(32)
DEFINE_ACCESS(64)

#endif
