/* The constants and parameters that all portable shaders have. shaders/common/portable.glsl says
 * how to write one. */
#ifndef ANYMUL_OPS_PORTABLE_INTERFACE_H
#define ANYMUL_OPS_PORTABLE_INTERFACE_H

/* Constants 1 to 3 hold four bits for each binding slot, from the low bits up. A shader's own
 * constants are numbered from 5. */
#define PORTABLE_CONSTANTS(CONSTANT)                                                               \
    CONSTANT(0, THREADS, threads)                                                                  \
    CONSTANT(1, ELEMENT_KINDS, element_kinds)                                                      \
    CONSTANT(2, BINDING_ALIASES, binding_aliases) /* WGSL: the slot whose binding it shares */     \
    CONSTANT(3, BINDING_MODES, binding_modes)                                                      \
    CONSTANT(4, MAY_FLUSH_F16, may_flush_f16)

/* Offsets and strides count elements, or halfwords for blocks: an f16 scale and 32 codes. */
#define ELEMENT_KIND_NAMES(NAME)                                                                   \
    NAME(ELEMENT_NONE, 0) /* the operand is absent */                                              \
    NAME(ELEMENT_F32, 1)                                                                           \
    NAME(ELEMENT_F16, 2)                                                                           \
    NAME(ELEMENT_BF16, 3)                                                                          \
    NAME(ELEMENT_I32, 4)                                                                           \
    NAME(ELEMENT_I64, 5)                                                                           \
    NAME(ELEMENT_BLOCK4, 6)                                                                        \
    NAME(ELEMENT_BLOCK8, 7)

#define BINDING_MODE_FLAGS(NAME)                                                                   \
    NAME(MODE_ALIGNED, 1) /* each row is whole, aligned groups of four contiguous floats */        \
    NAME(MODE_VEC4, 2)    /* WGSL: the binding is an array of vec4u */                             \
    NAME(MODE_ATOMIC, 4)  /* WGSL: it is an array of atomics, for stores of half a word */

#define PORTABLE_LIMITS(NAME) NAME(MAX_PORTABLE_THREADS, 256)

/* These follow a shader's own parameters, whose vectors come first so that nothing is padded. */
#define PORTABLE_PARAMETERS(PARAMETER)                                                             \
    PARAMETER(uint, grid_width)                                                                    \
    PARAMETER(uint, workgroup_count)

#endif
