/* The reading side of pack.h's comment. */
#include "unpack.h"

#include "core/half.h"

enum plane { CODES, TAILS, GROUPS, BLOCKS, EXPONENTS };

static uint32_t read_bits(const uint32_t *words, uint32_t first, uint32_t count) {
    uint32_t bits = 0;
    for (uint32_t i = 0; i < count; i++) {
        bits |= (words[(first + i) / 32] >> (first + i) % 32 & 1) << i;
    }
    return bits;
}

static uint32_t count_fragment_bits(const struct layout *layout) {
    return 32 / layout->code_values * layout->code_bits + (layout->has_signs ? 32 : 0);
}

static uint32_t count_group_bits(const struct layout *layout) {
    return layout->group_kind == GROUP_U4 || layout->group_kind == GROUP_ODD4 ? 4 : 8;
}

static uint32_t get_field_span(const struct layout *layout, enum plane plane) {
    return (uint32_t[]){16, 16, layout->group_span, layout->block_span}[plane];
}

static uint32_t count_field_bits(const struct layout *layout, enum plane plane) {
    const uint32_t tail = count_fragment_bits(layout) % 32, scales = layout->has_min ? 4 : 2;
    return (uint32_t[]){count_fragment_bits(layout) - tail, tail, scales * count_group_bits(layout),
                        scales * 16}[plane];
}

static const uint32_t *find_plane(const struct packed *packed, enum plane target) {
    const uint32_t columns = (packed->k + 63) / 64 * 64;
    const uint32_t *words = packed->panel;
    for (enum plane plane = CODES; plane < target; plane++) {
        const uint32_t span = get_field_span(packed->layout, plane);
        words += span ? columns / span * 8 * count_field_bits(packed->layout, plane) / 32 : 0;
    }
    return words;
}

/* Subfield `field_index` of a field whose subfields have `bits` bits. */
static uint32_t read_field(const struct packed *packed, enum plane plane, uint32_t row,
                           uint32_t column, uint32_t field_index, uint32_t bits) {
    const uint32_t span = get_field_span(packed->layout, plane);
    const uint32_t g = column / span, fields_per_cell = span < 64 ? 64 / span : 1;
    const uint32_t index =
        (g / fields_per_cell * 8 + row / 2) * fields_per_cell + g % fields_per_cell;
    return read_bits(find_plane(packed, plane),
                     index * count_field_bits(packed->layout, plane) + field_index * bits, bits);
}

/* The whole words of a fragment, and then its tail. */
static void read_fragment(const struct packed *packed, uint32_t row, uint32_t column,
                          uint32_t fragment[33]) {
    const uint32_t word_count = count_fragment_bits(packed->layout) / 32,
                   slot = 4 * (row / 2) + column % 64 / 16;
    const uint32_t tile = column / 64 * 32 * word_count;
    for (uint32_t w = 0; w < word_count; w++) {
        fragment[w] = packed->panel[tile + (w < word_count / 4 * 4 ? w / 4 * 128 + slot * 4 + w % 4
                                                                   : w * 32 + slot)];
    }
    fragment[word_count] =
        read_field(packed, TAILS, row, column, 0, count_fragment_bits(packed->layout) % 32);
}

static uint32_t read_paired(const uint32_t *words, uint32_t v, uint32_t bits) {
    const uint32_t p = v / 2;
    return read_bits(&words[p * bits / 16], v % 2 * 16 + p * bits % 16, bits);
}

static uint32_t read_integer(const uint32_t *fragment, uint32_t v, uint32_t bits) {
    const uint32_t low = bits == 3 ? 2 : 4;
    if (bits == 3 || bits == 5 || bits == 6) {
        const uint32_t high = bits - low;
        const uint32_t i = v / 2 % (8 / high);
        const uint32_t position = (i * low % 8 + i * low / 8 * high) / high;
        return read_paired(fragment, v, low) |
               read_paired(fragment + low, v - 2 * i + 2 * position, high) << low;
    }
    return read_paired(fragment, v, bits);
}

