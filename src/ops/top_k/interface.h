/* What the planner tells top_k.comp and argmax.comp. */
#ifndef ANYMUL_OPS_TOP_K_INTERFACE_H
#define ANYMUL_OPS_TOP_K_INTERFACE_H

/* A pass reads x or SOURCE, and writes y or DESTINATION. Those two are scratch: rows of candidates.
 */
#define TOP_K_NAMES(NAME)                                                                          \
    NAME(TOP_K_Y, 0)                                                                               \
    NAME(TOP_K_X, 1)                                                                               \
    NAME(TOP_K_SOURCE, 4)                                                                          \
    NAME(TOP_K_DESTINATION, 5)                                                                     \
    NAME(KIND_SORT_TILES, 0)                                                                       \
    NAME(KIND_MERGE_PAIRS, 1)

#define TOP_K_PARAMETERS(PARAMETER)                                                                \
    PARAMETER(uint, is_ascending)                                                                  \
    PARAMETER(uint, sorted_length) /* of each sorted sequence of the input; a power of two */      \
    PARAMETER(uint, kept_length)   /* k, rounded up to a power of two */                           \
    PARAMETER(uint, output_size)   /* of a row */

#endif
