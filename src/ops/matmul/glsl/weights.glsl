// Loads fragments of weights, packed as weights/pack.h defines, and decodes fragments exactly
// to f32. Loading does no arithmetic on what it loads, so that a kernel can load far ahead without
// waiting.

// What follows from the layout. Blocks in the caller's buffer become fragments of 8-bit codes.
// clang-format off
#define DECODING_VALUES(VALUE) \
    VALUE(uint, FRAGMENT_BITS, 32 / CODE_VALUES * CODE_BITS + 32 * HAS_SIGNS) \
    VALUE(uint, FRAGMENT_WORDS, FRAGMENT_BITS / 32) \
    VALUE(uint, TAIL_BITS, FRAGMENT_BITS % 32) \
    VALUE(uint, GROUP_BITS, GROUP_KIND == GROUP_NONE ? 0 : GROUP_KIND <= GROUP_ODD4 ? 4 : 8) \
    VALUE(uint, GROUP_FIELD_BITS, 2 * GROUP_BITS << HAS_MIN) \
    VALUE(uint, BLOCK_FIELD_BITS, BLOCK_SPAN == 0 ? 0 : 32 << HAS_MIN) \
    VALUE(bool, HAS_CODES, CODE_KIND == CODE_INTEGER || CODE_KIND == CODE_TABLE) \
    VALUE(uint, DECODED_BITS, W_ACCESS == ACCESS_BLOCKS || CODE_KIND == CODE_TABLE ? 8 : CODE_BITS) \
    VALUE(uint, LOW_BITS, DECODED_BITS == 3 ? 2 : DECODED_BITS == 5 || DECODED_BITS == 6 ? 4 : DECODED_BITS) \
    VALUE(uint, HIGH_BITS, DECODED_BITS - LOW_BITS)
// clang-format on
DECODING_VALUES(DECLARE_LAYOUT_VALUE)

// 16 values of each of two rows. Tail and group are whole words, with neighbours' fields in them.
struct Fragment {
    uvec4 codes[8];
    uint tail, group;
    uvec2 block;
    uint slot;
};

// Two rows of a matrix. Packed: the row panel's first word, and the pair's number in the row panel.
// A view: the first element of each row.
#define RowPair uvec2

// ---- Packed weights ----------------------------------------------------------------------------

uint count_plane_words(uint field_bits, uint span) {
    return field_bits == 0 ? 0 : p.row_panel_tiles * (16 * field_bits / max(span, 1));
}

uint get_tails_start(RowPair rows) {
    return rows.x + p.row_panel_tiles * 32 * FRAGMENT_WORDS;
}

uint get_groups_start(RowPair rows) {
    return get_tails_start(rows) + count_plane_words(TAIL_BITS, FRAGMENT_COLUMNS);
}

uint get_blocks_start(RowPair rows) {
    return get_groups_start(rows) + count_plane_words(GROUP_FIELD_BITS, GROUP_SPAN);
}

// The field that a fragment falls in, among those of its tile.
uint get_field_index(uint span, uint slot) {
    return slot * FRAGMENT_COLUMNS / min(span, 64);
}

uint get_field_word_index(uint field_bits, uint span, uint tile, uint slot) {
    const uint first =
        span <= 64 ? tile * (16 * field_bits / span) : tile / (span / 64) * (field_bits / 4);
    return first + get_field_index(span, slot) * field_bits / 32;
}

uint extract_field(uint word, uint field_bits, uint span, uint slot) {
    return word >> get_field_index(span, slot) * field_bits % 32;
}

