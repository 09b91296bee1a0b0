/* From GGUF blocks to superblocks, and from superblocks to floats. */
#include "core/arithmetic.h"
#include "core/error.h"
#include "core/half.h"
#include "weights/formats/format.h"

void anymul_read_superblock(const struct format *format, const uint8_t *blocks,
                            uint32_t value_count, struct superblock *superblock) {
    if (value_count >= SUPERBLOCK_VALUES) {
        format->decode(blocks, superblock);
        return;
    }
    /* In every type, a block of zero bytes holds zeros. */
    uint8_t padded[SUPERBLOCK_VALUES * sizeof(float)] = {0};
    if (value_count > 0) {
        memcpy(padded, blocks, count_format_bytes(format, value_count));
    }
    format->decode(padded, superblock);
}

/* Of the low seven bits, with no NaN. */
static inline float decode_e4m3_magnitude(uint8_t bits) {
    return half_to_float((uint16_t)((bits & 0x7F) << 7)) * 256;
}

/* Works on as many groups as a superblock can have, since a fixed count is faster than a smaller
 * one. */
static inline void scale_groups(enum group_kind kind, const uint8_t *restrict groups, float block,
                                float *restrict products) {
    switch (kind) {
    case GROUP_ODD4:
        for (size_t g = 0; g < SUPERBLOCK_GROUPS; g++) {
            products[g] = block / 8 * (float)(2 * groups[g] + 1);
        }
        break;
    case GROUP_E8M0:
        for (size_t g = 0; g < SUPERBLOCK_GROUPS; g++) {
            const uint32_t bits = groups[g];
            products[g] = block * float_from_bits(bits < 2 ? (bits + 1) << 21 : (bits - 1) << 23);
        }
        break;
    case GROUP_E4M3:
        for (size_t g = 0; g < SUPERBLOCK_GROUPS; g++) {
            products[g] = groups[g] == 0x7F ? 0 : block / 2 * decode_e4m3_magnitude(groups[g]);
        }
        break;
    default:
        for (size_t g = 0; g < SUPERBLOCK_GROUPS; g++) {
            products[g] = block * (float)(int8_t)groups[g];
        }
    }
}

/* A layout with both levels of scales has one block to a superblock. */
static inline void multiply_levels(const struct layout *layout, const uint16_t *blocks,
                                   const uint8_t *groups, size_t count, float *products) {
    if (layout->group_span) {
        const float block = layout->block_span ? half_to_float(blocks[0]) : 1;
        scale_groups(layout->group_kind, groups, block, products);
        return;
    }
    for (size_t b = 0; b < count; b++) {
        products[b] = half_to_float(blocks[b]);
    }
}

void anymul_compute_scales(const struct layout *layout, const struct superblock *superblock,
                           struct scales *scales) {
    const uint32_t count =
        SUPERBLOCK_VALUES / (layout->group_span ? layout->group_span : layout->block_span);
    scales->count = count;
    multiply_levels(layout, superblock->block_scales, superblock->group_scales, count,
                    scales->scale);
    if (layout->has_min) {
        multiply_levels(layout, superblock->block_mins, superblock->group_mins, count, scales->min);
    }
}

static void apply_scales(const struct layout *layout, const struct superblock *superblock,
                         float *values) {
    struct scales scales = {0};
    anymul_compute_scales(layout, superblock, &scales);
    const size_t span = SUPERBLOCK_VALUES / scales.count;
    for (size_t group = 0; group < scales.count; group++) {
        for (size_t i = group * span; i < (group + 1) * span; i++) {
            values[i] = scales.scale[group] * values[i] + scales.min[group];
        }
    }
}

static void look_up_codes(const struct format *format, const struct superblock *superblock,
                          float *values) {
    const struct layout *layout = &format->layout;
    for (uint32_t code = 0, i = 0; i < SUPERBLOCK_VALUES; code++) {
        for (uint32_t position = 0; position < layout->code_values; position++, i++) {
            const int negative = layout->has_signs ? superblock->signs[i / 8] >> i % 8 & 1 : 0;
            const int value =
                get_codebook_value(format->codebook, superblock->indices[code], position);
            values[i] = (float)(value * (1 - 2 * negative));
        }
    }
}

static float decode_float(enum code_kind kind, const struct superblock *superblock, size_t i) {
    switch (kind) {
    case CODE_F32: return float_from_bits(superblock->words[i]);
    case CODE_F16: return half_to_float(superblock->halves[i]);
    case CODE_BF16: return float_from_bits((uint32_t)superblock->halves[i] << 16);
    default: {
        const uint8_t code = superblock->codes[i];
        const float magnitude = (code & 0x7F) == 0x7F ? NAN : decode_e4m3_magnitude(code);
        return float_from_bits(float_to_bits(magnitude) | (uint32_t)(code >> 7) << 31);
    }
    }
}

static void dequantize_superblock(const struct format *format, const struct superblock *superblock,
                                  float *values) {
    const struct layout *layout = &format->layout;
    if (layout->code_kind == CODE_INTEGER) {
        for (size_t i = 0; i < SUPERBLOCK_VALUES; i++) {
            values[i] = (float)(superblock->codes[i] - (int)layout->code_zero);
        }
        apply_scales(layout, superblock, values);
    } else if (layout->code_kind == CODE_TABLE) {
        look_up_codes(format, superblock, values);
        apply_scales(layout, superblock, values);
    } else {
        for (size_t i = 0; i < SUPERBLOCK_VALUES; i++) {
            values[i] = decode_float(layout->code_kind, superblock, i);
        }
    }
}

anymul_status anymul_decode(anymul_type type, const void *blocks, size_t value_count, float *values,
                            anymul_error *error) {
    const struct format *format = anymul_get_format(type);
    REQUIRE(error, format, "type %d is not a weight type", (int)type);
    REQUIRE(error, value_count % format->block_values == 0,
            "value_count (%zu) must be a whole number of %s blocks of %u", value_count,
            format->name, format->block_values);
    REQUIRE(error, value_count == 0 || (blocks && values), "blocks and values must not be NULL");

    struct superblock superblock = {0};
    const size_t superblock_bytes = count_format_bytes(format, SUPERBLOCK_VALUES);
    for (size_t first = 0; first < value_count; first += SUPERBLOCK_VALUES) {
        const uint32_t count = (uint32_t)min_u64(value_count - first, SUPERBLOCK_VALUES);
        float decoded[SUPERBLOCK_VALUES];
        anymul_read_superblock(
            format, (const uint8_t *)blocks + first / SUPERBLOCK_VALUES * superblock_bytes, count,
            &superblock);
        dequantize_superblock(format, &superblock, decoded);
        memcpy(values + first, decoded, count * sizeof *values);
    }
    return ANYMUL_OK;
}
