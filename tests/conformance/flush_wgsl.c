/* Replaces unpack2x16float() in every WGSL shader with a function that flushes subnormals. */
#include "backends/wgsl/wgsl.h"
#include "core/error.h"

#include <stdlib.h>
#include <string.h>

static const char builtin_name[] = "unpack2x16float";
static const char flushing_name[sizeof builtin_name] = "unpack_flushing";
static const char flushing_function[] =
    "fn unpack_flushing(word: u32) -> vec2f {\n"
    "    let is_subnormal = (vec2u(word, word >> 16) & vec2u(0x7C00)) == vec2u(0);\n"
    "    return select(unpack2x16float(word), vec2f(0), is_subnormal);\n"
    "}\n";

anymul_status __real_anymul_wgsl_generate_source(const struct variant *variant, char **source,
                                                 anymul_error *error);

anymul_status __wrap_anymul_wgsl_generate_source(const struct variant *variant, char **source,
                                                 anymul_error *error) {
    TRY(__real_anymul_wgsl_generate_source(variant, source, error));
    for (char *call = strstr(*source, builtin_name); call; call = strstr(call, builtin_name)) {
        memcpy(call, flushing_name, sizeof flushing_name - 1);
    }
    const size_t length = strlen(*source);
    char *extended = realloc(*source, length + sizeof flushing_function);
    if (!extended) {
        abort();
    }
    memcpy(extended + length, flushing_function, sizeof flushing_function);
    *source = extended;
    return ANYMUL_OK;
}
