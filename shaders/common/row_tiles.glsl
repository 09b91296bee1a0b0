// The start of a row shader, in place of portable.glsl. It first defines OWN_PARAMETERS as its
// list.
//
// A power of two of consecutive invocations share a row, so short rows share a workgroup. They take
// it one tile at a time: TILE_VECTORS vec4s each, interleaved so that accesses coalesce. Loads have
// no branch, so all of a tile's are in flight together. Those outside the tensor are clamped into
// it.
#include "ops/row_interface.h"

#define PARAMETERS(PARAMETER) ROW_PARAMETERS(PARAMETER) OWN_PARAMETERS(PARAMETER)
#define CONSTANTS ROW_CONSTANTS
#include "portable.glsl"

ROW_LIMITS(DECLARE_NAME)

#define FOR_EACH_VECTOR(i) UNROLL (uint i = 0; i < TILE_VECTORS; i++)

// An invocation's share of a row.
struct Lane {
    uint row_number;
    uvec3 row_index;
    bool is_active; // otherwise it is past the last row, which it loads but must not store
    uint chunk;     // which of the row's workgroups it belongs to
    uint index;     // among the row's invocations in that workgroup
};

struct Tile {
    vec4 vectors[MAX_TILE_VECTORS];
};

uint get_threads_per_row() {
    return RANK == 1 ? THREADS : 1u << p.log2_threads_per_row;
}

// For the reductions, whose planners choose a tile of one vector only if it covers the row.
uint count_tiles() {
    return TILE_VECTORS == 1 ? 1
                             : ((p.sizes.x - 1) / (4 * TILE_VECTORS) >> p.log2_threads_per_row) + 1;
}

Lane get_lane(uint workgroup, uint thread) {
    const uint row_count = RANK == 1   ? 1
                           : RANK == 2 ? p.sizes.y
                                       : p.sizes.y * p.sizes.z * p.sizes.w;
    const uint row_group = RANK == 1 ? 0 : HAS_CHUNKS != 0 ? workgroup / p.chunk_count : workgroup;
    const uint row_number =
        RANK == 1 ? 0 : (row_group * THREADS + thread) >> p.log2_threads_per_row;
    Lane lane;
    lane.row_number = min(row_number, row_count - 1);
    lane.row_index =
        RANK <= 2 ? uvec3(lane.row_number, 0, 0) : get_row_index(lane.row_number, p.sizes);
    lane.is_active = row_number < row_count;
    lane.chunk = RANK == 1 || HAS_CHUNKS != 0 ? workgroup - row_group * p.chunk_count : 0;
    lane.index = thread & (get_threads_per_row() - 1);
    return lane;
}

// The first column of vector i of a tile.
uint get_column(Lane lane, uint tile_number, uint i) {
    return 4 * ((tile_number * TILE_VECTORS + i) * get_threads_per_row() + lane.index);
}

// `values` from `column` on, with `padding` for those past the row.
vec4 pad_past_row(uint slot, uint column, vec4 values, float padding) {
    const uvec4 columns = column + (is_aligned(slot) ? uvec4(0) : uvec4(0, 1, 2, 3));
    return mix(vec4(padding), values, lessThan(columns, uvec4(p.sizes.x)));
}

uvec4 get_periods(uint slot) {
    return slot == 1   ? uvec4(PERIOD_1_0, PERIOD_1_1, PERIOD_1_2, PERIOD_1_3)
           : slot == 2 ? uvec4(PERIOD_2_0, PERIOD_2_1, PERIOD_2_2, PERIOD_2_3)
           : slot == 3 ? uvec4(PERIOD_3_0, PERIOD_3_1, PERIOD_3_2, PERIOD_3_3)
                       : uvec4(0);
}

uint wrap_index(uint index, uint period) {
    return period == 0 ? index : index % period;
}

Row get_lane_row(uint slot, Lane lane) {
    const uvec4 periods = get_periods(slot);
    const uvec4 strides = slot == 0   ? p.strides_0
                          : slot == 1 ? p.strides_1
                          : slot == 2 ? p.strides_2
                                      : p.strides_3;
    return get_row(p.offsets[slot], p.sizes, strides,
                   uvec3(wrap_index(lane.row_index.x, periods.y),
                         wrap_index(lane.row_index.y, periods.z),
                         wrap_index(lane.row_index.z, periods.w)));
}

float load_column(uint slot, Row row, uint column) {
    const uint index = wrap_index(min(column, row.size - 1), get_periods(slot).x);
    return load_element(slot, row.offset + index * row.stride);
}

Tile load_tile(uint slot, Lane lane, uint tile_number) {
    const Row row = get_lane_row(slot, lane);
    Tile tile;
    FOR_EACH_VECTOR (i) {
        const uint column = get_column(lane, tile_number, i);
        if (!has_operand(slot)) {
            tile.vectors[i] = vec4(0);
        } else if (is_aligned(slot)) {
            const uint index = wrap_index(min(column, row.size - 4), get_periods(slot).x);
            tile.vectors[i] = load_aligned_vec4(slot, row.offset + index);
        } else {
            UNROLL (uint j = 0; j < 4; j++) {
                tile.vectors[i][j] = load_column(slot, row, column + j);
            }
        }
    }
    return tile;
}

void store_tile(uint slot, Lane lane, uint tile_number, Tile tile) {
    const Row row = get_lane_row(slot, lane);
    FOR_EACH_VECTOR (i) {
        const uint column = get_column(lane, tile_number, i);
        if (lane.is_active && column < row.size) {
            store_vec4(slot, row, column, tile.vectors[i]);
        }
    }
}
