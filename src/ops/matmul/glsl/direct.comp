#version 450
// Requires Vulkan 1.2.
// The direct matrix tier: weights go from memory to registers to matrix elements, and nowhere else.

#include "common.glsl"

#include "direct_steps.glsl"

#include "direct_converted.glsl"
#include "epilogue.glsl"

// The iteration has already fetched for its first step all that comes from memory.
void fetch_x(uint first_step, uint local_step) {
    if (X_SOURCE == X_CONVERTED && local_step > 0) {
        load_converted(first_step, local_step);
    }
    if (X_SOURCE == X_SHARED && local_step > 0) {
        store_shared_copies(first_step + local_step);
        load_copies(first_step + local_step + 1);
        barrier();
    }
    if (X_SOURCE == X_SHARED) {
        load_shared(first_step, local_step);
    }
}

void multiply_k_iteration(uint first_step) {
    consume_weights(first_step);
    if (X_SOURCE == X_RAW) {
        convert_raw(first_step);
    } else if (X_SOURCE == X_CONVERTED) {
        load_converted(first_step, 0);
    } else {
        store_shared_copies(first_step);
    }
    // Converted X is needed at once, so there a branch would only make the multiplications wait.
    const bool may_reorder_loads = X_SOURCE == X_CONVERTED;
    if (may_reorder_loads || has_step(first_step + (X_SOURCE == X_SHARED ? 1 : DEPTH))) {
        load_weights(first_step + DEPTH);
        if (X_SOURCE == X_RAW) {
            load_raw(first_step + DEPTH);
        } else if (X_SOURCE == X_SHARED) {
            load_copies(first_step + 1);
        }
    }
    if (X_SOURCE == X_SHARED) {
        barrier();
    }
    if (may_reorder_loads || is_opaque_true(first_step)) {
        UNROLL (uint i = 0; i < DEPTH; i++) {
            fetch_x(first_step, i);
            multiply_step(i);
        }
    }
}

void main() {
    if (!find_work_tile()) {
        return;
    }
    begin_lane();
    begin_warp_tile();
    begin_weights();
    load_weights(0);
    if (X_SOURCE == X_RAW) {
        begin_raw();
    } else if (X_SOURCE == X_CONVERTED) {
        begin_converted();
    } else {
        begin_copies();
    }
    begin_exponents();
    begin_epilogue();
    load_shared_table();

    [[dont_unroll]] for (uint first_step = 0; has_step(first_step); first_step += DEPTH) {
        multiply_k_iteration(first_step);
    }
    if (X_SOURCE == X_RAW) {
        rescale_sums();
    }
    run_epilogue();
}
