/* Single elements on the host, at any alignment. */
#ifndef ANYMUL_OPS_HOST_FLOATS_H
#define ANYMUL_OPS_HOST_FLOATS_H

#include "core/half.h"
#include "weights/formats/bits.h"

#include <anymul/anymul.h>

/* GGUF's I16. A reference gives a block that it has quantized as exact halfwords of this type. */
#define HALFWORD_TYPE ((anymul_type)25)

/* Rounds to the nearest, ties to even, and keeps a NaN. */
static inline uint16_t float_to_bfloat16(float value) {
    const uint32_t bits = float_to_bits(value);
    return (uint16_t)(isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

static inline double anymul_load_float(anymul_type type, const void *element) {
    switch (type) {
    case ANYMUL_F32: return float_from_bits(load_u32(element));
    case ANYMUL_F16: return half_to_float(load_u16(element));
    case ANYMUL_BF16: return float_from_bits((uint32_t)load_u16(element) << 16);
    case ANYMUL_I32: return (int32_t)load_u32(element);
    case ANYMUL_I64: return (double)(int64_t)load_u64(element);
    default: return load_u16(element);
    }
}

/* Floating-point types round to the nearest. */
static inline void anymul_store_float(anymul_type type, double value, void *element) {
    switch (type) {
    case ANYMUL_F32: store_u32(element, float_to_bits((float)value)); break;
    case ANYMUL_F16: store_u16(element, half_from_double(value)); break;
    case ANYMUL_BF16: store_u16(element, float_to_bfloat16((float)value)); break;
    case ANYMUL_I32: store_u32(element, (uint32_t)(int32_t)value); break;
    case ANYMUL_I64: store_u64(element, (uint64_t)(int64_t)value); break;
    default: store_u16(element, (uint16_t)value);
    }
}

#endif
