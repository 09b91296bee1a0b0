/* What the planner tells the attention shaders.
 *
 * A *row* is one query of one head. The rows that share a KV head are numbered head first, so that
 * a tile of them covers few queries. A *split* is a range of keys. Where there are several, a
 * kernel writes each split's own result and its log-sum-exp to scratch, for attention_reduce.comp.
 */
#ifndef ANYMUL_OPS_ATTENTION_INTERFACE_H
#define ANYMUL_OPS_ATTENTION_INTERFACE_H

/* The node's operands, and then scratch. With splits, a kernel's Y is scratch too. */
#define ATTENTION_OPERANDS(NAME)                                                                   \
    NAME(ATTENTION_Y, 0)                                                                           \
    NAME(ATTENTION_Q, 1)                                                                           \
    NAME(ATTENTION_K, 2)                                                                           \
    NAME(ATTENTION_V, 3)                                                                           \
    NAME(ATTENTION_MASK, 4)                                                                        \
    NAME(ATTENTION_SINKS, 5)                                                                       \
    NAME(ATTENTION_LOG_SUMS, 6)                                                                    \
    NAME(ATTENTION_PARTIALS, 7)

#define ATTENTION_LIMITS(NAME)                                                                     \
    NAME(MAX_HEAD_SIZE, 576)                                                                       \
    NAME(MAX_SPLIT_KEYS, 16384) /* bounds the length of each running sum */                        \
    NAME(VECTOR_THREADS, 128)                                                                      \
    NAME(VECTOR_TILE_KEYS, 64)                                                                     \
    NAME(LOADER_LANES, 8)    /* of the matrix kernel, that load one row */                         \
    NAME(OUTPUT_COLUMNS, 32) /* that its subgroups store at a time */                              \
    NAME(REDUCE_COLUMNS, 32) /* of a row, in one workgroup */                                      \
    NAME(REDUCE_BATCH, 4)    /* splits whose loads are in flight together */

/* Of every kernel. */
#define ATTENTION_CONSTANTS(CONSTANT)                                                              \
    CONSTANT(5, KEY_SIZE, key_size)                                                                \
    CONSTANT(6, VALUE_SIZE, value_size)                                                            \
    CONSTANT(7, HAS_SOFT_CAP, has_soft_cap)                                                        \
    CONSTANT(8, TILE_ROWS, tile_rows)                                                              \
    CONSTANT(9, TILE_KEYS, tile_keys)                                                              \
    CONSTANT(10, ROLLS_LOOPS, rolls_loops) /* for a software device, which compiles slowly */

/* The matrix kernel's MATRIX_CONSTANTS follow these. */
#define ATTENTION_MATRIX_CONSTANTS(CONSTANT)                                                       \
    CONSTANT(11, LANES, lanes)                                                                     \
    CONSTANT(12, COLUMN_WARPS, column_warps)                                                       \
    CONSTANT(13, K_STRIDE, k_stride) /* of a row in workgroup memory, in vectors of 8 halves */    \
    CONSTANT(14, V_STRIDE, v_stride)                                                               \
    CONSTANT(15, SHARED_VEC4S, shared_vec4s)

#define ATTENTION_PARAMETERS(PARAMETER)                                                            \
    PARAMETER(uvec4, y_strides)                                                                    \
    PARAMETER(uvec4, q_strides)                                                                    \
    PARAMETER(uvec4, k_strides)                                                                    \
    PARAMETER(uvec4, v_strides)                                                                    \
    PARAMETER(uvec4, mask_strides)                                                                 \
    PARAMETER(uvec4, mask_sizes)                                                                   \
    PARAMETER(uint, y_offset)                                                                      \
    PARAMETER(uint, q_offset)                                                                      \
    PARAMETER(uint, k_offset)                                                                      \
    PARAMETER(uint, v_offset)                                                                      \
    PARAMETER(uint, mask_offset)                                                                   \
    PARAMETER(uint, sinks_offset)                                                                  \
    PARAMETER(uint, sinks_stride)                                                                  \
    PARAMETER(uint, log_sums_offset)                                                               \
    PARAMETER(uint, key_count)                                                                     \
    PARAMETER(uint, split_keys)  /* a multiple of TILE_KEYS */                                     \
    PARAMETER(uint, split_count) /* in this dispatch */                                            \
    PARAMETER(uint, first_split) /* of this dispatch, in scratch */                                \
    PARAMETER(uint, row_count)   /* of one KV head */                                              \
    PARAMETER(uint, group_size)  /* the query heads of one KV head */                              \
    PARAMETER(uint, kv_head_count)                                                                 \
    PARAMETER(uint, kv_sequence_repeats)                                                           \
    PARAMETER(uint, first_head) /* of this dispatch, in the node */                                \
    PARAMETER(uint, alibi_heads)                                                                   \
    PARAMETER(float, scale)                                                                        \
    PARAMETER(float, alibi_exponent_step)                                                          \
    PARAMETER(float, soft_cap)

/* Scratch is dense: for each row of Y, each split's VALUE_SIZE partials, or its one log-sum-exp. */
#define ATTENTION_REDUCE_PARAMETERS(PARAMETER)                                                     \
    PARAMETER(uvec4, sizes)                                                                        \
    PARAMETER(uvec4, y_strides)                                                                    \
    PARAMETER(uint, y_offset)                                                                      \
    PARAMETER(uint, sinks_offset)                                                                  \
    PARAMETER(uint, sinks_stride)                                                                  \
    PARAMETER(uint, log_sums_offset)                                                               \
    PARAMETER(uint, row_count)                                                                     \
    PARAMETER(uint, split_count)                                                                   \
    PARAMETER(uint, split_threads) /* a power of two */

#endif
