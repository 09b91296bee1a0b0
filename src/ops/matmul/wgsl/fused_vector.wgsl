// Up to three products of one token with the vector tier's main loop, between a fused prologue and
// epilogue. The grid is the row tiles of all products × the slots of the experts.

#include arithmetic.wgsl
#include fused_interface.wgsl
#include shared_sums.wgsl
#include vector_sums.wgsl
#include fused_prologue.wgsl
#include fused_epilogue.wgsl

var<private> workgroup_id: vec3u;

// Of the invocation's warp tile.
struct WorkTile {
    product: u32,
    slot: u32,
    matrix: u32,
    first_row: u32,
    tile_count: u32,
}

fn get_product(warp_tile_m: u32) -> u32 {
    #if GROUPING == GROUPING_GLU
        return warp_tile_m;
    #else
        return u32(PRODUCT_COUNT > 1 && workgroup_id.x >= p.first_workgroup[1]) +
               u32(PRODUCT_COUNT > 2 && workgroup_id.x >= p.first_workgroup[2]);
    #end
}

// In the NeoX mode, two warp tiles take the rows that RoPE pairs, which lie pair_count apart.
fn get_first_row(warp_tile_m: u32) -> u32 {
    let product = get_product(warp_tile_m);
    let row = (workgroup_id.x - p.first_workgroup[product]) * WARP_TILE_ROWS;
    if GROUPING >= GROUPING_GLU {
        return row;
    }
    if has_output_flag(product, OUTPUT_NEOX) {
        return row + (row / p.pair_count + warp_tile_m) * p.pair_count;
    }
    return row * WARP_TILES_M + warp_tile_m * WARP_TILE_ROWS;
}

// An id out of range leaves the sums zero.
fn find_work_tile(warp_tile_m: u32) -> WorkTile {
    let slot = select(workgroup_id.y, warp_tile_m, GROUPING == GROUPING_EXPERT_SUM);
    var work =
        WorkTile(get_product(warp_tile_m), slot, 0, get_first_row(warp_tile_m), count_k_tiles());
    #if ROUTING == ROUTING_IDS
        let id = load_word(SLOT_IDS, slot);
        work.matrix = select(0u, id, id < p.expert_count);
        work.tile_count = select(0u, work.tile_count, id < p.expert_count);
    #end
    return work;
}

// Tiles and rows past the last are the last again.
fn get_k_tile(work: WorkTile, tile: u32) -> u32 {
    return min(tile, count_k_tiles() - 1);
}

fn find_tile_row_pair(work: WorkTile, tile_row: u32) -> RowPair {
    let product = work.product;
    let row = work.first_row + tile_row % WARP_TILE_ROWS;
    return vec2u(p.w_offset[product] + work.matrix * p.w_matrix_stride[product] +
                     min(row, p.rows[product] - 1) / 16 * p.w_panel_stride[product],
                 row % 16 / 2);
}

fn get_token_row(work: WorkTile, token: u32) -> u32 {
    return work.slot;
}

// In vec4s.
fn get_x_offset(slot: u32) -> u32 {
    return slot * p.x_stride / 4;
}

// Each product has a copy of the main loop, for its own layout. Its weights take only one binding.
#repeat PRODUCT, PRODUCT_COUNT
    #namespace
        #define CODE_KIND PRODUCT == 0 ? CONSTANT_0 : PRODUCT == 1 ? CONSTANT_38 : CONSTANT_47
        #define CODE_BITS PRODUCT == 0 ? CONSTANT_1 : PRODUCT == 1 ? CONSTANT_39 : CONSTANT_48
        #define CODE_ZERO PRODUCT == 0 ? CONSTANT_2 : PRODUCT == 1 ? CONSTANT_40 : CONSTANT_49
        #define CODE_VALUES PRODUCT == 0 ? CONSTANT_3 : PRODUCT == 1 ? CONSTANT_41 : CONSTANT_50
        #define HAS_SIGNS PRODUCT == 0 ? CONSTANT_4 : PRODUCT == 1 ? CONSTANT_42 : CONSTANT_51
        #define GROUP_KIND PRODUCT == 0 ? CONSTANT_5 : PRODUCT == 1 ? CONSTANT_43 : CONSTANT_52
        #define GROUP_SPAN PRODUCT == 0 ? CONSTANT_6 : PRODUCT == 1 ? CONSTANT_44 : CONSTANT_53
        #define BLOCK_SPAN PRODUCT == 0 ? CONSTANT_7 : PRODUCT == 1 ? CONSTANT_45 : CONSTANT_54
        #define HAS_MIN PRODUCT == 0 ? CONSTANT_8 : PRODUCT == 1 ? CONSTANT_46 : CONSTANT_55

        @group(0) @binding(SLOT_W + $) var<storage> w_vec4s: array<vec4u>;

        fn load_w_word(index: u32) -> u32 {
            return w_vec4s[index / 4][index % 4];
        }

        fn load_w_vec4(index: u32) -> vec4u {
            return w_vec4s[index];
        }

        #include weights.wgsl
        #include vector_loop.wgsl
    #end
#end

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
    thread = index;
    workgroup_id = group;
    begin_warp_tile();
    let work = find_work_tile(first_row / WARP_TILE_ROWS);
    #repeat PRODUCT, PRODUCT_COUNT
        if work.product == $ { begin_main_loop_$(work); }
    #end
    #if HAS_ROPE
        compute_rotations(work.product);
    #end
    let norm_factor = normalize_x();
    var sums: Sums;
    #repeat PRODUCT, PRODUCT_COUNT
        if work.product == $ { run_main_loop_$(work, &sums); }
    #end
    run_epilogue(&sums, norm_factor);
}
