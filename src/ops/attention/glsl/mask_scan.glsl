// Classifies the tiles of a workgroup's keys before its main loop, which then skips those that are
// fully masked, and reads the mask only for those in which it is not all zeros.

const uint HAS_UNMASKED_KEYS = 1;
const uint HAS_BIASES = 2;
const uint TILES_PER_WORD = 16;
const uint FLAG_WORDS = MAX_SPLIT_KEYS / TILES_PER_WORD / TILE_KEYS;
const uint SCAN_ROWS = 8; // whose loads are in flight together

shared uint tile_flags[FLAG_WORDS];
shared uint mask_offsets[TILE_ROWS];
shared float mask_slopes[TILE_ROWS];

// The broadcast tells the compiler that branches on the flags are uniform.
uint get_tile_flags(uint key_tile) {
    return subgroupBroadcastFirst(tile_flags[key_tile / TILES_PER_WORD]) >>
           key_tile % TILES_PER_WORD * 2;
}

void set_tile_flags(uint key_tile, uint flags) {
    atomicOr(tile_flags[key_tile / TILES_PER_WORD], flags << key_tile % TILES_PER_WORD * 2);
}

bool has_biases(uint key_tile) {
    return (get_tile_flags(key_tile) & HAS_BIASES) != 0;
}

uint find_unmasked_tile(uint key_tile, uint key_tile_count) {
    while (has_operand(ATTENTION_MASK) && key_tile < key_tile_count &&
           (get_tile_flags(key_tile) & HAS_UNMASKED_KEYS) == 0) {
        key_tile++;
    }
    return key_tile;
}

// The flags of 8 keys, for SCAN_ROWS rows that are `row_step` apart.
uint classify_keys(Tile tile, uint first_key, uint first_row, uint row_step) {
    const bool is_f16 = has_16_bit_floats(ATTENTION_MASK);
    const uint address_bits =
        p.mask_offset | p.mask_strides.y | p.mask_strides.z | p.mask_strides.w;
    const uint masked_word = is_f16 ? 0xFC00FC00u : 0xFF800000u;
    const uint vector_size = is_f16 ? 8 : 4;
    uvec4 unmasked_bits = uvec4(0);
    uvec4 bias_bits = uvec4(0);
    if (address_bits % 8 == 0 && p.mask_strides.x == 1 && first_key + 8 <= tile.key_count) {
        FOR_EACH (i, SCAN_ROWS) {
            const uint offset = mask_offsets[min(first_row + i * row_step, TILE_ROWS - 1)];
            UNROLL (uint key = 0; key < 8; key += vector_size) {
                const uvec4 words =
                    load_words4(ATTENTION_MASK, (offset + first_key + key) / vector_size);
                unmasked_bits |= words ^ masked_word;
                bias_bits |= words;
            }
        }
    } else {
        [[dont_unroll]] for (uint i = 0; i < SCAN_ROWS; i++) {
            const uint offset = mask_offsets[min(first_row + i * row_step, TILE_ROWS - 1)];
            FOR_EACH (key, 8) {
                const uint bits = floatBitsToUint(get_bias(
                    tile, load_mask_bits(tile, offset, first_key + key), 1.0, first_key + key));
                unmasked_bits.x |= bits ^ floatBitsToUint(NO_LOGIT);
                bias_bits.x |= bits;
            }
            if (first_row + i * row_step + 1 >= count_tile_rows(tile)) {
                break;
            }
        }
    }
    return (unmasked_bits != uvec4(0) ? HAS_UNMASKED_KEYS : 0) |
           (bias_bits != uvec4(0) ? HAS_BIASES : 0);
}

// A barrier must follow before the flags are read.
void scan_mask(Tile tile, uint thread) {
    for (uint i = thread; i < FLAG_WORDS; i += THREADS) {
        tile_flags[i] = 0;
    }
    for (uint row = thread; row < TILE_ROWS && has_operand(ATTENTION_MASK); row += THREADS) {
        mask_offsets[row] = get_mask_offset(tile, get_query_index(tile, row));
        mask_slopes[row] = get_mask_slope(get_query_index(tile, row));
    }
    barrier();
    if (thread == 0 && tile.key_count % TILE_KEYS != 0) {
        set_tile_flags(tile.key_count / TILE_KEYS, HAS_BIASES);
    }
    if (!has_operand(ATTENTION_MASK)) {
        return;
    }
    // Unless each head has its own mask, one row stands for all of its query's.
    const uint row_step = p.mask_sizes.z > 1 ? 1 : p.group_size;
    const uint row_count = divide_up(tile.first_row % row_step + count_tile_rows(tile), row_step);
    const uint key_groups = divide_up(tile.key_count, 8);
    for (uint i = thread; i < key_groups * divide_up(row_count, SCAN_ROWS); i += THREADS) {
        const uint first_key = i % key_groups * 8;
        set_tile_flags(
            first_key / TILE_KEYS,
            classify_keys(tile, first_key, i / key_groups * SCAN_ROWS * row_step, row_step));
    }
}
