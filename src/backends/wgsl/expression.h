/* Evaluates the integer expressions of backends/wgsl/template.h. */
#ifndef ANYMUL_BACKENDS_WGSL_EXPRESSION_H
#define ANYMUL_BACKENDS_WGSL_EXPRESSION_H

#include <anymul/anymul.h>

/* A name with its value, and through `outer` all that were defined before it. */
struct definition {
    const char *name;
    size_t length;
    uint32_t value;
    const struct definition *outer;
};

/* The length of the name or number that `text` starts with. */
size_t anymul_get_word_length(const char *text);

/* Evaluates `text` up to its newline. False if it is malformed or has an unknown name. */
bool anymul_evaluate_expression(const char *text, const struct definition *names, uint32_t *value);

#endif
