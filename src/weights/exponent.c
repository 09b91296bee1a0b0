/* Computes row exponents. An absmax is held as the bits of a float, which order as its magnitude
 * does and whose comparison vectorizes. It is the largest weight that a superblock can express,
 * except in layouts with scales but no min: there it is the largest scale. */
#include "weights/exponent.h"

#include "core/arithmetic.h"
#include "core/half.h"

#include <stdlib.h>

static inline uint32_t zero_if_nonfinite(uint32_t bits) {
    return (bits & 0x7F800000) == 0x7F800000 ? 0 : bits;
}

static inline int32_t update_absmax(int32_t absmax, uint32_t bits) {
    const int32_t magnitude = (int32_t)(zero_if_nonfinite(bits) & 0x7FFFFFFF);
    return magnitude > absmax ? magnitude : absmax;
}

static int32_t compute_scaled_absmax(const struct layout *layout,
                                     const struct superblock *superblock) {
    struct scales scales;
    anymul_compute_scales(layout, superblock, &scales);
    int32_t absmax = 0;
    for (size_t i = 0; i < scales.count; i++) {
        absmax = update_absmax(absmax, float_to_bits(scales.scale[i]));
    }
    if (layout->has_min) { /* such layouts have values from 0 up */
        const float max_code = (float)((1U << layout->code_bits) - 1);
        for (size_t i = 0; i < scales.count; i++) {
            const float min = float_from_bits(zero_if_nonfinite(float_to_bits(scales.min[i])));
            absmax = update_absmax(absmax, float_to_bits(min));
            absmax = update_absmax(absmax, float_to_bits(scales.scale[i] * max_code + min));
        }
    }
    return absmax;
}

int32_t anymul_estimate_absmax(const struct layout *layout, const struct superblock *superblock) {
    int32_t absmax = 0;
    switch (layout->code_kind) {
    case CODE_INTEGER:
    case CODE_TABLE: return compute_scaled_absmax(layout, superblock);
    case CODE_F32:
        for (size_t i = 0; i < SUPERBLOCK_VALUES; i++) {
            absmax = update_absmax(absmax, superblock->words[i]);
        }
        return absmax;
    case CODE_BF16:
        for (size_t i = 0; i < SUPERBLOCK_VALUES; i++) {
            absmax = update_absmax(absmax, (uint32_t)superblock->halves[i] << 16);
        }
        return absmax;
    default: return 0;
    }
}

/* The largest magnitude of value(code). */
static uint64_t get_max_code_magnitude(const struct format *format) {
    const struct layout *layout = &format->layout;
    if (layout->code_kind == CODE_INTEGER) {
        return max_u64(layout->code_zero, (1U << layout->code_bits) - 1 - layout->code_zero);
    }
    if (layout->code_kind != CODE_TABLE) {
        return 1;
    }
    uint64_t largest = 0;
    for (size_t i = 0; i < COUNT_OF(format->codebook->levels); i++) {
        largest = max_u64(largest, (uint64_t)abs(format->codebook->levels[i]));
    }
    return largest + (format->codebook->delta_sign_bit != 0);
}

int anymul_compute_row_exponent(const struct format *format, int32_t absmax) {
    if (format->layout.code_kind == CODE_F8) {
        return 8;
    }
    if (absmax == 0) {
        return 0;
    }
    /* In double, since MXFP4 reaches beyond f32. Even so, no exponent exceeds 116. */
    const double factor = format->layout.has_min ? 1 : (double)get_max_code_magnitude(format);
    const int exponent = ilogb(float_from_bits((uint32_t)absmax) * factor) - 14;
    return exponent < -126 ? -126 : exponent;
}
