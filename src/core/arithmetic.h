/* Integer arithmetic for sizes. */
#ifndef ANYMUL_CORE_ARITHMETIC_H
#define ANYMUL_CORE_ARITHMETIC_H

#include <stdint.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline uint64_t min_u64(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

static inline uint64_t divide_up(uint64_t value, uint64_t divisor) {
    return (value + divisor - 1) / divisor;
}

static inline uint64_t round_up(uint64_t value, uint64_t multiple) {
    return divide_up(value, multiple) * multiple;
}

static inline uint64_t least_common_multiple(uint64_t a, uint64_t b) {
    uint64_t divisor = a;
    for (uint64_t remainder = b; remainder;) {
        const uint64_t next = divisor % remainder;
        divisor = remainder;
        remainder = next;
    }
    return a / divisor * b;
}

/* Saturating, so that a size that overflows fails every later comparison with a limit. */
static inline uint64_t add_sizes(uint64_t a, uint64_t b) {
    return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

static inline uint64_t multiply_sizes(uint64_t a, uint64_t b) {
    return (a | b) >> 32 && b && a > UINT64_MAX / b ? UINT64_MAX : a * b;
}

/* Of whole 32-bit words. The high bits are the best mixed. */
static inline uint64_t hash_words(const void *data, size_t size_bytes) {
    uint64_t sum = 0;
    for (size_t offset = 0; offset < size_bytes; offset += sizeof(uint32_t)) {
        uint32_t word;
        memcpy(&word, (const char *)data + offset, sizeof word);
        sum = sum * 1000003 + word;
    }
    return sum * UINT64_C(0x9E3779B97F4A7C15);
}

#endif