static float decode_e4m3(uint32_t bits) {
    const int exponent = (int)(bits >> 3 & 15);
    return exponent ? ldexpf((float)(8 + bits % 8), exponent - 10) : ldexpf((float)(bits % 8), -9);
}

static float decode_signed_e4m3(uint32_t bits) {
    const float sign = bits & 128 ? -1 : 1;
    return bits % 128 == 127 ? NAN : sign * decode_e4m3(bits);
}

float unpack_table_value(const struct packed *packed, uint32_t code, uint32_t position) {
    const uint32_t values = packed->layout->code_values;
    const uint32_t *entry = &packed->table[values == 8 ? 2 * code : code];
    return values == 2 ? half_to_float((uint16_t)read_paired(entry, position, 16))
                       : (float)read_paired(entry, position, 8) - (float)packed->layout->code_zero;
}

static float look_up_codes(const struct packed *packed, const uint32_t *fragment, uint32_t v) {
    const struct layout *layout = packed->layout;
    const uint32_t code = read_bits(fragment + layout->has_signs,
                                    v / layout->code_values * layout->code_bits, layout->code_bits);
    const float value = unpack_table_value(packed, code, v % layout->code_values);
    return layout->has_signs && read_paired(fragment, v, 1) ? -value : value;
}

static float read_value(const struct packed *packed, uint32_t row, uint32_t column) {
    const struct layout *layout = packed->layout;
    const uint32_t v = 16 * (row % 2) + column % 16;
    uint32_t fragment[33] = {0};
    read_fragment(packed, row, column, fragment);
    switch (layout->code_kind) {
    case CODE_F32: return float_from_bits(fragment[v]);
    case CODE_F16: return half_to_float((uint16_t)read_paired(fragment, v, 16));
    case CODE_BF16: return float_from_bits(read_paired(fragment, v, 16) << 16);
    case CODE_F8: return decode_signed_e4m3(read_paired(fragment, v, 8));
    case CODE_TABLE: return look_up_codes(packed, fragment, v);
    default: return (float)read_integer(fragment, v, layout->code_bits) - (float)layout->code_zero;
    }
}

static float decode_group_scale(enum group_kind kind, uint32_t bits) {
    switch (kind) {
    case GROUP_ODD4: return (float)(2 * bits + 1) / 8;
    case GROUP_I8: return (int8_t)bits;
    case GROUP_E8M0: return ldexpf(1, (int)bits - 128);
    case GROUP_E4M3: return bits == 0x7F ? 0 : decode_e4m3(bits) / 2;
    default: return (float)bits;
    }
}

/* Subfields 0 and 1 are the scales of a pair of rows, and 2 and 3 their mins. */
static float read_scale(const struct packed *packed, uint32_t row, uint32_t column,
                        uint32_t field_index) {
    const struct layout *layout = packed->layout;
    float scale = 1;
    if (layout->block_span) {
        scale *= half_to_float((uint16_t)read_field(packed, BLOCKS, row, column, field_index, 16));
    }
    if (layout->group_span) {
        scale *= decode_group_scale(
            layout->group_kind,
            read_field(packed, GROUPS, row, column, field_index, count_group_bits(layout)));
    }
    return scale;
}

struct terms unpack_terms(const struct packed *packed, uint32_t row, uint32_t column) {
    return (struct terms){
        .scale = read_scale(packed, row, column, row % 2),
        .value = read_value(packed, row, column),
        .min = packed->layout->has_min ? read_scale(packed, row, column, 2 + row % 2) : 0,
    };
}

int unpack_exponent(const struct packed *packed, uint32_t row) {
    return (int)read_bits(find_plane(packed, EXPONENTS), 8 * row, 8) - 127;
}

uint32_t count_unpadded_words(const struct packed *packed) {
    return (uint32_t)(find_plane(packed, EXPONENTS) - packed->panel) + 4;
}
