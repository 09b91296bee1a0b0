// The start of a portable shader: one source, which glslc compiles for Vulkan and Slang translates
// to WGSL. It defines PARAMETERS and CONSTANTS as its lists, includes this file, and then defines
//
//     void run_workgroup(uint workgroup, uint thread)
//
// It is GLSL, less what Slang lacks or cannot translate:
//
// - The only built-in functions are those that both languages spell alike, and those of glsl.slang.
// - Constants at file scope are CONSTANT. Arrays are sized by those, not by specialization constants.
// - There is no #version line, which would put Slang in its GLSL mode.
// - There is no `precise`, no built-in variable, and no constructor of a struct.
// - A barrier's control flow depends only on constants, parameters and `workgroup`.
//
// With over 128 bytes of parameters, the common ones included, it defines HAS_LARGE_PARAMETERS.
#include "ops/portable_interface.h"

#ifdef IN_SLANG
#include "glsl.slang"
#else
#include "vulkan.glsl"
#endif

#define DECLARE_NAME(name, value) CONSTANT uint name = value;
ELEMENT_KIND_NAMES(DECLARE_NAME)
BINDING_MODE_FLAGS(DECLARE_NAME)
PORTABLE_LIMITS(DECLARE_NAME)

#include "float16.glsl"
#include "views.glsl"
