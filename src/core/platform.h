/* Helpers for the sources that call the operating system, which define _XOPEN_SOURCE first. */
#ifndef ANYMUL_CORE_PLATFORM_H
#define ANYMUL_CORE_PLATFORM_H

#include "core/error.h"
#include "core/path.h"

#ifdef _WIN32

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

/* Describes the call that has just failed. */
static inline anymul_status report_file_error(const char *action, const char *path,
                                              anymul_error *error) {
    char cause[256] = "";
    FormatMessageA(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS |
                       FORMAT_MESSAGE_MAX_WIDTH_MASK,
                   NULL, GetLastError(), 0, cause, sizeof cause, NULL);
    return FAIL(error, ANYMUL_ERROR_FILE, "cannot %s %s: %s", action, path, cause);
}

static inline bool convert_to_utf16(const char *path, wchar_t wide[MAX_PATH_LENGTH]) {
    return MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, wide, MAX_PATH_LENGTH) > 0;
}

#else

#include <errno.h>
#include <string.h>

/* Describes the call that has just failed. */
static inline anymul_status report_file_error(const char *action, const char *path,
                                              anymul_error *error) {
    char cause[256] = "";
    (void)strerror_r(errno, cause, sizeof cause);
    return FAIL(error, ANYMUL_ERROR_FILE, "cannot %s %s: %s", action, path, cause);
}

#endif

#endif
