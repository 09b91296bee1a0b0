/* The multiplication's shaders, and its dispatches with their constants and parameters by name. */
#ifndef ANYMUL_OPS_MATMUL_SHADERS_H
#define ANYMUL_OPS_MATMUL_SHADERS_H

#include "ops/dispatch.h"
#include "ops/matmul/fused_interface.h"
#include "ops/matmul/kernels.h"

/* The fields are those of struct dispatch. */
struct matmul_dispatch {
    struct matmul_variant variant;
    struct matmul_parameters parameters;
    struct binding bindings[BINDING_COUNT];
    uint32_t grid[3];
    bool needs_barrier;
    uint64_t products;
};

void anymul_encode_matmul_dispatch(const struct matmul_dispatch *matmul, struct dispatch *dispatch);
struct matmul_dispatch anymul_decode_matmul_dispatch(const struct dispatch *dispatch);

/* The variant's shader is SHADER_VECTOR or SHADER_DIRECT, whose main loop it runs. */
struct fused_dispatch {
    struct matmul_variant variant;
    struct fused_constants constants;
    struct fused_parameters parameters;
    struct binding bindings[MAX_BINDINGS];
    uint32_t grid[2];
    uint64_t products;
};

void anymul_encode_fused_dispatch(const struct fused_dispatch *fused, struct dispatch *dispatch);

/* The kernel of the plan's first product; ANYMUL_TIER_ANY if it has none. */
struct kernel anymul_find_plan_kernel(const struct plan *plan);

#endif
