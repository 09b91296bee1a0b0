/* Renames the module-scope declarations of WGSL text, so that a module can hold several copies. */
#ifndef ANYMUL_BACKENDS_WGSL_NAMESPACE_H
#define ANYMUL_BACKENDS_WGSL_NAMESPACE_H

#include <anymul/anymul.h>

/* Yields a copy of `text` in which each word that it declares outside all braces ends in `_` and
 * `index`. The caller frees the copy. */
anymul_status anymul_add_name_suffix(const char *text, uint32_t index, char **renamed,
                                     anymul_error *error);

#endif
