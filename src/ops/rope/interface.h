/* What the planner tells rope.comp. */
#ifndef ANYMUL_OPS_ROPE_INTERFACE_H
#define ANYMUL_OPS_ROPE_INTERFACE_H

#define ROPE_OPERANDS(NAME)                                                                        \
    NAME(ROPE_Y, 0)                                                                                \
    NAME(ROPE_X, 1)                                                                                \
    NAME(ROPE_POSITIONS, 2)                                                                        \
    NAME(ROPE_FACTORS, 3)

#define ROPE_LIMITS(NAME) NAME(ROPE_THREADS, 128) NAME(PAIRS_PER_THREAD, 4)

#define ROPE_CONSTANTS(CONSTANT) CONSTANT(5, ROPE_MODE, mode) /* an anymul_rope_mode */

/* These fill the push constants exactly. */
#define ROPE_PARAMETERS(PARAMETER)                                                                 \
    PARAMETER(uvec4, frequencies) /* this and the next are a struct rope_angles */                 \
    PARAMETER(uvec4, yarn)                                                                         \
    PARAMETER(uvec4, y_strides)                                                                    \
    PARAMETER(uvec4, x_strides)                                                                    \
    PARAMETER(uint, y_offset)                                                                      \
    PARAMETER(uint, x_offset)                                                                      \
    PARAMETER(uint, positions_offset)                                                              \
    PARAMETER(uint, positions_token_stride)                                                        \
    PARAMETER(uint, positions_section_stride)                                                      \
    PARAMETER(uint, factors_offset)                                                                \
    PARAMETER(uint, factors_stride)                                                                \
    PARAMETER(uint, sections01) /* 16 bits each */                                                 \
    PARAMETER(uint, sections23)                                                                    \
    PARAMETER(uint, pair_count)                                                                    \
    PARAMETER(uint, column_count) /* those that are stored */                                      \
    PARAMETER(uint, head_count)                                                                    \
    PARAMETER(uint, token_count)                                                                   \
    PARAMETER(uint, log2_threads_per_head)

#endif