Fragment load_packed(RowPair rows, uint tile, uint quarter) {
    Fragment fragment;
    fragment.slot = TILE_FRAGMENTS * rows.y + quarter;
    UNROLL (uint i = 0; i < FRAGMENT_WORDS / 4; i++) {
        fragment.codes[i] =
            load_w_vec4(rows.x / 4 + fragment.slot + tile * 8 * FRAGMENT_WORDS + i * 32);
    }
    UNROLL (uint i = FRAGMENT_WORDS / 4 * 4; i < FRAGMENT_WORDS; i++) {
        fragment.codes[i / 4][i % 4] =
            load_w_word(rows.x + fragment.slot + tile * 32 * FRAGMENT_WORDS + i * 32);
    }
    if (TAIL_BITS != 0) {
        fragment.tail =
            load_w_word(get_tails_start(rows) +
                        get_field_word_index(TAIL_BITS, FRAGMENT_COLUMNS, tile, fragment.slot));
    }
    if (GROUP_BITS != 0) {
        fragment.group =
            load_w_word(get_groups_start(rows) +
                        get_field_word_index(GROUP_FIELD_BITS, GROUP_SPAN, tile, fragment.slot));
    }
    if (BLOCK_SPAN != 0) {
        const uint offset = get_blocks_start(rows) +
                            get_field_word_index(BLOCK_FIELD_BITS, BLOCK_SPAN, tile, fragment.slot);
        fragment.block = HAS_MIN != 0 ? load_w_pair(offset / 2) : uvec2(load_w_word(offset), 0);
    }
    return fragment;
}

// The powers of two that bring the two rows into f16's range.
ivec2 load_packed_exponents(RowPair rows) {
    const uint start = get_blocks_start(rows) + count_plane_words(BLOCK_FIELD_BITS, BLOCK_SPAN);
    const uint bytes = load_w_word(start + rows.y / 2) >> 16 * (rows.y % 2);
    return ivec2(bytes & 0xFF, bytes >> 8 & 0xFF) - 127;
}

// ---- Codes -------------------------------------------------------------------------------------
// A fragment has 16 pairs of values: 8 of its even row, then 8 of its odd row. `pair` is a constant
// wherever these are called, so all but the masks and shifts folds away.

uint get_fragment_word(Fragment fragment, uint index) {
    return fragment.codes[index / 4][index % 4];
}

uint replicate_halfword(uint halfword) {
    return halfword * 0x10001;
}

// The word of a table entry that holds a pair. Its code may straddle two words, or the tail.
uint load_table_word(Fragment fragment, uint pair) {
    const uint offset = 32 * HAS_SIGNS + 2 * pair / CODE_VALUES * CODE_BITS;
    const uint tail = extract_field(fragment.tail, TAIL_BITS, FRAGMENT_COLUMNS, fragment.slot);
    const uint low =
        offset / 32 == FRAGMENT_WORDS ? tail : get_fragment_word(fragment, offset / 32);
    const uint high =
        offset / 32 + 1 == FRAGMENT_WORDS ? tail : get_fragment_word(fragment, offset / 32 + 1);
    const uint overflow =
        TAIL_BITS != 0 && offset % 32 + CODE_BITS > 32 ? high << 32 - offset % 32 : 0;
    const uint code = (low >> offset % 32 | overflow) & (1u << CODE_BITS) - 1;
    const uvec2 entry = load_table_entry(code);
    return pair / 2 % 2 == 0 ? entry.x : entry.y;
}

// Codes are left this far up in their halfwords, which saves shifting most of them.
uint get_code_shift(uint pair) {
    return pair * LOW_BITS % 8;
}

// Where a pair's high bits are in their halfword.
uint get_high_bits_offset(uint pair) {
    const uint low_offset = pair * HIGH_BITS % 8 / max(HIGH_BITS, 1) * LOW_BITS;
    return (pair * HIGH_BITS & 8) + low_offset % 8 + low_offset / 8 * HIGH_BITS;
}

// A pair's codes, one in each half of the word, are `low & low_mask | high & high_mask`.
struct PairCodes {
    uint low, low_mask, high, high_mask;
};

