/* The kernels as designed, before any is shrunk to fit a device. */
#ifndef ANYMUL_OPS_MATMUL_KERNEL_TABLE_H
#define ANYMUL_OPS_MATMUL_KERNEL_TABLE_H

#include "ops/matmul/kernels.h"

struct kernel_row {
    struct kernel kernel;
    /* The percent to add to the kernel's estimates. It is fitted with the costs in
     * ops/matmul/cost_model.c, which cannot foresee how well a compiler will order the instructions
     * of one tiling. */
    float correction;
};

/* Ends with a row of ANYMUL_TIER_ANY, whose correction is 0. */
extern const struct kernel_row anymul_kernel_table[];

#endif
