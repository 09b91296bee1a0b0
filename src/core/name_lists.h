/* Declares in C the lists of names that shaders declare too. Shaders include the headers that hold
 * those lists with IN_SHADER defined, which hides the rest. */
#ifndef ANYMUL_CORE_NAME_LISTS_H
#define ANYMUL_CORE_NAME_LISTS_H

#include <stdint.h>

#define DECLARE_NAME(name, value) name = (value),
#define DECLARE_CONSTANT(id, shader_name, name) uint32_t name;
#define DECLARE_WORD(name) uint32_t name;

/* The same lists as lines of a WGSL template. */
#define DEFINE_WGSL_NAME(name, value) "#define " #name " " #value "\n"
#define DEFINE_WGSL_CONSTANT(id, shader_name, name) "#define " #shader_name " CONSTANT_" #id "\n"

#endif