PairCodes get_pair_codes(Fragment fragment, uint pair) {
    if (CODE_KIND == CODE_TABLE) {
        return PairCodes(load_table_word(fragment, pair) >> 8 * (pair % 2),
                         replicate_halfword(0xFF), 0, 0);
    }
    const uint low_offset = pair * LOW_BITS;
    PairCodes codes =
        PairCodes(get_fragment_word(fragment, low_offset / 16) >> (low_offset & 8),
                  replicate_halfword((1u << LOW_BITS) - 1 << get_code_shift(pair)), 0, 0);
    if (HIGH_BITS != 0) {
        const uint from = get_high_bits_offset(pair);
        const uint to = get_code_shift(pair) + LOW_BITS;
        const uint high = get_fragment_word(fragment, LOW_BITS + pair * HIGH_BITS / 16);
        codes.high = from > to ? high >> from - to : high << to - from;
        codes.high_mask = replicate_halfword((1u << HIGH_BITS) - 1 << to);
    }
    return codes;
}

// The codes, with `others` instead of all other bits.
uint insert_codes(PairCodes codes, uint others) {
    const uint low = codes.low & codes.low_mask | others;
    return HIGH_BITS == 0 ? low : codes.high & codes.high_mask | low;
}

// The codes, with any other bits around them.
uint join_codes(Fragment fragment, uint pair) {
    const PairCodes codes = get_pair_codes(fragment, pair);
    return HIGH_BITS == 0 ? codes.low : codes.low & codes.low_mask | codes.high & ~codes.low_mask;
}

// A pair's sign bits, where two f16 values have theirs.
uint get_pair_signs(Fragment fragment, uint pair) {
    return HAS_SIGNS == 0
               ? 0
               : get_fragment_word(fragment, 0) << 15 - pair & replicate_halfword(0x8000);
}

// A pair of 8 or 16-bit floats as f16 values. E4M3 comes out as f16, 256 times too small.
uint get_pair_halfwords(Fragment fragment, uint pair) {
    if (CODE_KIND != CODE_F8) {
        return get_fragment_word(fragment, pair);
    }
    const uint bytes = get_fragment_word(fragment, pair / 2) << 8 * (1 - pair % 2);
    const uint magnitudes = bytes >> 1 & replicate_halfword(0x3F80);
    const uint nans = magnitudes + replicate_halfword(0x80) & replicate_halfword(0x4000);
    return bytes & replicate_halfword(0x8000) | magnitudes | nans;
}

// ---- Scales and values -------------------------------------------------------------------------

// The field that starts at bit `offset`, as a float. Inserted in the mantissa of a power of two, it
// needs a subtraction instead of a conversion, which most GPUs run at a quarter of the rate or
// less.
float decode_field(uint word, uint offset, uint bits, float zero) {
    const uint shift = offset + bits > 23 ? 16 : 0;
    const uint base = 127 + 23 - (offset - shift) << 23;
    precise const float value =
        uintBitsToFloat(word >> shift & (1u << bits) - 1 << offset - shift | make_opaque(base)) -
        (uintBitsToFloat(base) + zero);
    return value;
}

// Field 0 and 1 are the rows' scales, 2 and 3 their mins.
float decode_group_field(Fragment fragment, uint field) {
    const uint word = extract_field(fragment.group, GROUP_FIELD_BITS, GROUP_SPAN, fragment.slot);
    const uint byte = word >> 8 * field & 0xFF;
    switch (GROUP_KIND) {
    case GROUP_U4: return decode_field(word, 4 * field, 4, 0);
    case GROUP_ODD4: return decode_field(word, 4 * field, 4, -0.5) * 0.25;
    case GROUP_I8:
        return HAS_MIN != 0 ? decode_field(word, 8 * field, 8, 0)
                            : decode_field(word ^ 0x80808080, 8 * field, 8, 128);
    case GROUP_E8M0: return uintBitsToFloat(byte < 2 ? 0x00200000u << byte : byte - 1 << 23);
    case GROUP_E4M3: return byte == 0x7F ? 0 : unpack_f16((byte & 0x7F) << 7).x * 128;
    }
    return 1;
}

