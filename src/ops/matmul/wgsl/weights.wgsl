// Loads fragments of weights, packed (see weights/pack.h) or from a view, and decodes them exactly
// to f32. Loading does no arithmetic on what it loads, so that a kernel can load far ahead without
// waiting.

#define FRAGMENT_BITS 32 / CODE_VALUES * CODE_BITS + 32 * HAS_SIGNS
#define FRAGMENT_WORDS FRAGMENT_BITS / 32
#define TAIL_BITS FRAGMENT_BITS % 32
#define GROUP_BITS GROUP_KIND == GROUP_NONE ? 0 : GROUP_KIND <= GROUP_ODD4 ? 4 : 8
#define GROUP_FIELD_BITS 2 * GROUP_BITS * (1 + HAS_MIN)
#define BLOCK_FIELD_BITS BLOCK_SPAN ? 32 * (1 + HAS_MIN) : 0
#define HAS_CODES CODE_KIND == CODE_INTEGER || CODE_KIND == CODE_TABLE
#define FRAGMENT_VEC4S HAS_CODES ? 2 : FRAGMENT_WORDS / 4

// 16 values of each of two rows. Tail and group are whole words, with neighbours' fields in them.
struct Fragment {
    codes: array<vec4u, FRAGMENT_VEC4S>,
    tail: u32,
    group: u32,
    block: vec2u,
    slot: u32,
}

// The field that a fragment falls in, among those of its tile.
fn get_field_index(span: u32, slot: u32) -> u32 {
    return slot * FRAGMENT_COLUMNS / min(span, 64);
}

fn extract_field(word: u32, field_bits: u32, span: u32, slot: u32) -> u32 {
    return word >> (get_field_index(span, slot) * field_bits % 32);
}

// ---- Packed weights ----------------------------------------------------------------------------

#if W_ACCESS == ACCESS_PACKED

fn count_plane_words(field_bits: u32, span: u32) -> u32 {
    return p.row_panel_tiles * (16 * field_bits / max(span, 1));
}

fn get_tails_start(rows: RowPair) -> u32 {
    return rows.x + p.row_panel_tiles * 32 * FRAGMENT_WORDS;
}

fn get_groups_start(rows: RowPair) -> u32 {
    return get_tails_start(rows) + count_plane_words(TAIL_BITS, FRAGMENT_COLUMNS);
}

fn get_blocks_start(rows: RowPair) -> u32 {
    return get_groups_start(rows) + count_plane_words(GROUP_FIELD_BITS, GROUP_SPAN);
}

fn get_field_word_index(field_bits: u32, span: u32, tile: u32, slot: u32) -> u32 {
    let first = tile / max(span / 64, 1) * (16 * field_bits / min(span, 64));
    return first + get_field_index(span, slot) * field_bits / 32;
}

fn load_fragment(rows: RowPair, tile_in_k: u32, quarter: u32) -> Fragment {
    let tile = p.first_tile + tile_in_k;
    var fragment: Fragment;
    fragment.slot = TILE_FRAGMENTS * rows.y + quarter;
    #unroll i, FRAGMENT_WORDS / 4
        fragment.codes[i] =
            load_w_vec4(rows.x / 4 + fragment.slot + tile * 8 * FRAGMENT_WORDS + i * 32);
    #end
    #unroll i, FRAGMENT_WORDS % 4
        const word = FRAGMENT_WORDS / 4 * 4 + i;
        fragment.codes[word / 4][i] =
            load_w_word(rows.x + fragment.slot + tile * 32 * FRAGMENT_WORDS + word * 32);
    #end
    #if TAIL_BITS
        fragment.tail = load_w_word(get_tails_start(rows) + get_field_word_index(TAIL_BITS,
            FRAGMENT_COLUMNS, tile, fragment.slot));
    #end
    #if GROUP_BITS
        fragment.group =
            load_w_word(get_groups_start(rows) + get_field_word_index(GROUP_FIELD_BITS, GROUP_SPAN,
                                                                  tile, fragment.slot));
    #end
    #unroll i, BLOCK_FIELD_BITS / 32
        fragment.block[i] =
            load_w_word(get_blocks_start(rows) + get_field_word_index(BLOCK_FIELD_BITS, BLOCK_SPAN,
                                                                  tile, fragment.slot) + i);
    #end
    return fragment;
}

