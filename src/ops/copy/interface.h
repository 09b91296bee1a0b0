/* What the planner tells copy.comp. */
#ifndef ANYMUL_OPS_COPY_INTERFACE_H
#define ANYMUL_OPS_COPY_INTERFACE_H

#define COPY_OPERANDS(NAME)                                                                        \
    NAME(COPY_Y, 0)                                                                                \
    NAME(COPY_X, 1)                                                                                \
    NAME(COPY_EXTRA, 2) /* the indices of rows, or the second input of a concatenation */          \
    NAME(COPY_OPERAND_COUNT, 3)

/* How the iteration space maps to the operands. */
#define COPY_MAPPINGS(NAME)                                                                        \
    NAME(MAPPING_IDENTITY, 0)                                                                      \
    NAME(MAPPING_TRANSPOSE, 1) /* the same, but X is bound with dimensions 0 and 1 exchanged */    \
    NAME(MAPPING_REPEAT, 2)                                                                        \
    NAME(MAPPING_WINDOW, 3)  /* X fills a window of Y, and the extra input or zeros the rest */    \
    NAME(MAPPING_GATHER, 4)  /* X is a table, whose rows the indices select */                     \
    NAME(MAPPING_SCATTER, 5) /* Y is that table */

#define COPY_LIMITS(NAME) NAME(MAX_VECTORS_PER_THREAD, 2)

#define COPY_CONSTANTS(CONSTANT) CONSTANT(5, MAPPING, mapping)

/* These fill the push constants exactly. */
#define COPY_PARAMETERS(PARAMETER)                                                                 \
    PARAMETER(uvec4, sizes)       /* of the iteration space */                                     \
    PARAMETER(uvec4, input_sizes) /* of the indices if there are any, or else of X */              \
    PARAMETER(uvec4, origin)      /* of the window, or of the part of the table that is bound */   \
    PARAMETER(uvec4, y_strides)                                                                    \
    PARAMETER(uvec4, x_strides)                                                                    \
    PARAMETER(uvec4, extra_strides)                                                                \
    PARAMETER(uint, y_offset)                                                                      \
    PARAMETER(uint, x_offset)                                                                      \
    PARAMETER(uint, extra_offset) /* of index 0 in the iteration space, modulo 2^32 */             \
    PARAMETER(uint, table_row_count)                                                               \
    PARAMETER(uint, log2_threads_per_row)                                                          \
    PARAMETER(uint, log2_vectors_per_thread)

#endif
