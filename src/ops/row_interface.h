/* The constants and parameters that all row shaders have: those that include
 * shaders/common/row_tiles.glsl, and that ops/row_dispatch.h plans. */
#ifndef ANYMUL_OPS_ROW_INTERFACE_H
#define ANYMUL_OPS_ROW_INTERFACE_H

#define ROW_LIMITS(NAME) NAME(MAX_TILE_VECTORS, 4)

/* RANK and HAS_CHUNKS remove divisions and branches from before the first load, which is most of
 * the time of one token's dispatch. RANK is 1 for a single row that fills its workgroups, 2 for a
 * matrix, and otherwise 4.
 *
 * PERIOD_s_d is the size of the input in slot s along dimension d if it repeats there, and
 * otherwise 0. An input of size 1 has a stride of 0 instead. Other repetition is rare, so as a
 * constant it costs the usual shader neither a division nor push constant space. */
#define ROW_CONSTANTS(CONSTANT)                                                                    \
    CONSTANT(5, KIND, kind)                                                                        \
    CONSTANT(6, TILE_VECTORS, tile_vectors)                                                        \
    CONSTANT(7, RANK, rank)                                                                        \
    CONSTANT(8, HAS_CHUNKS, has_chunks)                                                            \
    CONSTANT(9, PERIOD_1_0, period_1_0)                                                            \
    CONSTANT(10, PERIOD_1_1, period_1_1)                                                           \
    CONSTANT(11, PERIOD_1_2, period_1_2)                                                           \
    CONSTANT(12, PERIOD_1_3, period_1_3)                                                           \
    CONSTANT(13, PERIOD_2_0, period_2_0)                                                           \
    CONSTANT(14, PERIOD_2_1, period_2_1)                                                           \
    CONSTANT(15, PERIOD_2_2, period_2_2)                                                           \
    CONSTANT(16, PERIOD_2_3, period_2_3)                                                           \
    CONSTANT(17, PERIOD_3_0, period_3_0)                                                           \
    CONSTANT(18, PERIOD_3_1, period_3_1)                                                           \
    CONSTANT(19, PERIOD_3_2, period_3_2)                                                           \
    CONSTANT(20, PERIOD_3_3, period_3_3)

/* A shader's own parameters follow: at most four scalars, so that all are push constants. */
#define ROW_PARAMETERS(PARAMETER)                                                                  \
    PARAMETER(uvec4, sizes)                                                                        \
    PARAMETER(uvec4, offsets) /* by slot */                                                        \
    PARAMETER(uvec4, strides_0)                                                                    \
    PARAMETER(uvec4, strides_1)                                                                    \
    PARAMETER(uvec4, strides_2)                                                                    \
    PARAMETER(uvec4, strides_3)                                                                    \
    PARAMETER(uint, log2_threads_per_row)                                                          \
    PARAMETER(uint, chunk_count) /* the workgroups that share a row */

#endif
