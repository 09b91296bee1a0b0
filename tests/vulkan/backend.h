/* The back end that a test's first argument names. */
#ifndef ANYMUL_TESTS_BACKEND_H
#define ANYMUL_TESTS_BACKEND_H

#include <anymul/anymul.h>
#include <string.h>

static inline anymul_backend parse_backend(const char *name) {
    return strcmp(name, "webgpu") == 0 ? ANYMUL_BACKEND_WEBGPU : ANYMUL_BACKEND_VULKAN;
}

#endif
