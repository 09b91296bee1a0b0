// What the fused shaders start with: the addressing that the main loops expect, for one token.
// The grid is the row tiles of all products × the slots of the experts.
#include "fused_interface.glsl"

#include "arithmetic.glsl"
#include "table.glsl"
#include "weights.glsl"

// Of the invocation's warp tile.
struct WorkTile {
    uint product, slot, matrix, first_row, tile_count;
} work;

uint get_product(uint warp_tile_m) {
    if (GROUPING == GROUPING_GLU) {
        return warp_tile_m;
    }
    return uint(PRODUCT_COUNT > 1 && gl_WorkGroupID.x >= p.first_workgroup[1]) +
           uint(PRODUCT_COUNT > 2 && gl_WorkGroupID.x >= p.first_workgroup[2]);
}

// In the NeoX mode, two warp tiles take the rows that RoPE pairs, which lie pair_count apart.
uint get_first_row(uint warp_tile_m) {
    const uint product = get_product(warp_tile_m);
    const uint row = (gl_WorkGroupID.x - p.first_workgroup[product]) * WARP_TILE_ROWS;
    if (GROUPING >= GROUPING_GLU) {
        return row;
    }
    return has_output_flag(product, OUTPUT_NEOX)
               ? row + (row / p.pair_count + warp_tile_m) * p.pair_count
               : row * WARP_TILES_M + warp_tile_m * WARP_TILE_ROWS;
}

// An id out of range leaves the sums zero.
void find_work_tile(uint warp_tile_m) {
    work.product = get_product(warp_tile_m);
    work.slot = GROUPING == GROUPING_EXPERT_SUM ? warp_tile_m : gl_WorkGroupID.y;
    work.first_row = get_first_row(warp_tile_m);
    const uint id = ROUTING == ROUTING_IDS ? ids[get_offset(SLOT_IDS) + work.slot] : 0;
    const bool has_matrix = ROUTING != ROUTING_IDS || id < p.expert_count;
    work.matrix = has_matrix ? id : 0;
    work.tile_count = has_matrix ? count_k_tiles() : 0;
}

#define SELECT_LAYOUT(id, name, c_name)                                                            \
    name = product == 0 ? name##_0 : product == 1 ? name##_1 : name##_2;

// `product` is a literal at every call.
void select_product(uint product) {
    selected_product = product;
    LAYOUT_CONSTANTS(SELECT_LAYOUT)
    DECODING_VALUES(ASSIGN_LAYOUT_VALUE)
}

// Runs a statement with the layout and the weights of the warp tile's product.
#define WITH_OWN_PRODUCT(statement)                                                                \
    if (PRODUCT_COUNT == 1 || work.product == 0) {                                                 \
        select_product(0);                                                                         \
        statement;                                                                                 \
    } else if (PRODUCT_COUNT == 2 || work.product == 1) {                                          \
        select_product(1);                                                                         \
        statement;                                                                                 \
    } else {                                                                                       \
        select_product(2);                                                                         \
        statement;                                                                                 \
    }

// Tiles and rows past the last are the last again.
uint get_k_tile(uint tile) {
    return min(tile, count_k_tiles() - 1);
}

RowPair find_tile_row_pair(uint tile_row) {
    const uint product = selected_product;
    const uint row = work.first_row + tile_row % WARP_TILE_ROWS;
    return RowPair(p.w_offset[product] + work.matrix * p.w_matrix_stride[product] +
                       min(row, p.rows[product] - 1) / 16 * p.w_panel_stride[product],
                   row % 16 / 2);
}

Fragment load_fragment(RowPair rows, uint tile, uint quarter) {
    return load_packed(rows, tile, quarter);
}

ivec2 load_stored_exponents(RowPair rows, uint matrix, uint row) {
    return load_packed_exponents(rows);
}

uint get_token_row(uint token) {
    return work.slot;
}

// In vec4s.
uint get_x_offset(uint slot) {
    return (get_offset(SLOT_X) + slot * p.x_stride) / 4;
}

Values load_x(uint row_start, uint fragment);
