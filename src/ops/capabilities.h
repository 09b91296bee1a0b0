/* All that the planner knows about a device. */
#ifndef ANYMUL_OPS_CAPABILITIES_H
#define ANYMUL_OPS_CAPABILITIES_H

#include "ops/matrix_unit.h"

#include <anymul/anymul.h>

struct capabilities {
    anymul_backend backend;
    anymul_device_kind kind;
    anymul_tier best_tier;

    uint64_t max_binding_bytes; /* also the maximum size of one allocation */
    uint32_t binding_alignment; /* 16 to ANYMUL_ALIGNMENT_BYTES */
    uint32_t max_bindings;   /* storage buffers in a shader: MIN_DEVICE_BINDINGS to MAX_BINDINGS */
    uint32_t max_workgroups; /* along each axis of a grid */
    uint32_t max_threads;    /* in a workgroup */
    uint32_t max_shared_bytes;
    uint64_t max_products; /* in one dispatch or submission, to stay below the watchdog's timeout */

    /* A dispatch may not read one range of a buffer and write another, as on WebGPU. */
    bool exclusive_buffers;

    /* Its f16 to f32 conversion is known to preserve subnormals, which neither API guarantees. */
    bool preserves_f16_subnormals;

    uint32_t cores; /* multiprocessors or compute units; an estimate if the driver reports none */
    uint32_t subgroup_size; /* of the matrix kernels */

    /* The shape that each matrix tier uses, from ANYMUL_TIER_STAGED and ANYMUL_TIER_DIRECT up. */
    struct matrix_unit staged, direct;
    bool accumulators_follow_w; /* of `direct`: see ops/matmul/element_order.h */
};

#endif
