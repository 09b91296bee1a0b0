#version 450
// Requires Vulkan 1.2.
// Up to three products of one token with the direct tier's main loop for X_RAW, between a fused
// prologue and epilogue. Each product has a copy of the loop, for its own layout and binding.

#include "fused_common.glsl"

#include "direct_steps.glsl"

#include "fused_epilogue.glsl"
#include "fused_prologue.glsl"

void begin_product() {
    SCALE_SHARING_VALUES(ASSIGN_LAYOUT_VALUE)
    begin_weights();
    load_weights(0);
    begin_exponents();
}

// As in direct.comp, one branch loads the next iteration and another multiplies.
void run_main_loop() {
    SCALE_SHARING_VALUES(ASSIGN_LAYOUT_VALUE)
    [[dont_unroll]] for (uint first_step = 0; has_step(first_step); first_step += DEPTH) {
        consume_weights(first_step);
        convert_raw(first_step);
        if (has_step(first_step + DEPTH)) {
            load_weights(first_step + DEPTH);
            load_raw(first_step + DEPTH);
        }
        if (is_opaque_true(first_step)) {
            UNROLL (uint i = 0; i < DEPTH; i++) {
                multiply_step(i);
            }
        }
    }
    rescale_sums();
}

void main() {
    begin_lane();
    begin_warp_tile();
    find_work_tile(warp_tile_m);
    WITH_OWN_PRODUCT(begin_product())
    compute_rotations();
    select_product(0);
    load_shared_table();
    const float norm_factor = normalize_x();
    begin_raw();
    WITH_OWN_PRODUCT(run_main_loop())
    run_epilogue(norm_factor);
}
