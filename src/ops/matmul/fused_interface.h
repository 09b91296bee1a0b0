/* What the planner tells the fused shaders, besides the constants of ops/matmul/interface.h. */
#ifndef ANYMUL_OPS_MATMUL_FUSED_INTERFACE_H
#define ANYMUL_OPS_MATMUL_FUSED_INTERFACE_H

#include "ops/matmul/interface.h"

#define FUSED_LIMITS(NAME)                                                                         \
    NAME(MAX_FUSED_PRODUCTS, 3)                                                                    \
    NAME(SECOND_LAYOUT_ID, 38) /* of the first constant of the second product's layout */          \
    NAME(THIRD_LAYOUT_ID, 47)                                                                      \
    NAME(NORM_SUBTOTALS, 16)

/* What the WARP_TILES_M warp tiles of a workgroup compute. */
#define GROUPINGS(NAME)                                                                            \
    NAME(GROUPING_CONCATENATED, 0) /* rows of one of the products */                               \
    NAME(GROUPING_GATED, 1)        /* rows of gated weights */                                     \
    NAME(GROUPING_GLU, 2)          /* the same rows of the gate product and of the up product */   \
    NAME(GROUPING_EXPERT_SUM, 3)   /* the same rows of each slot's expert */

/* The first four start one slot for each product. Operands that share a binding use the lowest of
 * their slots, so the outputs come first, and those that take 16-byte loads come last. */
#define FUSED_SLOTS(NAME)                                                                          \
    NAME(SLOT_Y, 0)                                                                                \
    NAME(SLOT_W, 3)                                                                                \
    NAME(SLOT_BIAS, 6)                                                                             \
    NAME(SLOT_ROW_INDEX, 9)                                                                        \
    NAME(SLOT_RESIDUAL, 11) /* with HAS_RESIDUAL there is only one output */                       \
    NAME(SLOT_POSITIONS, 12)                                                                       \
    NAME(SLOT_FACTORS, 13)                                                                         \
    NAME(SLOT_IDS, 12) /* with experts there is no RoPE */                                         \
    NAME(SLOT_EXPERT_WEIGHTS, 13)                                                                  \
    NAME(SLOT_X, 14)                                                                               \
    NAME(SLOT_NORM_WEIGHT, 15)

#define OUTPUT_FLAG_NAMES(NAME)                                                                    \
    NAME(OUTPUT_F16, 1)                                                                            \
    NAME(OUTPUT_ROTATED, 2)                                                                        \
    NAME(OUTPUT_NEOX, 4)                                                                           \
    NAME(OUTPUT_I64_INDEX, 8)

#define FUSED_CONSTANTS(CONSTANT)                                                                  \
    CONSTANT(56, PRODUCT_COUNT, product_count)                                                     \
    CONSTANT(57, GROUPING, grouping)                                                               \
    CONSTANT(58, OUTPUT_FLAGS, output_flags)   /* 4 bits for each product */                       \
    CONSTANT(59, NORM_VEC4S, norm_vec4s)       /* of X in workgroup memory; 0 without a norm */    \
    CONSTANT(60, OPERAND_SLOTS, operand_slots) /* a bit for each operand that is present */        \
    /* WGSL: the slots that are bound, and 16 bits up those that are writable. */                  \
    CONSTANT(61, BINDING_MASKS, binding_masks)                                                     \
    /* WGSL: 4 bits for each slot, which name the slot whose binding it uses. */                   \
    CONSTANT(62, LOW_ALIASES, low_aliases)                                                         \
    CONSTANT(63, HIGH_ALIASES, high_aliases)

/* Offsets and strides count words. */
#define FUSED_VECTOR_PARAMETERS(PARAMETER)                                                         \
    PARAMETER(rope_frequencies) /* this and the next are a struct rope_angles */                   \
    PARAMETER(rope_yarn)                                                                           \
    /* The rest have an element for each product. */                                               \
    PARAMETER(rows) /* of W, counting both of a gated pair */                                      \
    PARAMETER(first_workgroup)                                                                     \
    PARAMETER(w_offset)                                                                            \
    PARAMETER(w_panel_stride)                                                                      \
    PARAMETER(w_matrix_stride)                                                                     \
    PARAMETER(y_stride) /* from slot to slot, or between the rows of a cache */                    \
    PARAMETER(y_rows)

#define FUSED_SCALAR_PARAMETERS(PARAMETER)                                                         \
    PARAMETER(k)                                                                                   \
    PARAMETER(first_tile) /* always 0 */                                                           \
    PARAMETER(row_panel_tiles)                                                                     \
    PARAMETER(flags) /* the activation */                                                          \
    PARAMETER(epsilon_bits)                                                                        \
    PARAMETER(head_size)                                                                           \
    PARAMETER(pair_count) /* that RoPE rotates in a head */                                        \
    PARAMETER(expert_count)                                                                        \
    PARAMETER(x_stride) /* from slot to slot */                                                    \
    PARAMETER(expert_weight_stride)

#ifndef IN_SHADER

#include "ops/dispatch.h"

enum { FUSED_LIMITS(DECLARE_NAME) FUSED_SLOTS(DECLARE_NAME) OUTPUT_FLAG_NAMES(DECLARE_NAME) };
enum grouping { GROUPINGS(DECLARE_NAME) };

/* The constants from SECOND_LAYOUT_ID on. */
struct fused_constants {
    struct layout later_layouts[MAX_FUSED_PRODUCTS - 1];
    FUSED_CONSTANTS(DECLARE_CONSTANT)
};

#define DECLARE_FOUR_WORDS(name) uint32_t name[4];

struct fused_parameters {
    uint32_t offsets[MAX_BINDINGS]; /* of each operand in its binding */
    FUSED_VECTOR_PARAMETERS(DECLARE_FOUR_WORDS)
    FUSED_SCALAR_PARAMETERS(DECLARE_WORD)
    uint32_t padding[2];
};

#endif
#endif
