#version 450
// The vector tier, for few tokens, where reading the weights is all that takes time.

#include "common.glsl"

#include "vector_loop.glsl"

#include "epilogue.glsl"

void main() {
    if (!find_work_tile()) {
        return;
    }
    begin_warp_tile();
    begin_operands();
    begin_epilogue();
    load_shared_table();
    if (warp_tile_k * DEPTH < work.tile_count) {
        load_weights(warp_tile_k * DEPTH);
        run_main_loop();
    }
    run_epilogue();
}
