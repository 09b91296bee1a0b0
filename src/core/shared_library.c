#ifndef _WIN32
#define _XOPEN_SOURCE 700
#endif

#include "core/shared_library.h"

#include "core/platform.h"

#ifdef _WIN32

void *anymul_library_open(const char *name) {
    return LoadLibraryExA(name, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
}

library_function anymul_library_find(void *library, const char *name) {
    return (library_function)GetProcAddress(library, name);
}

void anymul_library_close(void *library) {
    if (library) {
        FreeLibrary(library);
    }
}

#else

#include <dlfcn.h>

void *anymul_library_open(const char *name) {
    return dlopen(name, RTLD_NOW | RTLD_LOCAL);
}

library_function anymul_library_find(void *library, const char *name) {
    /* ISO C has no cast from an object's address to a function's. */
    const union {
        void *object;
        library_function function;
    } symbol = {dlsym(library, name)};
    return symbol.function;
}

void anymul_library_close(void *library) {
    if (library) {
        dlclose(library);
    }
}

#endif
