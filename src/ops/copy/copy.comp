// All data movement. A workgroup owns a tile of columns in one or more rows. An invocation locates
// its row once, and then moves one or two vectors, or one block, with all loads before the first
// store. A vector has four elements if Y is aligned, and otherwise one, which keeps stores
// coalesced.
//
// Elements travel as integers: unchanged between operands of one type, and otherwise as f32 bits.
#include "ops/copy/interface.h"

#define PARAMETERS COPY_PARAMETERS
#define CONSTANTS COPY_CONSTANTS
#include "common/portable.glsl"

#include "common/division.glsl"
#include "common/quantize.glsl"

COPY_OPERANDS(DECLARE_NAME)
COPY_MAPPINGS(DECLARE_NAME)
COPY_LIMITS(DECLARE_NAME)

bool has_second_input() {
    return MAPPING == MAPPING_WINDOW && has_operand(COPY_EXTRA);
}

bool converts_elements() {
    return get_element_kind(COPY_X) != get_element_kind(COPY_Y) ||
           (has_second_input() && get_element_kind(COPY_EXTRA) != get_element_kind(COPY_Y));
}

uint get_log2_vector_width() {
    return has_blocks(COPY_Y) ? 5u : is_aligned(COPY_Y) ? 2u : 0u;
}

uint get_vector_width() {
    return 1u << get_log2_vector_width();
}

uvec3 wrap_row_index(uvec3 index) {
    return uvec3(divide_index(index.x, p.input_sizes.y).y, divide_index(index.y, p.input_sizes.z).y,
                 divide_index(index.z, p.input_sizes.w).y);
}

// ---- Loads --------------------------------------------------------------------------------------

// The offsets of an invocation's row in each operand.
struct RowOffsets {
    uint y, x, extra;
    bool has_x; // if not, the row is outside the window or the table
};

uint widen_halfword(uint slot, uint bits) {
    return converts_elements() ? floatBitsToUint(unpack_pair(slot, bits).x) : bits;
}

// From a block, or from an operand that is_aligned().
uvec4 load_contiguous(uint slot, uint row_offset, uint column) {
    if (slot == COPY_X && has_blocks(slot)) {
        return floatBitsToUint(
            load_block_vec4(slot, row_offset + column / 32 * p.x_strides.x, column % 32));
    }
    if (!has_16_bit_floats(slot)) {
        return load_words4(slot, (row_offset + column) / 4);
    }
    const uvec2 words = load_words2(slot, (row_offset + column) / 4);
    return converts_elements()
               ? floatBitsToUint(vec4(unpack_pair(slot, words.x), unpack_pair(slot, words.y)))
               : uvec4(words.x & 0xFFFFu, words.x >> 16, words.y & 0xFFFFu, words.y >> 16);
}

uint load_scalar(uint slot, uint index) {
    return has_16_bit_floats(slot) ? widen_halfword(slot, load_halfword(slot, index))
                                   : load_word(slot, index);
}

uint get_x_column(uint column) {
    return MAPPING == MAPPING_REPEAT   ? divide_index(column, p.input_sizes.x).y
           : MAPPING == MAPPING_WINDOW ? column - p.origin.x
                                       : column;
}

bool is_in_x(RowOffsets rows, uint x_column) {
    return rows.has_x && (MAPPING != MAPPING_WINDOW || x_column < p.input_sizes.x);
}

uvec4 load_vector(RowOffsets rows, uint column) {
    const bool is_contiguous = get_vector_width() > 1 && is_aligned(COPY_X) &&
                               (!has_second_input() || is_aligned(COPY_EXTRA));
    uvec4 values = uvec4(0);
    if (is_contiguous || has_blocks(COPY_X)) {
        const uint x_column = get_x_column(column);
        if (is_in_x(rows, x_column)) {
            values = load_contiguous(COPY_X, rows.x, x_column & ~3u);
        } else if (has_second_input()) {
            values = load_contiguous(COPY_EXTRA, rows.extra, column);
        }
        return get_vector_width() > 1 ? values : uvec4(values[column % 4]);
    }
    for (uint i = 0; i < min(get_vector_width(), 4u); i++) {
        const uint x_column = get_x_column(column + i);
        if (is_in_x(rows, x_column)) {
            values[i] = load_scalar(COPY_X, rows.x + x_column * p.x_strides.x);
        } else if (has_second_input()) {
            values[i] = load_scalar(COPY_EXTRA, rows.extra + (column + i) * p.extra_strides.x);
        }
    }
    return values;
}

