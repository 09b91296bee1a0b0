/* Device layouts: all that the packer and the shaders know about a weight type.
 *
 *     weight = block_scale · group_scale · value(code) + block_min · group_min
 *
 * Each factor that a layout lacks is 1; without `has_min` the second term is absent.
 * The lists are macros because the shaders declare their constants from them too. */
#ifndef ANYMUL_WEIGHTS_FORMATS_LAYOUT_H
#define ANYMUL_WEIGHTS_FORMATS_LAYOUT_H

#define CODE_KINDS(NAME)                                                                           \
    NAME(CODE_INTEGER, 0) /* value = code - zero, of 2, 3, 4, 5, 6 or 8 bits */                    \
    NAME(CODE_TABLE, 1)   /* 0 to 12 bits pick 2, 4 or 8 integers from a table */                  \
    NAME(CODE_F32, 2)                                                                              \
    NAME(CODE_F16, 3)                                                                              \
    NAME(CODE_BF16, 4)                                                                             \
    NAME(CODE_F8, 5) /* E4M3: no infinities, and NaN where the low seven bits are set */

#define GROUP_KINDS(NAME)                                                                          \
    NAME(GROUP_NONE, 0)                                                                            \
    NAME(GROUP_U4, 1)   /* 4 bits, unsigned */                                                     \
    NAME(GROUP_ODD4, 2) /* 4 bits: (2·bits + 1) / 8 */                                             \
    NAME(GROUP_I8, 3)   /* 8 bits, signed; never negative with has_min */                          \
    NAME(GROUP_E8M0, 4) /* 8 bits: 2^(bits - 128) */                                               \
    NAME(GROUP_E4M3, 5) /* 8 bits: half of the E4M3 number in the low seven; 0x7F is zero */

#define LAYOUT_CONSTANTS(CONSTANT)                                                                 \
    CONSTANT(0, CODE_KIND, code_kind)                                                              \
    CONSTANT(1, CODE_BITS, code_bits)                                                              \
    CONSTANT(2, CODE_ZERO, code_zero)                                                              \
    CONSTANT(3, CODE_VALUES, code_values) /* values for each code: 1 unless from a table */        \
    CONSTANT(4, HAS_SIGNS, has_signs)     /* each value from a table has its own sign bit */       \
    CONSTANT(5, GROUP_KIND, group_kind)   /* also the encoding of group_min */                     \
    CONSTANT(6, GROUP_SPAN, group_span)   /* values that share a group scale: 16, 32 or 0 */       \
    CONSTANT(7, BLOCK_SPAN, block_span)   /* values that share an f16 scale: 32 to 256, or 0 */    \
    CONSTANT(8, HAS_MIN, has_min)

#ifndef IN_SHADER

#include "core/name_lists.h"

enum code_kind { CODE_KINDS(DECLARE_NAME) };
enum group_kind { GROUP_KINDS(DECLARE_NAME) };

struct layout {
    LAYOUT_CONSTANTS(DECLARE_CONSTANT)
};

#endif
#endif
