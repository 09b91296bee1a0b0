/* What the files that define types share. A type is a block struct, a decoder and a table row.
 * Block structs hold only bytes, so that they need no alignment. */
#ifndef ANYMUL_WEIGHTS_FORMATS_FAMILY_H
#define ANYMUL_WEIGHTS_FORMATS_FAMILY_H

#include "weights/formats/bits.h"
#include "weights/formats/format.h"

/* Each table ends with a row that has no name. */
extern const struct format anymul_float_formats[], anymul_simple_formats[], anymul_k_formats[],
    anymul_nonlinear_formats[], anymul_grid_formats[];

/* Starts a table row. */
#define TYPE(id, values, block, decoder)                                                           \
    .type = ANYMUL_##id, .name = #id, .block_values = (values), .block_bytes = sizeof(block),      \
    .decode = (decoder)

#define ASSERT_SIZE(block, bytes) _Static_assert(sizeof(block) == (bytes), "size of " #block)

/* The components of a layout. */
#define INTEGERS(bits, zero)                                                                       \
    .code_kind = CODE_INTEGER, .code_bits = (bits), .code_values = 1, .code_zero = (zero)
#define TABLE(bits, values) .code_kind = CODE_TABLE, .code_bits = (bits), .code_values = (values)
#define SIGNED_TABLE(bits, values) TABLE(bits, values), .code_zero = 128
#define MAGNITUDE_TABLE(bits, values) TABLE(bits, values), .has_signs = 1
#define GROUPS(kind, span) .group_kind = GROUP_##kind, .group_span = (span)
#define BLOCKS(span) .block_span = (span)
#define MINS .has_min = 1

/* Bit field `field_index` of each of four bytes, whose fields have `bits` bits. */
static inline uint32_t extract_bit_fields(const uint8_t bytes[4], uint32_t field_index,
                                          uint32_t bits) {
    return load_u32(bytes) >> (field_index * bits) & low_bits(0xFF, bits) * 0x01010101;
}

/* GGUF's usual order: the lowest `bits` bits of all the bytes, then their next bits, and so on. */
static inline void split_bytes(const uint8_t *restrict bytes, size_t byte_count, uint32_t bits,
                               uint8_t *restrict codes) {
    for (uint32_t field_index = 0; field_index < 8 / bits; field_index++) {
        for (size_t i = 0; i < byte_count; i += 4, codes += 4) {
            store_u32(codes, extract_bit_fields(bytes + i, field_index, bits));
        }
    }
}

/* Likewise, but the bits go above the `shift` bits that the codes already have. */
static inline void add_high_bits(const uint8_t *restrict bytes, size_t byte_count, uint32_t bits,
                                 uint32_t shift, uint8_t *restrict codes) {
    for (uint32_t field_index = 0; field_index < 8 / bits; field_index++) {
        for (size_t i = 0; i < byte_count; i += 4, codes += 4) {
            store_u32(codes, load_u32(codes) | extract_bit_fields(bytes + i, field_index, bits)
                                                   << shift);
        }
    }
}

/* The other order: two fields of one byte, of `bits` bits each, then those of the next. */
static inline void split_adjacent_fields(const uint8_t *restrict bytes, size_t byte_count,
                                         uint32_t bits, uint8_t *restrict fields) {
    for (size_t i = 0; i < byte_count; i++) {
        const uint16_t both = (uint16_t)(bytes[i] | bytes[i] << (8 - bits));
        store_u16(fields + 2 * i, (uint16_t)(both & low_bits(0xFF, bits) * 0x0101));
    }
}

#endif
