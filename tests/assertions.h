/* cmocka, and an assertion that says which case of a loop failed. */
#ifndef ANYMUL_TESTS_ASSERTIONS_H
#define ANYMUL_TESTS_ASSERTIONS_H

#include <cmocka.h>

#define assert_that(condition, ...)                                                                \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            print_error(__VA_ARGS__);                                                              \
            fail_msg(": expected %s", #condition);                                                 \
        }                                                                                          \
    } while (0)

#endif
