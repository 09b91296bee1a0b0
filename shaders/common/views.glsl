// Loads and stores the elements of tensor views, of any layout and element type.

uint get_element_kind(uint slot) {
    return ELEMENT_KINDS >> 4 * slot & 15;
}

bool has_operand(uint slot) {
    return get_element_kind(slot) != ELEMENT_NONE;
}

bool is_aligned(uint slot) {
    return (BINDING_MODES >> 4 * slot & MODE_ALIGNED) != 0;
}

uint divide_up(uint value, uint divisor) {
    return (value + divisor - 1) / divisor;
}

bool has_16_bit_floats(uint slot) {
    return get_element_kind(slot) == ELEMENT_F16 || get_element_kind(slot) == ELEMENT_BF16;
}

bool has_blocks(uint slot) {
    return get_element_kind(slot) >= ELEMENT_BLOCK4;
}

uint load_halfword(uint slot, uint index) {
    return load_word(slot, index / 2) >> 16 * (index % 2) & 0xFFFF;
}

void store_halfword(uint slot, uint index, uint bits) {
    store_bits(slot, index / 2, 0xFFFFu << 16 * (index % 2), bits << 16 * (index % 2));
}

vec2 unpack_pair(uint slot, uint word) {
    return get_element_kind(slot) == ELEMENT_F16
               ? unpack_f16(word)
               : uintBitsToFloat(uvec2(word << 16, word & 0xFFFF0000u));
}

uint round_to_16_bits(uint slot, float value) {
    return get_element_kind(slot) == ELEMENT_F16 ? round_to_f16_bits(value)
                                                 : round_to_bf16_bits(value);
}

uint pack_pair(uint slot, vec2 values) {
    return round_to_16_bits(slot, values.x) | round_to_16_bits(slot, values.y) << 16;
}

// Of a floating-point type.
float load_element(uint slot, uint index) {
    if (has_16_bit_floats(slot)) {
        return unpack_pair(slot, load_halfword(slot, index)).x;
    }
    return uintBitsToFloat(load_word(slot, index));
}

// Four elements from `index` on, which is a multiple of 4, of an operand that is_aligned().
vec4 load_aligned_vec4(uint slot, uint index) {
    if (has_16_bit_floats(slot)) {
        const uvec2 words = load_words2(slot, index / 4);
        return vec4(unpack_pair(slot, words.x), unpack_pair(slot, words.y));
    }
    return uintBitsToFloat(load_words4(slot, index / 4));
}

// Not for an output that is_aligned(), which takes store_vec4(): see shader.scalar_slots.
void store_element(uint slot, uint index, float value) {
    if (has_16_bit_floats(slot)) {
        store_halfword(slot, index, round_to_16_bits(slot, value));
    } else {
        store_word(slot, index, floatBitsToUint(value));
    }
}

// Of I32 or I64. A value that is negative or exceeds 32 bits gives one of 2^31 or more.
uint load_index(uint slot, uint index) {
    if (get_element_kind(slot) == ELEMENT_I64) {
        const uvec2 words = load_words2(slot, index);
        return words.y == 0 ? words.x : 0xFFFFFFFFu;
    }
    return load_word(slot, index);
}

// Four values of the block at halfword `offset`, from `column` on, which is a multiple of 4.
vec4 load_block_vec4(uint slot, uint offset, uint column) {
    const bool has_nibbles = get_element_kind(slot) == ELEMENT_BLOCK4;
    const uint first = offset + 1 + (has_nibbles ? column % 16 : column) / 2;
    const uint word = load_halfword(slot, first) | load_halfword(slot, first + 1) << 16;
    const uvec4 bytes = uvec4(word, word >> 8, word >> 16, word >> 24) & 0xFFu;
    const vec4 codes =
        has_nibbles ? vec4(bytes >> column / 16 * 4 & 15u) - 8.0 : vec4(bytes ^ 0x80u) - 128.0;
    return codes * unpack_f16(load_halfword(slot, offset)).x;
}

// ---- Rows ---------------------------------------------------------------------------------------

struct Row {
    uint offset, stride, size;
};

// The index of a row along dimensions 1 to 3, from its number in a tensor of these sizes.
uvec3 get_row_index(uint row_number, uvec4 sizes) {
    if (row_number < sizes.y) {
        return uvec3(row_number, 0, 0); // without a division
    }
    const uint matrix_number = row_number / sizes.y;
    return uvec3(row_number % sizes.y, matrix_number % sizes.z, matrix_number / sizes.z);
}

Row get_row(uint offset, uvec4 sizes, uvec4 strides, uvec3 index) {
    Row row;
    row.offset = offset + index.x * strides.y + index.y * strides.z + index.z * strides.w;
    row.stride = strides.x;
    row.size = sizes.x;
    return row;
}

Row get_broadcast_row(uint offset, uvec4 sizes, uvec4 strides, uvec3 index) {
    return get_row(offset, sizes, strides, index % sizes.yzw);
}

// Four elements from `column` on, which is a multiple of 4. Columns past the row wrap around.
vec4 load_vec4(uint slot, Row row, uint column) {
    if (has_blocks(slot)) {
        return load_block_vec4(slot, row.offset + column % row.size / 32 * row.stride, column % 32);
    }
    if (is_aligned(slot)) {
        return load_aligned_vec4(slot,
                                 row.offset + (column < row.size ? column : column % row.size));
    }
    vec4 values;
    UNROLL (uint i = 0; i < 4; i++) {
        values[i] = load_element(slot, row.offset + (column + i) % row.size * row.stride);
    }
    return values;
}

// Skips columns past the row, in which the first one lies.
void store_vec4(uint slot, Row row, uint column, vec4 values) {
    if (!is_aligned(slot)) {
        UNROLL (uint i = 0; i < 4; i++) {
            if (column + i < row.size) {
                store_element(slot, row.offset + (column + i) * row.stride, values[i]);
            }
        }
    } else if (has_16_bit_floats(slot)) {
        store_words2(slot, (row.offset + column) / 4,
                     uvec2(pack_pair(slot, values.xy), pack_pair(slot, values.zw)));
    } else {
        store_words4(slot, (row.offset + column) / 4, floatBitsToUint(values));
    }
}