// The powers of two that bring the two rows into f16's range.
fn load_packed_exponents(rows: RowPair) -> vec2i {
    let start = get_blocks_start(rows) + count_plane_words(BLOCK_FIELD_BITS, BLOCK_SPAN);
    let bytes = extract_halfword(load_w_word(start + rows.y / 2), rows.y);
    return vec2i(vec2u(bytes & 0xFF, bytes >> 8)) - 127;
}

// ---- Views -------------------------------------------------------------------------------------

#elif W_ACCESS == ACCESS_BLOCKS

// A block is an f16 scale, then either 32 signed bytes, or 16 bytes whose low nibbles come first.
// Both become fragments of 8-bit codes.
fn load_block_codes(block_start: u32, second_half: u32) -> vec4u {
    let first = block_start + 1 + select(0u, 8 * second_half, CODE_BITS == 8);
    let offset = first / 2;
    var codes = vec4u(load_w_word(offset), load_w_word(offset + 1), load_w_word(offset + 2),
                      load_w_word(offset + 3));
    let next = vec4u(codes.yzw, load_w_word(offset + 3 + first % 2));
    codes = select(codes, (codes >> vec4u(16)) | (next << vec4u(16)), first % 2 != 0);
    #if CODE_BITS == 8
        codes ^= vec4u(0x80808080);
    #else
        codes = (codes >> vec4u(4 * second_half)) & vec4u(0x0F0F0F0F);
    #end
    return (codes & vec4u(0xFF0000FF)) | ((codes << vec4u(8)) & vec4u(0x00FF0000)) |
           ((codes >> vec4u(8)) & vec4u(0x0000FF00));
}

fn load_fragment(rows: RowPair, tile: u32, quarter: u32) -> Fragment {
    let column = (tile * TILE_FRAGMENTS + quarter) * FRAGMENT_COLUMNS;
    let starts = rows + min(column, p.k - 1) / 32 * (1 + 2 * CODE_BITS);
    var fragment: Fragment;
    #unroll row, 2
        fragment.codes[row] = load_block_codes(starts[row], quarter % 2);
        fragment.block.x |= extract_halfword(load_w_word(starts[row] / 2), starts[row]) << (16 * row);
    #end
    fragment.block.x = select(0u, fragment.block.x, column < p.k);
    return fragment;
}

#else

fn load_floats(row_start: u32, column: u32) -> Values {
    #define KIND CODE_KIND
    #define ACCESS W_ACCESS
    #if ACCESS == ACCESS_SCALAR
        let source = &w_words;
    #else
        let source = &w_vec4s;
    #end
    let column_stride = select(1u, p.w_stride, has_flag(FLAG_W_TRANSPOSED));
    #include load_values.wgsl
}

fn load_fragment(rows: RowPair, tile: u32, quarter: u32) -> Fragment {
    var fragment: Fragment;
    #unroll row, 2
        let values = load_floats(rows[row], (tile * TILE_FRAGMENTS + quarter) * FRAGMENT_COLUMNS);
        #unroll i, FRAGMENT_VEC4S / 2
            fragment.codes[row * FRAGMENT_VEC4S / 2 + i] = values[i];
        #end
    #end
    return fragment;
}

#end

// ---- Codes -------------------------------------------------------------------------------------
// A fragment has 16 pairs of values: 8 of its even row, then 8 of its odd row. `pair` is a constant
// wherever these are called, so all but the masks and shifts folds away.

#define DECODED_BITS W_ACCESS == ACCESS_BLOCKS || CODE_KIND == CODE_TABLE ? 8 : CODE_BITS
#define LOW_BITS DECODED_BITS == 3 ? 2 : DECODED_BITS == 5 || DECODED_BITS == 6 ? 4 : DECODED_BITS
#define HIGH_BITS DECODED_BITS - LOW_BITS

fn get_fragment_word(fragment: Fragment, index: u32) -> u32 {
    #if TAIL_BITS
        if index == FRAGMENT_WORDS {
            return extract_field(fragment.tail, TAIL_BITS, FRAGMENT_COLUMNS, fragment.slot);
        }
    #end
    return fragment.codes[index / 4][index % 4];
}

fn replicate_halfword(halfword: u32) -> u32 {
    return halfword * 0x10001;
}

fn mask(bits: u32, offset: u32) -> u32 {
    return ((1u << bits) - 1) << offset;
}

// Codes are left this far up in their halfwords, which saves shifting most of them.
fn get_code_shift(pair: u32) -> u32 {
    return pair * LOW_BITS % 8;
}

