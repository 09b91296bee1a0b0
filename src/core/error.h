/* Error reporting and propagation. */
#ifndef ANYMUL_CORE_ERROR_H
#define ANYMUL_CORE_ERROR_H

#include <anymul/anymul.h>

#if defined(__GNUC__) && !defined(_WIN32) /* to MinGW, printf is Microsoft's, without %zu */
__attribute__((format(printf, 3, 4)))
#endif
void anymul_set_error(anymul_error *error, anymul_status status, const char *format, ...);

/* Describes a failure and evaluates to its status. A macro, so that analysers see that it is not
 * OK. */
#define FAIL(error, status, ...) (anymul_set_error(error, status, __VA_ARGS__), (status))

#define OUT_OF_MEMORY(error) FAIL(error, ANYMUL_ERROR_MEMORY, "out of host memory")

/* Returns from the calling function if `call` fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        const anymul_status try_status = (call);                                                   \
        if (try_status != ANYMUL_OK) {                                                             \
            return try_status;                                                                     \
        }                                                                                          \
    } while (0)

/* Returns an argument error from the calling function unless `condition` holds. */
#define REQUIRE(error, condition, ...)                                                             \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            return FAIL(error, ANYMUL_ERROR_ARGUMENT, __VA_ARGS__);                                \
        }                                                                                          \
    } while (0)

/* The message names the parameter as it is written here. */
#define REQUIRE_NOT_NULL(error, parameter) REQUIRE(error, parameter, #parameter " must not be NULL")

#endif
