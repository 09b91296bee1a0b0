#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>

void anymul_set_error(anymul_error *error, anymul_status status, const char *format, ...) {
    if (!error) {
        return;
    }
    error->status = status;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}