// Moves the bits at `offset` to `to`. WGSL shifts modulo 32, so the unused side does no harm.
fn move_bits(word: u32, offset: u32, to: u32) -> u32 {
    return select(word << (to - offset), word >> (offset - to), offset > to);
}

#if CODE_KIND == CODE_TABLE

// The word of a table entry that holds a pair.
fn load_table_word(fragment: Fragment, pair: u32) -> u32 {
    let offset = 32 * HAS_SIGNS + 2 * pair / CODE_VALUES * CODE_BITS;
    var code = get_fragment_word(fragment, offset / 32) >> (offset % 32);
    if offset % 32 + CODE_BITS > 32 {
        code |= get_fragment_word(fragment, offset / 32 + 1) << (32 - offset % 32);
    }
    code &= mask(CODE_BITS, 0);
    return load_w_word(select(code, 2 * code + pair / 2 % 2, CODE_VALUES == 8));
}

// A pair's codes, one in each half of the word, with other bits around them.
fn get_pair_codes(fragment: Fragment, pair: u32) -> u32 {
    return load_table_word(fragment, pair) >> (8 * (pair % 2));
}

#elif CODE_KIND == CODE_INTEGER

fn get_pair_codes(fragment: Fragment, pair: u32) -> u32 {
    let low_offset = pair * LOW_BITS;
    let low = get_fragment_word(fragment, low_offset / 16) >> (low_offset & 8);
    #if HIGH_BITS
        let in_byte = pair * HIGH_BITS % 8 / HIGH_BITS * LOW_BITS;
        let high_offset = ((pair * HIGH_BITS) & 8) + in_byte % 8 + in_byte / 8 * HIGH_BITS;
        let high =
            move_bits(get_fragment_word(fragment, LOW_BITS + pair * HIGH_BITS / 16), high_offset,
                             get_code_shift(pair) + LOW_BITS);
        let low_mask = replicate_halfword(mask(LOW_BITS, get_code_shift(pair)));
        return (low & low_mask) | (high & ~low_mask);
    #else
        return low;
    #end
}

#else

// A pair of 8 or 16-bit floats as f16 values. E4M3 comes out as f16, 256 times too small.
fn get_pair_halfwords(fragment: Fragment, pair: u32) -> u32 {
    #if CODE_KIND == CODE_F8
        let bytes = get_fragment_word(fragment, pair / 2) << (8 * (1 - pair % 2));
        let magnitudes = (bytes >> 1) & replicate_halfword(0x3F80);
        let nans = (magnitudes + replicate_halfword(0x80)) & replicate_halfword(0x4000);
        return (bytes & replicate_halfword(0x8000)) | magnitudes | nans;
    #else
        return get_fragment_word(fragment, pair);
    #end
}

#end

// A pair's sign bits, where two f16 values have theirs.
fn get_pair_signs(fragment: Fragment, pair: u32) -> u32 {
    return (fragment.codes[0].x << (15 - pair)) & replicate_halfword(0x8000 * HAS_SIGNS);
}

// ---- Scales and values -------------------------------------------------------------------------

// The field that starts at bit `offset`, as a float. Inserted in the mantissa of a power of two, it
// needs a subtraction instead of a conversion, which most GPUs run at a quarter of the rate or
// less. WGSL may multiply by the scale before it subtracts. So the field's byte goes high in the
// mantissa, where the power is at most 2^10 and little would cancel.
fn decode_field(word: u32, offset: u32, bits: u32, zero: f32) -> f32 {
    return get_biased_field(word, offset, bits) - (get_field_bias(offset) + zero);
}

fn get_field_bias(offset: u32) -> f32 {
    return bitcast<f32>((127 + 10 - offset % 8) << 23);
}

// The field plus its power.
fn get_biased_field(word: u32, offset: u32, bits: u32) -> f32 {
    let field = move_bits(word, offset / 8 * 8, 13) & mask(bits, 13 + offset % 8);
    return bitcast<f32>(field | make_opaque(bitcast<u32>(get_field_bias(offset))));
}

