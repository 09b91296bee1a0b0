/* The kernels, shaped for subgroups of 32 and 48 KiB of workgroup memory. Tuning files name them,
 * so rows are only ever added.
 *
 * Tiles also come in widths between the powers of two, so that one more token never costs a whole
 * wide tile. One workgroup of 16 warp tiles can beat two of 8, since it holds the compiler to the
 * registers that let all 16 run at once. */
#include "ops/matmul/kernel_table.h"

#include "core/arithmetic.h"

/* Warp tiles along m, n and k; a warp tile's rows and tokens; depth; the source of X; the
 * correction. */
const struct kernel_row anymul_kernel_table[] = {
    {{ANYMUL_TIER_VECTOR, {1, 1, 8, 16, 1, 2, X_RAW}}, -3},
    {{ANYMUL_TIER_VECTOR, {1, 1, 8, 16, 1, 1, X_RAW}}, -3},
    {{ANYMUL_TIER_VECTOR, {1, 1, 16, 16, 1, 1, X_RAW}}, -6},
    {{ANYMUL_TIER_VECTOR, {1, 1, 16, 16, 1, 2, X_RAW}}, -5},
    {{ANYMUL_TIER_VECTOR, {1, 1, 32, 16, 1, 1, X_RAW}}, -6},
    {{ANYMUL_TIER_VECTOR, {4, 1, 2, 16, 1, 1, X_RAW}}, -5},
    {{ANYMUL_TIER_VECTOR, {1, 1, 8, 16, 2, 2, X_RAW}}, -3},
    {{ANYMUL_TIER_VECTOR, {1, 1, 8, 32, 4, 1, X_RAW}}, 7},
    {{ANYMUL_TIER_VECTOR, {1, 1, 16, 32, 4, 1, X_RAW}}, 2},
    {{ANYMUL_TIER_VECTOR, {1, 1, 4, 64, 4, 1, X_RAW}}, -1},
    {{ANYMUL_TIER_VECTOR, {4, 1, 2, 16, 4, 1, X_RAW}}, 6},
    {{ANYMUL_TIER_VECTOR, {1, 1, 4, 64, 5, 1, X_RAW}}, -2},
    {{ANYMUL_TIER_VECTOR, {1, 1, 4, 64, 6, 1, X_RAW}}, -1},
    {{ANYMUL_TIER_VECTOR, {1, 1, 4, 64, 8, 1, X_RAW}}, 2},

    {{ANYMUL_TIER_TILED, {16, 4, 1, 8, 4, 2, X_RAW}}, 13},
    {{ANYMUL_TIER_TILED, {16, 8, 1, 8, 4, 2, X_RAW}}, -1},
    {{ANYMUL_TIER_TILED, {32, 4, 1, 4, 12, 2, X_RAW}}, -1},
    {{ANYMUL_TIER_TILED, {16, 8, 1, 8, 8, 2, X_RAW}}, -1},
    {{ANYMUL_TIER_TILED, {16, 8, 1, 8, 12, 2, X_RAW}}, -9},
    {{ANYMUL_TIER_TILED, {16, 16, 1, 8, 8, 2, X_RAW}}, -10},

    {{ANYMUL_TIER_STAGED, {4, 1, 1, 16, 16, 1, X_CONVERTED}}, 7},
    {{ANYMUL_TIER_STAGED, {4, 1, 1, 32, 32, 1, X_CONVERTED}}, 17},
    {{ANYMUL_TIER_STAGED, {2, 2, 1, 32, 32, 1, X_CONVERTED}}, -19},
    {{ANYMUL_TIER_STAGED, {4, 2, 1, 32, 64, 1, X_CONVERTED}}, -17},

    {{ANYMUL_TIER_DIRECT, {1, 1, 8, 16, 4, 2, X_RAW}}, -3},
    {{ANYMUL_TIER_DIRECT, {1, 1, 16, 16, 4, 2, X_RAW}}, -8},
    {{ANYMUL_TIER_DIRECT, {1, 1, 4, 32, 4, 2, X_RAW}}, -1},
    {{ANYMUL_TIER_DIRECT, {1, 1, 16, 32, 4, 2, X_RAW}}, -1},

    {{ANYMUL_TIER_DIRECT, {4, 1, 2, 16, 8, 1, X_RAW}}, -6},
    {{ANYMUL_TIER_DIRECT, {1, 1, 4, 32, 8, 2, X_RAW}}, -3},
    {{ANYMUL_TIER_DIRECT, {1, 1, 16, 32, 8, 1, X_RAW}}, -9},
    {{ANYMUL_TIER_DIRECT, {1, 1, 16, 32, 8, 2, X_RAW}}, -6},
    {{ANYMUL_TIER_DIRECT, {1, 1, 4, 64, 8, 1, X_RAW}}, -2},
    {{ANYMUL_TIER_DIRECT, {1, 1, 8, 64, 8, 1, X_RAW}}, -3},
    {{ANYMUL_TIER_DIRECT, {1, 1, 16, 64, 8, 1, X_RAW}}, -3},
    {{ANYMUL_TIER_DIRECT, {1, 1, 8, 112, 8, 1, X_RAW}}, 0},

    {{ANYMUL_TIER_DIRECT, {1, 1, 16, 32, 16, 1, X_RAW}}, -2},
    {{ANYMUL_TIER_DIRECT, {1, 1, 8, 64, 16, 1, X_RAW}}, -5},
    {{ANYMUL_TIER_DIRECT, {1, 1, 8, 112, 16, 1, X_RAW}}, 3},
    {{ANYMUL_TIER_DIRECT, {1, 1, 16, 32, 16, 1, X_CONVERTED}}, 10},

    {{ANYMUL_TIER_DIRECT, {1, 1, 8, 32, 24, 1, X_CONVERTED}}, 2},
    {{ANYMUL_TIER_DIRECT, {1, 1, 16, 32, 24, 1, X_CONVERTED}}, 4},
    {{ANYMUL_TIER_DIRECT, {1, 1, 8, 112, 24, 1, X_CONVERTED}}, 8},

    {{ANYMUL_TIER_DIRECT, {1, 1, 8, 16, 32, 1, X_CONVERTED}}, 9},
    {{ANYMUL_TIER_DIRECT, {1, 1, 8, 32, 32, 1, X_CONVERTED}}, -1},
    {{ANYMUL_TIER_DIRECT, {1, 1, 16, 32, 32, 1, X_CONVERTED}}, 5},
    {{ANYMUL_TIER_DIRECT, {2, 1, 4, 32, 32, 1, X_CONVERTED}}, -2},
    {{ANYMUL_TIER_DIRECT, {4, 1, 2, 32, 32, 1, X_SHARED}}, 10},
    {{ANYMUL_TIER_DIRECT, {4, 1, 4, 32, 32, 1, X_SHARED}}, 13},

    {{ANYMUL_TIER_DIRECT, {1, 1, 8, 32, 40, 1, X_CONVERTED}}, 5},
    {{ANYMUL_TIER_DIRECT, {4, 1, 4, 32, 40, 1, X_CONVERTED}}, 8},
    {{ANYMUL_TIER_DIRECT, {4, 1, 1, 32, 40, 2, X_SHARED}}, 3},
    {{ANYMUL_TIER_DIRECT, {1, 1, 8, 32, 48, 1, X_CONVERTED}}, 10},
    {{ANYMUL_TIER_DIRECT, {4, 1, 2, 32, 48, 1, X_SHARED}}, 2},
    {{ANYMUL_TIER_DIRECT, {4, 1, 1, 32, 48, 2, X_SHARED}}, 1},

    {{ANYMUL_TIER_DIRECT, {1, 1, 8, 32, 64, 1, X_CONVERTED}}, 0},
    {{ANYMUL_TIER_DIRECT, {1, 1, 8, 64, 64, 1, X_CONVERTED}}, 3},
    {{ANYMUL_TIER_DIRECT, {2, 1, 4, 32, 64, 2, X_CONVERTED}}, 1},
    {{ANYMUL_TIER_DIRECT, {4, 1, 2, 32, 64, 2, X_CONVERTED}}, 1},
    {{ANYMUL_TIER_DIRECT, {4, 1, 2, 32, 64, 1, X_SHARED}}, 3},
    {{ANYMUL_TIER_DIRECT, {4, 1, 1, 32, 64, 1, X_SHARED}}, -4},
    {{ANYMUL_TIER_DIRECT, {4, 1, 1, 32, 64, 2, X_SHARED}}, 5},

    {{ANYMUL_TIER_DIRECT, {4, 1, 1, 32, 72, 1, X_SHARED}}, -3},
    {{ANYMUL_TIER_DIRECT, {4, 1, 2, 32, 72, 1, X_SHARED}}, 4},
    {{ANYMUL_TIER_DIRECT, {4, 1, 1, 32, 80, 1, X_SHARED}}, -2},
    {{ANYMUL_TIER_DIRECT, {8, 1, 1, 32, 96, 1, X_SHARED}}, 3},
    {{ANYMUL_TIER_DIRECT, {8, 1, 1, 32, 128, 1, X_SHARED}}, -4},

    {.kernel.tier = ANYMUL_TIER_ANY},
};

_Static_assert(COUNT_OF(anymul_kernel_table) <= MAX_KERNELS + 1, "a list has room for the table");
