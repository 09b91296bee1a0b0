/* IEEE half precision, in portable C. */
#ifndef ANYMUL_CORE_HALF_H
#define ANYMUL_CORE_HALF_H

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t float_to_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float half_to_float(uint16_t half) {
    const uint32_t sign = (uint32_t)(half & 0x8000U) << 16;
    const uint32_t magnitude = half & 0x7FFFU;
    if (magnitude < 0x400) {
        return float_from_bits(sign | float_to_bits((float)magnitude * 0x1p-24F));
    }
    const uint32_t rebias = magnitude < 0x7C00 ? 127 - 15 : 255 - 31;
    return float_from_bits(sign | ((magnitude << 13) + (rebias << 23)));
}

/* Rounds to the nearest, and ties to even. */
static inline uint16_t half_from_double(double value) {
    const uint16_t sign = signbit(value) ? 0x8000 : 0;
    const double magnitude = fabs(value);
    if (!(magnitude < 65520)) {
        return sign | (isnan(value) ? 0x7E00 : 0x7C00);
    }
    const int exponent = magnitude < 0x1p-14 ? -14 : ilogb(magnitude);
    return sign | (uint16_t)(((exponent + 14) << 10) + (int)rint(ldexp(magnitude, 10 - exponent)));
}

#endif