// Of the even row and the odd row.
struct FragmentScales {
    vec2 scale, min;
};

FragmentScales decode_scales(Fragment fragment) {
    FragmentScales scales = FragmentScales(vec2(CODE_KIND == CODE_F8 ? 256 : 1), vec2(0));
    if (BLOCK_SPAN != 0) {
        scales.scale = unpack_f16(fragment.block.x);
        scales.min = HAS_MIN != 0 ? unpack_f16(fragment.block.y) : vec2(0);
    }
    if (GROUP_KIND != GROUP_NONE) {
        scales.scale *= vec2(decode_group_field(fragment, 0), decode_group_field(fragment, 1));
        scales.min *= HAS_MIN != 0
                          ? vec2(decode_group_field(fragment, 2), decode_group_field(fragment, 3))
                          : vec2(0);
    }
    return scales;
}

// A pair's values before scaling.
vec2 decode_pair_values(Fragment fragment, uint pair) {
    if (CODE_KIND == CODE_F32) {
        return uintBitsToFloat(uvec2(get_fragment_word(fragment, 2 * pair),
                                     get_fragment_word(fragment, 2 * pair + 1)));
    }
    if (!HAS_CODES) {
        return unpack_16_bit_floats(CODE_KIND == CODE_BF16 ? CODE_BF16 : CODE_F16,
                                    get_pair_halfwords(fragment, pair));
    }
    if (CODE_VALUES == 2) {
        return unpackHalf2x16(load_table_word(fragment, pair)); // integers, so never subnormal
    }
    const uint codes = join_codes(fragment, pair);
    const vec2 values =
        vec2(decode_field(codes, get_code_shift(pair), DECODED_BITS, CODE_ZERO),
             decode_field(codes, 16 + get_code_shift(pair), DECODED_BITS, CODE_ZERO));
    const uint signs = get_pair_signs(fragment, pair);
    return uintBitsToFloat(floatBitsToUint(values) ^ uvec2(signs << 16, signs & 0x80000000));
}

// Scaling each weight, rather than their sum, keeps every intermediate as large as the product it
// stands for.
vec2 decode_pair_weights(Fragment fragment, FragmentScales scales, uint pair) {
    const float scale = pair < 8 ? scales.scale.x : scales.scale.y;
    precise vec2 weights;
    if (CODE_KIND == CODE_INTEGER && GROUP_KIND == GROUP_NONE && HAS_MIN == 0) {
        // Codes biased by at most 2^10 have 11 bits, as a lone f16 scale has. So subtracting and
        // scaling can be one step, which is exact whether or not the device fuses it.
        const uint codes = join_codes(fragment, pair);
        const uint base = 127 + 10 - get_code_shift(pair) << 23;
        const uint mask = (1u << DECODED_BITS) - 1 << 13 + get_code_shift(pair);
        const vec2 biased =
            uintBitsToFloat(uvec2(codes << 13, codes >> 3) & mask | make_opaque(base));
        weights = fma(biased, vec2(scale), vec2(-(uintBitsToFloat(base) + CODE_ZERO) * scale));
    } else if (HAS_MIN != 0) {
        weights = fma(decode_pair_values(fragment, pair), vec2(scale),
                      vec2(pair < 8 ? scales.min.x : scales.min.y));
    } else {
        weights = decode_pair_values(fragment, pair) * scale;
    }
    return weights;
}

// Weights 4i to 4i + 3 of the even (0) or odd (1) row.
vec4 decode_weights4(Fragment fragment, FragmentScales scales, uint row, uint i) {
    return vec4(decode_pair_weights(fragment, scales, 8 * row + 2 * i),
                decode_pair_weights(fragment, scales, 8 * row + 2 * i + 1));
}