// Field 0 and 1 are the rows' scales, 2 and 3 their mins.
fn decode_group_field(fragment: Fragment, field: u32) -> f32 {
    let word = extract_field(fragment.group, GROUP_FIELD_BITS, GROUP_SPAN, fragment.slot);
    let byte = (word >> (8 * field)) & 0xFF;
    #if GROUP_KIND == GROUP_U4
        return decode_field(word, 4 * field, 4, 0);
    #elif GROUP_KIND == GROUP_ODD4
        return decode_field(word, 4 * field, 4, -0.5) * 0.25;
    #elif GROUP_KIND == GROUP_I8 && HAS_MIN
        return decode_field(word, 8 * field, 8, 0);
    #elif GROUP_KIND == GROUP_I8
        return decode_field(word ^ 0x80808080, 8 * field, 8, 128);
    #elif GROUP_KIND == GROUP_E8M0
        return bitcast<f32>(select((byte - 1) << 23, 0x00200000u << byte, byte < 2));
    #elif GROUP_KIND == GROUP_E4M3
        return select(unpack_f16((byte & 0x7F) << 7).x * 128, 0.0, byte == 0x7F);
    #else
        return 1;
    #end
}

// Of the even row and the odd row.
struct FragmentScales {
    scale: vec2f,
    min: vec2f,
}

fn decode_scales(fragment: Fragment) -> FragmentScales {
    var result = FragmentScales(vec2f(select(1.0, 256.0, CODE_KIND == CODE_F8)), vec2f(0));
    #if BLOCK_SPAN
        result = FragmentScales(unpack_f16(fragment.block.x), unpack_f16(fragment.block.y));
    #end
    #if GROUP_BITS
        result.scale *= vec2f(decode_group_field(fragment, 0), decode_group_field(fragment, 1));
    #end
    #if GROUP_BITS && HAS_MIN
        result.min *= vec2f(decode_group_field(fragment, 2), decode_group_field(fragment, 3));
    #end
    return result;
}

// A pair's values before scaling.
fn decode_pair_values(fragment: Fragment, pair: u32) -> vec2f {
    #if CODE_KIND == CODE_F32
        return bitcast<vec2f>(vec2u(get_fragment_word(fragment, 2 * pair),
                                    get_fragment_word(fragment, 2 * pair + 1)));
    #elif !HAS_CODES
        const kind = select(CODE_F16, CODE_BF16, CODE_KIND == CODE_BF16);
        return unpack_16_bit_floats(kind, get_pair_halfwords(fragment, pair));
    #elif CODE_VALUES == 2
        return unpack2x16float(load_table_word(fragment, pair)); // integers, so never subnormal
    #else
        let codes = get_pair_codes(fragment, pair);
        let values = vec2f(decode_field(codes, get_code_shift(pair), DECODED_BITS, f32(CODE_ZERO)),
                           decode_field(codes, 16 + get_code_shift(pair), DECODED_BITS,
                                        f32(CODE_ZERO)));
        let signs = get_pair_signs(fragment, pair);
        return bitcast<vec2f>(bitcast<vec2u>(values) ^ vec2u(signs << 16, signs & 0x80000000));
    #end
}

// Scaling each weight, rather than their sum, keeps every intermediate as large as the product it
// stands for.
fn decode_pair_weights(fragment: Fragment, fragment_scales: FragmentScales, pair: u32) -> vec2f {
    let scale = fragment_scales.scale[pair / 8];
    #if CODE_KIND == CODE_INTEGER && !GROUP_BITS && !HAS_MIN
        // Biased codes and a lone f16 scale have 11 bits each. So subtracting and scaling can be
        // one step, which is exact whether or not the device fuses it.
        let codes = get_pair_codes(fragment, pair);
        let offset = get_code_shift(pair);
        let biased = vec2f(get_biased_field(codes, offset, DECODED_BITS),
                           get_biased_field(codes, 16 + offset, DECODED_BITS));
        return fma(biased, vec2f(scale), vec2f(-(get_field_bias(offset) + f32(CODE_ZERO)) * scale));
    #elif HAS_MIN
        return fma(decode_pair_values(fragment, pair), vec2f(scale),
                   vec2f(fragment_scales.min[pair / 8]));
    #else
        return decode_pair_values(fragment, pair) * scale;
    #end
}

// Weights 4i to 4i + 3 of the even (0) or odd (1) row.
fn decode_weights4(fragment: Fragment, fragment_scales: FragmentScales, row: u32, i: u32) -> vec4f {
    return vec4f(decode_pair_weights(fragment, fragment_scales, 8 * row + 2 * i),
                 decode_pair_weights(fragment, fragment_scales, 8 * row + 2 * i + 1));
}