// ---- Stores -------------------------------------------------------------------------------------

void store_vector(uint row_offset, uint column, uvec4 loaded) {
    uvec4 values = loaded;
    if (has_16_bit_floats(COPY_Y) && converts_elements()) {
        for (uint i = 0; i < 4; i++) {
            values[i] = round_to_16_bits(COPY_Y, uintBitsToFloat(values[i]));
        }
    }
    const uint index = row_offset + column * p.y_strides.x;
    if (is_aligned(COPY_Y) && has_16_bit_floats(COPY_Y)) {
        store_words2(COPY_Y, index / 4, values.xz | values.yw << 16);
    } else if (is_aligned(COPY_Y)) {
        store_words4(COPY_Y, index / 4, values);
    } else if (has_16_bit_floats(COPY_Y)) {
        store_halfword(COPY_Y, index, values.x);
    } else {
        store_word(COPY_Y, index, values.x);
    }
}

// ---- Blocks -------------------------------------------------------------------------------------

struct Block {
    uint scale_bits;
    uint codes[8];
};

uint count_code_words() {
    return get_element_kind(COPY_Y) == ELEMENT_BLOCK4 ? 4u : 8u;
}

Block load_block(uint offset) {
    Block block;
    block.scale_bits = load_halfword(COPY_X, offset);
    for (uint i = 0; i < 8; i++) {
        const uint index = offset + 1 + 2 * (i % count_code_words());
        block.codes[i] = load_halfword(COPY_X, index) | load_halfword(COPY_X, index + 1) << 16;
    }
    return block;
}

Block quantize_block(RowOffsets rows, uint column) {
    const bool has_nibbles = get_element_kind(COPY_Y) == ELEMENT_BLOCK4;
    uvec4 values[8];
    uint largest = 0;
    for (uint i = 0; i < 8; i++) {
        values[i] = load_vector(rows, column + 4 * i);
        largest = select_largest(largest, select_largest(select_largest(values[i].x, values[i].y),
                                                         select_largest(values[i].z, values[i].w)));
    }
    const BlockScale scale = get_block_scale(has_nibbles, largest);
    Block block;
    block.scale_bits = scale.f16_bits;
    for (uint i = 0; i < 8; i++) {
        block.codes[i] = 0;
        for (uint j = 0; j < 4; j++) {
            block.codes[i] |=
                quantize_value(has_nibbles, uintBitsToFloat(values[i][j]), scale.inverse) << 8 * j;
        }
    }
    for (uint i = 0; has_nibbles && i < 4; i++) {
        block.codes[i] |= block.codes[i + 4] << 4;
    }
    return block;
}

// A block is an odd number of halfwords, so it shares its first or last word with a neighbour.
void store_block(uint offset, Block block) {
    const bool is_odd = offset % 2 != 0;
    uint carry = block.scale_bits;
    for (uint i = 0; i < count_code_words(); i++) {
        store_word(COPY_Y, (offset + 1) / 2 + i,
                   is_odd ? block.codes[i] : carry | block.codes[i] << 16);
        carry = block.codes[i] >> 16;
    }
    store_halfword(COPY_Y, is_odd ? offset : offset + 2 * count_code_words(),
                   is_odd ? block.scale_bits : carry);
}

// ---- Rows ---------------------------------------------------------------------------------------

uint get_row_offset(uint offset, uvec4 strides, uvec3 index) {
    return get_row(offset, p.sizes, strides, index).offset;
}

// Counted from the first row that is bound.
uint load_table_row(uvec3 index) {
    const uvec3 wrapped = MAPPING == MAPPING_SCATTER ? wrap_row_index(index) : index;
    const uint row =
        load_index(COPY_EXTRA, get_row_offset(p.extra_offset, p.extra_strides, wrapped));
    return row < 0x80000000u ? row - p.origin.y : 0xFFFFFFFFu;
}

