#ifndef _WIN32
#define _XOPEN_SOURCE 700
#endif

#include "core/utf8_arguments.h"

#include "core/platform.h"

#ifdef _WIN32

#include <shellapi.h>
#include <stdlib.h>

char **anymul_get_utf8_arguments(int count, char **arguments) {
    int wide_count = 0;
    wchar_t **wide = CommandLineToArgvW(GetCommandLineW(), &wide_count);
    bool converted = wide != NULL;
    for (int i = 0; converted && i < count && i < wide_count; i++) {
        const int size = WideCharToMultiByte(CP_UTF8, 0, wide[i], -1, NULL, 0, NULL, NULL);
        arguments[i] = malloc((size_t)size);
        converted = arguments[i] &&
                    WideCharToMultiByte(CP_UTF8, 0, wide[i], -1, arguments[i], size, NULL, NULL);
    }
    LocalFree(wide);
    return converted ? arguments : NULL;
}

#else

char **anymul_get_utf8_arguments(int count, char **arguments) {
    (void)count;
    return arguments;
}

#endif
