/* The whole test framework: EXPECT counts failures, and RUN names a test as it starts. */
#ifndef ANYMUL_TESTS_EXPECT_H
#define ANYMUL_TESTS_EXPECT_H

#include <stdio.h>

static int failure_count;

#define EXPECT(condition, ...)                                                                     \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            failure_count++;                                                                       \
            printf("%s:%d: expected %s: ", __FILE__, __LINE__, #condition);                        \
            printf(__VA_ARGS__);                                                                   \
            printf("\n");                                                                          \
        }                                                                                          \
    } while (0)

#define RUN(test) (puts(#test), (test)())

#endif
