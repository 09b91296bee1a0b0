/* What a device keeps for planning. Planners call no GPU, so they can plan for any device. */
#ifndef ANYMUL_OPS_PLANNER_H
#define ANYMUL_OPS_PLANNER_H

#include "ops/capabilities.h"
#include "ops/matmul/kernels.h"
#include "ops/matmul/tuning.h"

struct planner {
    struct capabilities capabilities;

    /* The rest is for multiplication. */
    struct kernel_list kernels; /* anymul_list_kernels() of the capabilities */
    struct tuning tuning;       /* from anymul_device_tune() */

    /* For checks and tuning: overrides the selection, unless its tier is ANYMUL_TIER_ANY or one
     * that the error bound rules out for the problem. */
    struct choice forced;
};

#endif
