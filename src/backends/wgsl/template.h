/* Expands templates. WGSL has no preprocessor, evaluates constants even in dead branches, and
 * cannot ask for a loop to be unrolled, without which its arrays do not stay in registers.
 *
 * A line that starts with # is one of these, and all other lines are copied:
 *
 *     #include FILE
 *     #define NAME VALUE       becomes `const NAME = 12u;`, and later values may use NAME
 *     #if VALUE                with any number of `#elif VALUE`, an optional `#else`, and `#end`
 *     #unroll NAME, COUNT      repeats the lines up to its `#end` as `{ const NAME = 0u; ... }`
 *     #repeat NAME, COUNT      repeats them without braces, with the index in place of each $
 *     #namespace               in a #repeat: appends _ and the index to each word that the lines up
 *                              to its `#end` declare at module scope, throughout those lines
 *
 * A value is an expression over unsigned 32-bit numbers and defined names, as in C, with
 * parentheses, ! * / % + - >> < <= > >= == != && || and ?:. */
#ifndef ANYMUL_BACKENDS_WGSL_TEMPLATE_H
#define ANYMUL_BACKENDS_WGSL_TEMPLATE_H

#include "backends/wgsl/expression.h"

/* Every line of `text` ends in a newline, and none is indented. */
struct template_file {
    const char *name, *text;
};

/* Expands `text`. The list of files that it may include ends with a null name. */
anymul_status anymul_expand_template(const char *text, const struct template_file *files,
                                     char **expanded, anymul_error *error);

#endif
