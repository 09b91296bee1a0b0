#version 450
// Up to three products of one token with the vector tier's main loop, between a fused prologue and
// epilogue. Each product has a copy of the loop, for its own layout and binding.

#include "fused_common.glsl"

#include "vector_loop.glsl"

#include "fused_epilogue.glsl"
#include "fused_prologue.glsl"

void begin_product() {
    begin_operands();
    load_weights(warp_tile_k * DEPTH);
}

void main() {
    begin_warp_tile();
    find_work_tile(first_row / WARP_TILE_ROWS);
    WITH_OWN_PRODUCT(begin_product())
    compute_rotations();
    select_product(0);
    load_shared_table();
    const float norm_factor = normalize_x();
    WITH_OWN_PRODUCT(run_main_loop())
    run_epilogue(norm_factor);
}