// Moves 4 x 4 elements through registers. A subgroup covers whole sectors on both sides.
void transpose_tile(uvec3 index, uint column) {
    uvec4 values[4];
    for (uint i = 0; i < 4; i++) {
        const uvec3 x_index = uvec3(column + i, index.yz);
        values[i] =
            load_contiguous(COPY_X, get_row_offset(p.x_offset, p.x_strides, x_index), index.x);
    }
    for (uint i = 0; i < 4; i++) {
        store_vector(get_row_offset(p.y_offset, p.y_strides, uvec3(index.x + i, index.yz)), column,
                     uvec4(values[0][i], values[1][i], values[2][i], values[3][i]));
    }
}

void copy_row(uvec3 index, uint first_column, uint column_step) {
    uvec3 x_index = index;
    uvec3 y_index = index;
    RowOffsets rows;
    rows.has_x = true;
    bool is_stored = true;
    if (MAPPING == MAPPING_REPEAT) {
        x_index = wrap_row_index(index);
    } else if (MAPPING == MAPPING_WINDOW) {
        x_index = index - p.origin.yzw;
        rows.has_x = all(lessThan(x_index, p.input_sizes.yzw));
    } else if (MAPPING == MAPPING_GATHER) {
        x_index.x = load_table_row(index);
        rows.has_x = x_index.x < p.table_row_count;
        is_stored = rows.has_x || p.origin.y == 0; // later parts overwrite the first one's zeros
    } else if (MAPPING == MAPPING_SCATTER) {
        y_index.x = load_table_row(index);
        is_stored = y_index.x < p.table_row_count;
    }
    rows.y = get_row_offset(p.y_offset, p.y_strides, y_index);
    rows.x = get_row_offset(p.x_offset, p.x_strides, x_index);
    rows.extra = get_row_offset(p.extra_offset, p.extra_strides, index);

    if (has_blocks(COPY_Y)) {
        Block block;
        if (converts_elements()) {
            block = quantize_block(rows, first_column);
        } else {
            block = load_block(rows.x + first_column / 32 * p.x_strides.x);
        }
        if (is_stored) {
            store_block(rows.y + first_column / 32 * p.y_strides.x, block);
        }
        return;
    }
    const uint end = min(p.sizes.x, first_column + (column_step << p.log2_vectors_per_thread));
    uvec4 values[MAX_VECTORS_PER_THREAD];
    UNROLL (uint i = 0; i < MAX_VECTORS_PER_THREAD; i++) {
        const uint column = first_column + i * column_step;
        values[i] = uvec4(0);
        if (column < end) {
            values[i] = load_vector(rows, column);
        }
    }
    UNROLL (uint i = 0; i < MAX_VECTORS_PER_THREAD; i++) {
        const uint column = first_column + i * column_step;
        if (is_stored && column < end) {
            store_vector(rows.y, column, values[i]);
        }
    }
}

void run_workgroup(uint workgroup, uint thread) {
    const uint column_step = get_vector_width() << p.log2_threads_per_row;
    const uint tile_shift =
        get_log2_vector_width() + p.log2_threads_per_row + p.log2_vectors_per_thread;
    const uvec2 tile = divide_index(workgroup, ((p.sizes.x - 1) >> tile_shift) + 1); // row, column
    const uint column = (tile.y << tile_shift) + (thread * get_vector_width() & (column_step - 1));

    const uint rows_per_thread = MAPPING == MAPPING_TRANSPOSE ? 4u : 1u;
    const uint row_number = (tile.x * THREADS + thread) >> p.log2_threads_per_row;
    const uvec3 index = get_row_index(row_number * rows_per_thread, p.sizes);
    if (column >= p.sizes.x || index.z >= p.sizes.w) {
        return;
    }
    if (MAPPING == MAPPING_TRANSPOSE) {
        transpose_tile(index, column);
    } else {
        copy_row(index, column, column_step);
    }
}
