// What both attention kernels do around their main loops: a workgroup owns TILE_ROWS rows of one KV
// head, and one split of the keys.
#include "common/activations.glsl"
#include "common/alibi.glsl"
#include "ops/attention/logits.glsl"

// A loop that is unrolled, unless ROLLS_LOOPS gives it a bound that the compiler does not know.
// NVIDIA's compiler would not unroll it around a subgroup operation.
#ifdef IN_SLANG
#define FOR_EACH(i, count) UNROLL (uint i = 0; i < (count); i++)
#else
#define FOR_EACH(i, count)                                                                         \
    UNROLL (uint i = 0; i < (count) + ROLLS_LOOPS * (p.split_keys >> 31); i++)
#endif

struct Tile {
    uint first_row, kv_head, sequence;
    uint split, first_key, key_count;
};

// Workgroups that read the same keys are adjacent, so that they find them in the cache.
Tile get_tile(uint workgroup) {
    const uint row_tile_count = divide_up(p.row_count, TILE_ROWS);
    const uvec3 index =
        get_row_index(workgroup / row_tile_count, uvec4(0, p.kv_head_count, p.split_count, 0));
    Tile tile;
    tile.first_row = workgroup % row_tile_count * TILE_ROWS;
    tile.kv_head = index.x;
    tile.sequence = index.z;
    tile.split = p.first_split + index.y;
    tile.first_key = index.y * p.split_keys;
    tile.key_count = min(p.split_keys, p.key_count - tile.first_key);
    return tile;
}

uint count_tile_rows(Tile tile) {
    return min(TILE_ROWS, p.row_count - tile.first_row);
}

// The query, head and sequence of a row of the tile. Rows past the last repeat it.
uvec3 get_query_index(Tile tile, uint row) {
    const uint number = min(tile.first_row + row, p.row_count - 1);
    return uvec3(number / p.group_size, tile.kv_head * p.group_size + number % p.group_size,
                 tile.sequence);
}

// Likewise for a key of the split.
uvec3 get_key_index(Tile tile, uint key) {
    return uvec3(tile.first_key + min(key, tile.key_count - 1), tile.kv_head,
                 tile.sequence / p.kv_sequence_repeats);
}

// The mask's element for the split's first key.
uint get_mask_offset(Tile tile, uvec3 index) {
    const uvec3 node_index = uvec3(index.x, p.first_head + index.y, index.z);
    return get_broadcast_row(p.mask_offset, p.mask_sizes, p.mask_strides, node_index).offset +
           tile.first_key * p.mask_strides.x;
}

float get_mask_slope(uvec3 index) {
    return get_alibi_slope(p.alibi_exponent_step, p.alibi_heads, p.first_head + index.y);
}

uint load_mask_bits(Tile tile, uint mask_offset, uint key) {
    const uint index = mask_offset + min(key, tile.key_count - 1) * p.mask_strides.x;
    return !has_operand(ATTENTION_MASK)        ? 0u
           : has_16_bit_floats(ATTENTION_MASK) ? load_halfword(ATTENTION_MASK, index)
                                               : load_word(ATTENTION_MASK, index);
}

// What those add to a key's logit; NO_LOGIT if it is masked or past the split. Infinity is found by
// its bits, since a WGSL compiler may assume that there is none.
float get_bias(Tile tile, uint bits, float slope, uint key) {
    const bool is_f16 = has_16_bit_floats(ATTENTION_MASK);
    const float bias = has_operand(ATTENTION_MASK)
                           ? slope * (is_f16 ? unpack_f16(bits).x : uintBitsToFloat(bits))
                           : 0.0;
    return key >= tile.key_count || bits == (is_f16 ? 0xFC00u : 0xFF800000u) ? NO_LOGIT
           : bias < LOWEST_BIAS                                              ? LOWEST_BIAS
                                                                             : bias;
}

float apply_soft_cap(float logit) {
    return HAS_SOFT_CAP == 0 ? logit : p.soft_cap * compute_tanh(logit / p.soft_cap);
}

// Where the result of a row goes.
Row get_output_row(Tile tile, uvec3 index) {
    return get_row(p.y_offset + tile.split * VALUE_SIZE, uvec4(VALUE_SIZE), p.y_strides, index);
}

// Returns the factor that normalizes a row whose weights exp(logit - maximum) add up to `sum`.
float finish_row(Tile tile, uvec3 index, float maximum, float sum, bool stores_log_sum) {
    const float log_sum = sum == 0 ? NO_LOGIT : maximum + log(sum);
    if (has_operand(ATTENTION_LOG_SUMS) && stores_log_sum) {
        store_word(ATTENTION_LOG_SUMS,
                   p.log_sums_offset + get_output_row(tile, index).offset / VALUE_SIZE,
                   floatBitsToUint(log_sum));
    }
    return sum == 0 ? 0.0
                    : get_sink_factor(p.sinks_offset + index.y * p.sinks_stride, log_sum) / sum;
}
