// RoPE. A workgroup owns a tile of columns in several heads of one token. Each invocation issues
// its loads and then computes at most one angle, which all heads share. It then rotates four pairs,
// or copies eight of the unrotated elements. It stores only what it alone loads, so Y may be X.
#include "ops/rope/interface.h"

#define PARAMETERS ROPE_PARAMETERS
#define CONSTANTS ROPE_CONSTANTS
#include "common/portable.glsl"

#include "common/division.glsl"
#include "common/rope_angles.glsl"

ROPE_OPERANDS(DECLARE_NAME)
ROPE_LIMITS(DECLARE_NAME)

// anymul_rope_mode
CONSTANT uint ROPE_NORMAL = 0;
CONSTANT uint ROPE_SECTIONS = 2;
CONSTANT uint ROPE_INTERLEAVED_SECTIONS = 3;
CONSTANT uint ROPE_VISION = 4;

// Indexed by get_rotation_index().
shared vec2 rotations[ROPE_THREADS];

// Consecutive invocations read consecutive entries, which avoids bank conflicts.
uint get_rotation_index(uint lane, uint pair_in_thread) {
    return (pair_in_thread << p.log2_threads_per_head) + lane;
}

// The section of a pair, and the exponent of its frequency.
uvec2 find_section(uint pair) {
    if (ROPE_MODE < ROPE_SECTIONS) {
        return uvec2(0, pair);
    }
    const uvec3 sizes = uvec3(p.sections01 & 0xFFFFu, p.sections01 >> 16, p.sections23 & 0xFFFFu);
    const uvec4 starts = uvec4(0, sizes.x, sizes.x + sizes.y, sizes.x + sizes.y + sizes.z);
    const uint index = divide_index(pair, starts.w + (p.sections23 >> 16)).y;
    if (ROPE_MODE == ROPE_INTERLEAVED_SECTIONS) {
        return uvec2(index / 3 < sizes[index % 3] ? index % 3 : 3u, pair);
    }
    const uint section = index < starts.y ? 0u : index < starts.z ? 1u : index < starts.w ? 2u : 3u;
    return uvec2(section, ROPE_MODE == ROPE_VISION ? index - starts[section] : pair);
}

vec2 compute_rotation(uint token, uint pair) {
    const uvec2 section = find_section(pair);
    const uint position =
        load_word(ROPE_POSITIONS, p.positions_offset + token * p.positions_token_stride +
                                      section.x * p.positions_section_stride);
    float factor = 1.0;
    if (has_operand(ROPE_FACTORS)) {
        factor =
            uintBitsToFloat(load_word(ROPE_FACTORS, p.factors_offset + pair * p.factors_stride));
    }
    return get_rope_rotation(p.frequencies, p.yarn, int(position), pair, section.y, factor);
}

// The first columns of an invocation's two vectors, and then the columns before which they end.
uvec4 get_column_ranges(uint first_pair) {
    const uint rotated_end = 2 * p.pair_count;
    if (first_pair >= p.pair_count) {
        const uint padded_pair_count = divide_up(p.pair_count, PAIRS_PER_THREAD) * PAIRS_PER_THREAD;
        const uint column = rotated_end + 2 * (first_pair - padded_pair_count);
        return uvec4(column, column + 4, p.column_count, p.column_count);
    }
    return ROPE_MODE == ROPE_NORMAL
               ? uvec4(2 * first_pair, 2 * first_pair + 4, rotated_end, rotated_end)
               : uvec4(first_pair, first_pair + p.pair_count, p.pair_count, rotated_end);
}

void run_workgroup(uint workgroup, uint thread) {
    const uint threads_per_head = 1u << p.log2_threads_per_head;
    const uint thread_count = divide_up(p.pair_count, PAIRS_PER_THREAD) +
                              divide_up(p.column_count - 2 * p.pair_count, 2 * PAIRS_PER_THREAD);
    const uint column_tile_count = (thread_count + threads_per_head - 1) >> p.log2_threads_per_head;
    const uint head_tile_count = divide_up(p.head_count << p.log2_threads_per_head, THREADS);
    const uvec2 tile = divide_index(workgroup, column_tile_count); // row, column
    uvec3 index = get_row_index(tile.x, uvec4(0, head_tile_count, p.token_count, 0));
    index.x = (index.x * THREADS + thread) >> p.log2_threads_per_head;

    const uint lane = thread & (threads_per_head - 1);
    const uint first_pair = (tile.y * threads_per_head + lane) * PAIRS_PER_THREAD;
    const uvec4 ranges = index.x < p.head_count ? get_column_ranges(first_pair) : uvec4(0);
    vec4 values[2];
    UNROLL (uint i = 0; i < 2; i++) {
        values[i] = vec4(0);
        if (ranges[i] < ranges[i + 2]) {
            const Row row = get_row(p.x_offset, uvec4(ranges[i + 2]), p.x_strides, index);
            values[i] = is_aligned(ROPE_X) ? load_aligned_vec4(ROPE_X, row.offset + ranges[i])
                                           : load_vec4(ROPE_X, row, ranges[i]);
        }
    }

    const uint pair_in_thread = thread >> p.log2_threads_per_head;
    if (pair_in_thread < PAIRS_PER_THREAD && first_pair + pair_in_thread < p.pair_count) {
        rotations[thread] = compute_rotation(index.y, first_pair + pair_in_thread);
    }
    barrier();

    if (first_pair < p.pair_count) {
        UNROLL (uint i = 0; i < PAIRS_PER_THREAD; i++) {
            // Of the pair's two elements, among the invocation's eight.
            const uint a = ROPE_MODE == ROPE_NORMAL ? 2 * i : i;
            const uint b = ROPE_MODE == ROPE_NORMAL ? 2 * i + 1 : i + 4;
            const vec2 rotated = rotate_pair(vec2(values[a / 4][a % 4], values[b / 4][b % 4]),
                                             rotations[get_rotation_index(lane, i)]);
            values[a / 4][a % 4] = rotated.x;
            values[b / 4][b % 4] = rotated.y;
        }
    }
    UNROLL (uint i = 0; i < 2; i++) {
        if (ranges[i] < ranges[i + 2]) {
            const Row row = get_row(p.y_offset, uvec4(ranges[i + 2]), p.y_strides, index);
            store_vec4(ROPE_Y, row, ranges[i], values[i]);
        }
    }
}
